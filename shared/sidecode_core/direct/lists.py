"""Short lists of integers, whose length both ends know."""

import numpy as np
from numpy.typing import NDArray

from sidecode_core.direct.model import Effort, Model
from sidecode_core.direct.ranges import Stream
from sidecode_core.direct.residuals import MOST_BYTES_PER_VALUE


def pack_integers(integers: NDArray[np.int32]) -> bytes:
    if not integers.any():
        return b""
    floats = integers.astype(np.float64)
    sizes, changes = np.abs(floats), np.abs(np.diff(floats, prepend=0))
    smooth = bool(changes.sum() < 0.9 * sizes.sum())
    octave = min(int((changes if smooth else sizes)[:8].mean()).bit_length(), 30)
    stream = Stream.writer(MOST_BYTES_PER_VALUE * integers.size)
    _code(stream, np.array(integers, np.int32), smooth, octave)
    return stream.finish()


def unpack_integers(packed: bytes, count: int) -> NDArray[np.int32]:
    """Any bytes give `count` integers: the caller bounds `count`, and checks what they mean."""
    integers = np.zeros(count, np.int32)
    if packed and count:
        _code(Stream.reader(packed), integers, False, 0)
    return integers


def _code(stream: Stream, integers: NDArray[np.int32], smooth: bool, octave: int) -> None:
    smooth = bool(stream.number(smooth, 1))
    # Counted down from 31, so that no stream is empty.
    scale = 2.0 ** (31 - stream.number(31 - octave, 5))
    effort = Effort(taps=3 * smooth, probes=2, patience=16)
    Model(stream, effort, scale=scale).code(integers, smooth)
