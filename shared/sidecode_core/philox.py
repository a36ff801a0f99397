"""Shared randomness: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

Any output can be made alone from its key and counter, on any device. Every argument and result is
a uint64, since numba turns a mix of signed and unsigned integers into floats.
"""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import kernel, scalar

Words = tuple[np.uint64, np.uint64, np.uint64, np.uint64]  # 32 bits in each.

_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_MULTIPLIER_0, _MULTIPLIER_1 = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEP_0, _KEY_STEP_1 = np.uint64(0x9E3779B9), np.uint64(0xBB67AE85)


@scalar
def philox(key: np.uint64, counter: np.uint64, third: np.uint64, fourth: np.uint64) -> Words:
    """`key` and `counter` are two words each, low word first; the counter's other two follow."""
    key_0, key_1 = key & _LOW, key >> _HALF
    a, b, c, d = counter & _LOW, counter >> _HALF, third, fourth
    for _ in range(10):
        first, second = (a & _LOW) * _MULTIPLIER_0, (c & _LOW) * _MULTIPLIER_1
        a, b, c, d = (second >> _HALF) ^ b ^ key_0, second, (first >> _HALF) ^ d ^ key_1, first
        key_0, key_1 = key_0 + _KEY_STEP_0, key_1 + _KEY_STEP_1
    return a & _LOW, b & _LOW, c & _LOW, d & _LOW


@scalar
def uniform(word: np.uint64) -> float:
    """Strictly between 0 and 1, and exact."""
    return float((np.int64(word) + 0.5) * 2.0**-32)


@kernel
def derive(
    keys: NDArray[np.uint64], counters: NDArray[np.uint64], third: int, fourth: int
) -> NDArray[np.uint64]:
    """The first two words for each key and counter, as one number."""
    derived = np.empty_like(counters)
    for at in range(len(counters)):
        low, high, _, _ = philox(keys[at], counters[at], np.uint64(third), np.uint64(fourth))
        derived[at] = low | high << _HALF
    return derived
