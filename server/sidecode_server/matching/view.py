"""One of the side's variables, in the shape of the source's, worked out a box at a time."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import gaps, limits
from sidecode_core.chunks import Box, Shape, shape_of
from sidecode_core.dataset import Array, Variable
from sidecode_server.matching.ruler import Indices, Places, distinct

_MOST_HELD = 2 * limits.CHUNK_VALUES  # Of the side's values, at once.
_FEW_VALUES = 1 << 16  # Reading so many costs no more than asking twice.


class View:
    """`places` has one entry for each of the side's axes, each broadcasting to `shape`."""

    def __init__(self, shape: Shape, array: Array, variable: Variable, places: Sequence[Places]):
        self.shape = shape
        self.dtype: np.dtype[Any] = np.result_type(array.dtype, np.float32)
        self._array, self._variable, self._places = array, variable, places

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        box = tuple(slice(*span.indices(n)[:2]) for span, n in zip(box, self.shape, strict=True))
        places = [Places(*(_cut(part, box) for part in each)) for each in self._places]
        needed = [distinct(np.r_[each.low[each.found], each.high[each.found]]) for each in places]
        if 0 in shape_of(box) or not all(map(len, needed)):
            return np.full(shape_of(box), np.nan, self.dtype)
        if math.prod(map(len, needed)) > _MOST_HELD:
            axis = int(np.argmax(np.broadcast_shapes(*(each.low.shape for each in places))))
            return np.concatenate([self[half] for half in _halves(box, axis)], axis)
        stored = _read(self._array, needed)
        held = self._variable.physical(stored)
        if (undeclared := gaps.find(stored)[0]) is not None:  # -999, say, must not be averaged.
            held[undeclared] = np.nan
        within = [
            Places(_among(rows, each.low), _among(rows, each.high), each.weight)
            for rows, each in zip(needed, places, strict=True)
        ]
        return np.broadcast_to(_interpolate(held, within), shape_of(box)).astype(self.dtype)


def _cut(part: NDArray[Any], box: Box) -> NDArray[Any]:
    spans = (span if n > 1 else slice(None) for span, n in zip(box, part.shape, strict=True))
    return np.asarray(part[tuple(spans)])


def _halves(box: Box, axis: int) -> list[Box]:
    start, stop = box[axis].start, box[axis].stop
    spans = itertools.pairwise((start, (start + stop) // 2, stop))
    return [(*box[:axis], slice(*span), *box[axis + 1 :]) for span in spans]


def _among(rows: Indices, wanted: Indices) -> Indices:
    return np.asarray(np.minimum(np.searchsorted(rows, wanted), rows.size - 1))


def _read(array: Array, needed: list[Indices]) -> NDArray[Any]:
    """`array[numpy.ix_(*needed)]`, from boxes that are neither too large nor mostly unwanted."""
    box = tuple(slice(int(rows[0]), int(rows[-1]) + 1) for rows in needed)
    volume, wanted = math.prod(shape_of(box)), math.prod(map(len, needed))
    holes = [int(np.diff(rows).max(initial=1)) / (rows[-1] - rows[0] + 1) for rows in needed]
    is_hollow = volume > max(_FEW_VALUES, 2 * wanted) and max(holes) > 0.5
    if volume <= _MOST_HELD and not is_hollow:
        values = np.asarray(array[box])
        return values if volume == wanted else values[np.ix_(*(rows - rows[0] for rows in needed))]
    spread = [span.stop - span.start > len(rows) for span, rows in zip(box, needed, strict=True)]
    axis = max(np.flatnonzero(spread), key=lambda at: holes[at] * is_hollow)
    rows = needed[axis]
    halves = np.split(rows, [np.searchsorted(rows, (rows[0] + rows[-1]) / 2, "right")])
    parts = [_read(array, [*needed[:axis], half, *needed[axis + 1 :]]) for half in halves]
    return np.concatenate(parts, int(axis))


def _interpolate(held: NDArray[Any], places: list[Places]) -> NDArray[Any]:
    """Multilinear, over the neighbours that are not gaps."""
    ends = [
        [(each.low, 1 - each.weight), (each.high, each.weight)][: 1 + bool(np.any(each.weight > 0))]
        for each in places
    ]
    if all(len(each) == 1 for each in ends):
        return np.asarray(
            held[tuple(each.low for each in places)] * math.prod(e[0][1] for e in ends)
        )
    total = weights = np.zeros((), held.dtype)
    with np.errstate(all="ignore"):
        for corner in itertools.product(*ends):
            values = held[tuple(rows for rows, _ in corner)]
            weight = math.prod(weight for _, weight in corner) * ~np.isnan(values)
            total, weights = total + weight * np.nan_to_num(values), weights + weight
        return np.asarray(total / weights)
