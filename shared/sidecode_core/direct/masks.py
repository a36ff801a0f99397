"""A mask of gaps, each bit from the pattern of its earlier neighbours.

Masks are mostly as they were one step back along some axis, so a flag says so for a whole stretch.
"""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.direct import ranges
from sidecode_core.direct.ranges import TOTAL, TOTAL_BITS, Bytes, Decoding, State, Stream
from sidecode_core.direct.stencils import Table, steps_back, strides_of
from sidecode_core.errors import ProtocolError
from sidecode_core.jit import bare_kernel

Mask = NDArray[np.bool_]

_STRETCH = 32
_NEIGHBOURS, _NEAREST = 11, 3  # A rare pattern falls back on that of its nearest few.
_FALLBACKS = 1 << _NEIGHBOURS  # Rows of counts: the patterns, the fallbacks, the stretches' flags.
_FLAGS = _FALLBACKS + (1 << _NEAREST)
_MOST_BYTES_PER_VALUE = 3


def encode(mask: Mask) -> bytes:
    flat = mask.ravel()
    changes = [
        np.count_nonzero(flat[stride:] != flat[:-stride]) + np.count_nonzero(flat[:stride])
        for stride in strides_of(mask.shape)
    ]
    stream = Stream.writer(_MOST_BYTES_PER_VALUE * mask.size)
    _code(stream, flat, mask.shape, int(np.argmin(changes)))
    return stream.finish()


def decode(packed: bytes, shape: Shape) -> Mask:
    return _code(Stream.reader(packed), np.zeros(shape, np.bool_).ravel(), shape, 0).reshape(shape)


def _code(stream: Stream, flat: Mask, shape: Shape, axis: int) -> Mask:
    axis = stream.number(axis, 3)
    if axis >= len(shape):
        raise ProtocolError("the mask of gaps names an axis that its chunk lacks")
    strides = strides_of(shape)
    nearest = -(steps_back(shape, _NEIGHBOURS) @ strides)
    others = nearest[(nearest != strides[axis]) & (nearest > 0)]
    distances = np.array([strides[axis], *others[: _NEIGHBOURS - 1]])
    margin = int(distances.max())  # What lies before the array counts as no gap.
    padded = np.concatenate([np.zeros(margin, np.bool_), flat]).view(np.uint8)
    counts = np.zeros((_FLAGS + 4, 2), np.int64)
    stream.state = _code_bits(
        stream.state, stream.data, stream.decoding, padded, margin, distances, counts
    )
    return padded[margin:].view(np.bool_)


@bare_kernel
def _code_bits(
    state: State,
    data: Bytes,
    decoding: Decoding,
    bits: Bytes,
    margin: int,
    distances: Table,
    counts: Table,
) -> State:
    back, changed = np.uint64(distances[0]), 0
    for start in range(margin, bits.size, _STRETCH):
        stretch = range(np.uint64(start), np.uint64(min(start + _STRETCH, bits.size)))
        differs = edge = 0
        for at in stretch:
            differs |= bits[at] ^ bits[at - back]
        if back >= _STRETCH:
            for at in stretch:
                edge |= bits[at - back] ^ bits[start - 1]
        flag = _FLAGS + 2 * edge + changed
        state, changed = _code_bit(state, data, decoding, differs, counts, flag, 0.5)
        if decoding and not changed:
            for at in stretch:
                bits[at] = bits[at - back]
        if not changed:
            continue
        for at in stretch:
            pattern = 0
            for neighbour in range(distances.size):
                pattern |= bits[at - np.uint64(distances[neighbour])] << neighbour
            fallback = _FALLBACKS + (pattern & (1 << _NEAREST) - 1)
            prior = (counts[fallback, 1] + 0.5) / (counts[fallback, 0] + counts[fallback, 1] + 1)
            state, bit = _code_bit(state, data, decoding, int(bits[at]), counts, pattern, prior)
            counts[fallback, bit] += 1
            bits[at] = bit
    return state


@bare_kernel
def _code_bit(
    state: State, data: Bytes, decoding: Decoding, bit: int, counts: Table, row: int, prior: float
) -> tuple[State, int]:
    chance = (counts[row, 1] + 2 * prior) / (counts[row, 0] + counts[row, 1] + 2)
    zero = TOTAL - 1 - int(chance * (TOTAL - 2))
    if decoding:
        bit = int(ranges.point(state, TOTAL_BITS) >= zero)
    counts[row, bit] += 1
    size = TOTAL - zero if bit else zero
    return ranges.narrow(state, data, decoding, zero * bit, size, TOTAL_BITS), bit
