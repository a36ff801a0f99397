"""The model's steps on a run of values that begins at `start`, from its place `first` to `last`.

The mean is a weighted sum of earlier values, and the scale one of earlier errors' sizes and hints.
Indices are unsigned, or numba's test of their sign would keep the loops from SIMD lanes.
"""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.direct import regression, tables
from sidecode_core.direct.regression import FEATURES, WEIGHTS, Doubles
from sidecode_core.direct.residuals import ANCHOR, CHANGE, RECENT, SCALE, ZERO, Singles
from sidecode_core.direct.stencils import Table
from sidecode_core.jit import bare_kernel, scalar

_MEAN_RIDGE, _SCALE_RIDGE = 8.0, 64.0


@bare_kernel
def predict_means(
    planes: Singles,
    start: int,
    taps: Table,
    kind: int,
    anchor: int,
    fits: Doubles,
    fit: int,
    run: Singles,
    first: int,
    last: int,
) -> None:
    places = range(np.uint64(first), np.uint64(last))
    for place in places:
        run[ANCHOR, place] = planes[np.uint64(start + anchor) + place] if anchor else np.float32(0)
        run[CHANGE, place] = run[ANCHOR, place] * np.float32(fits[fit, WEIGHTS, -1])
    _add_up(planes, start, taps, kind, fits, fit, run, ANCHOR, CHANGE, first, last)
    for place in places:
        run[CHANGE, place] = run[CHANGE, place] if abs(run[CHANGE, place]) < 2.0**25 else 0


@bare_kernel
def predict_scales(
    planes: Singles,
    start: int,
    probes: Table,
    kind: int,
    fits: Doubles,
    run: Singles,
    first: int,
    last: int,
) -> None:
    places = range(np.uint64(first), np.uint64(last))
    weight, constant = np.float32(fits[0, WEIGHTS, -2]), np.float32(fits[0, WEIGHTS, -1])
    for place in places:
        run[SCALE, place] = run[RECENT, place] * weight + constant
    _add_up(planes, start, probes, kind, fits, 0, run, ZERO, SCALE, first, last)
    for place in places:
        least = run[RECENT, place] * np.float32(1 / 16) + np.float32(tables.LEAST_SCALE)
        run[SCALE, place] = min(max(run[SCALE, place], least), np.float32(tables.MOST_SCALE))


@scalar
def _add_up(
    planes: Singles,
    start: int,
    offsets: Table,
    kind: int,
    fits: Doubles,
    fit: int,
    run: Singles,
    base: int,
    total: int,
    first: int,
    last: int,
) -> None:
    """Adds each neighbour, less the row `base` and times its weight, to the row `total`."""
    if last - first == 1:
        running = run[total, first]
        for tap in range(offsets.shape[1]):
            if offsets[kind, tap]:
                neighbour = planes[np.uint64(start + offsets[kind, tap] + first)]
                running += (neighbour - run[base, first]) * np.float32(fits[fit, WEIGHTS, tap])
        run[total, first] = running
        return
    for tap in range(offsets.shape[1]):
        if offsets[kind, tap]:
            origin, weight = (
                np.uint64(start + offsets[kind, tap]),
                np.float32(fits[fit, WEIGHTS, tap]),
            )
            for place in range(np.uint64(first), np.uint64(last)):
                run[total, place] += (planes[origin + place] - run[base, place]) * weight


@bare_kernel
def record(
    integers: NDArray[np.int32], planes: Singles, start: int, run: Singles, first: int, last: int
) -> None:
    recent = run[RECENT, first]
    for place in range(np.uint64(first), np.uint64(last)):
        at = np.uint64(start) + place
        planes[at] = integers[at]
        error = abs(planes[at] - run[ANCHOR, place] - run[CHANGE, place]) + np.float32(2.0**-20)
        planes[np.uint64(integers.size) + at] = error
        recent = recent * np.float32(7 / 8) + error * np.float32(1 / 8)
        run[RECENT, place + np.uint64(1)] = recent


@scalar
def trust(scale: float, error: float) -> float:
    """An example counts by how sure it was, and less where it was a surprise."""
    return 1 / (scale * scale + error * error / 4 + 0.1)


@bare_kernel
def teach_mean(
    planes: Singles,
    at: int,
    size: int,
    taps: Table,
    kind: int,
    fits: Doubles,
    fit: int,
    run: Singles,
    place: int,
    age: int,
) -> None:
    anchor = np.float64(run[ANCHOR, place])
    scale, error = np.float64(run[SCALE, place]), np.float64(planes[size + at])
    _gather(planes, at, taps, kind, anchor, fits, fit)
    fits[fit, FEATURES, -1] = anchor
    regression.observe(fits, fit, planes[at] - anchor, trust(scale, error))
    if regression.is_due(age):
        regression.solve(fits, fit, _MEAN_RIDGE, age)


@bare_kernel
def teach_scale(
    planes: Singles,
    at: int,
    size: int,
    probes: Table,
    kind: int,
    fits: Doubles,
    run: Singles,
    place: int,
    age: int,
) -> None:
    scale, error = np.float64(run[SCALE, place]), np.float64(planes[size + at])
    only = len(fits) - 1  # The scale has one fit. For a literal 0, numba compiles callees twice.
    _gather(planes, at, probes, kind, 0.0, fits, only)
    fits[only, FEATURES, -2], fits[only, FEATURES, -1] = run[RECENT, place], 1.0
    regression.observe(fits, only, error, 1 / (scale * (scale + error / 8 + 0.25) + 0.01))
    if regression.is_due(age):
        regression.solve(fits, only, _SCALE_RIDGE, age)


@bare_kernel
def _gather(
    planes: Singles, at: int, offsets: Table, kind: int, base: float, fits: Doubles, fit: int
) -> None:
    for tap in range(offsets.shape[1]):
        offset = offsets[kind, tap]
        fits[fit, FEATURES, tap] = planes[at + offset] - base if offset else 0.0
