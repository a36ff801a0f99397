"""Some rows of an array, as an array."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Box, shape_of
from sidecode_core.dataset import Array, Dataset, Labels
from sidecode_core.errors import InputError

_READ_VALUES = 1 << 20  # The most that one read takes, in order to pick from it.


def without_axes(side: Dataset, arrays: Mapping[int, Array]) -> Dataset:
    """`arrays` stand for those of the side at their places, and meet the source by position."""
    if side.labels is None:
        return Dataset([*arrays.values()])
    variables = [
        dataclasses.replace(side.labels.measured[at], dims=("",) * len(array.shape))
        for at, array in arrays.items()
    ]
    return Dataset([*arrays.values()], Labels(variables))


class PickedRows:
    def __init__(self, array: Array, rows: range | NDArray[np.int64]) -> None:
        if not array.shape:
            raise InputError("it has no rows")
        if len(rows):
            ends = (rows[0], rows[-1]) if isinstance(rows, range) else (rows.min(), rows.max())
            for row in ends:
                if not 0 <= row < array.shape[0]:
                    raise InputError(f"it has {array.shape[0]:,} rows, and no row {row:,}")
        self.shape = (len(rows), *array.shape[1:])
        self.dtype = array.dtype
        self._array = array
        self._rows = rows

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        rows, rest = self._rows[box[0]], box[1:]
        if isinstance(rows, range):
            return self._array[(slice(rows.start, rows.stop), *rest)]
        picked = np.empty(shape_of(box), self.dtype)
        order = np.argsort(rows)
        reads = rows[order] // max(_READ_VALUES // max(math.prod(shape_of(rest)), 1), 1)
        for near in np.split(order, np.flatnonzero(np.diff(reads)) + 1) if rows.size else ():
            first, last = int(rows[near[0]]), int(rows[near[-1]])
            picked[near] = self._array[(slice(first, last + 1), *rest)][rows[near] - first]
        return picked
