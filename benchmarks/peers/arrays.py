"""What is measured: pairs from directories, and synthetic ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# For each kind of field: its axes, and the power of the frequency by which its amplitudes fall.
KINDS = {"smooth": (3, 3.0), "turbulent": (2, 4 / 3), "series": (1, 0.8)}

_LARGEST_DATUM = 1e19  # Anything larger is a fill.
_STAND_IN_VALUES = 250_000
_LONGEST_WAVE = 100  # In places. It is fixed, so that a larger field is more of the same.
_UNSHARED = 0.1


class Pair(NamedTuple):
    name: str
    source: NDArray[Any]
    sides: list[NDArray[Any]]


def pairs(directories: Sequence[Path], max_values: int) -> Iterator[Pair]:
    for directory in directories:
        sides = [np.load(path) for path in sorted(directory.glob("side*.npy"))]
        yield Pair(directory.name, np.load(directory / "source.npy"), sides)
    if not directories:
        yield from (synthetic(kind, min(_STAND_IN_VALUES, max_values)) for kind in KINDS)


def synthetic(kind: str, values: int) -> Pair:
    """A float32 field, and as its side the same plus a tenth of another like it."""
    axes, slope = KINDS[kind]
    length = round(values ** (1 / axes))
    shape = (values // length ** (axes - 1), *[length] * (axes - 1))
    random = np.random.default_rng(0)
    source, other = (_field(shape, slope, random) for _ in range(2))
    return Pair(kind, source, [source + _UNSHARED * other])


def _field(shape: tuple[int, ...], slope: float, random: np.random.Generator) -> NDArray[Any]:
    """Gaussian, with unit deviation."""
    frequencies = [*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1])]
    squares = sum(each.astype(np.float32) ** 2 for each in np.ix_(*frequencies))
    spectrum = np.fft.rfftn(random.standard_normal(shape, np.float32))
    spectrum *= (1 + squares * _LONGEST_WAVE**2) ** (-slope / 2)
    field = np.fft.irfftn(spectrum, shape, range(len(shape)))
    return np.ascontiguousarray(field / field.std(), np.float32)


def present(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.abs(values, dtype=np.float64) < _LARGEST_DATUM)


def filled(values: NDArray[Any]) -> NDArray[np.float64]:
    """For the peers, with the mean in the gaps. They are not charged for the mask; we are."""
    floats, known = values.astype(np.float64), present(values)
    floats[~known] = floats[known].mean() if known.any() else 0
    return floats


def bound_of(values: NDArray[Any], share: float) -> float:
    """That share of the range. For integers it is rounded down, and a half is added."""
    known = values[present(values)]
    bound = share * (float(known.max()) - float(known.min()))
    return bound if values.dtype.kind == "f" else bound // 1 + 0.5
