"""The front ends, which turn a chunk's values into integers that meet its target."""

from typing import NamedTuple

import numpy as np

from sidecode.chunk import Chunk
from sidecode.frontends import packing, repair, rounding, survey, wavelet
from sidecode.source import Quantised, Source
from sidecode_core.lattice import ranks
from sidecode_core.target import Promise
from sidecode_core.v1.lattice_pb2 import Direct, FrontEnd

__all__ = ["Estimates", "Packed", "Quantised", "estimates", "pack", "quantise"]

_LEAST_FOR_WAVELET = 64
_MAY_WIN_UNDER = 1.05  # A wavelet guessed to lose by more has not been seen to win.


class Packed(NamedTuple):
    quantised: Quantised
    direct: Direct


class Estimates(NamedTuple):
    """About how many bytes the direct coder needs with each front end that applies, gaps aside."""

    sizes: dict[FrontEnd.ValueType, float]
    lead: float  # Without the wavelet: the bits a value that it saves over plain interpolation.
    wholes: dict[FrontEnd.ValueType, Packed]  # A small chunk is measured by coding all of it.


def quantise(chunk: Chunk, front_end: FrontEnd.ValueType) -> Quantised:
    """Where `front_end` cannot serve, a plainer one does: the lattice says which."""
    quantised = _quantise(chunk.source, front_end)
    if (strays := chunk.strays(quantised.reconstruction)) is not None:
        repair.patch(chunk.source, quantised, np.flatnonzero(strays))
    return quantised


def _quantise(source: Source, front_end: FrontEnd.ValueType) -> Quantised:
    if front_end == FrontEnd.EXACT or rounding.must_be_exact(source):
        return rounding.exactly(source)
    if front_end == FrontEnd.WAVELET and source.values.size > 1:
        layout, _ = survey.best_layout(survey.typical_part(source)[0], source.values.shape)
        if quantised := wavelet.quantise(source, layout):
            return quantised
    return rounding.within_target(source)


def pack(chunk: Chunk, front_end: FrontEnd.ValueType) -> Packed:
    """For the direct coder."""
    made = chunk.estimates.wholes.get(front_end) if chunk.estimates else None
    if made and chunk.strays(made.quantised.reconstruction) is None:
        return made
    quantised = quantise(chunk, front_end)
    return Packed(quantised, packing.shortest(chunk.source, quantised, chunk.values.size))


def estimates(chunk: Chunk) -> Estimates:
    """The chunk keeps them, for the direct coder may follow a pilot."""
    if chunk.estimates is None:
        chunk.estimates = _estimates(chunk)
    return chunk.estimates


def _estimates(chunk: Chunk) -> Estimates:
    source, wholes = chunk.source, {}
    part, weight = survey.typical_part(source)

    def measure(front_end: FrontEnd.ValueType, quantised: Quantised) -> float:
        direct = packing.shortest(part, quantised, like=source.values.size)
        if part is source:
            wholes[front_end] = Packed(quantised, direct)
        lattice = direct.lattice
        per_value_size = (
            len(lattice.low_bits) + lattice.nudges.ByteSize() + lattice.patches.ByteSize()
        )
        # The lattice's other fields are sent once, so `weight` must not multiply them.
        return direct.ByteSize() - (lattice.ByteSize() - per_value_size) * (1 - 1 / weight)

    exact = rounding.must_be_exact(source)
    plain = FrontEnd.EXACT if exact else FrontEnd.ROUNDING
    rounded = rounding.exactly(part) if exact else rounding.within_target(part)
    sizes = {plain: measure(plain, rounded)}
    binned = ranks.convert_to_ranks(rounded.lattice, rounded.integers)
    lead = survey.lead(part, binned, sizes[plain] - rounded.lattice.ByteSize())
    if not exact and source.values.size >= _LEAST_FOR_WAVELET:
        layout, sizes[FrontEnd.WAVELET] = survey.best_layout(part, part.values.shape)
        # That figure is rough, but quick enough for a large chunk. It is for a fixed step,
        # and at under two bits a value an RMSE allows a wider one.
        widens = source.target.promise is Promise.RMSE and sizes[plain] < part.values.size / 4
        may_win = sizes[FrontEnd.WAVELET] < _MAY_WIN_UNDER * sizes[plain]
        if widens or (may_win and source.values.size <= survey.LARGE_CHUNK):
            if (quantised := wavelet.quantise(part, layout)) is None:
                del sizes[FrontEnd.WAVELET]
            else:
                sizes[FrontEnd.WAVELET] = measure(FrontEnd.WAVELET, quantised)
    return Estimates({front_end: weight * size for front_end, size in sizes.items()}, lead, wholes)
