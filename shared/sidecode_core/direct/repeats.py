"""Integers that repeat themselves over long distances, which no neighbour predicts."""

import numpy as np
import zstandard
from numpy.typing import NDArray

from sidecode_core.errors import ProtocolError

_LARGEST_WINDOW = 1 << 24


def encode(integers: NDArray[np.int32], level: int) -> bytes:
    """Each difference from the integer before, folded, with its four bytes in four planes."""
    changes = np.diff(integers, prepend=np.int32(0))
    folded = (changes << 1 ^ changes >> 31).astype("<i4", copy=False)
    return zstandard.compress(folded.view(np.uint8).reshape(-1, 4).T.tobytes(), level)


def decode(packed: bytes, count: int) -> NDArray[np.int32]:
    try:
        reader = zstandard.ZstdDecompressor(max_window_size=_LARGEST_WINDOW).stream_reader(packed)
        planes = reader.read(4 * count + 1)
    except zstandard.ZstdError as error:
        raise ProtocolError(f"the repeating integers are damaged: {error}") from None
    if len(planes) != 4 * count:
        raise ProtocolError("the repeating integers do not fill the chunk")
    folded = np.frombuffer(planes, np.uint8).reshape(4, -1).T.ravel().view("<i4")
    return np.cumsum(folded >> 1 ^ -(folded & 1), dtype=np.int32)
