"""Poisson cells: every unit cube holds a stream of arrivals at uniform positions.

Lengths are in cells here. An index is an arrival's number and its cell's coordinates.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import kernel, scalar
from sidecode_core.philox import Words, uniform
from sidecode_core.race.draws import draw, exponential, extend_name, is_among, next_word, penalty

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Names = NDArray[np.uint64]

LAST_ARRIVAL = 511
ANY_ARRIVAL = -1
MOST_OPTIONS = 16  # Along one axis. The sender's search never reaches as far.


@kernel
def locate(keys: Names, names: Names, arrivals: Integers, cells: Integers) -> Floats:
    """The positions of the given candidates."""
    positions = np.empty(cells.shape)
    for block in range(len(keys)):
        key, name, arrival = keys[block], names[block], arrivals[block]
        words = draw(key, name, arrival, 0)
        for axis in range(cells.shape[1]):
            word, words = next_word(key, name, arrival, axis, words)
            positions[block, axis] = cells[block, axis] + uniform(word)
    return positions


@scalar
def score(
    key: np.uint64,
    name: np.uint64,
    arrival: int,
    words: Words,
    time: float,
    cell: Integers,
    mean: Floats,
    curvature: Floats,
) -> float:
    """Of the arrival that comes at `time`, and whose group 0 is `words`."""
    total = math.log(time)
    for axis in range(len(mean)):
        word, words = next_word(key, name, arrival, axis, words)
        total += penalty(cell[axis] + uniform(word), mean[axis], curvature[axis])
    return total


@kernel
def search(
    keys: Names,
    means: Floats,
    curvatures: Floats,
    size: int,
    residues: Integers,
    moduli: Integers,
    refused: Names,
    arrivals: Integers,
    earliest: float,
    most_draws: int,
) -> Integers:
    """Each block's winning cell among those that fit its residues and are not refused.

    An arrival number of ANY_ARRIVAL is overwritten with the winner's.
    """
    blocks, axes = len(means), int(means.shape[1])
    winners = np.empty((blocks, axes), np.int64)
    scratch = (
        np.empty((axes, MOST_OPTIONS), np.int64),
        np.empty((axes, MOST_OPTIONS + 1)),
        np.empty(axes, np.int64),
        np.empty(axes, np.int64),
        np.empty(axes + 1),
        np.empty(axes + 1, np.uint64),
    )
    for block in range(blocks):
        arrivals[block] = search_block(
            keys[block], means[block], curvatures[block], size, residues[block], moduli[block],
            refused[block], arrivals[block], earliest, most_draws, scratch, winners[block],
        )  # fmt: skip
    return winners


@scalar
def search_block(
    key: np.uint64, mean: Floats, curvature: Floats, size: int, residue: Integers,
    modulus: Integers, refused: Names, wanted: int, earliest: float, most_draws: int,
    scratch: tuple[Integers, Floats, Integers, Integers, Floats, Names], winner: Integers,
) -> int:  # fmt: skip
    """Writes the `winner`'s cell, and returns its arrival number.

    The search goes depth first, nearest cells first, and skips cells that could only win with a
    log time under `earliest`.
    """
    # `floor` and `name` are the least penalty, and the name, of the axes before each.
    options, floors, tried, cell, floor, name = scratch
    axes = len(mean)
    for axis in range(axes):
        _list_nearest(
            mean[axis], curvature[axis], residue[axis], modulus[axis], size,
            options[axis], floors[axis],
        )  # fmt: skip
        winner[axis] = options[axis, 0]

    best, winning_arrival, draws, axis = math.inf, wanted, 0, 0
    tried[0], floor[0], name[0] = 0, 0, 0
    while axis >= 0 and draws < most_draws:
        least = floor[axis] + floors[axis, tried[axis]]
        if not least + earliest < best:
            axis -= 1
            continue
        cell[axis] = options[axis, tried[axis]]
        tried[axis] += 1
        floor[axis + 1], name[axis + 1] = least, extend_name(name[axis], cell[axis])
        if axis + 1 < axes:
            axis += 1
            tried[axis] = 0
            continue

        time, latest = 0.0, math.exp(best - least)
        for arrival in range(1 + (LAST_ARRIVAL if wanted == ANY_ARRIVAL else wanted)):
            words = draw(key, name[axes], arrival, 0)
            draws += 1
            if time + uniform(words[0]) >= latest:
                break
            time += exponential(words[0])
            if arrival < wanted:
                continue
            found = score(key, name[axes], arrival, words, time, cell, mean, curvature)
            if found < best and not is_among(name[axes], refused):
                best, latest, winning_arrival = found, math.exp(found - least), arrival
                for at in range(axes):
                    winner[at] = cell[at]
    return winning_arrival


@scalar
def _list_nearest(
    mean: float,
    curvature: float,
    residue: int,
    modulus: int,
    size: int,
    options: Integers,
    floors: Floats,
) -> None:
    """One axis's cells that fit the residue, nearest first, and the least penalty in each."""
    last = residue + (size - 1 - residue) // modulus * modulus
    below = residue + (int(min(max(mean, residue), last)) - residue) // modulus * modulus
    above = below + modulus
    count = 0
    while count < MOST_OPTIONS and (below >= 0 or above < size):
        if above >= size or (below >= 0 and mean - (below + 1) <= above - mean):
            cell, below = below, below - modulus
        else:
            cell, above = above, above + modulus
        options[count] = cell
        floors[count] = penalty(min(max(mean, cell), cell + 1), mean, curvature)
        count += 1
    floors[count] = math.inf
