"""What brings the few values that a front end misses back within the target."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import verbatim
from sidecode_core.direct.lists import pack_integers, unpack_integers
from sidecode_core.errors import ProtocolError
from sidecode_core.lattice import clamping, grid
from sidecode_core.v1.lattice_pb2 import Lattice, Sparse

Positions = NDArray[np.intp]  # Rising, in the flattened chunk.


def sparse(positions: Positions, values: bytes) -> Sparse:
    skips = np.diff(positions, prepend=-1) - 1
    signed = (skips + 1 >> 1) * (2 * (skips & 1) - 1)  # 0, 1, -1, 2, ...: what the coder expects.
    return Sparse(
        count=positions.size, positions=pack_integers(signed.astype(np.int32)), values=values
    )


def pack_counts(counts: grid.Integers) -> bytes:
    """A bit for each sign, then the sizes less one: nearly always all zero, which costs nothing."""
    return np.packbits(counts < 0).tobytes() + pack_integers(np.abs(counts) - 1)


def apply_nudges(
    lattice: Lattice, values: NDArray[Any], counts: grid.Integers, nudge: float
) -> NDArray[Any]:
    """Return `values + counts * nudge`, clamped to the limits of `lattice`."""
    with np.errstate(over="ignore", invalid="ignore"):
        moved = grid.cast(values.astype(np.float64) + counts * nudge, values.dtype)
    clamping.clamp_values(moved, lattice.low, lattice.high)
    return moved


def apply(lattice: Lattice, flat: NDArray[Any]) -> None:
    if lattice.nudges.count:
        positions = positions_of(lattice.nudges, flat.size)
        counts = _counts(lattice.nudges)
        flat[positions] = apply_nudges(lattice, flat[positions], counts, lattice.nudge)
    if lattice.patches.count:
        positions = positions_of(lattice.patches, flat.size)
        flat[positions] = verbatim.unpack(lattice.patches.values, positions.size, flat.dtype)


def _counts(listed: Sparse) -> grid.Integers:
    sign_bytes = -(-listed.count // 8)
    if len(listed.values) < sign_bytes:
        raise ProtocolError("the nudges lack their signs")
    negative = np.unpackbits(np.frombuffer(listed.values, np.uint8, sign_bytes), count=listed.count)
    sizes = unpack_integers(listed.values[sign_bytes:], listed.count) + 1
    return np.where(negative, -sizes, sizes)


def positions_of(listed: Sparse, size: int) -> Positions:
    if listed.count <= size:
        signed = unpack_integers(listed.positions, listed.count).astype(np.intp)
        positions: Positions = np.cumsum(2 * np.abs(signed) - (signed > 0) + 1) - 1
        if positions[-1] < size:
            return positions
    raise ProtocolError("a repair lies outside its chunk")
