"""Which earlier neighbours a value is coded from, and what becomes of them at the borders."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape

Table = NDArray[np.int64]
Step = tuple[int, ...]

_MOST_AXES = 4  # Neighbours lie along the last few axes only, which bounds the kinds of border.


class Stencil(NamedTuple):
    """A row is a few stretches, each with its kind of border: `of_row[row]` plus its own number.

    Offsets are into the planes of values, errors and hints, laid end to end. 0 means none.
    """

    of_row: Table
    widths: Table  # Of the stretches.
    anchors: Table  # [kind]: the nearest neighbour.
    taps: Table  # [kind, tap]: values.
    probes: Table  # [kind, probe]: errors, the anchor's standing in for those outside; then hints.


def stencil(shape: Shape, taps: int, probes: int, hints: int) -> Stencil:
    """Small ones are kept: a wavelet's many small bands have the same few shapes."""
    return (_kept if math.prod(shape) <= 1 << 14 else _make)(shape, taps, probes, hints)


def _make(shape: Shape, taps: int, probes: int, hints: int) -> Stencil:
    steps = steps_back(shape, max(taps, probes, 1))
    inside = np.ones((1, len(steps)), np.bool_)
    of_row, widths = np.zeros(1, np.int64), np.ones(1, np.int64)
    for along, length in zip(steps.T, shape, strict=True):
        before, after = max(-along.min(), 0), max(along.max(), 0)
        kinds = min(length, before + 1 + after)
        # One place for each kind: those near the start, one inside, and those near the end.
        places = np.arange(kinds + 1)
        places[min(before + 1, kinds) :] += length - kinds
        reached = places[:-1, None] + along
        inside = (inside[:, None] & (reached >= 0) & (reached < length)).reshape(-1, len(steps))
        of_row = (of_row[:, None] + np.arange(widths.size).repeat(widths)).ravel() * kinds
        widths = places[1:] - places[:-1]
    offsets = inside * (steps @ strides_of(shape))
    anchors = offsets[np.arange(len(offsets)), inside.argmax(axis=1)]
    size = math.prod(shape)
    near = np.where(offsets, offsets, anchors[:, None])[:, :probes]
    planes = np.tile(size * np.arange(2, 2 + hints), (len(near), 1))
    sizes = np.hstack([np.where(near, near + size, 0), planes])
    return Stencil(of_row, widths, anchors, offsets[:, :taps].copy(), sizes)


_kept = functools.lru_cache(maxsize=256)(_make)


def strides_of(shape: Shape) -> Table:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


def steps_back(shape: Shape, count: int) -> Table:
    """[neighbour, axis]. Where the array has too few neighbours, the last steps are zero."""
    steps = np.zeros((count, len(shape)), np.int64)
    nearest = _nearest(tuple(min(length, count + 1) for length in shape), count)
    steps[: len(nearest)] = np.reshape(nearest, (-1, len(shape)))
    return steps


@functools.lru_cache(maxsize=256)
def _nearest(shape: Shape, count: int) -> list[Step]:
    """Steps to earlier values, shortest first, and among equals the latest first."""
    axes = [axis for axis, length in enumerate(shape) if length > 1][-_MOST_AXES:]
    reach = count if len(axes) < 3 else 3
    reaches = [min(reach, length - 1) * (axis in axes) for axis, length in enumerate(shape)]
    steps = itertools.product(*(range(-each, each + 1) for each in reaches))
    earlier = list(itertools.takewhile(any, steps))[::-1]
    return sorted(earlier, key=_length)[:count]


def _length(step: Step) -> int:
    """Squared. A step forward counts for more: the corners behind a value say most about it."""
    return sum(2 * each * each + (each > 0) for each in step)
