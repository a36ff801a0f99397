"""What the sender settles from its own values before the race: scale, stages and refusals."""

import math
import sys
from statistics import NormalDist
from typing import Any

import numpy as np

from sidecode.chunk import Chunk
from sidecode.frontends.extremes import pack_extremes
from sidecode_core import dtypes
from sidecode_core.errors import InputError
from sidecode_core.gaps import Mask
from sidecode_core.race import settings as rules
from sidecode_core.race.cells import Floats
from sidecode_core.race.course import MOST_LEVELS, WIDEST_SPREAD
from sidecode_core.target import Promise
from sidecode_core.v1.race_pb2 import RacePilot

_REACH = WIDEST_SPREAD / 64  # Leaves room to shrink the noise.
_LARGEST_INTEGER = 2**50
_STEPS_PER_DEVIATION = 8  # Of the dtype: rounding then adds about 0.1% to the noise's variance.
_LEAST_PILOT, _LEAST_JUDGED = 16, 1024
_VALUES_PER_STAGE, _ROUNDS_PER_STAGE = 2048, 10
_LEAST_FUSED, _LEAST_FUSED_ROUNDS = 4096, 8
_SPARE_CANDIDATE_BITS = 1.5
_REACH_OF_NOISE, _COVER = 9, 1.02  # In deviations; and a ratio of variances.


def deviations_of(chunk: Chunk) -> Floats | None:
    """In units, where `noise` gives each value its own."""
    if (deviations := chunk.request.deviations) is None:
        return None
    own = deviations[chunk.header.boxes[chunk.index]].ravel() / chunk.header.target.figure
    return own if chunk.gaps is None else own[~chunk.gaps.ravel()]


def check_noise(chunk: Chunk) -> None:
    """The dtype must be able to hold every value with its noise."""
    dtype, deviations = chunk.header.dtype, deviations_of(chunk)
    noises = chunk.header.target.figure * (np.ones(1) if deviations is None else deviations)
    largest = float(np.abs(chunk.present()).max())
    if (noise := float(noises.min())) < (least := _finest_noise(largest, dtype)):
        raise InputError(
            f"noise {noise:g} is too near the resolution of {dtype} at {largest:g}:"
            f" use {least:.2g} or more"
        )
    if largest + 10 * (noise := float(noises.max())) > float(np.finfo(dtype).max):
        raise InputError(f"noise {noise:g} on values of up to {largest:g} would overflow {dtype}")


