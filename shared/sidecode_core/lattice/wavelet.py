"""The CDF 9/7 wavelet by lifting, with its coefficients left in place.

After level l the low-pass lies at multiples of 2^l on every axis that has l levels or more.
Axes are split together, only their common low-pass being split again, except for those that are
`alone`: along these every coefficient is split to the full depth. `bands.py` lists the result.
"""

import math
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.jit import bare_kernel
from sidecode_core.v1.lattice_pb2 import Lattice

Field = NDArray[np.float32]

MOST_AXES, MOST_ALONE = 4, 2  # That may have levels. Each multiplies the number of bands.

# The weights that lift the odd, even, odd and even samples in turn.
_LIFTS = tuple(map(np.float32, (-1.5861343, -0.05298012, 0.8829111, 0.44350687)))
_UP, _DOWN = np.float32(1.1496044), np.float32(0.86986446)  # Even and odd: nearly orthonormal.
_SAME = np.float32(1)


def most_levels(length: int) -> int:
    return max(length - 1, 0).bit_length()


def fits(lattice: Lattice, shape: Shape) -> bool:
    return (
        len(lattice.levels) == len(shape)
        and all(map(operator.le, lattice.levels, map(most_levels, shape)))
        and len(_split_axes(lattice.levels)) <= MOST_AXES
        and lattice.alone.bit_count() <= MOST_ALONE
        and not lattice.alone >> len(shape)
        and 0 not in shape
    )


def groups(lattice: Lattice) -> list[list[int]]:
    """The levels of each transform in turn: one for each axis that is alone, one for the rest."""
    axes = range(len(lattice.levels))
    alone = [axis for axis in axes if lattice.alone >> axis & 1]
    members = [*([axis] for axis in alone), [axis for axis in axes if axis not in alone]]
    return [[lattice.levels[axis] * (axis in group) for axis in axes] for group in members]


def forward(field: Field, lattice: Lattice) -> None:
    """In place, on an array in C order."""
    for levels in groups(lattice):
        _descend(field, levels)


def inverse(field: Field, lattice: Lattice) -> None:
    for levels in reversed(groups(lattice)):
        _ascend(field, levels)


def _descend(field: Field, levels: Sequence[int]) -> None:
    if any(levels):
        for axis in _split_axes(levels):
            _one_level(field, axis, undo=False)
        low = field[_evens(levels)].copy()
        _descend(low, _deeper(levels))
        field[_evens(levels)] = low


def _ascend(field: Field, levels: Sequence[int]) -> None:
    if any(levels):
        low = field[_evens(levels)].copy()
        _ascend(low, _deeper(levels))
        field[_evens(levels)] = low
        for axis in reversed(_split_axes(levels)):
            _one_level(field, axis, undo=True)


def _split_axes(levels: Sequence[int]) -> list[int]:
    return [axis for axis, count in enumerate(levels) if count]


def _evens(levels: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(None, None, 2 if count else 1) for count in levels)


def _deeper(levels: Sequence[int]) -> list[int]:
    return [max(count - 1, 0) for count in levels]


def _one_level(field: Field, axis: int, undo: bool) -> None:
    rows, width = field.shape[axis], math.prod(field.shape[axis + 1 :])
    evens, odds = np.empty((2, (rows // 2 + 3) * width), np.float32)
    _lift(field.ravel(), rows, width, undo, evens, odds)


@bare_kernel
def _lift(flat: Field, rows: int, width: int, undo: bool, evens: Field, odds: Field) -> None:
    """Along the middle axis of [slab, row, column].

    A slab's even and odd rows are set apart, so that each lift is one long loop whatever the
    width. Both have a row to spare at each end, for the mirror image.
    """
    even_size, odd_size = (rows + 1) // 2 * width, rows // 2 * width
    for slab in range(0, flat.size, rows * width):
        _set_apart(flat, slab, width, evens, even_size, _DOWN if undo else _SAME)
        _set_apart(flat, slab + width, width, odds, odd_size, _UP if undo else _SAME)
        for turn in range(4):
            lift = 3 - turn if undo else turn
            weight = -_LIFTS[lift] if undo else _LIFTS[lift]
            if lift % 2:
                _add_neighbours(evens, even_size, odds, odd_size, 0, width, weight)
            else:
                _add_neighbours(odds, odd_size, evens, even_size, width, width, weight)
        _put_back(flat, slab, width, evens, even_size, _SAME if undo else _UP)
        _put_back(flat, slab + width, width, odds, odd_size, _SAME if undo else _DOWN)


# Indices are unsigned below, or numba's test of their sign would keep the loops from SIMD lanes.


@bare_kernel
def _add_neighbours(
    half: Field,
    size: int,
    other: Field,
    other_size: int,
    before: int,
    width: int,
    weight: np.float32,
) -> None:
    row, last = np.uint64(width), np.uint64(other_size)
    for at in range(row):
        other[at], other[last + row + at] = other[row + at], other[last + at]
    for at in range(np.uint64(size)):
        near = np.uint64(before) + at
        half[row + at] += weight * (other[near] + other[near + row])


@bare_kernel
def _set_apart(
    flat: Field, start: int, width: int, half: Field, size: int, gain: np.float32
) -> None:
    first, row = np.uint64(start), np.uint64(width)
    if width == 1:
        for at in range(np.uint64(size)):
            half[row + at] = flat[first + at + at] * gain
        return
    for at in range(np.uint64(0), np.uint64(size), row):
        for column in range(row):
            half[row + at + column] = flat[first + at + at + column] * gain


@bare_kernel
def _put_back(
    flat: Field, start: int, width: int, half: Field, size: int, gain: np.float32
) -> None:
    first, row = np.uint64(start), np.uint64(width)
    if width == 1:
        for at in range(np.uint64(size)):
            flat[first + at + at] = half[row + at] * gain
        return
    for at in range(np.uint64(0), np.uint64(size), row):
        for column in range(row):
            flat[first + at + at + column] = half[row + at + column] * gain
