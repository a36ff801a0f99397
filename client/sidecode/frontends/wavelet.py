"""The wavelet front end: coefficients go to a grid, and the values that stray are nudged back."""

import math

import numpy as np

from sidecode.frontends import repair, steps
from sidecode.source import Quantised, Source
from sidecode_core import dtypes
from sidecode_core.jit import kernel
from sidecode_core.lattice import grid, project, reconstruct
from sidecode_core.lattice.wavelet import Field
from sidecode_core.target import Promise
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

# Wider steps leave more values to nudge. This is a little under the best for the direct coder,
# since side data makes coefficients cheaper and nudges no cheaper.
_STEP_PER_BOUND = 2.1
_DEAD_ZONE = 0.6  # Coefficients under this many steps become zero.


def quantise(source: Source, layout: Lattice) -> Quantised | None:
    """With the levels of `layout`. None where the coefficients outgrow the integers."""
    if source.target.promise is Promise.MAX_ERROR:
        if quantised := _round(source, layout, first_step(source)):
            repair.to_bound(source, quantised)
        return quantised

    def attempt(step: float) -> Quantised | None:
        return _round(source, layout, step)

    return repair.to_rmse(source, attempt, first_step(source), least=first_step(source) / 4)


def first_step(source: Source) -> float:
    figure = min(source.target.figure, steps.LARGEST)
    if source.target.promise is Promise.RMSE:
        return figure * math.sqrt(12)
    # Integers are rounded at the end, which forgives up to half a unit.
    return _STEP_PER_BOUND * (figure if dtypes.is_float(source.values.dtype) else figure // 1 + 0.5)


def lattice_for(source: Source, layout: Lattice, step: float) -> Lattice:
    origin = float(source.sample[source.sample.size // 2]) / step
    return Lattice(
        front_end=FrontEnd.WAVELET,
        step=step,
        origin=round(origin) if abs(origin) < 2**40 else 0,
        levels=layout.levels,
        alone=layout.alone,
    )


def _round(source: Source, layout: Lattice, step: float) -> Quantised | None:
    lattice = lattice_for(source, layout, step)
    field = project(lattice, source.floats)
    integers = np.empty(field.shape, np.int32)
    if not _dead_zone(field.ravel(), integers.ravel()):
        return None
    del field
    return Quantised(lattice, integers, reconstruct(lattice, integers, source.values.dtype, None))


@kernel
def _dead_zone(field: Field, integers: grid.Integers) -> bool:
    """Whether all fit."""
    misfits = 0
    for at in range(field.size):
        fits = abs(field[at]) < grid.INTEGER_LIMIT - 1
        misfits += not fits
        integers[at] = np.rint(field[at]) if fits and abs(field[at]) >= _DEAD_ZONE else 0.0
    return misfits == 0
