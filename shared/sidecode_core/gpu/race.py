"""The race's two searches on CUDA, with the arguments and the winners of those on the CPU.

Candidates are made from the seed in registers. Only the winners' numbers come back, and their
positions are worked out on the host, so the GPU's fused multiply-add cannot reach a value.
"""

import math

import numpy as np
from numba import cuda

from sidecode_core.gpu.runtime import DeviceArray, download, empty, in_batches, kernel, upload
from sidecode_core.race import cells, independent
from sidecode_core.race.cells import MOST_OPTIONS, Floats, Integers, Names
from sidecode_core.race.draws import is_among
from sidecode_core.race.settings import LARGEST_BLOCK

_MOST_RUNNERS = 1 << 20  # Threads in a launch.
_RUNNERS_PER_BLOCK = 1 << 15  # At most.
_LONGEST_LAP = 256  # Candidates that a runner tries before it looks at the others' best again.
_TIE = 1e-9  # Scores this near the best are kept, so that a tie goes to the lowest number.
_NOBODY = np.iinfo(np.int64).max
_AXES_AND_ONE, _OPTIONS_AND_ONE = LARGEST_BLOCK + 1, MOST_OPTIONS + 1


def search_cells(
    keys: Names, means: Floats, curvatures: Floats, size: int, residues: Integers,
    moduli: Integers, refused: Names, arrivals: Integers, earliest: float, most_draws: int,
) -> Integers:  # fmt: skip
    """A thread for each block."""

    def search(rows: slice) -> Integers:
        inputs = (keys, means, curvatures, residues, moduli, refused, arrivals)
        *on_device, found = (upload(array[rows]) for array in inputs)
        winners = empty(means[rows].shape, np.int64)
        _search_cells.launch(len(winners), *on_device, found, winners, size, earliest, most_draws)
        arrivals[rows] = download(found)
        return download(winners)

    return in_batches(len(keys), _MOST_RUNNERS, search)


@kernel()
def _search_cells(
    keys: DeviceArray, means: DeviceArray, curvatures: DeviceArray, residues: DeviceArray,
    moduli: DeviceArray, refused: DeviceArray, arrivals: DeviceArray, winners: DeviceArray,
    size: int, earliest: float, most_draws: int,
) -> None:  # fmt: skip
    block = cuda.grid(1)
    if block >= len(keys):
        return
    scratch = (
        cuda.local.array((LARGEST_BLOCK, MOST_OPTIONS), np.int64),
        cuda.local.array((LARGEST_BLOCK, _OPTIONS_AND_ONE), np.float64),
        cuda.local.array(LARGEST_BLOCK, np.int64),
        cuda.local.array(LARGEST_BLOCK, np.int64),
        cuda.local.array(_AXES_AND_ONE, np.float64),
        cuda.local.array(_AXES_AND_ONE, np.uint64),
    )
    arrivals[block] = cells.search_block(
        keys[block], means[block], curvatures[block], size, residues[block], moduli[block],
        refused[block], arrivals[block], earliest, most_draws, scratch, winners[block],
    )  # fmt: skip


def search_independent(
    keys: Names, means: Floats, curvatures: Floats, size: int, residues: Integers,
    moduli: Integers, refused: Names,
) -> Integers:  # fmt: skip
    """Each block's candidates are dealt out to runners, which share its best score so far."""
    runners = min(size // int(moduli.min()) // _LONGEST_LAP + 1, _RUNNERS_PER_BLOCK)

    def search(rows: slice) -> Integers:
        inputs = (keys, means, curvatures, residues, moduli, refused)
        blocks = len(keys[rows])
        bests, winners = upload(np.full(blocks, math.inf)), upload(np.full(blocks, _NOBODY))
        scores, names = empty((blocks, runners), np.float64), empty((blocks, runners), np.int64)
        on_device = [upload(array[rows]) for array in inputs]
        _run.launch(blocks * runners, *on_device, size, bests, scores, names)
        _judge.launch(blocks * runners, bests, scores, names, winners)
        return download(winners)[:, None]

    return in_batches(len(keys), _MOST_RUNNERS // runners, search)


@kernel()
def _run(
    keys: DeviceArray, means: DeviceArray, curvatures: DeviceArray, residues: DeviceArray,
    moduli: DeviceArray, refused: DeviceArray, size: int,
    bests: DeviceArray, scores: DeviceArray, names: DeviceArray,
) -> None:  # fmt: skip
    """Leaves each runner's own best score, and whose it is."""
    runners = scores.shape[1]
    block, runner = cuda.grid(1) // runners, cuda.grid(1) % runners
    if block >= len(keys):
        return
    key, mean, curvature = keys[block], means[block], curvatures[block]
    number, stride = residues[block, 0] + runner * moduli[block, 0], runners * moduli[block, 0]
    best, winner, lap = math.inf, residues[block, 0], 1
    while number < size:
        bar = min(best, cuda.atomic.min(bests, block, best) + _TIE)
        sieve = independent.sieve_for(mean, curvature, bar)
        end = min(number + lap * stride, size)
        while number < end:
            name = np.uint64(number)
            if independent.may_win(key, name, sieve):
                found = independent.score(key, name, mean, curvature, bar)
                if found < bar and not is_among(name, refused[block]):
                    best, bar, winner = found, found, number
            number += stride
        lap = min(4 * lap, _LONGEST_LAP)
    cuda.atomic.min(bests, block, best)
    scores[block, runner], names[block, runner] = best, winner


@kernel()
def _judge(
    bests: DeviceArray, scores: DeviceArray, names: DeviceArray, winners: DeviceArray
) -> None:
    block, runner = cuda.grid(1) // scores.shape[1], cuda.grid(1) % scores.shape[1]
    if block < len(bests) and scores[block, runner] == bests[block]:
        cuda.atomic.min(winners, block, names[block, runner])
