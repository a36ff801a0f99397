"""How likely each residual is, in each context: a Student prior, then what has been counted.

Residuals are folded to 0, 1, -1, 2, ... = 0, 1, 2, 3, ... A token is a folded residual under 16,
or else its length and its first three bits; the rest of its bits travel as they are.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sidecode_core.direct.ranges import TOTAL
from sidecode_core.jit import bare_kernel, scalar

PLAIN_TOKENS = 16
TOKENS = PLAIN_TOKENS + 4 * 30  # Enough for the difference of any two int32.
LEAST_SCALE, MOST_SCALE = 2.0**-8, 2.0**30
_FIRST_CLASS = (1023 - 8) * 4
_OFFSETS = 4
CONTEXTS = (4 * 38 + 1) * _OFFSETS

# Each context's row holds its tokens' starts out of TOTAL, then their counts, then these two.
Tables = NDArray[np.int32]
COUNTS = TOKENS + 1
DUE, SEEN = COUNTS + TOKENS, COUNTS + TOKENS + 1
ONE = 1 << 16  # What a token adds to its count.
_PRIOR = 48 * ONE
_MEMORY = 8192 * ONE


def blank() -> Tables:
    return np.zeros((CONTEXTS, SEEN + 1), np.int32)


@scalar
def context_of(scale: float, offset: float) -> int:
    """Four classes to each octave of scale. `offset` is the mean's distance from an integer."""
    size = _quarter_octaves(scale) - _FIRST_CLASS
    return size * _OFFSETS + (min(int(offset * 2 * _OFFSETS), _OFFSETS - 1) if scale < 2 else 0)


@scalar
def token_of(folded: int) -> int:
    return folded if folded < PLAIN_TOKENS else _quarter_octaves(folded) - 4 * 1023


@scalar
def _quarter_octaves(number: float) -> int:
    """The biased exponent of a float64, and the first two bits of its fraction."""
    return int(np.float64(number).view(np.int64) >> 50)


@scalar
def extra_bits(token: int) -> int:
    return 0 if token < PLAIN_TOKENS else (token >> 2) - 2


@scalar
def first_of(token: int) -> int:
    return token if token < PLAIN_TOKENS else 4 + (token & 3) << extra_bits(token)


@bare_kernel
def refresh(tables: Tables, context: int) -> None:
    """Turns counts into starts: often while a context is young, then seldom."""
    row = tables[context]
    if row[SEEN] == 0:
        _begin(row, context)
    total = 0
    for token in range(TOKENS):
        total += row[COUNTS + token]
    share, running = (TOTAL - TOKENS) / total, 0
    for token in range(TOKENS):
        running += row[COUNTS + token]
        row[token + 1] = int(running * share) + token + 1
        if total > _MEMORY:
            row[COUNTS + token] -= row[COUNTS + token] >> 2
    row[DUE] = min(4 + row[SEEN] // 4, 512)
    row[SEEN] += row[DUE]


@scalar
def _begin(row: Tables, context: int) -> None:
    scale = np.int64((context // _OFFSETS + _FIRST_CLASS << 50) + (1 << 49)).view(np.float64)
    offset = (context % _OFFSETS + 0.5) / (2 * _OFFSETS) if scale < 2 else 0.25
    width = math.sqrt(scale * scale + 0.06 * math.sqrt(scale))
    before = 0.0
    for token in range(TOKENS):
        folded = first_of(token + 1)  # The residuals that fold to less than this lie between:
        top, bottom = folded // 2 + 0.5, -((folded - 1) // 2) - 0.5
        within = _student((top - offset) / width) - _student((bottom - offset) / width)
        row[COUNTS + token] = int(max(within - before, 0.0) * _PRIOR)
        before = within


@scalar
def _student(t: float) -> float:
    """Student's distribution with four degrees of freedom, less ½."""
    u = t / math.sqrt(4 + t * t)
    return u * (3 - u * u) / 4
