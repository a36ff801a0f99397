"""Ranks of the grid points that have at most `Lattice.precision` significant bits.

A 16-bit float occupies a small fraction of a uniform grid. The polar codec bins the ranks, which
are consecutive, so that it spends no bits on the points in between.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.lattice import grid
from sidecode_core.lattice.grid import Integers
from sidecode_core.v1.lattice_pb2 import Lattice

_MAX_EXPONENT = 64


def has_ranks(lattice: Lattice) -> bool:
    """Return whether ranks can differ from the integers."""
    return 0 < lattice.precision < grid.INTEGER_BITS


def compute_ranks(lattice: Lattice, coordinates: NDArray[Any]) -> NDArray[np.float64]:
    """Map coordinates among the integers to coordinates among the ranks, piecewise linearly."""
    points = coordinates.astype(np.float64) + lattice.origin
    return _compress(points, lattice.precision) - _get_origin_rank(lattice)


def convert_to_ranks(lattice: Lattice, integers: Integers) -> Integers:
    """Return the rank of each integer, rounded down where it has too many significant bits."""
    if not has_ranks(lattice):
        return integers
    return np.floor(compute_ranks(lattice, integers)).astype(np.int32)


def convert_from_ranks(lattice: Lattice, ranks: Integers) -> Integers:
    """Invert `convert_to_ranks`. The result is clipped to the range of a lattice's integers."""
    if not has_ranks(lattice):
        return ranks
    signed_ranks = ranks + _get_origin_rank(lattice)
    magnitudes, binade_size = np.abs(signed_ranks), 2.0 ** (lattice.precision - 1)
    exponents = (np.floor(magnitudes / binade_size) - 1).clip(0, _MAX_EXPONENT)
    points = np.ldexp(magnitudes - exponents * binade_size, exponents.astype(np.int32))
    integers = np.copysign(points, signed_ranks) - lattice.origin
    return np.asarray(integers.clip(1 - grid.INTEGER_LIMIT, grid.INTEGER_LIMIT - 1), np.int32)


def _get_origin_rank(lattice: Lattice) -> float:
    return float(np.floor(_compress(np.array([float(lattice.origin)]), lattice.precision))[0])


def _compress(points: NDArray[np.float64], precision: int) -> NDArray[np.float64]:
    exponents = np.maximum(np.frexp(points)[1] - precision, 0)
    offsets = np.copysign(exponents * 2.0 ** (precision - 1), points)
    return np.asarray(np.ldexp(points, -exponents) + offsets)
