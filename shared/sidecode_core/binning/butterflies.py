"""The arithmetic of successive cancellation, on numbers or on lanes of them.

A ratio is a log-likelihood ratio in nats, ln P(0) / P(1): positive for a likely zero.
"""

import math

import numpy as np

from sidecode_core.jit import scalar

CERTAIN = 1e9  # Finite, so that the butterflies make no NaN of it.

_ZERO = np.float32(0)
_ROOT = np.float32(math.log(2) ** 0.25)
_SLOPE = np.float32(_ROOT / (8 * math.log(2)))


@scalar
def hesitation(magnitude: np.float32) -> np.float32:
    """ln(1 + exp(-magnitude)) to within 0.02, with the right value and slope at zero."""
    root = max(_ROOT - _SLOPE * magnitude, _ZERO)
    square = root * root
    return square * square


@scalar
def cost_of_zero(ratio: np.float32) -> np.float32:
    """-ln P(0)."""
    return hesitation(abs(ratio)) - min(ratio, _ZERO)


@scalar
def ratio_of_sum(a: np.float32, b: np.float32) -> float:
    """The ratio of the XOR of two bits: the butterfly known as f."""
    x, y = abs(a), abs(b)
    return math.copysign(min(x, y) + hesitation(x + y) - hesitation(abs(x - y)), a * b)


@scalar
def ratio_of_second(a: np.float32, b: np.float32, sign: np.float32) -> np.float32:
    """The ratio of the second bit once the XOR is known, as +1 for 0 or -1 for 1: g."""
    return b + sign * a
