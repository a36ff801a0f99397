"""Gaps: NaN, infinities and fill values. They travel exactly, and no codec sees them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import fills, verbatim
from sidecode_core.chunks import Shape
from sidecode_core.direct import masks
from sidecode_core.errors import ProtocolError
from sidecode_core.fills import NO_PACKING, Packing
from sidecode_core.marks import NO_MARKS, Marks
from sidecode_core.v1.transfer_pb2 import Gaps

Mask = NDArray[np.bool_]

_MIN_SIZE_FOR_ISOLATION = 16  # Fewer values are often unrelated readings, each far from the rest.


def find(
    values: NDArray[Any],
    marks: Marks = NO_MARKS,
    elsewhere: Sequence[float] = (),
    packing: Packing = NO_PACKING,
    *,
    strict: bool = False,
    mask_isolated: bool = False,
) -> tuple[Mask | None, list[float]]:
    """Where the gaps are, if any, and the fill values that were detected, here or `elsewhere`.

    With `strict`, a value that could be a measurement is not detected as a fill. With
    `mask_isolated`, an isolated value other than 0 is a gap too, so that it cannot become a limit
    of the range. It may be an outlier, so it is not listed as a fill.
    """
    if not values.size:
        return None, []
    mask = marks._replace(fills=(*marks.fills, *elsewhere)).among(values)
    least, most = values.min(), values.max()
    if not (np.isfinite(least) and np.isfinite(most)):
        mask = ~np.isfinite(values) if mask is None else mask | ~np.isfinite(values)
    detected = list(elsewhere)
    rest = values
    for _ in range(fills.MAX_FILL_COUNT - len(detected)):
        if mask is not None:
            if not (rest := values[~mask]).size:
                break
            least, most = rest.min(), rest.max()
        new_gaps = fills.detect_fills(rest, least, most, packing, strict)
        detected += [fill.item() for fill in new_gaps]
        if not new_gaps and mask_isolated and rest.size >= _MIN_SIZE_FOR_ISOLATION:
            new_gaps = [value for value in fills.find_isolated_values(rest) if value != 0]
        if not new_gaps:
            break
        for value in new_gaps:
            mask = values == value if mask is None else mask | (values == value)
    return (mask if mask is not None and mask.any() else None), detected


def compute_valid_range(
    values: NDArray[Any],
    marks: Marks = NO_MARKS,
    elsewhere: Sequence[float] = (),
    packing: Packing = NO_PACKING,
) -> tuple[float, float] | None:
    """Return the range for a relative bound: without gaps and sentinels. None if it is empty."""
    mask, _ = find(values, marks, elsewhere, packing)
    if not (valid_values := values if mask is None else values[~mask]).size:
        return None
    return fills.compute_range_without_sentinels(valid_values, packing)


def mask_hash(mask: Mask) -> int:
    return int.from_bytes(hashlib.sha256(np.packbits(mask).data).digest()[:8], "little")


def pack_mask(mask: Mask) -> bytes:
    return masks.encode(mask)


def unpack_mask(packed: bytes, shape: Shape) -> Mask:
    if 0 in shape:
        raise ProtocolError("an empty chunk has no gaps")
    return masks.decode(packed, shape)


def pack_values(values: NDArray[Any]) -> Gaps:
    packed = verbatim.pack(values)
    return Gaps(value=packed) if len(packed) == values.itemsize else Gaps(values=packed)


def unpack_values(message: Gaps, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return verbatim.unpack(message.value or message.values, count, dtype)
