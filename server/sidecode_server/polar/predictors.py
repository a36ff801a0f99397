"""The side arrays as the model reads them: shifted, in the source's units, and without gaps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.lattice import grid, project
from sidecode_core.lattice.inpaint import inpaint
from sidecode_core.v1.lattice_pb2 import Lattice
from sidecode_server.polar.alignment import Alignment, Lag
from sidecode_server.polar.fields import Field, Fields
from sidecode_server.polar.regression import Regression


@dataclass(frozen=True)
class Predictors:
    sides: int  # The first so many are the side arrays themselves; the rest are shifted copies.
    fit: Regression  # To the pilot.
    scale: float  # Roughly how far they miss, in lattice units.
    side_gaps: NDArray[np.uint8]  # How many of the side arrays have a gap at each place.


def lay_out(
    alignment: Alignment,
    sides: Sequence[NDArray[Any]],
    lattice: Lattice,
    unit: float,
    fields: Fields,
) -> Predictors:
    """Write the predictors into `fields`, in steps of the lattice times `unit`."""
    step, divisor = grid.step_of(lattice)
    octaves = alignment.exponent - math.log2(step) - math.log2(unit / divisor) - lattice.shift
    steps_per_unit = 2.0 ** min(max(octaves, -30), 22)  # The unit is the pilot's.
    side_gaps = np.zeros(fields.shape, np.uint8)
    for at, (side, lag, gain, _) in enumerate(alignment.chosen):
        values = _shifted(sides[side], lag)
        own = Lattice(front_end=lattice.front_end, levels=lattice.levels, alone=lattice.alone)
        own.step = min(max(1 / gain / steps_per_unit, 1e-300), 1e300)
        own.origin = round(min(max(_middle(values, alignment) / own.step, -(2.0**62)), 2.0**62))
        predictor = fields.all[Field.PREDICTORS + at]
        predictor[:] = project(own, values)
        inpaint(predictor, [length > 4 for length in fields.shape])
        if at < alignment.sides and (gaps := np.isnan(values)).any():
            side_gaps += gaps
    scale = float(np.abs(alignment.misses).mean()) * steps_per_unit + 0.3
    return Predictors(alignment.sides, alignment.fit, min(scale, grid.INTEGER_LIMIT), side_gaps)


def _middle(values: NDArray[Any], alignment: Alignment) -> float:
    sample = values.ravel()[alignment.places]
    sample = np.sort(sample[~np.isnan(sample)])
    return float(sample[sample.size // 2]) if sample.size else 0.0


def _shifted(side: NDArray[Any], lag: Lag) -> NDArray[Any]:
    """`side[place + lag]`, with the edge repeated."""
    if not any(lag):
        return side
    lags = [
        min(max(at, 1 - length), length - 1) for at, length in zip(lag, side.shape, strict=True)
    ]
    kept = side[tuple(slice(at, None) if at >= 0 else slice(at) for at in lags)]
    return np.pad(kept, [(max(-at, 0), max(at, 0)) for at in lags], mode="edge")
