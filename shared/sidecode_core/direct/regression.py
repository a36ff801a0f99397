"""Weighted least squares that both ends run on what is already coded, so no weight is sent.

A fit of n features has rows of n: an example, the weights, their prior, the features' moments with
the target, n rows of their moments with each other, and n rows of room to factorise those.
"""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.jit import bare_kernel, scalar

Doubles = NDArray[np.float64]

FEATURES, WEIGHTS, _PRIOR, _TARGETS, _MOMENTS = range(5)
YOUTH = 256
_KEPT = 0.94  # Of the moments at each solve, so that the weights follow the data.


def blank(count: int, prior: Doubles) -> Doubles:
    """Fits whose weights start at `prior`."""
    fits = np.zeros((count, _MOMENTS + 2 * prior.size, prior.size))
    fits[:, WEIGHTS] = fits[:, _PRIOR] = prior
    return fits


@bare_kernel
def observe(fits: Doubles, which: int, target: float, weight: float) -> None:
    """Of the example that the caller has put in the row of FEATURES."""
    fit = fits[which]
    for row in range(fit.shape[1]):
        weighted = fit[FEATURES, row] * weight
        for column in range(row + 1):
            fit[_MOMENTS + row, column] += weighted * fit[FEATURES, column]
        fit[_TARGETS, row] += weighted * target


@scalar
def is_due(age: int) -> bool:
    return age < 8 or age & (3 if age < 32 else 15 if age < YOUTH else 127) == 0


@bare_kernel
def solve(fits: Doubles, which: int, ridge: float, age: int) -> None:
    """By LDLᵀ, with the weights drawn towards their prior."""
    fit = fits[which]
    size = fit.shape[1]
    weights, moments, factor = fit[WEIGHTS], fit[_MOMENTS:], fit[_MOMENTS + size :]
    for row in range(size):
        # The lower triangle is L, the diagonal 1 / D, and the upper triangle (L D)ᵀ.
        pivot = moments[row, row] * (1 + 2.0**-40) + ridge
        rest = fit[_TARGETS, row] + ridge * fit[_PRIOR, row]
        for column in range(row):
            entry = moments[row, column]
            for inner in range(column):
                entry -= factor[inner, row] * factor[column, inner]
            factor[column, row] = entry
            factor[row, column] = entry * factor[column, column]
            pivot -= entry * factor[row, column]
            rest -= factor[row, column] * weights[column]
        factor[row, row] = 1 / max(pivot, ridge)
        weights[row] = rest
    for row in range(size - 1, -1, -1):
        weight = weights[row] * factor[row, row]
        for later in range(row + 1, size):
            weight -= factor[later, row] * weights[later]
        weights[row] = weight if abs(weight) < 1024 else 0.0  # So that no sum ever overflows.
    if age >= YOUTH:
        for row in range(_TARGETS, _MOMENTS + size):
            for column in range(size):
                fit[row, column] *= _KEPT
