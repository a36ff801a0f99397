"""Codes a run of integers, given the mean and the scale that were predicted for each."""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.direct import ranges, tables
from sidecode_core.direct.ranges import TOTAL_BITS, Bytes, Decoding, State
from sidecode_core.direct.tables import COUNTS, DUE, TOKENS, Tables
from sidecode_core.jit import bare_kernel

Singles = NDArray[np.float32]
Notes = NDArray[np.int64]

# The rows of a run. The mean is ANCHOR + CHANGE; RECENT has one more entry, for the next run.
ANCHOR, CHANGE, SCALE, RECENT, ZERO = range(5)
_NEAREST, _SIGN, _CONTEXT, _FOLDED, _TOKEN = range(5)  # The rows of the coder's own notes.
LONGEST_RUN = 256
MOST_BYTES_PER_VALUE = 7  # A token of 20 bits, 31 more, and a band's flag.


def blank_run(scale: float) -> Singles:
    run = np.zeros((ZERO + 1, LONGEST_RUN + 16), np.float32)
    run[RECENT, 0] = scale
    return run


def blank_notes() -> Notes:
    return np.zeros((_TOKEN + 1, LONGEST_RUN + 8), np.int64)


@bare_kernel
def code(
    state: State,
    data: Bytes,
    decoding: Decoding,
    table: Tables,
    integers: NDArray[np.int32],
    start: int,
    run: Singles,
    notes: Notes,
    first: int,
    last: int,
) -> State:
    places = range(np.uint64(first), np.uint64(last))
    for place in places:  # Apart from the loop below, so that it runs in SIMD lanes.
        change = np.rint(run[CHANGE, place])
        offset = run[CHANGE, place] - change
        notes[_NEAREST, place] = np.int64(run[ANCHOR, place] + change)
        notes[_SIGN, place] = 1 if offset >= 0 else -1
        notes[_CONTEXT, place] = tables.context_of(run[SCALE, place], abs(offset))
        residual = (integers[np.uint64(start) + place] - notes[_NEAREST, place]) * notes[
            _SIGN, place
        ]
        notes[_FOLDED, place] = 2 * abs(residual) - (residual > 0)
        notes[_TOKEN, place] = tables.token_of(notes[_FOLDED, place])

    for place in places:
        context, token = np.uint64(notes[_CONTEXT, place]), notes[_TOKEN, place]
        if table[context, DUE] == 0:
            tables.refresh(table, notes[_CONTEXT, place])

        if decoding:
            point = ranges.point(state, TOTAL_BITS)
            token = 0
            while token + 8 < TOKENS and table[context, token + 8] <= point:
                token += 8
            while token + 1 < TOKENS and table[context, token + 1] <= point:
                token += 1
        low, high = table[context, np.uint64(token)], table[context, np.uint64(token + 1)]
        state = ranges.narrow(state, data, decoding, low, high - low, TOTAL_BITS)
        table[context, np.uint64(COUNTS + token)] += tables.ONE
        table[context, DUE] -= 1

        folded_bits = 0
        if token >= tables.PLAIN_TOKENS:
            state, folded_bits = ranges.code_bits(
                state, data, decoding, notes[_FOLDED, place], tables.extra_bits(token)
            )
        if decoding:
            folded = tables.first_of(token) + folded_bits
            residual = (folded + 1 >> 1) * (2 * (folded & 1) - 1)
            integers[np.uint64(start) + place] = (
                notes[_NEAREST, place] + residual * notes[_SIGN, place]
            )
    return state
