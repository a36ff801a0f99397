"""Sums over a plane's ratios. An upset is a bit that goes against the sign of its ratio."""

import math

import numpy as np

from sidecode_core.binning.blocks import Integers
from sidecode_core.binning.frames import Bits, Positions
from sidecode_core.binning.paths import Floats
from sidecode_core.jit import loose_kernel, scalar
from sidecode_server.binning.elementary import exp, log

f32 = np.float32

_NAT = 1 / math.log(2)
_IN_DOUBT, _CERTAIN = 5.0, 7.0


@scalar
def _upset(ratio: f32) -> tuple[f32, f32]:
    """The chance that a bit goes against its ratio, and its cost in nats when it does not."""
    odds = exp(-abs(ratio))
    return odds / (f32(1) + odds), log(f32(1) + odds)


@scalar
def doubt(ratio: f32) -> tuple[f32, f32, f32]:
    """The mean and variance of a bit's cost in nats, and its chance of an upset."""
    chance, least = _upset(ratio)
    return least + chance * abs(ratio), chance * (f32(1) - chance) * ratio * ratio, chance


@scalar
def cost(ratio: f32, bit: int) -> f32:
    """In nats."""
    return _upset(ratio)[1] + f32((ratio < 0) != (bit != 0)) * abs(ratio)


@scalar
def imagined(ratio: f32, draw: f32, count: f32) -> tuple[np.int32, f32]:
    """A bit, and what its value then counts for. Upsets come often and count little."""
    chance, _ = _upset(ratio)
    boosted = max(chance, f32(0.08))
    upset = draw < boosted
    count *= chance / boosted if upset else (f32(1) - chance) / (f32(1) - boosted)
    return np.int32((ratio < 0) != upset), max(count, f32(1e-12))


@loose_kernel
def survey(ratios: Floats, counts: Floats) -> tuple[float, float, float]:
    """The mean and variance of a plane's ideal length in bits, and how many upsets to expect.

    Each ratio counts as many times as `counts` says.
    """
    mean = variance = upsets = f32(0)
    for i in range(ratios.size):
        length, spread, chance = doubt(ratios[i])
        mean += counts[i] * length
        variance += counts[i] * spread
        upsets += counts[i] * chance
    return float(mean) * _NAT, float(variance) * _NAT**2, float(upsets)


@loose_kernel
def ideal_length(ratios: Floats, trust: float, bits: Bits) -> float:
    """In bits, under the ratios times `trust`."""
    length = f32(0)
    for i in range(ratios.size):
        length += cost(ratios[i] * f32(trust), bits[i])
    return float(length) * _NAT


@loose_kernel
def shocks(ratios: Floats, bits: Bits) -> tuple[float, float]:
    """How many bits that were all but certain are upsets, and how many were expected to be."""
    found = expected = f32(0)
    for i in range(ratios.size):
        certain = f32(abs(ratios[i]) > _CERTAIN)
        found += certain * f32((ratios[i] < 0) != (bits[i] != 0))
        expected += certain * exp(-abs(ratios[i]))
    return float(found), float(expected)


@loose_kernel
def imagine(ratios: Floats, draws: Floats, plane: int, low: Integers, counts: Floats) -> None:
    """Draw the plane's bits into `low`."""
    for i in range(ratios.size):
        bit, counts[i] = imagined(ratios[i], draws[i], counts[i])
        low[i] |= bit << plane


@loose_kernel
def stratified_sample(ratios: Floats, share: int) -> tuple[Positions, Floats]:
    """`share` places in doubt and as many that are not, and how many values each stands for.

    In a high plane those in doubt are few, and are nearly all that matters.
    """
    ranked, doubtful = np.empty(ratios.size + 1, np.uint32), 0
    for i in range(ratios.size):  # The doubtful go to the front and the rest to the back.
        ranked[np.uint64(doubtful)] = ranked[np.uint64(ratios.size - i + doubtful)] = i
        doubtful += abs(ratios[i]) < _IN_DOUBT
    places, counts = np.zeros(2 * share, np.uint32), np.zeros(2 * share, np.float32)
    for half, (first, members) in enumerate(
        ((0, doubtful), (doubtful + 1, ratios.size - doubtful))
    ):
        stride = members / share
        for j in range(share if members else 0):
            places[half * share + j], counts[half * share + j] = (
                ranked[first + int(j * stride)],
                stride,
            )
    return places, counts


@loose_kernel
def with_plane(low: Integers, bits: Bits, plane: int) -> Integers:
    joined = np.empty_like(low)
    for i in range(low.size):
        joined[i] = low[i] | bits[i] << plane
    return joined
