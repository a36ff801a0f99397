"""Each race's candidates, as the codec lays them out: word 0 is the time, and the rest a point.

A rank counts from 1, by rising time. Equal times go by index.
"""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import kernel, scalar
from sidecode_core.philox import derive, uniform
from sidecode_core.race.draws import draw, next_word

Keys = NDArray[np.uint64]
Integers = NDArray[np.int64]

_INDEX_BITS = 31
MOST_CANDIDATES = 1 << _INDEX_BITS


def race_keys(seed: int, count: int) -> Keys:
    numbers = np.arange(count, dtype=np.uint64)
    return derive(np.full_like(numbers, seed), numbers, 0, 0)


@kernel
def uniforms(keys: Keys, indices: Integers, width: int) -> NDArray[np.float64]:
    """(rows, races, 1 + width), for indices of (rows, races)."""
    drawn = np.empty((len(indices), len(keys), 1 + width))
    for row in range(len(indices)):
        for race in range(len(keys)):
            name = np.uint64(indices[row, race])
            words = draw(keys[race], name, 0, 0)
            drawn[row, race, 0] = uniform(words[0])
            for axis in range(width):
                word, words = next_word(keys[race], name, 0, axis, words)
                drawn[row, race, 1 + axis] = uniform(word)
    return drawn


@scalar
def _place(key: np.uint64, index: int) -> int:
    """Candidates sort by this number."""
    return int(np.int64(draw(key, np.uint64(index), 0, 0)[0]) << _INDEX_BITS | index)


@kernel
def ranks_of(keys: Keys, indices: Integers, candidates: int) -> Integers:
    ranks = np.empty_like(indices)
    for race in range(len(keys)):
        key, rank = keys[race], 0
        own = _place(key, indices[race])
        for index in range(candidates):
            rank += _place(key, index) <= own
        ranks[race] = rank
    return ranks


@kernel
def indices_of(keys: Keys, ranks: Integers, candidates: int) -> Integers:
    """Radix selection: each pass settles one more byte of the place, and nothing is stored."""
    indices = np.empty_like(ranks)
    counts, examples = np.empty(256, np.int64), np.empty(256, np.int64)
    for race in range(len(keys)):
        key, rank, settled = keys[race], ranks[race], 0
        for shift in range(56, -1, -8):
            counts[:] = 0
            for index in range(candidates):
                leading = _place(key, index) >> shift
                if leading >> 8 == settled:
                    counts[leading & 255] += 1
                    examples[leading & 255] = index
            byte = 0
            while rank > counts[byte]:
                rank, byte = rank - counts[byte], byte + 1
            indices[race], settled = examples[byte], settled << 8 | byte
            if counts[byte] == 1:
                break
    return indices
