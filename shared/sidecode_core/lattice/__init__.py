"""A lattice gives a chunk's integers their values. docs/protocol-lattice.md specifies it.

Without the wavelet, the integers at gaps are 0 and are never coded. With it, all are coded.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import Shape
from sidecode_core.errors import ProtocolError
from sidecode_core.gaps import Mask
from sidecode_core.lattice import clamping, grid, low_bits, repairs, wavelet
from sidecode_core.lattice.grid import Floats, Integers
from sidecode_core.lattice.inpaint import inpaint
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice


def check(lattice: Lattice, shape: Shape) -> None:
    """Refuse a lattice that no chunk of this shape can have."""
    if lattice.front_end == FrontEnd.WAVELET:
        fits = wavelet.fits(lattice, shape) and not lattice.shift
    else:
        fits = lattice.front_end in FrontEnd.values() and not lattice.levels
    if not (
        fits
        and 0 <= lattice.step < math.inf
        and 0 <= lattice.nudge < math.inf
        and lattice.decimals <= grid.MOST_DECIMALS
        and lattice.shift <= grid.MOST_SHIFT
        and lattice.precision <= 53
        and len(lattice.snap) in (0, 2)
    ):
        raise ProtocolError("the lattice has a field out of range, or does not fit its chunk")


def reconstruct(
    lattice: Lattice, integers: Integers, dtype: np.dtype[Any], gaps: Mask | None
) -> NDArray[Any]:
    """The chunk's values, the same on every machine. Its gaps hold anything."""
    check(lattice, integers.shape)
    if lattice.front_end == FrontEnd.WAVELET:
        field = integers.astype(np.float32)
        wavelet.inverse(field, lattice)
        values = grid.values_at(lattice, field, lattice.origin, dtype)
    elif lattice.shift:
        values = grid.values_at(lattice, low_bits.join(lattice, integers, gaps), 0, dtype)
    else:
        values = grid.values_at(lattice, integers, lattice.origin, dtype)
    return apply_corrections(lattice, values)


def apply_corrections(lattice: Lattice, values: NDArray[Any]) -> NDArray[Any]:
    """Apply the limits, nudges and patches of `lattice` to `values` in place, and return them."""
    clamping.snap_values(lattice, values)
    clamping.apply_limit_masks(lattice, values)
    repairs.apply(lattice, values.ravel())
    return values


def project(lattice: Lattice, side: Floats) -> NDArray[np.float32]:
    """The integers that `side` would have, unrounded. Only the wavelet fills in its NaN."""
    check(lattice, side.shape)
    field = grid.coordinates(lattice, side)
    if lattice.front_end == FrontEnd.WAVELET:
        inpaint(field, lattice.levels)
        wavelet.forward(field, lattice)
    return field
