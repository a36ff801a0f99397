"""Smooth values for the gaps, so that a wavelet spends little on them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import bare_kernel
from sidecode_core.lattice.wavelet import Field

_SWEEPS = 2


def inpaint(field: Field, levels: Sequence[int]) -> None:
    """Replace each NaN in place, by multigrid diffusion along the axes that have levels."""
    holes = np.isnan(field)
    if not holes.any():
        return
    axes = [axis for axis, count in enumerate(levels) if count and field.shape[axis] > 1]
    if not axes:
        field[holes] = 0.0 if holes.all() else field[~holes].mean()
        return
    coarse = field
    for axis in axes:
        coarse = _halved(coarse, axis)
    inpaint(coarse, levels)
    for axis in reversed(axes):
        coarse = coarse.take(np.arange(field.shape[axis]) // 2, axis)
    np.copyto(field, coarse, where=holes)
    for _ in range(_SWEEPS):
        for axis in axes:
            _diffuse(field.ravel(), holes.ravel(), field.shape[axis], _width(field, axis))


def _width(field: Field, axis: int) -> int:
    return math.prod(field.shape[axis + 1 :])


def _halved(field: Field, axis: int) -> Field:
    rows = field.shape[axis]
    halved = np.empty((*field.shape[:axis], (rows + 1) // 2, *field.shape[axis + 1 :]), np.float32)
    _halve(
        field.reshape(-1, rows, _width(field, axis)),
        halved.reshape(-1, (rows + 1) // 2, _width(field, axis)),
    )
    return halved


@bare_kernel
def _halve(slabs: Field, halved: Field) -> None:
    """The mean of what is known in each pair of rows."""
    for slab in range(halved.shape[0]):
        for row in range(halved.shape[1]):
            pair = min(2 * row + 1, slabs.shape[1] - 1)
            for at in range(halved.shape[2]):
                one, other = slabs[slab, 2 * row, at], slabs[slab, pair, at]
                mean = other if np.isnan(one) else (one + other) * np.float32(0.5)
                halved[slab, row, at] = one if np.isnan(other) else mean


@bare_kernel
def _diffuse(flat: Field, holes: NDArray[np.bool_], rows: int, width: int) -> None:
    """Each hole but those at the ends becomes the mean of itself and its two neighbours."""
    apart = np.uint64(width)
    for slab in range(0, flat.size, rows * width):
        for at in range(np.uint64(slab + width), np.uint64(slab + (rows - 1) * width)):
            if holes[at]:
                flat[at] = (flat[at] + flat[at + apart] + flat[at - apart]) * np.float32(1 / 3)
