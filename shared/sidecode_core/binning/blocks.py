"""A step's integers are cut into blocks, and each block is shuffled and sliced into bit planes."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sidecode_core import philox
from sidecode_core.binning.frames import Bits, Positions, Words, empty_frame, unpack
from sidecode_core.jit import kernel

Integers = NDArray[np.int32]

MAX_WIDTH = 24
BLOCK_DEPTHS = range(10, 21)
SHAPED_BLOCK_DEPTH = 18
_SHUFFLERS = (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35)
_SEEDED_STREAM = 0x706F6C72  # Keeps these bits apart from all else drawn from the same seed.


def cut(size: int, block_depth: int) -> list[slice]:
    length = 1 << block_depth
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]


@lru_cache(maxsize=32)
def shuffle(size: int) -> Positions:
    """For each place in a frame, which value of the block it holds.

    Neighbours are alike in how well they can be predicted, and the bit order assumes they are not.
    """
    places = np.empty(size + 1, np.uint32)
    _shuffle(size, (size - 1).bit_length(), places)
    places.flags.writeable = False
    return places[:size]


@kernel
def _shuffle(size: int, depth: int, places: Positions) -> None:
    """Write the permutation to `places`, which has one spare element."""
    mask, shift, count = (1 << depth) - 1, depth + 1 >> 1, 0
    for place in range(1 << depth):
        for odd in _SHUFFLERS:
            place = place * odd & mask
            place ^= place >> shift
        places[count] = place
        count += place < size


@kernel
def gather(values: Integers, places: Positions, out: Integers) -> None:
    """`out[:] = values[places]`, several times faster for leaving out the test of each index."""
    for i in range(places.size):
        out[i] = values[places[i]]


def width_of(integers: Integers) -> int:
    """How many planes of two's complement hold these integers: none if all are zero."""
    low, high = int(integers.min()), int(integers.max())
    return 0 if low == high == 0 else max(high, ~low).bit_length() + 1


def plane_of(integers: Integers, plane: int) -> Words:
    frame = empty_frame(integers.size)
    _slice(integers, plane, frame.view(np.uint32))
    return frame


@kernel
def _slice(integers: Integers, plane: int, halves: NDArray[np.uint32]) -> None:
    for start in range(0, integers.size, 32):
        half = np.uint32(0)
        for i in range(min(32, integers.size - start)):
            bit = np.uint32(integers[np.uint64(start + i)] >> plane & 1)
            half = np.uint32(half | np.uint32(bit << i))
        halves[start >> 5] = half


def seeded_bits(seed: int, block: int, count: int) -> Bits:
    """The first bits of the lowest plane's order in a shaped block, which are never sent."""
    counters = np.arange(-(-count // 64), dtype=np.uint64)
    raw = philox.derive(np.full_like(counters, seed), counters, block, _SEEDED_STREAM)
    return unpack(raw.view(np.int64), count)
