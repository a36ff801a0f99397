"""What a thread block does with one plane of its block of values, short of decoding it.

`mixtures` is (values; weights, means and scales; components). `order` gives the value at each
place of the frame, and `low` holds the planes below, by place, under bits that mean nothing.
"""

import math

import numpy as np
from numba import cuda, float64

from sidecode_core.binning.blocks import MAX_WIDTH
from sidecode_core.binning.butterflies import CERTAIN
from sidecode_core.binning.frames import keyed
from sidecode_core.binning.paths import Floats
from sidecode_core.gpu.runtime import DeviceArray, device_function
from sidecode_core.jit import scalar
from sidecode_server.binning import likelihood, tallies
from sidecode_server.binning.elementary import log

f32 = np.float32

_TRUSTS = (f32(1), f32(0.7), f32(0.4), f32(0.2), f32(0.05))
_NAT = 1 / math.log(2)


@device_function
def team_sum(value: float | f32) -> float:
    """In a fixed order, so that a transfer's requests are the same from run to run."""
    # Dynamic, since a static array cannot be linked into a kernel by two routes.
    sums, thread = cuda.shared.array(0, float64), cuda.threadIdx.x
    sums[thread] = value
    half = cuda.blockDim.x // 2
    while half:
        cuda.syncthreads()
        if thread < half:
            sums[thread] += sums[thread + half]
        half //= 2
    cuda.syncthreads()
    total: float = sums[0]
    cuda.syncthreads()
    return total


@scalar
def _ratio(mixture: Floats, low: np.int32, plane: int, outliers: f32) -> f32:
    zeros = ones = likelihood.LEAST_MASS
    for k in range(mixture.shape[1]):
        zero, one = likelihood.bit_masses(mixture[1, k], mixture[2, k], low, plane, outliers)
        zeros, ones = zeros + mixture[0, k] * zero, ones + mixture[0, k] * one
    return log(zeros / ones)


@device_function
def _tell(report: DeviceArray, length: f32, variance: f32, upsets: f32) -> float:
    """Write a plane's outlook, from each thread's share, and return the upsets that it expects."""
    outlook = team_sum(length) * _NAT, team_sum(variance) * _NAT**2, team_sum(upsets)
    if cuda.threadIdx.x == 0:
        report["length"], report["variance"], report["upsets"] = outlook
    return outlook[2]


@device_function
def weigh(
    mixtures: DeviceArray, order: DeviceArray, low: DeviceArray, plane: int, outliers: f32,
    ratios: DeviceArray, report: DeviceArray,
) -> float:  # fmt: skip
    """Write the plane's ratios and its outlook, and return the upsets that it expects."""
    lengths = variances = upsets = f32(0)
    for at in range(cuda.threadIdx.x, len(ratios), cuda.blockDim.x):
        ratio = f32(CERTAIN)
        if at < len(order):
            ratio = f32(_ratio(mixtures[order[at]], low[at], plane, outliers))
            length, variance, chance = tallies.doubt(ratio)
            lengths, variances, upsets = lengths + length, variances + variance, upsets + chance
        ratios[at] = ratio
    return _tell(report, lengths, variances, upsets)


@device_function
def forecast(
    mixtures: DeviceArray, order: DeviceArray, low: DeviceArray, front: int, outliers: f32,
    ratios: DeviceArray, sample: int, reports: DeviceArray,
) -> None:  # fmt: skip
    """The outlooks of the planes above `front`, from `sample` values imagined to go on."""
    sums = cuda.local.array((MAX_WIDTH, 3), np.float32)
    for plane in range(MAX_WIDTH):
        sums[plane, 0] = sums[plane, 1] = sums[plane, 2] = 0
    for turn in range(cuda.threadIdx.x, sample, cuda.blockDim.x):
        at = turn % len(order)
        ratio, bits, count = ratios[at], low[at] & (1 << front) - 1, f32(len(order) / sample)
        for plane in range(front + 1, len(reports)):
            draw = f32(keyed(turn, np.uint32(plane))) * f32(2.0**-32)
            bit, count = tallies.imagined(ratio, draw, f32(count))
            bits |= bit << plane - 1
            ratio = f32(_ratio(mixtures[order[at]], np.int32(bits), plane, outliers))
            length, variance, chance = tallies.doubt(ratio)
            sums[plane, 0] += count * length
            sums[plane, 1] += count * variance
            sums[plane, 2] += count * chance
    for plane in range(front + 1, len(reports)):
        _tell(reports[plane], sums[plane, 0], sums[plane, 1], sums[plane, 2])


@device_function
def ideal_length(ratios: DeviceArray, size: int, frame: DeviceArray) -> float:
    """In bits, with the ratios trusted as far as suits the frame best."""
    least = float(size)  # With no trust at all.
    for trust in _TRUSTS:
        length = f32(0)
        for at in range(cuda.threadIdx.x, size, cuda.blockDim.x):
            length += tallies.cost(ratios[at] * trust, frame[at >> 6] >> (at & 63) & 1)
        least = min(least, team_sum(length) * _NAT)
    return least


@scalar
def likeliest(mixture: Floats, low: np.int32, plane: int) -> np.int32:
    heaviest = 0
    for k in range(mixture.shape[1]):
        heaviest = k if mixture[0, k] >= mixture[0, heaviest] else heaviest
    return likelihood.nearest_candidate(mixture[1, heaviest], low, plane)


@scalar
def is_outlier(mixture: Floats, integer: np.int32) -> bool:
    far = True
    for k in range(mixture.shape[1]):
        far &= likelihood.is_far(integer, mixture[1, k], mixture[2, k])
    return far
