"""One candidate from the seed: the steps that every search shares, on any device.

A candidate is named by its block's key, a 64-bit name and an arrival number. Its words come four
to a group: word 0 gives its arrival time, and word 1 + d its coordinate d. Coordinates are
bit-exact. Times and scores only steer a search, so they may use libm.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import scalar
from sidecode_core.philox import Words, philox, uniform

GROUP_WORDS = 4
HASH_GROUP = 3  # No candidate has this many words, so a name's hash is independent of them.
EARLIEST_LOG_TIME = -33 * math.log(2)

_NAME_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

# The normal quantile in fixed point, at 64 probabilities an octave from 2^-33 to 1/2. No entry is
# near a rounding boundary (a test checks), so every libm gives this same table.
QUANTILE_ONE = 1 << 24
QUANTILE_KNOTS = [2.0 ** (at // 64 - 33) * (1 + at % 64 / 64) for at in range(32 * 64 + 1)]
QUANTILES = np.array([round(QUANTILE_ONE * NormalDist().inv_cdf(p)) for p in QUANTILE_KNOTS])


@scalar
def extend_name(name: np.uint64, coordinate: int) -> np.uint64:
    """An index's name: start from 0, and extend by each of its coordinates in turn."""
    return name * _NAME_MULTIPLIER + np.uint64(coordinate)


@scalar
def is_among(name: np.uint64, names: NDArray[np.uint64]) -> bool:
    found = False
    for at in range(len(names)):
        found |= names[at] == name
    return found


@scalar
def draw(key: np.uint64, name: np.uint64, arrival: int, group: int) -> Words:
    return philox(key, name, np.uint64(arrival), np.uint64(group))


@scalar
def next_word(
    key: np.uint64, name: np.uint64, arrival: int, axis: int, words: Words
) -> tuple[np.uint64, Words]:
    """The word of coordinate `axis`, given the words that the one before it left (or group 0)."""
    if (axis + 1) % GROUP_WORDS == 0:
        words = draw(key, name, arrival, (axis + 1) // GROUP_WORDS)
    else:
        words = words[1], words[2], words[3], words[0]
    return words[0], words


@scalar
def exponential(word: np.uint64) -> float:
    """Never under `uniform(word)`, which is cheaper to test."""
    return -math.log1p(-uniform(word))


@scalar
def normal(word: np.uint64) -> float:
    """The normal quantile of `uniform(word)`, to within 1e-4, by integer interpolation."""
    rank = np.int64(word)
    tail = 2 * min(rank, 0xFFFFFFFF - rank) + 1
    octave = 31
    for shift in (16, 8, 4, 2, 1):
        step = shift * (tail >> (32 - shift) == 0)
        tail, octave = tail << step, octave - step
    knot = 64 * octave + (tail >> 25 & 63)
    rise = (QUANTILES[knot + 1] - QUANTILES[knot]) * (tail & 0x1FFFFFF) >> 25
    return float((QUANTILES[knot] + rise) * (1 - 2 * (rank >> 31)) / QUANTILE_ONE)


@scalar
def penalty(coordinate: float, mean: float, curvature: float) -> float:
    """One coordinate's share of a score. The least log time plus penalties wins the race."""
    return curvature * (coordinate - mean) * (coordinate - mean)
