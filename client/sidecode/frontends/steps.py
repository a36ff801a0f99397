"""The coarsest step that meets a target."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.lattice import grid
from sidecode_core.v1.lattice_pb2 import Lattice

_STRAYS = 1 / 256  # The share of values that is too small to choose a step for.
_MOST_MISSED = 1 / 8  # A grid that misses more of the values never pays.
CORRECTION_BITS = 12  # About what it costs to move a value that a step misses.
_STEP_DIGITS = 4  # They cost at most 0.0015 bit a value.
JUST_UNDER = 1 - 1e-6  # Room for a user who sums the squares in another order.
LARGEST = sys.float_info.max / 2**12


def safe(sample: NDArray[Any], bound: float) -> float:
    """A step that keeps any value within `bound`, even after the cast to its dtype."""
    if not dtypes.is_float(sample.dtype):
        return 2.0 * math.floor(min(bound, 2.0**51)) + 1
    bound = min(bound, float(np.finfo(sample.dtype).max) / 4)
    top = _top(sample)
    slack = top * (float(np.finfo(sample.dtype).eps) + 4 * sys.float_info.epsilon)
    # The multiples of a power of two need no slack: the cast leaves them as they are.
    return max(2 * bound * (1 - 2.0**-40) - slack, math.ldexp(1, math.frexp(bound)[1]))


def for_bound(sample: NDArray[Any], bound: float) -> Lattice:
    """Whole numbers within 1.07 may take a step of 3, not 2.14: so for values on any grid."""
    best = Lattice(step=safe(sample, bound))
    if dtypes.is_float(sample.dtype) and math.frexp(best.step)[0] == 0.5:
        best.precision = np.finfo(sample.dtype).nmant + 1
    elif sample.dtype == np.float64:
        best = _short_decimal(best.step)
    plain, most_saved = best.step / 10**best.decimals, 0.0
    for lattice in _grids(sample, finest=bound / 1024):
        step, divisor = grid.step_of(lattice)
        if not bound < 64 * step / divisor or bound > LARGEST:
            continue
        multiple = 2 * math.floor(bound * divisor / step) + 1
        if multiple > 1:
            lattice.step, lattice.precision = step * multiple, 0
        missed = _share(
            sample, np.abs(round_to_grid(lattice, sample) - sample.astype(float)) > bound
        )
        saved = math.log2(lattice.step / divisor) - math.log2(plain) - CORRECTION_BITS * missed
        if saved > most_saved and missed <= _MOST_MISSED:
            best, most_saved = lattice, saved
    return best


def exact(sample: NDArray[Any]) -> Lattice:
    """The grid that holds the values in the fewest bits, with patches for those that it misses."""

    def bits(lattice: Lattice) -> float:
        spacing: Any = lattice.step / 10**lattice.decimals
        if lattice.precision:
            spacing = np.maximum(spacing, np.ldexp(np.abs(sample, dtype=float), -lattice.precision))
        missed = _share(sample, round_to_grid(lattice, sample) != sample)
        return float(missed * (8 * sample.itemsize + CORRECTION_BITS) - np.log2(spacing).mean())

    return min(_grids(sample, finest=0), key=bits, default=Lattice(step=1))


def spacing(sample: NDArray[Any], finest: float) -> float:
    """Of the coarsest grid that holds all the values, or `finest` if that is more."""
    held = (
        each for each in _grids(sample, finest) if (round_to_grid(each, sample) == sample).all()
    )
    least = math.ulp(0) if dtypes.is_float(sample.dtype) else 1.0
    return max(least, min(finest, LARGEST), *(each.step / 10**each.decimals for each in held))


def search(error_at: Callable[[float], float], step: float, least: float) -> None:
    """Tries steps until one's error, as a share of the target, is just under 1, or none can be."""
    meets, fails = 0.0, math.inf
    power = last_step = last_error = 1.0
    for turn in range(24):
        step = min(max(step, least), LARGEST)
        error = error_at(step)
        if error <= JUST_UNDER:
            meets = step
        else:
            fails = step
        if fails == least or (meets == step and (error > 0.99 or turn >= 8)):
            break
        # The error goes as a power of the step: 1 at high rates, less at low. Failing that, bisect.
        held = max(error, 1 / 16) if error < 16 else 16.0
        if turn and (widened := math.log(step) - math.log(last_step)):
            power = min(max(math.log(held / last_error) / widened, 0.3), 1.0)
        last_step, last_error = step, held
        step *= (0.997 / held) ** (1 / power)
        if turn >= 3 and not meets:
            step = min(step, fails * 0.9 ** (turn - 2))
        elif meets and fails < math.inf and (turn >= 4 or not meets < step < fails):
            step = math.sqrt(meets) * math.sqrt(fails)


def _short_decimal(step: float) -> Lattice:
    """Just under `step`. Its multiples are short as text: 39.3803, not 39.39999999994772."""
    decimals = _STEP_DIGITS - 1 - math.floor(math.log10(step))
    if not 0 <= decimals <= grid.MOST_DECIMALS:
        return Lattice(step=step)
    return Lattice(step=math.floor(step * 10**decimals), decimals=decimals)


def _grids(sample: NDArray[Any], finest: float) -> Iterator[Lattice]:
    """Binary and decimal grids that hold most of the values."""
    if not dtypes.is_float(sample.dtype):
        if 0 < (common := math.gcd(*sample.tolist())) < 2**53:
            yield Lattice(step=common)
        return
    floats = sample[sample != 0].astype(np.float64)
    if not floats.size:
        return
    fractions, exponents = np.frexp(floats)
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    significant = 54 - np.frexp(mantissas & -mantissas)[1]
    lowest_bits = np.sort(exponents - significant)
    precision = int(np.sort(significant)[-1 - int(floats.size * _STRAYS)])
    top = _top(floats)
    for missed in (_STRAYS, _MOST_MISSED):
        lowest = max(int(lowest_bits[int(floats.size * missed)]), math.frexp(top)[1] - 60)
        yield Lattice(step=math.ldexp(1, lowest), precision=precision)

    floats = floats[np.abs(floats) <= top]
    for decimals in range(grid.MOST_DECIMALS + 1):
        # A grid that is finer than the dtype holds anything.
        if 10.0**-decimals < max(finest, 4 * top * float(np.finfo(sample.dtype).eps)):
            return
        lattice = Lattice(step=1, decimals=decimals)
        held = floats[round_to_grid(lattice, floats).astype(sample.dtype) == floats]
        if held.size >= (1 - _MOST_MISSED) * floats.size:
            lattice.step = np.gcd.reduce(np.rint(held * 10.0**decimals).astype(np.int64))
            yield lattice
            if held.size == floats.size:
                return


def _share(sample: NDArray[Any], misses: NDArray[np.bool_]) -> float:
    """That a grid misses. Plateaus are cheap on any grid, so they vouch for none."""
    if not misses.any():
        return 0.0
    repeats = sample.searchsorted(sample, "right") - sample.searchsorted(sample, "left")
    varied = misses[repeats <= sample.size // 8]
    return float(max(misses.mean(), varied.sum() / max(varied.size, 1)))


def round_to_grid(lattice: Lattice, values: NDArray[Any]) -> NDArray[Any]:
    step, divisor = grid.step_of(lattice)
    with np.errstate(over="ignore"):
        points = np.rint(values.astype(np.float64) * divisor / step)
        return grid.cast(points * step / divisor, values.dtype)


def _top(sample: NDArray[Any]) -> float:
    """The greatest magnitude, strays aside."""
    strays = int(sample.size * _STRAYS / 2)
    return max(-float(sample[strays]), float(sample[-1 - strays]))
