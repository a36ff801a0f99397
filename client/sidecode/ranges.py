"""A variable's missing values over all of its chunks, and the range of the other values."""

import dataclasses
import math
from collections import Counter
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode.formats.lazy import labels_of, whole
from sidecode.source import scattered
from sidecode_core import chunks, gaps, limits
from sidecode_core.dataset import Array, Dataset
from sidecode_core.fills import Packing
from sidecode_core.marks import Marks

_SAMPLE_RUNS, _RUN_VALUES = 256, 16
_SUMMARY_VALUES = 1024
_EMPTY_RANGE = (math.inf, -math.inf)


class Fills(NamedTuple):
    declared: Marks
    common: list[float]  # Found in a sample of the whole. A chunk may be too full of one to tell.
    packing: Packing


def record_fill_option(dataset: Dataset, fill: float | None) -> Dataset:
    """Return `dataset` with `fill` in its measurements' `form`, for export to another format."""
    if fill is None or dataset.labels is None:
        return dataset
    form = {"fill_option": int(fill) if isinstance(fill, Integral) else float(fill)}
    variables = [
        dataclasses.replace(variable, form=variable.form | form)
        if variable.values is None
        else variable
        for variable in dataset.labels.variables
    ]
    return Dataset(dataset.arrays, dataclasses.replace(dataset.labels, variables=variables))


def find_fills(dataset: Dataset, fill: float | None, strict: bool = False) -> list[Fills]:
    """A table's columns share what is found: -200 stands out from some, and marks gaps in all.

    With `strict`, a value that could be a measurement is not detected, as in `gaps.find`.
    """
    labels = dataset.labels
    is_shared = labels is not None and labels.table and len(dataset.arrays) > 1 and not strict
    fills = []
    for array, variable in zip(dataset.arrays, labels_of(dataset).measured, strict=True):
        marks, found = variable.marks.with_fill(fill), list[float]()
        packing = Packing(variable.scale, variable.offset)
        if math.prod(array.shape) > limits.RACE_CHUNK_VALUES or is_shared:
            _, found = gaps.find(read_sample(array), marks, (), packing, strict=strict)
        fills.append(Fills(marks, found, packing))
    counts = Counter(each for it in fills for each in it.common if is_shared)
    shared = [each for each, _ in counts.most_common(1)]
    return [item._replace(common=list(dict.fromkeys(item.common + shared))) for item in fills]


def find_range(array: Array, fills: Fills) -> tuple[float, float]:
    """Return the range for a relative bound: that of the values that are not gaps or sentinels.

    The least value is above the greatest if there is none.
    """
    boxes = chunks.cut(array.shape, limits.CHUNK_VALUES)
    if len(boxes) == 1:
        return gaps.compute_valid_range(np.atleast_1d(whole(array)), *fills) or _EMPTY_RANGE
    # A sentinel may stand out in one chunk only, or only beside the values of other chunks. So the
    # detector runs again on a summary that has every chunk's extremes.
    detected, summaries = list(fills.common), []
    for box in boxes:
        values = array[box]
        mask, chunk_fills = gaps.find(values, *fills)
        detected += chunk_fills
        valid_values = values.ravel() if mask is None else values[~mask]
        summaries.append(_summarize_values(valid_values))
    summary = np.concatenate(summaries)
    all_fills = fills._replace(common=list(dict.fromkeys(detected)))
    return gaps.compute_valid_range(summary, *all_fills) or _EMPTY_RANGE


def _summarize_values(values: NDArray[Any]) -> NDArray[Any]:
    """Return a sample of the flat `values`, with the least and the greatest few distinct ones."""
    if values.size <= 2 * _SUMMARY_VALUES:
        return values
    sample = values[:: values.size // _SUMMARY_VALUES | 1]
    # Only values near the ends need sorting.
    low, high = np.quantile(sample, (0.01, 0.99), method="nearest")
    below, above = np.unique(values[values < low]), np.unique(values[values > high])
    return np.concatenate([below[:_SUMMARY_VALUES], sample, above[-_SUMMARY_VALUES:]])


def remove_gaps(values: NDArray[Any], fills: Fills) -> NDArray[Any]:
    """Return the values that are not missing, flat."""
    values = np.atleast_1d(values)
    mask, _ = gaps.find(values, *fills)
    return values.ravel() if mask is None else values[~mask]


def read_sample(array: Array) -> NDArray[Any]:
    """Return a small array whole, and of a large one short runs along the last axis."""
    if math.prod(array.shape) <= limits.RACE_CHUNK_VALUES:
        return whole(array)
    starts = (scattered(_SAMPLE_RUNS) * math.prod(array.shape)).astype(np.intp)
    runs = []
    for *row, start in zip(*np.unravel_index(np.sort(starts), array.shape), strict=True):
        run = slice(int(start), min(int(start) + _RUN_VALUES, array.shape[-1]))
        runs.append(array[(*(slice(int(at), int(at) + 1) for at in row), run)].ravel())
    return np.concatenate(runs).astype(array.dtype.newbyteorder("="))
