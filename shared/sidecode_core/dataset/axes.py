"""A feed stores its time axis first. The original axis order is restored when it is read."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Box, Shape
from sidecode_core.dataset import Array, Dataset, Variable

_ORIGINAL_AXIS = "time_axis"  # The key in `Variable.form` of the first axis's original index.


def move_axis_first(variable: Variable, array: Array, axis: int) -> tuple[Variable, Array]:
    """Return `variable` and a lazy view of `array` with `axis` first, and record its index."""
    if not axis:
        return variable, array
    form = variable.form | {_ORIGINAL_AXIS: axis}
    moved = dataclasses.replace(variable, dims=_move_item(variable.dims, axis, 0), form=form)
    return moved, _MovedAxis(array, axis, 0)


def restore_axis_order(dataset: Dataset) -> Dataset:
    """Undo `move_axis_first` for each data variable, without reading any values."""
    if dataset.labels is None:
        return dataset
    arrays, restored = list(dataset.arrays), {}
    for index, variable in enumerate(dataset.labels.measured):
        form = dict(variable.form)
        axis = form.pop(_ORIGINAL_AXIS, None)
        if isinstance(axis, int) and 0 < axis < len(variable.dims):
            dims = _move_item(variable.dims, 0, axis)
            restored[variable] = dataclasses.replace(variable, dims=dims, form=form)
            arrays[index] = _MovedAxis(arrays[index], 0, axis)
    if not restored:
        return dataset
    variables = [restored.get(variable, variable) for variable in dataset.labels.variables]
    return Dataset(arrays, dataclasses.replace(dataset.labels, variables=variables))


@dataclass(frozen=True, eq=False)
class _MovedAxis:
    array: Array
    source: int
    destination: int

    @property
    def shape(self) -> Shape:
        return _move_item(self.array.shape, self.source, self.destination)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        values = self.array[_move_item(box, self.destination, self.source)]
        return np.moveaxis(values, self.source, self.destination)


def _move_item[Item](items: tuple[Item, ...], source: int, destination: int) -> tuple[Item, ...]:
    moved = list(items)
    moved.insert(destination, moved.pop(source))
    return tuple(moved)
