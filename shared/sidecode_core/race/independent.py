"""Independent candidates, as published: N normal points, each with an exponential time.

Lengths are in the points' standard deviations here. An index is a candidate's number.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import kernel, scalar
from sidecode_core.philox import uniform
from sidecode_core.race.cells import Floats, Integers, Names
from sidecode_core.race.draws import draw, exponential, is_among, next_word, normal, penalty

Pair = tuple[np.uint64, np.uint64]
Sieve = tuple[Pair, Pair, Pair, Pair]

_FIRST_BATCH, _LARGEST_BATCH = 64, 8192
_WORDS = 2.0**32
_EARLY = 2.0**-11
_SLACK = 1e-3  # Covers the gap between `normal` and the true quantile.


@kernel
def locate(keys: Names, names: Names, axes: int) -> Floats:
    """The positions of the given candidates."""
    positions = np.empty((len(keys), axes))
    for block in range(len(keys)):
        words = draw(keys[block], names[block], 0, 0)
        for axis in range(axes):
            word, words = next_word(keys[block], names[block], 0, axis, words)
            positions[block, axis] = normal(word)
    return positions


@scalar
def score(key: np.uint64, name: np.uint64, mean: Floats, curvature: Floats, best: float) -> float:
    """A candidate's score, or some number from `best` up once it is clear that it cannot win."""
    words = draw(key, name, 0, 0)
    total = math.log(exponential(words[0]))
    for axis in range(len(mean)):
        if total >= best:
            break
        word, words = next_word(key, name, 0, axis, words)
        total += penalty(normal(word), mean[axis], curvature[axis])
    return total


@kernel
def search(
    keys: Names,
    means: Floats,
    curvatures: Floats,
    size: int,
    residues: Integers,
    moduli: Integers,
    refused: Names,
) -> Integers:
    """Each block's winner among the candidates that fit its residue and are not refused.

    A sieve on the raw words runs in SIMD lanes, and leaves few candidates to be scored.
    """
    winners = residues.copy()
    passed = np.zeros(_LARGEST_BATCH, np.uint8)
    passed_by_eights = passed.view(np.uint64)
    for block in range(len(keys)):
        key, mean, curvature = keys[block], means[block], curvatures[block]
        start, stride = residues[block, 0], moduli[block, 0]
        best, batch = math.inf, _FIRST_BATCH
        while start < size:
            count = min(batch, (size - start + stride - 1) // stride)
            _sift(key, start, stride, sieve_for(mean, curvature, best), passed[:count])
            for eight in range((count + 7) // 8):
                if passed_by_eights[eight] == 0:
                    continue
                for at in range(8 * eight, min(8 * eight + 8, count)):
                    if passed[at]:
                        name = np.uint64(start + at * stride)
                        found = score(key, name, mean, curvature, best)
                        if found < best and not is_among(name, refused[block]):
                            best, winners[block, 0] = found, name
            start, batch = start + count * stride, min(2 * batch, _LARGEST_BATCH)
    return winners


@kernel
def arriving(
    keys: Names,
    size: int,
    residues: Integers,
    moduli: Integers,
    refused: Names,
    since: Floats,
    until: Floats,
) -> Integers:
    """Pairs of a block and a candidate that fits, whose time is between the block's quantiles."""
    found, passed = [0][:0], np.zeros(_LARGEST_BATCH, np.uint8)
    nothing = np.uint64(0), np.uint64(0)
    for block in range(len(keys)):
        key, stride = keys[block], moduli[block, 0]
        early = np.uint64(min(until[block], 1) * _WORDS + 1), np.uint64(0)
        for start in range(residues[block, 0], size, _LARGEST_BATCH * stride):
            count = min(_LARGEST_BATCH, (size - start + stride - 1) // stride)
            _sift(key, start, stride, (early, nothing, nothing, nothing), passed[:count])
            for at in np.flatnonzero(passed[:count]):
                name = np.uint64(start + at * stride)
                quantile = uniform(draw(key, name, 0, 0)[0])
                if since[block] <= quantile < until[block] and not is_among(name, refused[block]):
                    found.extend([block, int(np.int64(name))])
    return np.array(found).reshape(-1, 2)


@scalar
def sieve_for(mean: Floats, curvature: Floats, best: float) -> Sieve:
    """What the words of group 0 must be for a candidate to beat `best`.

    First come two times: one so early that it always passes, and the latest that may. Between
    them, each of three coordinates must be in its window.
    """
    latest = math.exp(min(best, 0.0)) * _WORDS
    return (
        (np.uint64(_EARLY * latest + 1), np.uint64(latest + 1)),
        _window(mean, curvature, 0, best),
        _window(mean, curvature, 1, best),
        _window(mean, curvature, 2, best),
    )


@scalar
def _window(mean: Floats, curvature: Floats, axis: int, best: float) -> Pair:
    """Its start and its length."""
    low, high = 0.0, _WORDS
    if axis < len(mean):
        reach = math.sqrt((max(best, 0.0) - math.log(_EARLY)) / curvature[axis]) + _SLACK
        low = 0.5 * math.erfc((reach - mean[axis]) / math.sqrt(2.0)) * _WORDS
        high = 0.5 * math.erfc((-reach - mean[axis]) / math.sqrt(2.0)) * _WORDS
    return np.uint64(low), np.uint64(high - low + 2)


@scalar
def may_win(key: np.uint64, name: np.uint64, sieve: Sieve) -> np.bool_:
    (early, latest), (low_x, wide_x), (low_y, wide_y), (low_z, wide_z) = sieve
    time, x, y, z = draw(key, name, 0, 0)
    # Under its window, a word wraps round to a large number.
    inside = (x - low_x < wide_x) & (y - low_y < wide_y) & (z - low_z < wide_z)
    return (time < early) | (inside & (time < latest))


@kernel
def _sift(key: np.uint64, start: int, stride: int, sieve: Sieve, passed: NDArray[np.uint8]) -> None:
    for at in range(len(passed)):
        passed[at] = may_win(key, np.uint64(start + at * stride), sieve)
