"""From what a caller gives as a frame and as `at`, to rows and their place among the side's."""

import dataclasses
import datetime
import sys
from numbers import Integral
from typing import Any

import numpy as np

from sidecode_core.chunks import whole
from sidecode_core.dataset import Dataset
from sidecode_core.dataset.axes import move_axis_first
from sidecode_core.errors import InputError
from sidecode_core.v1.feed_pb2 import FrameUp

At = int | np.integer | str | datetime.date | np.datetime64 | None

_FARTHEST_ROW = 1 << 62


def has_rows(dataset: Dataset) -> bool:
    """Whether its labels say that its first axis counts moments, as a table's does."""
    labels = dataset.labels
    return labels is not None and (labels.table or labels.times is not None)


def time_first(dataset: Dataset) -> Dataset:
    """A field grows along its time axis, and a stored array along its first."""
    if (labels := dataset.labels) is None:
        return dataset
    dims = (dim for variable in labels.measured for dim in variable.dims)
    time = next((dim for dim in dims if dim and labels.times_along(dim) is not None), None)
    if time is None or all(variable.dims[:1] == (time,) for variable in labels.measured):
        return dataset
    arrays, moved = [], {}
    for variable, array in zip(labels.measured, dataset.arrays, strict=True):
        if time not in variable.dims:
            raise InputError(
                f"cannot append {variable.name!r}, which does not lie along {time!r}:"
                " name the columns that grow"
            )
        moved[variable], moved_array = move_axis_first(variable, array, variable.dims.index(time))
        arrays.append(moved_array)
    variables = [moved.get(variable, variable) for variable in labels.variables]
    return Dataset(arrays, dataclasses.replace(labels, variables=variables))


def as_table_if_row(values: Any) -> Any:
    """What `iterrows` gives: a Series whose index names the columns."""
    is_series = isinstance(values, getattr(sys.modules.get("pandas"), "Series", ()))
    if is_series and values.index.inferred_type == "string":
        return values.to_frame().T.infer_objects()
    return values


def as_row(frame: Dataset) -> Dataset:
    arrays = [np.asarray(array[whole(array.shape)])[np.newaxis] for array in frame.arrays]
    return Dataset(arrays, frame.labels and frame.labels.as_row())


def count(rows: Dataset) -> int:
    lengths = {array.shape[:1] for array in rows.arrays}
    if len(lengths) > 1:
        raise InputError(
            "cannot append variables that differ in the length of their first axis:"
            " name the columns that grow"
        )
    if (length := lengths.pop()) in ((), (0,)):
        raise InputError("there are no rows to append")
    return length[0]


def placed(at: At, position: int, rows: Dataset) -> FrameUp:
    """A message that says only where the first of the rows lies."""
    if at is None:
        return FrameUp()
    if not isinstance(at, Integral) or isinstance(at, bool):
        return FrameUp(time=_microseconds(at))
    if not 0 <= (row := int(at)) < _FARTHEST_ROW:
        raise InputError(f"at={row} is no row of a side array: they count from 0")
    return FrameUp() if row == position and rows.labels is None else FrameUp(lead=row - position)


def _microseconds(at: object) -> int:
    try:
        given = datetime.datetime.fromisoformat(at) if isinstance(at, str) else at
        if isinstance(given, datetime.datetime) and given.tzinfo:
            given = given.astimezone(datetime.UTC).replace(tzinfo=None)
        if isinstance(given, datetime.date | np.datetime64):
            moment = np.array(given, "M8[us]")
            if not np.isnat(moment):
                return int(moment.astype(np.int64))
    except (ValueError, TypeError):
        pass
    raise InputError(f"at must be a row's number or a timestamp like 2024-03-01T12:00, not {at!r}")
