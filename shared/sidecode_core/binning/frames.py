"""A frame is one bit plane of a block, packed: bit i is bit i % 64 of word i // 64.

Its length is padded with zeros to a power of two, of at least one word.
"""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import kernel, scalar

Words = NDArray[np.int64]
Bits = NDArray[np.uint8]
Positions = NDArray[np.uint32]

WORD_LEVEL = 6
CHECK_BITS = 32

# For each stage within a word, the bits that come first in their pair.
_FIRSTS = tuple(sum(1 << i for i in range(64) if not i >> stage & 1) for stage in range(WORD_LEVEL))
_ODD = np.uint64(0x2545F4914F6CDD1D)


def frame_depth(size: int) -> int:
    """log2 of the padded length of a frame of `size` bits."""
    return max(WORD_LEVEL, (size - 1).bit_length())


def empty_frame(size: int) -> Words:
    return np.zeros(1 << frame_depth(size) - WORD_LEVEL, np.int64)


def pack(bits: Bits | NDArray[np.bool_]) -> Words:
    words = empty_frame(bits.size)
    packed = np.packbits(bits, bitorder="little")
    words.view(np.uint8)[: packed.size] = packed
    return words


def unpack(words: Words, size: int) -> Bits:
    return np.unpackbits(words.view(np.uint8), count=size, bitorder="little")


@scalar
def low_bits(count: int) -> int:
    """A word whose lowest `count` bits are set."""
    return -1 if count >= 64 else ~(-1 << max(count, 0))


@scalar
def transform_word(word: int, stages: int) -> int:
    """The polar transform within a word: bit i becomes the XOR of the bits j with j & i == i."""
    for stage in range(WORD_LEVEL):
        if stage < stages:
            word ^= (word >> (1 << stage)) & _FIRSTS[stage]
    return word


@scalar
def next_mask(mask: int, word: int) -> int:
    """A running hash of the words so far, in 64-bit arithmetic."""
    mixed = np.uint64(mask ^ word) * _ODD
    return int(np.int64((mixed ^ mixed >> np.uint64(32)) * _ODD))


@kernel
def _transform_across_words(words: Words) -> None:
    span = 1
    while span < words.size:
        for start in range(0, words.size, 2 * span):
            for i in range(start, start + span):
                words[np.uint64(i)] ^= words[np.uint64(i + span)]
        span *= 2


def index_of(frame: Words) -> Words:
    """The frame's polar transform, with each word masked by a hash of those before it.

    The mask makes every later bit testify against a wrong guess, so a list decoder's false paths
    die young instead of crowding out the true one.
    """
    words = frame.copy()
    _transform_in_place(words)
    return words


@kernel
def _transform_in_place(words: Words) -> None:
    mask = 0
    _transform_across_words(words)
    for i in range(words.size):
        words[i], mask = transform_word(words[i], WORD_LEVEL) ^ mask, next_mask(mask, words[i])


@kernel
def frame_of(index: Words, size: int) -> Words:
    """The reverse of `index_of`, which needs only the first `size` bits."""
    words, mask = index.copy(), 0
    for i in range(words.size):
        words[i] = transform_word((index[i] ^ mask) & low_bits(size - 64 * i), WORD_LEVEL)
        mask = next_mask(mask, words[i])
    _transform_across_words(words)
    return words


def read_bits(words: Words, positions: Positions) -> Bits:
    bits = np.empty(positions.size, np.uint8)
    _gather_bits(words, positions, bits)
    return bits


@kernel
def _gather_bits(words: Words, positions: Positions, bits: Bits) -> None:
    for i in range(positions.size):
        bits[i] = words[np.uint64(positions[i] >> 6)] >> (positions[i] & 63) & 1


@kernel
def write_bits(index: Words, known: Words, positions: Positions, bits: Bits) -> None:
    """The reverse of `read_bits`, into an index of zeros. It marks the positions in `known`."""
    for i in range(positions.size):
        word, place = np.uint64(positions[i] >> 6), positions[i] & 63
        index[word] |= np.int64(bits[i]) << place
        known[word] |= 1 << place


@scalar
def _scramble(x: np.uint32) -> np.uint32:
    """A bijection of 32-bit words in which each bit of the input reaches all of the output."""
    x = np.uint32(np.uint32(x ^ x >> 16) * np.uint32(0x85EBCA6B))
    x = np.uint32(np.uint32(x ^ x >> 13) * np.uint32(0xC2B2AE35))
    return np.uint32(x ^ x >> 16)


@scalar
def keyed(place: int, word: np.uint32) -> np.uint32:
    """One word's share of a check."""
    return _scramble(np.uint32(word ^ _scramble(np.uint32(place + 1))))


@kernel
def _keyed_sum(words: NDArray[np.uint32]) -> int:
    total = np.uint32(0)
    for i in range(words.size):
        total = np.uint32(total + keyed(i, words[i]))
    return int(total)


def check(content: Words | NDArray[np.int32]) -> int:
    """A 32-bit hash of a frame or of a block's integers. Any of its low bits make a shorter one."""
    return _keyed_sum(content.view(np.uint32))