def unreachable(chunk: Chunk) -> Mask:
    """Under rmse: the values too large, or too far from the rest, for float64 arithmetic."""
    present, values = chunk.present(), chunk.values.astype(np.float64)
    middle = float(np.partition(present, present.size // 2)[present.size // 2])
    reach = min(_REACH * first_noise(chunk), sys.float_info.max / 4)
    with np.errstate(over="ignore", invalid="ignore"):
        far = np.abs(values - middle) > reach
    if not dtypes.is_float(chunk.header.dtype):
        far |= np.abs(values) > _LARGEST_INTEGER
    return far if chunk.gaps is None else far & ~chunk.gaps


def is_worth_racing(chunk: Chunk, outliers: Mask) -> bool:
    """Under rmse: not if most values must go exactly anyway, nor if one number would do for all."""
    values = chunk.values[~outliers if chunk.gaps is None else ~outliers & ~chunk.gaps]
    if values.size <= outliers.sum():
        return False
    typical = float(np.partition(np.abs(values), values.size // 2)[values.size // 2])
    if dtypes.is_float(values.dtype) and _resolution(typical, values.dtype) > 2 * first_noise(
        chunk
    ):
        return False
    return float(values.max()) - float(values.min()) > chunk.header.target.figure


def can_fuse(chunk: Chunk) -> bool:
    """Under rmse: whether the server can check its estimate, which takes noise of a known law."""
    header, present = chunk.header, chunk.present()
    settings = header.message.race
    return (
        dtypes.is_float(header.dtype)
        and not settings.candidates
        and not rules.may_differ(settings)
        and present.size >= _LEAST_FUSED
        and chunk.rounds_left >= _LEAST_FUSED_ROUNDS
        and header.target.figure >= _finest_noise(float(np.abs(present).max()), header.dtype)
    )


def first_noise(chunk: Chunk) -> float:
    """A deviation that should meet the rmse without fusion, after rounding to the dtype."""
    rmse = chunk.header.target.figure / (1 + 1.5 / math.sqrt(2 * chunk.values.size))
    if dtypes.is_float(chunk.header.dtype):
        return rmse
    if rmse > 0.5:
        return rmse * math.sqrt(1 - 1 / 12 / rmse / rmse)
    # A value is then off by one or not at all, and off with probability rmse squared.
    return -0.5 / NormalDist().inv_cdf(max(rmse**2, 0.1 / chunk.values.size) / 2)


def make_pilot(chunk: Chunk, unit: float, steered: bool, deviations: Floats | None) -> RacePilot:
    present = chunk.present().astype(np.float64)
    settings = chunk.header.message.race
    rules.check_work(settings, present.size)
    centre = present.min() / 2 + present.max() / 2
    units = (present - centre) / unit
    widest = 1 if deviations is None else max(deviations.max(), 1)
    spread = np.abs(units).max() + _REACH_OF_NOISE * (widest - 1)
    if settings.candidates:
        centre, spread = centre + units.mean() * unit, units.std()
        if deviations is not None:  # The candidates must cover the noisy values, and any noise.
            covered = max(spread**2 + np.mean(deviations**2), _COVER * widest**2)
            spread = math.sqrt(max(covered - 1, 0))
        information = settings.block * math.log2(1 + spread**2) / 2
        if information + _SPARE_CANDIDATE_BITS > math.log2(settings.candidates):
            raise too_fine(chunk, f"a block carries {information:.1f} bits")

    # A named model has nothing to learn, but a fitted one may be stale, which a pilot shows.
    model = chunk.header.message.model
    unjudged = settings.candidates or model.startswith("gaussian:") or present.size < _LEAST_JUDGED
    if chunk.rounds_left == 1:
        stride = 1
    elif model and unjudged:
        stride = 0
    else:
        stride = max(present.size // max(math.isqrt(present.size), _LEAST_PILOT), 1)
    stages = min(
        (present.size // _VALUES_PER_STAGE).bit_length(), chunk.rounds_left // _ROUNDS_PER_STAGE
    )
    # A model that scores independent candidates needs each row in one block.
    scored = settings.candidates and model
    levels = 0 if scored else min(max(stages - 1, 0), MOST_LEVELS)
    spread = max(spread * (1 + 2**-20), 1)  # Rounding to float32 must not shrink it.
    pilot = RacePilot(
        centre=centre, unit=unit, spread=spread, stride=stride, levels=levels, steered=steered
    )
    if chunk.header.target.promise is Promise.RMSE:
        pilot.extremes.CopyFrom(pack_extremes(chunk.source))
    return pilot


def check_reached(chunk: Chunk, errors: Floats) -> None:
    """Too few independent candidates show as errors that no standard normal sample would have."""
    variance, worst = float(np.mean(errors**2)), float(np.abs(errors).max())
    # Laurent and Massart's bound on a chi-square, at a chance of e^-14.
    if variance > 1 + 2 * math.sqrt(14 / errors.size) + 28 / errors.size or worst > 7:
        raise too_fine(chunk, f"the nearest were up to {worst:.1f} deviations from their values")


def too_fine(chunk: Chunk, sign: str) -> InputError:
    target, count = chunk.header.target, chunk.header.message.race.candidates
    return InputError(
        f"{target.promise} {target.figure:g} is too fine for {count:,} candidates ({sign}):"
        " use more, a smaller block, or the default cells"
    )


def _finest_noise(largest: float, dtype: np.dtype[Any]) -> float:
    return max(_STEPS_PER_DEVIATION * _resolution(largest, dtype), 2 * (largest / WIDEST_SPREAD))


def _resolution(magnitude: float, dtype: np.dtype[Any]) -> float:
    info = np.finfo(dtype)
    return max(math.ulp(magnitude) * 2.0 ** (52 - int(info.nmant)), float(info.smallest_subnormal))
