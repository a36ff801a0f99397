"""The shortest message that carries quantised values without side data."""

from collections.abc import Callable, Iterator
from typing import Any

from numpy.typing import NDArray

from sidecode.source import Quantised, Source
from sidecode_core import verbatim
from sidecode_core.direct import arrays, repeats
from sidecode_core.v1.lattice_pb2 import Direct, FrontEnd

_TRIAL_VALUES = 1 << 15
_QUICK_LEVEL, _THOROUGH_LEVEL = 5, 15


def shortest(source: Source, quantised: Quantised, like: int) -> Direct:
    """`source` may be a sample of a chunk of `like` values. If it is exact, it may go verbatim."""
    lattice, integers, _ = quantised
    modelled = Direct(lattice=lattice, modelled=arrays.encode(lattice, integers, source.gaps, like))
    if lattice.front_end == FrontEnd.WAVELET or not modelled.modelled:
        return modelled
    return min([modelled, *_others(source, quantised, modelled)], key=Direct.ByteSize)


def _others(source: Source, quantised: Quantised, modelled: Direct) -> Iterator[Direct]:
    """What the model cannot learn: odd sets of levels, and repeats from far back."""
    lattice, integers, _ = quantised
    coded = integers.ravel() if source.gaps is None else integers[~source.gaps]
    rate = len(modelled.modelled) / coded.size
    rate *= 3 if rate < 1 / 32 else 1  # A short stretch says little of data this sparse.
    if lattice.front_end == FrontEnd.EXACT:
        yield Direct(packed=verbatim.pack(source.present()))
    elif _rate(verbatim.pack, coded) < rate:
        yield Direct(lattice=lattice, listed=verbatim.pack(coded))
    if _rate(lambda some: repeats.encode(some, _QUICK_LEVEL), coded) < rate:
        yield Direct(lattice=lattice, repeating=repeats.encode(coded, _THOROUGH_LEVEL))


def _rate(pack: Callable[[NDArray[Any]], bytes], integers: NDArray[Any]) -> float:
    """Bytes a value, on a stretch from the middle."""
    start = max(integers.size - _TRIAL_VALUES, 0) // 2
    some = integers[start : start + _TRIAL_VALUES]
    return len(pack(some)) / some.size
