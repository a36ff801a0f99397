"""The plain front end: each value goes to the nearest point of a grid."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.frontends import extremes, repair, steps
from sidecode.source import Quantised, Source
from sidecode_core import dtypes, verbatim
from sidecode_core.jit import kernel
from sidecode_core.lattice import grid, low_bits, ranks, reconstruct
from sidecode_core.target import Promise
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

_FARTHEST_POINT = 2.0**62


def must_be_exact(source: Source) -> bool:
    """No other value of the dtype is near enough to serve."""
    sample, target = source.sample, source.target
    if target.promise not in (Promise.MAX_ERROR, Promise.RMSE):
        return True
    if not dtypes.is_float(sample.dtype):
        return target.figure < (1 if target.promise is Promise.MAX_ERROR else 1 / 8)
    magnitudes = np.abs(sample[sample != 0])
    if not magnitudes.size:
        return False
    least = magnitudes.min()
    return target.figure < float(least - np.nextafter(least, least.dtype.type(0)))


def exactly(source: Source) -> Quantised:
    quantised = _round(source, steps.exact(source.sample))
    repair.to_same_bits(source, quantised)
    return quantised


def within_target(source: Source) -> Quantised:
    bounded = source.target.promise is Promise.MAX_ERROR
    return _within_bound(source) if bounded else _within_rmse(source)


def _within_bound(source: Source) -> Quantised:
    lattice = steps.for_bound(source.sample, source.target.figure)
    lattice.front_end = FrontEnd.ROUNDING
    quantised = _round(source, lattice)
    repair.to_bound(source, quantised)
    return quantised


def _within_rmse(source: Source) -> Quantised:
    def attempt(step: float) -> Quantised:
        step = math.floor(step) if grid.is_long(source.values.dtype) else step
        return _round(source, Lattice(front_end=FrontEnd.ROUNDING, step=step))

    # No step need be finer than the grid on which the values already lie.
    step = source.target.figure * math.sqrt(12) * 0.997
    least = steps.spacing(source.sample, finest=step / 1024)
    if step < least and dtypes.is_float(source.values.dtype):
        return exactly(source)
    best = repair.to_rmse(source, attempt, step, least)
    return best if best and grid.step_of(best.lattice)[0] > least else exactly(source)


def _round(source: Source, lattice: Lattice) -> Quantised:
    """Completes a lattice that has its step. The values that do not fit it come out wrong."""
    _centre(lattice, source)
    reach = grid.INTEGER_LIMIT - 2 << lattice.shift  # An extreme may move one point further.
    points = np.empty(source.values.shape, np.int64 if lattice.shift else np.int32)
    _nearest(lattice, source.values, source.floats, lattice.origin << lattice.shift, reach, points)
    if lattice.front_end == FrontEnd.ROUNDING:
        extremes.assign_extreme_cells(source, lattice, points)
    if lattice.shift:
        integers = _limit_precision(lattice, (points >> lattice.shift).astype(np.int32), source)
        lattice.low_bits = low_bits.pack(lattice, integers, points, source.gaps)
    else:
        integers = _limit_precision(lattice, points.view(np.int32), source)
    if lattice.step == 1:
        lattice.ClearField("step")
    return Quantised(
        lattice, integers, reconstruct(lattice, integers, source.values.dtype, source.gaps)
    )


def _limit_precision(lattice: Lattice, integers: grid.Integers, source: Source) -> grid.Integers:
    """Return the integers rounded down to points that have a rank."""
    if not ranks.has_ranks(lattice):
        return integers
    excess_bit_count = np.finfo(source.floats.dtype).nmant + 1 - lattice.precision
    if not int(np.bitwise_or.reduce(verbatim.bits(source.floats), None)) % 2**excess_bit_count:
        return integers  # Rounding to a binary grid adds no significant bits.
    return ranks.convert_from_ranks(lattice, ranks.convert_to_ranks(lattice, integers))


def _centre(lattice: Lattice, source: Source) -> None:
    """Set the origin, and the shift that best trades raw low bits against patches."""
    sample = source.sample
    points = np.empty(sample.size, np.int64)
    _nearest(lattice, sample, sample.astype(source.floats.dtype), 0, 2**63 - 1, points)
    middle = int(points[points.size // 2])
    distances = np.sort(np.abs((points - middle).astype(np.float64)))
    if distances[-1] >= grid.INTEGER_LIMIT / 2:
        shifts = np.arange(grid.MOST_SHIFT + 1)
        held = np.searchsorted(distances, grid.INTEGER_LIMIT / 2 * 2.0**shifts) / distances.size
        # Bits this far under the values' spread are taken to be noise, which no model would save.
        noise_bits = max(math.log2(distances[distances.size // 2] + 1) - 10, 0)
        costs = (1 - held) * 8 * sample.itemsize + np.maximum(shifts - noise_bits, 0)
        lattice.shift = int(costs.argmin())
    lattice.origin = middle >> lattice.shift
    if not lattice.shift and max(-int(points[0]), int(points[-1])) < 2**lattice.precision:
        lattice.precision = 0  # It excludes no point in the range of the sample.
    elif ranks.has_ranks(lattice):  # The integer 0, which gaps hold, must have a rank.
        lattice.origin &= -1 << max(abs(lattice.origin).bit_length() - lattice.precision, 0)


def _nearest(
    lattice: Lattice,
    values: NDArray[Any],
    floats: grid.Floats,
    origin: int,
    reach: int,
    points: NDArray[Any],
) -> None:
    """Each value's nearest point, counted from `origin`: 0 for gaps and for those out of reach."""
    step, divisor = grid.step_of(lattice)
    if grid.is_long(values.dtype):
        whole = values.dtype.type(min(step, 2.0**62))
        cells, rests = np.divmod(values, whole)
        offsets = (cells + (rests > whole // 2)).view(np.int64) - origin
        points[...] = np.where(
            (-reach <= offsets) & (offsets <= reach) & ~np.isnan(floats), offsets, 0
        )
    else:
        _nearest_floats(floats.ravel(), step, divisor, origin, reach, points.ravel())


@kernel
def _nearest_floats(
    floats: grid.Floats, step: float, divisor: float, origin: int, reach: int, points: NDArray[Any]
) -> None:
    for at in range(floats.size):
        point = np.rint(floats[at] * divisor / step)
        offset = int(point) - origin if abs(point) < _FARTHEST_POINT else 0
        points[at] = offset if abs(offset) <= reach else 0
