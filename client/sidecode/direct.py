"""A whole chunk in one message, without side data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode import frontends
from sidecode.chunk import Chunk
from sidecode.frontends import packing, rounding, survey
from sidecode.source import Source
from sidecode_core.errors import InputError
from sidecode_core.target import Promise, Target
from sidecode_core.v1.lattice_pb2 import Direct, FrontEnd
from sidecode_core.v1.transfer_pb2 import Up

_DOUBT = 1.3  # A front end is really tried if its estimate is within this factor of the best.


def message(chunk: Chunk) -> Up:
    """Meets the target alone. For noise, it carries `chunk.sealed` exactly."""
    if chunk.header.target.promise is Promise.NOISE:
        noisy = _off_marks(chunk, _with_noise(chunk) if chunk.sealed is None else chunk.sealed)
        source = Source(noisy, chunk.gaps, Target(Promise.LOSSLESS))
        quantised = rounding.exactly(source)
        direct = packing.shortest(source, quantised, source.values.size)
    else:
        source = chunk.source
        attempts = (frontends.pack(chunk, front_end) for front_end in _front_ends(chunk))
        quantised, direct = min(attempts, key=lambda each: each.direct.ByteSize())
    present = source.values.size - (0 if source.gaps is None else np.count_nonzero(source.gaps))
    if direct.ByteSize() >= present * source.values.itemsize + 2:
        direct = Direct(raw=source.present().tobytes())
    values = quantised.reconstruction if direct.HasField("lattice") else source.values.copy()
    return Up(direct=direct, seal=chunk.seal(values))


def _front_ends(chunk: Chunk) -> list[FrontEnd.ValueType]:
    if chunk.request.front_end is not None:
        return [chunk.request.front_end]
    if rounding.must_be_exact(chunk.source):
        return [FrontEnd.EXACT]
    sizes = frontends.estimates(chunk).sizes
    doubt = _DOUBT if chunk.values.size <= survey.LARGE_CHUNK else 1
    return [front_end for front_end, size in sizes.items() if size <= doubt * min(sizes.values())]


def _off_marks(chunk: Chunk, noisy: NDArray[Any]) -> NDArray[Any]:
    """One that hit a fill is rounded to the next float. Clipping would not leave it Gaussian."""
    if (strays := chunk.strays(noisy)) is not None:
        noisy[strays] = np.nextafter(noisy[strays], chunk.values[strays])
    if chunk.strays(noisy) is not None:
        raise InputError(
            f"noise takes values out of their valid range, {chunk.marks.low:g} to"
            f" {chunk.marks.high:g}, and readers would mask them: drop that attribute"
        )
    return noisy


def _with_noise(chunk: Chunk) -> NDArray[Any]:
    # Keyed by the source too: with the shared seed alone, the server could take the noise off.
    key = int.from_bytes(chunk.header.digest(chunk.index, chunk.values))
    generator = np.random.default_rng([chunk.header.seed, key])
    largest = np.finfo(chunk.values.dtype).max
    with np.errstate(over="ignore", invalid="ignore"):
        noisy = chunk.values + generator.normal(0, chunk.header.target.figure, chunk.values.shape)
    return np.asarray(noisy.clip(-largest, largest), chunk.values.dtype)
