"""Check a reconstruction against the promise, and mend the values that break it."""

import math
from collections.abc import Callable

import numpy as np

from sidecode import measure
from sidecode.frontends import extremes, steps
from sidecode.source import Quantised, Source
from sidecode_core import verbatim
from sidecode_core.lattice import grid, repairs

_MOST_NUDGES = 1 << 12  # A value that is further off costs less as a patch.
_FAR_STEPS = 4  # Only a value that lies outside the lattice is further off.


def to_bound(source: Source, quantised: Quantised) -> None:
    bound = source.target.figure
    if grid.is_long(source.values.dtype):
        bound = min(bound, 2.0**52)  # Greater differences are not exact as floats.
    values, floats = source.values.ravel(), source.floats.ravel()
    result = quantised.reconstruction.ravel()
    inexact_extremes = extremes.clamp_reconstruction(source, quantised)
    misses = measure.beyond(values, floats, result, bound)
    misses = np.sort(np.append(misses[~np.isin(misses, inexact_extremes)], inexact_extremes))
    if not misses.size:
        return
    is_extreme = np.isin(misses, inexact_extremes)
    errors = measure.differences(values[misses], floats[misses], result[misses])

    nudge = steps.safe(source.sample, bound)
    with np.errstate(over="ignore"):
        ratios = errors / nudge
    # An extreme is nudged past its limit, and clamped back to it.
    counts = np.where(is_extreme, np.copysign(np.ceil(np.abs(ratios)), ratios), np.rint(ratios))
    counts = counts.clip(-_MOST_NUDGES, _MOST_NUDGES).astype(np.int32)
    moved = repairs.apply_nudges(quantised.lattice, result[misses], counts, nudge)
    mended = np.abs(measure.differences(values[misses], floats[misses], moved)) <= bound
    mended &= (counts != 0) & (~is_extreme | (moved == values[misses]))
    if mended.any():
        result[misses[mended]] = moved[mended]
        quantised.lattice.nudge = nudge
        listed = repairs.sparse(misses[mended], repairs.pack_counts(counts[mended]))
        quantised.lattice.nudges.CopyFrom(listed)
    patch(source, quantised, misses[~mended])


def to_same_bits(source: Source, quantised: Quantised) -> None:
    differs = verbatim.bits(source.values) != verbatim.bits(quantised.reconstruction)
    patch(
        source,
        quantised,
        np.flatnonzero(differs if source.gaps is None else differs & ~source.gaps),
    )


def to_rmse(
    source: Source, attempt: Callable[[float], Quantised | None], step: float, least: float
) -> Quantised | None:
    """The attempt, from `step` down to `least` or upwards, whose error is just under the target."""
    best = None

    def error_at(step: float) -> float:
        nonlocal best
        if (quantised := attempt(step)) is None:
            return math.inf
        patch(source, quantised, extremes.clamp_reconstruction(source, quantised))
        errors = source.errors(quantised.reconstruction)
        if errors.worst > _FAR_STEPS * step:
            far = measure.beyond(
                source.values, source.floats, quantised.reconstruction, _FAR_STEPS * step
            )
            patch(source, quantised, far)
            errors = source.errors(quantised.reconstruction)
        best = quantised if errors.rms <= steps.JUST_UNDER else best
        return errors.rms

    steps.search(error_at, step, least)
    return best


def patch(source: Source, quantised: Quantised, positions: repairs.Positions) -> None:
    if positions.size:
        if (earlier := quantised.lattice.patches).count:
            positions = np.union1d(positions, repairs.positions_of(earlier, source.values.size))
        exact = source.values.ravel()[positions]
        quantised.reconstruction.ravel()[positions] = exact
        quantised.lattice.patches.CopyFrom(repairs.sparse(positions, verbatim.pack(exact)))
