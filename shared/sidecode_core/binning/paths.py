"""The list decoder's memory, and the rule by which its paths survive.

A path is one guess at all bits so far, and its cost is -ln of its probability. Level l of the
transform's binary tree has nodes of 2^l bits. One node of each level is open at a time.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.binning.lanes import LANES
from sidecode_core.jit import bare_kernel, scalar

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Longs = NDArray[np.int64]

_BINS = 64
_LEVEL_FLOATS = 1 << 21  # The upper levels hold fewer paths, to stay near this size.


class Tree(NamedTuple):
    """A slot is 2 * level for a left child, and one more for a right child."""

    room: Longs  # By level: how many paths it holds.
    ratios: Floats  # From `ratios_at[level]`: (path, bit) of the open node.
    ratios_at: Longs
    words: Longs  # From `words_at[slot]`: (path, word) of a finished node's codeword.
    words_at: Longs
    origins: Longs  # (slot, path): the number that its ancestor had on entering the node.


class Paths(NamedTuple):
    """At a leaf, path p makes offer p, and if it forks, offer p + count too."""

    costs: Doubles
    masks: Longs  # Each path's mask for the present word of the index.
    offer_costs: Doubles
    offer_words: Longs
    offer_masks: Longs
    kept: Longs
    bins: Longs


def allocate(depth: int, paths: int) -> tuple[Tree, Paths]:
    widths = 1 << np.arange(depth + 1)
    room = np.minimum(paths, np.maximum(_LEVEL_FLOATS // widths, 8))
    floats = (room * widths // LANES + 3) * LANES  # Short nodes overrun by some lanes.
    floats[-1] = widths[-1]
    words = np.repeat(room * np.maximum(widths // 64, 1), 2)
    ratios = np.zeros(floats.sum() + LANES, np.float32)
    aligned = ratios[-ratios.ctypes.data // 4 % LANES :][: floats.sum()]
    tree = Tree(
        room, aligned, floats.cumsum() - floats, np.empty(words.sum(), np.int64),
        words.cumsum() - words, np.empty((words.size, paths), np.int64),
    )  # fmt: skip
    costs, offer_costs = np.empty((2, 2 * paths))
    masks, *longs = np.empty((5, 2 * paths + _BINS), np.int64)
    return tree, Paths(costs, masks, offer_costs, *longs)


@scalar
def at(index: int) -> np.uint64:
    """An index that numba need not test for being negative."""
    return np.uint64(index)


@scalar
def worst(costs: Doubles, count: int) -> float:
    most = 0.0
    for i in range(count):
        most = max(most, costs[i])
    return most


@bare_kernel
def prune(
    costs: Doubles, count: int, room: int, spread: float, kept: Longs, bins: Longs
) -> tuple[int, float, float]:
    """List in `kept` the cheapest that fit in `room` and are within `spread` of the best.

    Returns their number, the best cost, and the best cost left out.
    """
    best = costs[0]
    for i in range(count):
        best = min(best, costs[i])
    density, edge, quota = _BINS / spread, _BINS, 0
    if count > room:  # A histogram finds the cut without sorting.
        for i in range(_BINS + 1):
            bins[i] = 0
        for i in range(count):
            bins[at(int(min((costs[i] - best) * density, _BINS)))] += 1
        edge, quota = 0, room
        while edge < _BINS and bins[edge] <= quota:
            quota -= bins[edge]
            edge += 1
        quota *= edge < _BINS
    survivors, lost = 0, math.inf
    for i in range(count):  # Without branches, as none of them could be predicted.
        place = int(min((costs[i] - best) * density, _BINS))
        on_edge = (place == edge) & (quota > 0)
        keep = (place < edge) | on_edge
        quota -= on_edge
        kept[at(survivors)] = i
        survivors += keep
        lost = min(lost, costs[i] + 1e30 * keep)
    return survivors, best, lost
