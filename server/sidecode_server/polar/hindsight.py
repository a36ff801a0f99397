"""What the decoded values of a step say, once they are set beside their predictions."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import loose_kernel, scalar
from sidecode_server.polar.taps import Floats

f32 = np.float32

# A rounded value lies somewhere in its cell. Its neighbours are predicted best from a point
# between the middle of the cell and where the model, which may be too sure, thinks that it lies.
_TRUST = f32(0.5)
_LEAST_SPREAD = f32(0.02)
_NODES = 8


class Hindsight(NamedTuple):
    """For each place, in lattice units. `fields.Field` says what the first three are for."""

    values: Floats
    surprises: Floats
    misses: Floats
    deviations: Floats  # Of the prediction's error, as a weight for the regressions.


def outline(mixtures: Floats) -> Floats:
    """The centre and the spread of each mixture, which is all that hindsight needs of it."""
    weights, means, scales = mixtures
    return np.stack(((weights * means).sum(0), np.exp((weights * np.log(scales)).sum(0))))


def hindsight(
    outlines: Floats, coded: NDArray[np.bool_] | slice, values: Floats, width: float
) -> Hindsight:
    """`values` are those of the `coded` places, and `outlines` are in units of `width`."""
    centres, spreads = outlines
    seen = np.zeros((len(Hindsight._fields), centres.size), f32)
    seen[0], seen[1] = centres * width, -1
    if values.size:
        found = _look_back(values / f32(width), centres[coded], spreads[coded])
        found *= np.array([width, 1 / found[1].mean(), width, width], f32)[:, None]
        seen[:, coded] = found
    return Hindsight(*seen)


@scalar
def expected_miss(miss: f32, spread: f32) -> tuple[f32, f32]:
    """The mean of the true miss and of its size, when it lies within a half of `miss`."""
    sharpness = f32(1 / 14) / (spread * spread)
    nearest = max(abs(miss) - f32(0.5), f32(0))
    mass = moment = size = f32(0)
    for node in range(_NODES):
        point = miss + f32((node + 0.5) / _NODES - 0.5)
        # Student's t with 7 degrees, which is near the logistic, over its value at `nearest`.
        root = (f32(1) + nearest * nearest * sharpness) / (f32(1) + point * point * sharpness)
        density = root * root * root * root
        mass, moment, size = mass + density, moment + density * point, size + density * abs(point)
    return moment / mass, size / mass


@scalar
def look_back_at(value: f32, centre: f32, spread: f32) -> tuple[f32, f32, f32, f32]:
    """One place's `Hindsight`, in widths, with the size of its miss for its surprise."""
    miss, spread = value - centre, spread + _LEAST_SPREAD
    expected, size = expected_miss(miss, spread)
    variance = f32(3.3) * spread * spread + f32(1 / 12)
    # As under Student's t, a value that missed by far counts for less.
    deviation = f32(math.sqrt(f32(0.8) * variance + f32(0.2) * miss * miss))
    return value + _TRUST * (expected - miss), size, expected, deviation


@loose_kernel
def _look_back(values: Floats, centres: Floats, spreads: Floats) -> Floats:
    found = np.empty((4, values.size), f32)
    for at in range(values.size):
        seen = look_back_at(values[at], centres[at], spreads[at])
        found[0, at], found[1, at], found[2, at], found[3, at] = seen
    return found
