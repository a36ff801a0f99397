"""The two passes over the rows that an iteration makes."""

import numpy as np
from numpy.typing import NDArray

from sidecode.joint.losses import Array
from sidecode_core.binning.lanes import LANES, choose, load, negatives, splat, store
from sidecode_core.jit import kernel
from sidecode_core.joint.network import Floats
from sidecode_core.joint.table import Labels

Singles = NDArray[np.float32]

_GROUP = 8  # Codewords at once: enough to keep two fused multipliers busy.


def cheapest(statistics: Singles, slopes: Floats) -> Labels:
    """The argmin of each row of `statistics @ slopes.T`, which is never stored."""
    scaled = slopes / (np.abs(slopes).max() or 1)
    padded = np.pad(scaled, [(0, -len(slopes) % _GROUP), (0, 0)], "edge").astype(np.float32)
    groups = padded.reshape(-1, _GROUP, slopes.shape[1]).transpose(0, 2, 1)
    return _cheapest(statistics, np.ascontiguousarray(groups))


@kernel
def _cheapest(statistics: Singles, groups: Singles) -> Labels:
    """A row to a SIMD lane. `groups` is (any, columns, `_GROUP`)."""
    count, columns = statistics.shape
    labels = np.empty(count, np.int32)
    tile, found = np.zeros(columns * LANES, np.float32), np.empty(LANES, np.float32)
    for start in range(0, count, LANES):
        rows = min(LANES, count - start)
        for row in range(rows):
            for column in range(columns):
                tile[column * LANES + row] = statistics[start + row, column]
        least, best = splat(np.inf), splat(0)
        for group in range(len(groups)):
            a = b = c = d = e = f = g = h = splat(0)
            for column in range(columns):
                x, at = load(tile, column * LANES), (group, column)
                a, b = a + x * groups[*at, 0], b + x * groups[*at, 1]
                c, d = c + x * groups[*at, 2], d + x * groups[*at, 3]
                e, f = e + x * groups[*at, 4], f + x * groups[*at, 5]
                g, h = g + x * groups[*at, 6], h + x * groups[*at, 7]
            for place, cost in enumerate((a, b, c, d, e, f, g, h)):
                best = choose(negatives(cost - least), _GROUP * group + place, best)
                least = min(cost, least)
        store(found, 0, best)
        for row in range(rows):
            labels[start + row] = found[row]
    return labels


@kernel
def add_up(statistics: Array, labels: Labels, sums: Floats) -> None:
    """Add each row to its cell's sum."""
    for row in range(len(labels)):
        cell = sums[labels[row]]
        for column in range(len(cell)):
            cell[column] += statistics[row, column]
