"""A round's decoding in one launch: a thread block takes each block up as many planes as it can."""

import numpy as np
from numba import cuda

from sidecode_core.binning.blocks import SHAPED_BLOCK_DEPTH
from sidecode_core.binning.frames import keyed
from sidecode_core.gpu.runtime import DeviceArray, device_function, kernel
from sidecode_server.binning.block import FEW_UPSETS
from sidecode_server.gpu import planes
from sidecode_server.gpu.cancellation import cancel
from sidecode_server.gpu.planes import team_sum

MOST_DEPTH = SHAPED_BLOCK_DEPTH  # Of a frame, which must fit in shared memory.
_MOST_WORDS = 1 << MOST_DEPTH - 6

_CHECK = [("check", np.int64), ("check_length", np.int64)]
BLOCK = np.dtype(
    [
        *((name, np.int64) for name in ("start", "size", "words", "width", "sample")),
        *_CHECK,
        ("outlier_share", np.float64),
        ("front", np.int64),  # The kernel moves it on, and writes the rest.
        ("ending", np.int64),
        ("outliers", np.int64),
    ]
)
PLANE = np.dtype(
    [
        ("holding", np.int64),
        ("at", np.int64),  # In the words.
        *_CHECK,
        *((name, np.float64) for name in ("length", "variance", "upsets", "ideal_length")),
    ]
)
# What a plane holds. After an INDEX come its known bits; if it decodes, its frame replaces it.
NOTHING, INDEX, FRAME = range(3)
# How a block's turn ends. After a WRONG_GUESS, its likeliest integers have failed their check.
OPEN, WRONG_GUESS, DONE = range(3)


@kernel(block_threads=512, loose=True)
def advance(
    blocks: DeviceArray, all_planes: DeviceArray, words: DeviceArray, all_mixtures: DeviceArray,
    orders: DeviceArray, lows: DeviceArray, trees: DeviceArray, all_integers: DeviceArray,
) -> None:  # fmt: skip
    """`all_planes` is (blocks, planes). A block that starts at s has its tree from 2 s."""
    block, thread, team = blocks[cuda.blockIdx.x], cuda.threadIdx.x, cuda.blockDim.x
    start, size, span, width = block["start"], block["size"], block["words"], block["width"]
    own, number = all_planes[cuda.blockIdx.x], block["front"]
    mixtures, integers = all_mixtures[start : start + size], all_integers[start : start + size]
    order, low = orders[start : start + size], lows[start : start + size]
    tree = trees[2 * start : 2 * start + 128 * span]
    ratios, outliers = tree[64 * span :], np.float32(block["outlier_share"])
    frame = cuda.shared.array(_MOST_WORDS, np.int64)

    ending = OPEN
    while number < width:
        plane = own[number]
        upsets = planes.weigh(mixtures, order, low, number, outliers, ratios, plane)
        ending = OPEN
        if plane["holding"] != FRAME and block["check_length"] and upsets < FEW_UPSETS:
            ending = _finish(block, mixtures, order, low, number, integers)
        if ending == DONE or not _find_frame(plane, tree, size, words, span, frame):
            break
        length = planes.ideal_length(ratios, size, frame)
        if thread == 0:
            plane["ideal_length"] = length
        for at in range(thread, size, team):
            bit = frame[at >> 6] >> (at & 63) & 1
            low[at] = low[at] & (1 << number) - 1 | bit << number
        cuda.syncthreads()
        number += 1

    if number == width:
        ending = _finish(block, mixtures, order, low, number, integers)
    elif ending != DONE:
        sample = block["sample"]
        planes.forecast(mixtures, order, low, number, outliers, ratios, sample, own[:width])
    if thread == 0:
        block["front"], block["ending"] = number, ending


@device_function
def _find_frame(
    plane: DeviceArray, tree: DeviceArray, size: int, words: DeviceArray, span: int,
    frame: DeviceArray,
) -> bool:  # fmt: skip
    """Whether `frame` now holds one that passes the plane's check."""
    first, team = cuda.threadIdx.x, cuda.blockDim.x
    held = words[plane["at"] : plane["at"] + span]
    if plane["holding"] == NOTHING:
        return False
    if plane["holding"] == FRAME:
        for at in range(first, span, team):
            frame[at] = held[at]
        cuda.syncthreads()
        return True
    cancel(tree, size, words[plane["at"] + span : plane["at"] + 2 * span], held, frame)
    total = 0.0
    for at in range(first, span, team):
        word = held[at] = frame[at]
        total += keyed(2 * at, np.uint32(word & 0xFFFFFFFF))
        total += keyed(2 * at + 1, np.uint32(word >> 32 & 0xFFFFFFFF))
    return _passes(plane, total)


@device_function
def _finish(
    block: DeviceArray, mixtures: DeviceArray, order: DeviceArray, low: DeviceArray, number: int,
    integers: DeviceArray,
) -> int:  # fmt: skip
    """Write the likeliest integers, given the planes below `number`, and check them."""
    total = outliers = 0.0
    for at in range(cuda.threadIdx.x, len(order), cuda.blockDim.x):
        mixture = mixtures[order[at]]
        if number < block["width"]:
            integer = np.int64(planes.likeliest(mixture, low[at], number))
        else:  # In two's complement.
            integer = np.int64(low[at]) & (1 << number) - 1
            integer -= 2 * integer & 1 << number
        integers[order[at]] = integer
        total += keyed(at, np.uint32(integer & 0xFFFFFFFF))
        outliers += planes.is_outlier(mixture, np.int32(integer))
    outliers = team_sum(outliers)
    if cuda.threadIdx.x == 0:
        block["outliers"] = np.int64(outliers)
    return DONE if _passes(block, total) else WRONG_GUESS


@device_function
def _passes(checked: DeviceArray, share: float) -> bool:
    """Given each thread's `share` of the keyed sum, which a float64 holds exactly."""
    total = np.int64(team_sum(share))
    return bool(total & (1 << checked["check_length"]) - 1 == checked["check"])
