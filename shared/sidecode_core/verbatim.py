"""Values that travel bit for bit, with no model: those of gaps, of patches, of hopeless chunks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pcodec import ChunkConfig, standalone

from sidecode_core import dtypes
from sidecode_core.errors import ProtocolError

_CONFIG = ChunkConfig(enable_8_bit=True)


def bits(values: NDArray[Any]) -> NDArray[np.unsignedinteger[Any]]:
    """A view that tells 0.0 from -0.0, and one NaN from another."""
    return values.view(f"u{values.itemsize}")


def _as_pcodec_type(values: NDArray[Any]) -> NDArray[Any]:
    """pcodec has no bfloat16. A float16 view of the same bits sorts in the same order."""
    return values.view(np.float16) if dtypes.is_bfloat16(values.dtype) else values


def pack(values: NDArray[Any]) -> bytes:
    """One value if all are equal, else the shorter of raw and pcodec. The length tells which."""
    plain = values.astype(values.dtype.newbyteorder("<"), copy=False)
    if (bits(values) == bits(values[:1])).all():
        return plain[:1].tobytes()
    packed: bytes = standalone.simple_compress(_as_pcodec_type(values), _CONFIG)
    return packed if values.itemsize < len(packed) < values.nbytes else plain.tobytes()


def unpack(packed: bytes, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    values = np.empty(count, dtype)
    if len(packed) in (dtype.itemsize, values.nbytes):
        values[:] = np.frombuffer(packed, dtype.newbyteorder("<"))
        return values
    try:
        progress = standalone.simple_decompress_into(packed, _as_pcodec_type(values))
    except RuntimeError as error:
        raise ProtocolError(f"packed values are damaged: {error}") from None
    if progress.n_processed != count or not progress.finished:
        raise ProtocolError(f"packed values are not the {count} that were expected")
    return values
