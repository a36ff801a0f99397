"""The default model: linear in the side arrays and in decoded neighbours, with a local scale.

It is fitted anew before each stage, on the values that have come. Neighbours are the nearest such
values in C order, and a value is never its own neighbour.
"""

import math

import numpy as np

from sidecode_core.race.cells import Floats, Integers
from sidecode_core.race.course import Course
from sidecode_server.race.density import Density

_MOST_ROWS = 16384  # That a fit looks at.
_ROWS_PER_FEATURE = 12  # With fewer, neighbours and local scales would be fitted to noise.
_REWEIGHTINGS = 4
_WINDOWS = (2, 8, 64)  # Neighbours on each hand whose misses tell the local scale.
_FARTHEST = 1e9  # Typical deviations that a side value may lie from its median.


class LinearModel:
    def __init__(self, course: Course, sides: list[Floats]) -> None:
        self._course = course
        self._columns = np.ones((len(course.values), 1), order="F")
        self._missing = np.zeros(len(course.values))  # How many sides have a gap there.
        if usable := [side for side in sides if np.isfinite(side).any()]:
            self._columns = np.column_stack([self._columns, *map(_standardised, usable)])
            self._missing += sum(np.isnan(side) for side in usable)

    def predict(self, positions: Integers) -> Density:
        course = self._course
        known = np.flatnonzero(course.precisions)
        if len(known) < 2:
            return Density(
                np.zeros(len(positions)), np.full(len(positions), course.pilot.spread**2)
            )
        level = np.median(course.values[known])  # Taken out, for the sake of the fits' precision.
        values = course.values[known] - level

        # Each array below has the known values' rows, to learn from, and then the wanted ones.
        seen = len(known)
        places = np.concatenate([known, positions])
        after = np.searchsorted(known, positions)
        left = np.concatenate([np.arange(seen), after]) - 1
        right = np.concatenate([np.arange(seen) + 1, after])

        def around(series: Floats, distance: int) -> Floats:
            padded = np.pad(series, distance, "reflect")
            both: Floats = padded[left + 1] + padded[right + 2 * distance - 1]
            return both / 2

        columns = self._columns[places, : max(seen // 2, 1)]
        means = np.clip(_robust_fit(columns, values), -course.reach - level, course.reach - level)
        clues = [self._missing[places]]
        if seen >= 6 * _ROWS_PER_FEATURE:
            trend, ones = means, np.ones(len(places))
            nearby = [around(series, far) for far in (1, 2) for series in (values, trend[:seen])]
            means = _robust_fit(np.column_stack([ones, trend, *nearby]), values)
            clues.append(np.abs(trend - nearby[1]))

        # Fitted misses run small by the share of the rows that the coefficients used up.
        misses = _capped(np.abs(values - means[:seen])) * seen / (seen - columns.shape[1])
        # Stages differ in their noise: rescale the misses as if all had the mean.
        noises = 1 / course.precisions[known]
        noise = noises.mean()
        signal = max(math.pi / 2 * misses.mean() ** 2 - noise, 0)
        misses *= np.sqrt((signal + noise) / (signal + noises))
        scales = _local_scales(misses, left, right, clues)[seen:]
        return Density(
            means[seen:] + level, np.maximum(math.pi / 2 * scales**2 - noise, noise / 50)
        )


def _standardised(side: Floats) -> Floats:
    """Gaps are bridged by straight lines."""
    present = np.flatnonzero(np.isfinite(side))
    values = side[present] / 4  # Differences cannot overflow.
    values -= np.median(_thinned(values))
    typical = np.quantile(np.abs(_thinned(values)), 0.9) or np.abs(values).max() or 1.0
    with np.errstate(over="ignore"):
        values = np.clip(values / typical, -_FARTHEST, _FARTHEST)
    return values if len(present) == len(side) else np.interp(np.arange(len(side)), present, values)


def _robust_fit(columns: Floats, values: Floats) -> Floats:
    """Fits `values` to the first rows of `columns`, and predicts every row.

    A row counts for less where it or its region fits badly, so outliers and stretches where the
    side has gone wrong do not spoil the rest.
    """
    rows, values = _thinned(columns[: len(values)]), _thinned(values)
    sizes = np.abs(rows - np.median(rows, axis=0))
    extremes = (sizes / (4 * np.quantile(sizes, 0.9, axis=0) + 1)).max(axis=1)
    weights = trust = 1 / np.maximum(extremes, 1) ** 2
    everywhere, width = np.arange(len(values)), len(values) // 16 + 8
    for _ in range(_REWEIGHTINGS):
        coefficients = _least_squares(rows, values, weights)
        misses = np.abs(values - rows @ coefficients)
        local = _window_means(_capped(misses), everywhere - 1, everywhere + 1, width)
        weights = trust / np.maximum(np.maximum(local, misses / 3), 0.5)
    return columns @ coefficients


def _local_scales(misses: Floats, left: Integers, right: Integers, clues: list[Floats]) -> Floats:
    """The expected miss of every row, from its neighbours' misses and the other clues."""
    seen = len(misses)
    if seen < (1 + len(_WINDOWS) + len(clues)) * _ROWS_PER_FEATURE:
        return np.full(len(left), misses.mean())
    windows = [_window_means(misses, left, right, width) for width in _WINDOWS]
    columns = np.column_stack([np.ones(len(left)), *windows, *clues])
    rows, targets = _thinned(columns[:seen]), _thinned(misses)
    weights = 1 / (rows[:, 2] + rows[:, 3] + 0.5)
    coefficients = _least_squares(rows, targets, weights)
    # Shrink towards one scale for all, by the share of the fit that chance would explain.
    flat = np.average(targets, weights=weights**2)
    explained = np.sum(((rows @ coefficients - flat) * weights) ** 2)
    chance = 2 * len(coefficients) * np.mean(((rows @ coefficients - targets) * weights) ** 2)
    scales = np.maximum(columns @ coefficients, np.minimum(windows[1], windows[2]) / 2)
    trust = 1 - chance / explained if explained > chance else 0
    return np.asarray(trust * scales + (1 - trust) * misses.mean())


def _capped(misses: Floats) -> Floats:
    """So that a few outliers do not set the scale of all around them."""
    return np.minimum(misses, 4 * float(np.quantile(_thinned(misses), 0.98, method="lower")) + 1)


def _window_means(series: Floats, left: Integers, right: Integers, width: int) -> Floats:
    """Over `width` entries from each `left` down and as many from each `right` up."""
    sums = np.concatenate([[0], np.cumsum(series)])
    start, end = np.maximum(left + 1 - width, 0), np.minimum(right + width, len(series))
    totals: Floats = sums[left + 1] - sums[start] + sums[end] - sums[right]
    return totals / (left + 1 - start + end - right)


def _least_squares(rows: Floats, values: Floats, weights: Floats) -> Floats:
    rows = rows * weights[:, None]
    norms = np.linalg.norm(rows, axis=0) + 1e-300
    return np.asarray(np.linalg.lstsq(rows / norms, values * weights)[0] / norms, np.float64)


def _thinned(rows: Floats) -> Floats:
    return rows[:: len(rows) // _MOST_ROWS + 1]
