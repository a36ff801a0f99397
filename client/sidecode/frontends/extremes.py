"""Quantization that stays within the source's range, and reproduces its two extremes exactly.

The reconstruction is clamped to the extremes, so each is a point mass that needs no mask: any
value that decodes to the extreme or beyond it is exact. An extreme that occurs once is kept too,
since another chunk or frame may repeat it.
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode import measure
from sidecode.frontends import steps
from sidecode.source import Quantised, Source
from sidecode_core import gaps, verbatim
from sidecode_core.lattice import clamping, grid, repairs
from sidecode_core.target import Promise
from sidecode_core.v1.lattice_pb2 import Lattice

# At high rate, where the squared error is step² / 12, d(bits) / d(squared error) is 6 / ln 2.
_BITS_PER_SQUARED_STEP = 8.7
_MAX_SAMPLE_SIZE = 1 << 15
_NEAR_STEPS = 0.499  # Under half a step, even after rounding.
# Snapping a cell by d steps takes the fraction d of it out of the bound. Past this, their nudges
# cost more than an extra cell does.
_MAX_SNAP_STEPS = 0.18
_MIN_COUNT_TO_SNAP = 64
_MAX_PATCH_COUNT = 8  # More extremes cost less as masks.


def assign_extreme_cells(source: Source, lattice: Lattice, points: NDArray[Any]) -> None:
    """Move each extreme whose nearest grid point is inside the range to the next point outside."""
    limits = source.limits
    if limits is None or limits[0] == limits[1]:
        return
    step, divisor = grid.step_of(lattice)
    rounded_limits = steps.round_to_grid(lattice, limits)
    for end, sign in enumerate(clamping.INWARD_SIGNS):
        if clamping.select_near_limit(rounded_limits[end], limits[end], sign, 0):
            continue
        indices = source.extreme_indices[end]
        distance = abs(float(rounded_limits[end]) - float(limits[end]))
        can_snap = (
            source.target.promise is Promise.RMSE or distance < _MAX_SNAP_STEPS * step / divisor
        )
        if can_snap and indices.size >= _MIN_COUNT_TO_SNAP:
            continue  # `clamp_reconstruction` moves the whole cell onto the limit.
        # Values within half a step may share the cell. That saves bits if they are the minority.
        if indices.size > 1 and not grid.is_long(limits.dtype):
            limit = source.floats.dtype.type(limits[end])
            is_near = clamping.select_near_limit(
                source.floats.ravel(), limit, sign, _NEAR_STEPS * step / divisor
            )
            is_near[source.extreme_indices[1 - end]] = False
            if np.count_nonzero(is_near) < 2 * indices.size:
                indices = np.flatnonzero(is_near)
        points.ravel()[indices] -= sign


def clamp_reconstruction(source: Source, quantised: Quantised) -> NDArray[np.intp]:
    """Set and apply the lattice's limits. Return the flat indices of extremes that are inexact."""
    if (limits := source.limits) is None:
        return np.empty(0, np.intp)
    lattice, _, result = quantised
    lattice.low, lattice.high = clamping.pack_limits(limits)
    unit_counts = bytes(_choose_snap_units(source, quantised, end) for end in range(2))
    lattice.snap = unit_counts if any(unit_counts) else b""
    clamping.snap_values(lattice, result)
    pairs = zip(source.extreme_indices, limits, strict=True)
    inexact = [indices[result.ravel()[indices] != limit] for indices, limit in pairs]
    return np.sort(np.concatenate(inexact))


def pack_extremes(source: Source) -> Lattice:
    """Return the limits, and the values that equal them, for a codec that adds dither or noise."""
    assert source.limits is not None
    low, high = clamping.pack_limits(source.limits)
    if sum(map(len, source.extreme_indices)) > _MAX_PATCH_COUNT:
        low_mask, high_mask = (gaps.pack_mask(source.values == limit) for limit in source.limits)
        return Lattice(low=low, high=high, low_mask=low_mask, high_mask=high_mask)
    indices = np.union1d(*source.extreme_indices)
    patches = repairs.sparse(indices, verbatim.pack(source.values.ravel()[indices]))
    return Lattice(low=low, high=high, patches=patches)


def _choose_snap_units(source: Source, quantised: Quantised, end: int) -> int:
    """Return the snap distance at `source.limits[end]` that minimizes the estimated bits.

    A longer one saves corrections of extremes, and adds error to the other values that it moves.
    """
    assert source.limits is not None
    limit, sign = source.limits[end], clamping.INWARD_SIGNS[end]
    unit, result = clamping.get_snap_unit(quantised.lattice), quantised.reconstruction.ravel()
    extreme_indices = source.extreme_indices[end]
    # A sample represents a large plateau. Its stride shares no factor with any axis's length.
    strides = itertools.count(extreme_indices.size // _MAX_SAMPLE_SIZE + 1)
    stride = next(stride for stride in strides if math.gcd(stride, result.size) == 1)
    if (
        not unit
        or clamping.select_near_limit(result[extreme_indices[::stride]], limit, sign, 0).all()
    ):
        return 0
    is_near = clamping.select_near_limit(
        result[::stride], limit, sign, clamping.MAX_SNAP_UNITS * unit
    )
    indices = stride * np.flatnonzero(is_near)
    indices = indices[~clamping.select_near_limit(result[indices], limit, sign, 0)]
    indices = indices[~np.isnan(source.floats.ravel()[indices])]
    values, floats = source.values.ravel()[indices], source.floats.ravel()[indices]
    errors_kept = measure.differences(values, floats, result[indices])
    errors_snapped = measure.differences(values, floats, np.full_like(values, limit))
    with np.errstate(over="ignore", invalid="ignore"):
        if source.target.promise is Promise.MAX_ERROR:
            is_outlier = np.abs([errors_snapped, errors_kept]) > source.target.figure
            added_bits = steps.CORRECTION_BITS * np.subtract(*is_outlier, dtype=float)
        else:
            step = unit * clamping.SNAP_UNITS_PER_STEP
            squares = np.square([errors_snapped / step, errors_kept / step])
            added_bits = _BITS_PER_SQUARED_STEP * np.subtract(*squares)
        distances = np.ceil(np.abs(errors_snapped - errors_kept) / unit)
    added_bits[values == limit] = -steps.CORRECTION_BITS
    unit_counts = np.fmin(distances, clamping.MAX_SNAP_UNITS).astype(np.intp)
    return int(np.bincount(unit_counts, added_bits, minlength=1).cumsum().argmin())
