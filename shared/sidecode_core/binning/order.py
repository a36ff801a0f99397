"""The order in which a frame's index is sent: for each size a few orders, each good at every rate.

A channel's quality is -ln of its Bhattacharyya parameter. Each bit of the index has a threshold:
the quality that the frame's own channel needs for that bit to reach `_TARGET`, where the decoder
can do without it. Bits go out by falling threshold, so every prefix is the code that would have
been designed for its length.

The orders differ in the channel they are made for. In design 0 all bits of the frame are about
equally hard to guess, and in design 3 each is either nearly certain or nearly unknown.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sidecode_core.binning.frames import Positions, frame_depth
from sidecode_core.jit import kernel

_UNEVENNESS = (-0.17, 0.0, 0.14, 0.28)
_TARGET = 2.0
_TOP_STAGES = 8
_STEPS, _FRACTIONS = 8, 128  # Grid points to an octave, and keys to a grid point.
_POINTS = np.arange(26 * _STEPS)
_GRID = np.ldexp(1 + _POINTS % _STEPS / _STEPS, _POINTS // _STEPS - 20)
_KEYS = _GRID.size * _FRACTIONS


@lru_cache(maxsize=64)
def bit_order(size: int, design: int) -> Positions:
    """The positions of the index, least reliable first."""
    depth = frame_depth(size)
    top = min(depth, _TOP_STAGES)
    needs = _needs(depth - top)
    qualities = np.tile(_GRID, (-(-size // needs.size), 1))
    _polarise(qualities, top, _UNEVENNESS[design])
    keys, order = np.empty((len(qualities), needs.size), np.uint16), np.empty(size, np.uint32)
    _compute_keys(qualities, needs, np.argsort(needs), keys)
    _sort_by_falling_key(keys.ravel()[:size], np.zeros(_KEYS, np.uint32), order)
    order.flags.writeable = False
    return order


def _needs(stages: int) -> NDArray[np.float64]:
    """For each leaf of a subtree, the quality at the subtree's root that brings it to target."""
    needs = np.array([_TARGET])
    for _ in range(stages):
        half, loss = needs / 2, 0.8 - 0.012 / (needs + 0.05)
        needs = np.concatenate([half + np.sqrt(half * half + needs * loss), half])
    return needs


@kernel
def _polarise(qualities: NDArray[np.float64], stages: int, unevenness: float) -> None:
    """Turn (subtrees, grid) from the channel's quality to each subtree's.

    Padding makes the top stages irregular, so they are run forwards, for a grid of channels.
    """
    span = 1 << stages - 1
    while span:
        for i in range(len(qualities) - span):
            if not i & span:
                _combine(qualities[i], qualities[i + span], unevenness)
        span, unevenness = span >> 1, unevenness * 0.78


@kernel
def _combine(first: NDArray[np.float64], second: NDArray[np.float64], unevenness: float) -> None:
    for point in range(first.size):
        a, b = first[point], second[point]
        better, apart = max(a, b), abs(a - b)
        loss = (0.79 + unevenness - 0.23 / (1 + 5 * better)) / (1 + apart * (1 + apart) / 2)
        first[point], second[point] = max(a * b / (better + loss), 1e-15), a + b


@kernel
def _compute_keys(
    qualities: NDArray[np.float64],
    needs: NDArray[np.float64],
    rising: NDArray[np.intp],
    keys: NDArray[np.uint16],
) -> None:
    """Where on the grid each subtree's quality meets each need, by linear interpolation."""
    for subtree in range(len(qualities)):
        curve, point = qualities[subtree], 0
        for leaf in rising:
            need = needs[np.uint64(leaf)]
            while point < curve.size - 2 and curve[point + 1] <= need:
                point += 1
            fraction = (need - curve[point]) / (curve[point + 1] - curve[point])
            part = int(_FRACTIONS * min(max(fraction, 0.0), 1.0))
            keys[subtree, np.uint64(leaf)] = _FRACTIONS * point + part


@kernel
def _sort_by_falling_key(keys: NDArray[np.uint16], starts: Positions, order: Positions) -> None:
    """A stable counting sort into `order`, several times faster than numpy's two-pass one.

    `starts` is a workspace of one zero for each possible key.
    """
    for key in keys:
        starts[key] += 1
    ahead = 0
    for key in range(_KEYS - 1, -1, -1):
        starts[key], ahead = ahead, ahead + starts[key]
    for position in range(keys.size):
        order[starts[keys[position]]] = position
        starts[keys[position]] += 1
