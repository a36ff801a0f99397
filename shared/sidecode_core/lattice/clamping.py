"""Clamping of a reconstruction to the source's range, which also makes both extremes exact."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import gaps, verbatim
from sidecode_core.errors import ProtocolError
from sidecode_core.lattice import grid
from sidecode_core.v1.lattice_pb2 import Lattice

SNAP_UNITS_PER_STEP = 64
MAX_SNAP_UNITS = 255
# The direction from the limit into the range, for `Lattice.low` and for `Lattice.high`.
INWARD_SIGNS = (1, -1)


def pack_limits(limits: NDArray[Any]) -> tuple[bytes, bytes]:
    """Return the `low` and `high` fields for an array of the minimum and the maximum."""
    return verbatim.pack(limits[:1]), verbatim.pack(limits[1:])


def clamp_values(values: NDArray[Any], low: bytes, high: bytes) -> None:
    """Clamp `values` in place to the packed limits. An empty limit is no limit."""
    for packed, sign in zip((low, high), INWARD_SIGNS, strict=True):
        if packed:
            snap_to_limit(values, _unpack_limit(packed, values.dtype), sign, 0.0)


def snap_values(lattice: Lattice, values: NDArray[Any]) -> None:
    """Clamp `values` in place, and move those within `lattice.snap` of a limit onto that limit."""
    if lattice.low and lattice.high and not lattice.snap:
        low, high = (_unpack_limit(end, values.dtype) for end in (lattice.low, lattice.high))
        # One pass instead of four. It is slow for 16-bit floats, and ambiguous for a signed zero.
        if low and high and values.itemsize > 2:
            np.clip(values, low, high, out=values)
            return
    unit_counts = lattice.snap or bytes(2)
    for packed, sign, unit_count in zip(
        (lattice.low, lattice.high), INWARD_SIGNS, unit_counts, strict=True
    ):
        if packed:
            limit = _unpack_limit(packed, values.dtype)
            snap_to_limit(values, limit, sign, unit_count * get_snap_unit(lattice))


def apply_limit_masks(lattice: Lattice, values: NDArray[Any]) -> None:
    """Replace in place the `values` that `lattice.low_mask` and `lattice.high_mask` select."""
    for packed, mask in ((lattice.low, lattice.low_mask), (lattice.high, lattice.high_mask)):
        if mask:
            values[gaps.unpack_mask(mask, values.shape)] = _unpack_limit(packed, values.dtype)


def get_snap_unit(lattice: Lattice) -> float:
    step, divisor = grid.step_of(lattice)
    return step / divisor / SNAP_UNITS_PER_STEP


def snap_to_limit(values: NDArray[Any], limit: Any, sign: int, distance: float) -> None:
    """Set to `limit` the `values` that are beyond it, or at most `distance` inside it."""
    # `np.clip` leaves the sign of a zero to the platform.
    np.copyto(values, limit, where=select_near_limit(values, limit, sign, distance))


def select_near_limit(
    values: NDArray[Any], limit: Any, sign: int, distance: float
) -> NDArray[np.bool_]:
    """Return the mask of `values` that are beyond `limit`, or at most `distance` inside it."""
    threshold = limit
    if distance:
        (threshold,) = grid.cast(np.array([float(limit) + sign * distance]), values.dtype)
    mask = values <= max(threshold, limit) if sign > 0 else values >= min(threshold, limit)
    return np.asarray(mask)


def _unpack_limit(packed: bytes, dtype: np.dtype[Any]) -> Any:
    if len(packed) != dtype.itemsize:
        raise ProtocolError(f"a range limit has {len(packed)} bytes, which is not one {dtype}")
    (limit,) = verbatim.unpack(packed, 1, dtype)
    if not np.isfinite(limit):
        raise ProtocolError(f"a range limit is {limit}")
    return limit
