"""What a step is predicted from. Planes are stacked on a first axis, all in lattice units."""

import numpy as np

from sidecode_core.feed.levels import Halving
from sidecode_server.feed.fit import Clues, Doubles

_LEAST_FOR_NEIGHBOURS = 5  # A shorter axis is more likely to list variables than places.


def for_first_step(planes: Doubles, staleness: Doubles) -> Clues:
    """Nothing of the frame is known yet: only the planes, at each place and beside it."""
    curvatures = [_beside(planes, axis, 1) - planes for axis in _long_axes(planes)]
    blur = sum(curvatures, np.zeros_like(planes))
    constant = np.ones((1, *staleness.shape))
    return Clues(
        np.zeros_like(staleness), np.concatenate([constant, planes, blur]), staleness[None]
    )


def for_halving(
    halving: Halving, values: Doubles, misses: Doubles, planes: Doubles, staleness: Doubles
) -> Clues:
    """`values` are known at the even places, as are the first step's `misses` of them."""
    axis, odd = halving.axis + 1, (slice(None), *halving.odd)
    others = [other for other in _long_axes(planes) if other != axis]
    stack = np.concatenate([[misses, np.abs(misses), values], planes])[:, *halving.grid]
    near = _beside(stack, axis, 1)[odd]
    far = _beside(stack[2:], axis, 3)[odd]
    diagonals = [_beside(near, other, 1) for other in others if near.shape[other] > 1]
    around = np.mean([near, *diagonals], axis=0)
    of_mean = [stack[3:][odd] - near[3:], far - near[2:], around[2:] - near[2:], near[:1]]
    roughness = around[1] - np.abs(around[0])
    of_scale = [np.log(around[1] + 0.3), np.log(roughness + 0.3), halving.of(staleness)]
    return Clues(near[2], np.concatenate(of_mean), np.array(of_scale))


def _long_axes(planes: Doubles) -> list[int]:
    return [axis for axis in range(1, planes.ndim) if planes.shape[axis] >= _LEAST_FOR_NEIGHBOURS]


def _beside(planes: Doubles, axis: int, distance: int) -> Doubles:
    """The mean of the neighbours each way. Mirrored at the ends, an even place stays even."""
    last = planes.shape[axis] - 1
    places = np.arange(last + 1)
    before, after = np.abs(places - distance), last - np.abs(last - places - distance)
    means: Doubles = (planes.take(before, axis) + planes.take(after, axis)) / 2
    return means
