"""A small picture of a stored array, at a cost that does not grow with the array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import gaps, limits
from sidecode_core.chunks import Shape
from sidecode_core.dataset import Array, Dataset
from sidecode_core.errors import InputError

_STRIP_VALUES = 1 << 16  # The most that one read takes, unless a single row is longer.


@dataclass(frozen=True)
class Preview:
    shape: list[int]  # Of the whole variable.
    window: list[list[int]]  # The part that is shown: a start and a stop on each axis.
    values: list[list[float | None]]  # Rows, with None in the gaps. One axis makes one row.


def preview(dataset: Dataset, variable: int, size: int) -> Preview:
    """Shows the last two axes, at the end of the others: for a feed, that is the latest."""
    if variable >= len(dataset.arrays):
        raise InputError(f"there is no variable {variable}: the last is {len(dataset.arrays) - 1}")
    array = dataset.arrays[variable]
    window = find_window(array.shape)
    sample = _read_sample(array, window, size)
    if dataset.labels:
        sample = dataset.labels.measured[variable].physical(sample)
    mask, _ = gaps.find(sample)
    values = sample.astype(float).astype(object)
    if mask is not None:
        values[mask] = None
    return Preview(list(array.shape), window, values.tolist())


def find_window(shape: Shape) -> list[list[int]]:
    """Return the start and stop, on each axis, of the part that a preview shows."""
    window: list[list[int]] = []
    capacity = limits.CHUNK_VALUES
    for length in reversed(shape):
        shown = min(length, capacity if len(window) < 2 else 1)
        window.insert(0, [length - shown, length])
        capacity //= max(shown, 1)
    return window


def _read_sample(array: Array, window: list[list[int]], size: int) -> NDArray[Any]:
    """Return up to `size` by `size` evenly spaced values of `window`, reading a strip at a time."""
    box = [slice(*span) for span in window]
    lengths = [1, 1, *(stop - start for start, stop in window)]
    if 0 in lengths:
        return np.empty((0, 0), array.dtype)
    if not box:
        return np.reshape(array[()], (1, 1))
    rows, columns = (np.linspace(0, n - 1, min(n, size), dtype=int) for n in lengths[-2:])
    axis, indices, width = (-2, rows, lengths[-1]) if len(box) > 1 else (-1, columns, 1)
    strip_numbers, strips = indices // max(_STRIP_VALUES // width, 1), []
    for group in np.split(indices, np.flatnonzero(np.diff(strip_numbers)) + 1):
        start = window[axis][0]
        box[axis] = slice(start + int(group[0]), start + int(group[-1]) + 1)
        strip = array[tuple(box)].reshape(-1, width)[group - group[0]]
        strips.append(strip[:, columns] if len(box) > 1 else strip)
    return np.concatenate(strips).reshape(len(rows), len(columns))
