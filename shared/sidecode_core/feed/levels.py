"""The order in which a frame is binned: coarse to fine, halving one axis at a time."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape

MOST_HALVINGS = 6
_LEAST_TO_HALVE = 8


class Halving(NamedTuple):
    """Of the places at multiples of `strides`, those that are odd along `axis`."""

    strides: Shape
    axis: int

    @property
    def grid(self) -> tuple[slice, ...]:
        return tuple(slice(None, None, stride) for stride in self.strides)

    @property
    def odd(self) -> tuple[slice, ...]:
        """Within `grid`."""
        return (*[slice(None)] * self.axis, slice(1, None, 2))

    def of(self, frame: NDArray[Any]) -> NDArray[Any]:
        """A view of its places."""
        return frame[self.grid][self.odd]


def halvings(shape: Shape) -> list[Halving]:
    """Level 0, the finest, comes first."""
    found, strides = list[Halving](), [1] * len(shape)
    while len(found) < MOST_HALVINGS:
        axes = [at for at, length in enumerate(shape) if length >= _LEAST_TO_HALVE * strides[at]]
        if not axes:
            break
        axis = min(reversed(axes), key=strides.__getitem__)
        found.append(Halving(tuple(strides), axis))
        strides[axis] *= 2
    return found


@lru_cache(maxsize=64)
def levels_of(shape: Shape) -> NDArray[np.uint8]:
    """Each place's level. What no halving takes has the level after the last."""
    steps = halvings(shape)
    levels = np.full(shape, len(steps), np.uint8)
    for level, halving in enumerate(steps):
        halving.of(levels)[...] = level
    return levels


def step_of(known: NDArray[np.bool_], level: int, first: bool) -> NDArray[np.bool_]:
    """A step's places, among those that are not gaps. The first has every coarser level too."""
    levels = levels_of(known.shape)
    return known & (levels >= level if first else levels == level)
