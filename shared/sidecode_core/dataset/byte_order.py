"""Values are coded and stored in native byte order. The source's order is restored on output."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Box
from sidecode_core.dataset import Array, Dataset, Variable
from sidecode_core.dataset.packing import BIG_ENDIAN_KEY
from sidecode_core.dtypes import with_byte_order


class CastArray:
    """A lazy view of `array` in another `dtype`."""

    def __init__(self, array: Array, dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self._array = array.shape, dtype, array

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        return np.asarray(self._array[box], self.dtype)


def restore_array_order(arrays: Sequence[Array], big_endian_flags: Sequence[bool]) -> list[Array]:
    """Return `arrays`, each in big-endian order if its flag is set."""
    return [
        cast_array(array, with_byte_order(array.dtype, True)) if big_endian else array
        for array, big_endian in zip(arrays, big_endian_flags, strict=True)
    ]


def cast_array(array: Array, dtype: np.dtype[Any]) -> Array:
    is_in_memory = isinstance(array, np.ndarray | np.generic)
    return cast(NDArray[Any], array).astype(dtype) if is_in_memory else CastArray(array, dtype)


def restore_label_order(dataset: Dataset) -> Dataset:
    """Return `dataset` with its labels' values in the byte order that `Labels.pack` recorded."""
    if dataset.labels is None:
        return dataset
    variables = list(map(_restore_variable_order, dataset.labels.variables))
    return Dataset(dataset.arrays, dataclasses.replace(dataset.labels, variables=variables))


def _restore_variable_order(variable: Variable) -> Variable:
    if variable.values is None or BIG_ENDIAN_KEY not in variable.form:
        return variable
    values = variable.values.astype(with_byte_order(variable.values.dtype, True))
    form = {key: value for key, value in variable.form.items() if key != BIG_ENDIAN_KEY}
    return dataclasses.replace(variable, values=values, form=form)
