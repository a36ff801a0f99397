"""Successive cancellation by a thread block, without a list.

A tree holds the ratios of the open node of level l from index 2^l. The whole block works above
the level of a word, and its first warp within one. Every thread of that warp decides each leaf for
itself, so the word's bits stay in registers.
"""

from typing import Any

import numpy as np
from numba import cuda

from sidecode_core.binning.butterflies import CERTAIN, ratio_of_second, ratio_of_sum
from sidecode_core.binning.frames import WORD_LEVEL, low_bits, next_mask, transform_word
from sidecode_core.binning.paths import Floats
from sidecode_core.gpu.runtime import DeviceArray, device_function
from sidecode_core.jit import scalar

f32 = np.float32
Word = Any  # An int64, whose shifts wrap as those of an `int` would not.

_WARP = 32
_NEAR_LEVEL = 10  # Up to here, the tree is in shared memory.
_NEAR_FLOATS = 2 << _NEAR_LEVEL


@device_function
def cancel(
    tree: DeviceArray, size: int, known: DeviceArray, index: DeviceArray, frame: DeviceArray
) -> None:
    """Write a likely `frame` whose index has the `known` bits, given the root of `tree`."""
    thread, team = cuda.threadIdx.x, cuda.blockDim.x
    depth = WORD_LEVEL
    while 1 << depth < 64 * len(known):
        depth += 1
    near = cuda.shared.array(_NEAR_FLOATS, np.float32)
    if depth <= _NEAR_LEVEL:
        near = tree
    mask: Word = np.int64(0)
    for word in range(len(known)):
        level = WORD_LEVEL  # Of the largest node that starts at this word.
        while level < depth and not word >> (level - WORD_LEVEL) & 1:
            level += 1
        real = low_bits(size - 64 * word)  # The rest is padding, and known to be zero.
        if real:
            _descend(tree, near, frame, word, min(level, depth - 1))
        if thread < _WARP:
            codeword = _decode_word(near, ~known[word] & real, (index[word] ^ mask) & real)
            mask = np.int64(next_mask(mask, codeword))
            if thread == 0:
                frame[word] = codeword
        cuda.syncthreads()

        span = 1
        while word & span:  # Each node that ends here joins its children, in place.
            for at in range(word + 1 - 2 * span + thread, word + 1 - span, team):
                frame[at] ^= frame[at + span]
            cuda.syncthreads()
            span *= 2


@device_function
def _descend(tree: DeviceArray, near: DeviceArray, frame: DeviceArray, word: int, top: int) -> None:
    """Open the nodes that start at `word`. Only the one at level `top` can be a right child."""
    for level in range(top, WORD_LEVEL - 1, -1):
        width = 1 << level
        parent = near if level < _NEAR_LEVEL else tree
        child = near if level <= _NEAR_LEVEL else tree
        for at in range(cuda.threadIdx.x, width, cuda.blockDim.x):
            a, b = parent[np.uint64(2 * width + at)], parent[np.uint64(3 * width + at)]
            if word and level == top:
                left = frame[np.uint64(word + (at - width >> WORD_LEVEL))]
                child[np.uint64(width + at)] = ratio_of_second(a, b, _sign(left, at & 63))
            else:
                child[np.uint64(width + at)] = ratio_of_sum(a, b)
        cuda.syncthreads()


@device_function
def _decode_word(tree: DeviceArray, unknown: int, bits: int) -> Word:
    """The codeword of the open node at the level of a word, whose index is `bits` where known."""
    codeword: Word = np.int64(0)
    start, level = 0, WORD_LEVEL
    while True:
        decided, guess = _decide(tree, level, unknown >> start, bits >> start)
        if decided:
            codeword |= np.int64(guess) << start
            while level < WORD_LEVEL and start >> level & 1:
                start -= 1 << level
                codeword ^= codeword >> (1 << level) & np.int64(low_bits(1 << level)) << start
                level += 1
            if level == WORD_LEVEL:
                return codeword
            cuda.syncwarp()  # The leaf has been read, and may be overwritten.
        else:
            level -= 1
        width = 1 << level
        for at in range(cuda.threadIdx.x, width, cuda.blockDim.x):
            a, b = tree[np.uint64(2 * width + at)], tree[np.uint64(3 * width + at)]
            tree[np.uint64(width + at)] = (
                ratio_of_second(a, b, _sign(codeword, start + at))
                if decided
                else ratio_of_sum(a, b)
            )
        start += width * decided
        cuda.syncwarp()


@scalar
def _sign(word: int, place: int) -> f32:
    return f32(-1) if word >> place & 1 else f32(1)


@scalar
def _decide(tree: Floats, level: int, unknown: int, bits: int) -> tuple[bool, int]:
    """The likeliest codeword of a node, if its known bits are in a pattern that makes that easy."""
    width, ones = 1 << level, low_bits(1 << level)
    unknown &= ones
    if unknown == 0 or unknown == 1 << width - 1:  # The last bit flips the whole codeword.
        guess, leaning = transform_word(bits & ones, level), f32(0)
        for at in range(width if unknown else 0):
            leaning += tree[np.uint64(width + at)] * _sign(guess, at)
        return True, guess ^ ones if leaning < 0 else guess
    if unknown | 1 != ones:
        return False, 0
    guess, parity, least, weakest = 0, bits, f32(2 * CERTAIN), 0  # The first bit is its parity.
    for at in range(width):
        ratio = tree[np.uint64(width + at)]
        guess, parity = guess | int(ratio < 0) << at, parity ^ int(ratio < 0)
        if abs(ratio) < least:
            least, weakest = abs(ratio), at
    return True, guess ^ (parity & ~unknown & 1) << weakest
