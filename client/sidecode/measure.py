"""How far a reconstruction lies from its source, as a user would check it."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import verbatim
from sidecode_core.jit import bare_kernel, loose_kernel
from sidecode_core.lattice import grid
from sidecode_core.lattice.grid import Floats


@dataclass(frozen=True)
class Errors:
    count: int
    worst: float
    squares: float  # Their sum, in the unit asked for, so that errors near 1e300 do not overflow.

    @property
    def rms(self) -> float:
        return math.sqrt(self.squares / max(self.count, 1))


def errors(values: NDArray[Any], floats: Floats, result: NDArray[Any], unit: float) -> Errors:
    """`floats` are the values with NaN in their gaps, which do not count."""
    one, other = _comparable(values, floats, result)
    tallied = Errors(*_tally(one.ravel(), other.ravel(), unit))
    if unit >= sys.float_info.min:
        return tallied
    with np.errstate(over="ignore"):  # The kernel multiplies by 1 / unit, which is infinite here.
        squares = np.nansum(np.square(differences(values, floats, result) / unit))
    return Errors(tallied.count, tallied.worst, float(squares))


def beyond(
    values: NDArray[Any], floats: Floats, result: NDArray[Any], bound: float
) -> NDArray[np.intp]:
    """The flat positions whose error is over `bound`."""
    one, other = _comparable(values, floats, result)
    over = np.empty(one.size, np.bool_)
    _mark(one.ravel(), other.ravel(), bound, over)
    return np.flatnonzero(over)


def differences(values: NDArray[Any], floats: Floats, result: NDArray[Any]) -> NDArray[np.float64]:
    """The source less the result, and NaN in the gaps."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.subtract(*_comparable(values, floats, result), dtype=np.float64)


def _comparable(
    values: NDArray[Any], floats: Floats, result: NDArray[Any]
) -> tuple[Floats, Floats]:
    """Two float arrays that differ as the source and the result do."""
    if not grid.is_long(values.dtype):
        return floats, result.astype(grid.float_type(result.dtype), copy=False)
    apart = verbatim.bits(np.maximum(values, result) - np.minimum(values, result))
    signed = np.where(values < result, -1.0, 1.0) * apart
    return np.where(np.isnan(floats), np.nan, signed), np.zeros(values.shape)


@bare_kernel
def _mark(source: Floats, result: Floats, bound: float, over: NDArray[np.bool_]) -> None:
    for at in range(source.size):
        error = abs(np.float64(source[at]) - np.float64(result[at]))
        over[at] = (source[at] == source[at]) & ~(error <= bound)  # A result of NaN is a miss.


@loose_kernel
def _tally(source: Floats, result: Floats, unit: float) -> tuple[int, float, float]:
    count, worst, squares = 0, 0, 0.0
    for at in range(source.size):
        present = not np.isnan(source[at])
        error = abs(np.float64(source[at]) - np.float64(result[at])) if present else 0.0
        count += present
        worst = max(worst, int(np.float64(error).view(np.int64)))  # As bits, it vectorises.
        squares += (error / unit) ** 2
    return count, np.int64(worst).view(np.float64), squares
