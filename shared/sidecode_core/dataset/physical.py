"""Arrays as their readers see them: in their own units, with NaN for the fills."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Box
from sidecode_core.dataset import Array, Dataset, Variable


class Physical:
    def __init__(self, variable: Variable, array: Array) -> None:
        self.shape, self.dtype = array.shape, variable.physical(np.zeros(0, array.dtype)).dtype
        self._variable, self._array = variable, array

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        return self._variable.physical(self._array[box])


def physical_arrays(dataset: Dataset) -> list[Array]:
    if dataset.labels is None:
        return list(dataset.arrays)
    return [Physical(*each) for each in zip(dataset.labels.measured, dataset.arrays, strict=True)]
