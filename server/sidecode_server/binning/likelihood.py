"""From beliefs about integers to the log-likelihood ratios of one of their bit planes.

Once the planes below are known, an integer has candidates every 2^plane, whose bit alternates.
Beside the model's logistics there is a small share of outliers, with a tail like 1/distance²,
so that no bit is ever certain and one surprise makes the planes above it wary.
"""

import math

import numpy as np

from sidecode_core.binning.blocks import Integers
from sidecode_core.binning.paths import Floats
from sidecode_core.jit import loose_kernel, scalar
from sidecode_server.binning.elementary import exp, floor, log

f32 = np.float32

LEAST_MASS = f32(1e-25)

_BATCH = 512  # Values whose running sums stay in the first-level cache.
_ONE, _HALF, _TINY, _LIMIT = f32(1), f32(0.5), f32(1e-12), f32(1 << 24)


@scalar
def _candidate_below(mean: f32, low: np.int32, plane: int) -> tuple[np.int32, f32]:
    """The last candidate that is not above the mean, and its distance."""
    mean = min(max(mean, -_LIMIT), _LIMIT)
    whole = floor(mean)
    back = np.int32(np.int32(np.int32(whole) - low) & np.int32((1 << plane) - 1))
    return np.int32(np.int32(whole) - back), f32(back) + (mean - whole)


@scalar
def _cell(edge: f32, drop: f32) -> f32:
    """A logistic's mass on a cell, over (1 - drop). `edge` is the odds at its nearer edge."""
    return edge / ((_ONE + edge) * (_ONE + edge * drop))


@scalar
def logistic_masses(distance: f32, spacing: f32, scale: f32) -> tuple[f32, f32]:
    """The mass on candidates with the bit of the one at `distance` below, and on the others."""
    rate = _ONE / scale
    drop, stride = exp(-rate), exp(-spacing * rate)
    below, above = exp((_HALF - distance) * rate), exp((_HALF + distance - spacing) * rate)
    # Past two candidates on each side, the tails are nearly geometric.
    far_below, far_above = max(below * stride, _TINY), max(above * stride, _TINY)
    if rate > f32(27):
        far_below = far_above = _TINY
    series = stride / (_ONE - stride * stride)
    same = _cell(below, drop) + _cell(far_above, drop) + series * (far_below + far_above * stride)
    other = _cell(above, drop) + _cell(far_below, drop) + series * (far_above + far_below * stride)
    height = rate * (_ONE - _HALF * rate) if rate < f32(0.05) else _ONE - drop
    flat = scale > f32(0.7) * spacing
    return (_HALF / spacing, _HALF / spacing) if flat else (height * same, height * other)


@scalar
def outlier_masses(distance: f32, spacing: f32, scale: f32) -> tuple[f32, f32]:
    """The same for a Cauchy distribution, some times wider than `scale`, by its wrapped form."""
    half_width = _ONE + f32(6) * scale
    reach = min(f32(1.5) * half_width / spacing, f32(100))
    turn = distance / spacing
    away = turn * turn * (f32(3) - f32(2) * turn)  # About sin²(πx/2).
    least = reach * reach
    height = _HALF / spacing * reach * math.sqrt(_ONE + least)
    return height / (least + away), height / (least + _ONE - away)


@scalar
def bit_masses(mean: f32, scale: f32, low: np.int32, plane: int, wild: f32) -> tuple[f32, f32]:
    """One component's mass on a zero and on a one in the plane, with a `wild` share of outliers."""
    candidate, distance = _candidate_below(mean, low, plane)
    spacing, scale = f32(1 << plane), min(max(scale, f32(1e-4)), _LIMIT)
    same, other = logistic_masses(distance, spacing, scale)
    wild_same, wild_other = outlier_masses(distance, spacing, scale)
    same, other = same + wild * wild_same, other + wild * wild_other
    odd = np.int32(candidate & np.int32(1 << plane)) != 0
    return other if odd else same, same if odd else other


@scalar
def nearest_candidate(mean: f32, low: np.int32, plane: int) -> np.int32:
    candidate, distance = _candidate_below(mean, low, plane)
    return np.int32(candidate + (np.int32(distance > f32(0.5 * (1 << plane))) << plane))


@scalar
def is_far(integer: np.int32, mean: f32, scale: f32) -> bool:
    return bool(abs(f32(integer) - mean) > _ONE + f32(14) * scale)


@loose_kernel
def plane_ratios(
    weights: Floats, means: Floats, scales: Floats, low: Integers, plane: int, outliers: float
) -> Floats:
    """Each value's ratio, given its bits below `plane`."""
    ratios = np.empty(low.size, np.float32)
    zeros, ones = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32)
    wild = f32(outliers)
    for start in range(0, low.size, _BATCH):
        count = min(_BATCH, low.size - start)
        for j in range(count):
            zeros[j] = ones[j] = LEAST_MASS
        for k in range(len(weights)):
            for j in range(count):
                i = np.uint64(start + j)
                zero, one = bit_masses(means[k, i], scales[k, i], low[i], plane, wild)
                zeros[j] += weights[k, i] * zero
                ones[j] += weights[k, i] * one
        for j in range(count):
            ratios[np.uint64(start + j)] = log(zeros[j] / ones[j])
    return ratios


@loose_kernel
def likeliest(weights: Floats, means: Floats, low: Integers, plane: int) -> Integers:
    """The integers with these low bits that lie nearest the mean of their heaviest component."""
    integers, heaviest = np.empty(low.size, np.int32), np.zeros(low.size, np.float32)
    for k in range(len(weights)):
        for i in range(low.size):
            nearest = nearest_candidate(means[k, i], low[i], plane)
            integers[i] = nearest if weights[k, i] >= heaviest[i] else integers[i]
            heaviest[i] = max(heaviest[i], weights[k, i])
    return integers


@loose_kernel
def count_outliers(means: Floats, scales: Floats, integers: Integers) -> int:
    """How many integers are too far from all of their logistics to have come from one."""
    far = np.ones(integers.size, np.int32)
    for k in range(len(means)):
        for i in range(integers.size):
            far[i] &= is_far(integers[i], means[k, i], scales[k, i])
    return int(far.sum())
