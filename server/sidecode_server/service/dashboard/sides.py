"""A preview of side data, of the part that goes with an array's own preview."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Box, Shape
from sidecode_core.dataset import Array, Dataset
from sidecode_core.errors import InputError
from sidecode_server.matching import match
from sidecode_server.service.preview import Preview, find_window, preview
from sidecode_server.storage.segments import get_time_range
from sidecode_server.storage.stored import StoredDataset


@dataclass(frozen=True)
class SideView(Preview):
    matched: bool  # Whether its values pair with the array's. If not, it is the side's own preview.


def side_view(
    dataset: StoredDataset, variable: int, side: StoredDataset, size: int, appended: bool
) -> SideView:
    if variable >= len(dataset.arrays):
        raise InputError(f"there is no variable {variable}")
    shape = dataset.arrays[variable].shape
    window = find_window(shape)
    if appended and _has_times(dataset) and _has_times(side):  # Only the rows that are shown.
        rows = dataset.select_rows(window[0][0])
        time_range = get_time_range(rows.labels)
        side_rows = side.select_time_range(**time_range)[1] if time_range else side
        paired = _paired(rows, variable, side_rows, appended)
    else:
        paired = _paired(dataset, variable, side, appended)
    if paired is None:
        own = preview(Dataset(side.arrays, side.last_labels), 0, size)
        return SideView(**vars(own), matched=False)
    return SideView(list(shape), window, preview(Dataset([paired]), 0, size).values, matched=True)


def _has_times(dataset: StoredDataset) -> bool:
    labels = dataset.last_labels
    is_aligned = len({array.shape[:1] for array in dataset.arrays}) == 1
    return is_aligned and labels is not None and labels.times is not None


def _paired(dataset: Dataset, variable: int, side: Dataset, appended: bool) -> Array | None:
    shape, first = dataset.arrays[variable].shape, side.arrays[0]
    if dataset.labels or side.labels or first.shape == shape:
        return next(iter(match(shape, dataset.labels, variable, side, most=1)), None)
    # A feed's side data runs ahead of it. Frames sent with `at` may have used other rows.
    # Any other array named its side rows, and no record says which.
    is_longer = appended and len(first.shape) == len(shape) and first.shape[1:] == shape[1:]
    return _FirstRows(first, shape) if is_longer and first.shape > shape else None


class _FirstRows:
    """It takes only boxes that give their bounds, as a preview's do."""

    def __init__(self, array: Array, shape: Shape) -> None:
        self.shape = shape
        self.dtype: np.dtype[Any] = array.dtype
        self._array = array

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        return self._array[box]
