"""The candidates of one stage, of either kind, behind one interface. Lengths are in units."""

import copy
import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from sidecode_core.device import Device
from sidecode_core.jit import kernel
from sidecode_core.philox import derive
from sidecode_core.race import cells, draws, independent
from sidecode_core.race.cells import Floats, Integers, Names
from sidecode_core.race.draws import draw, exponential, extend_name

# In noise deviations, for blocks of 1 to 8 values. Narrower cells save a little, and search slower.
CELL_WIDTHS = (1.75, 2.0, 2.25, 2.75, 3.25, 3.5, 4.0, 4.25)
_MARGIN = 9.0  # Noise deviations of cells past the extreme values.
# A wrong guess only costs a bit, so the server's search is cut short where the sender's is exact.
_GUESS_EFFORT = -5.0, 512  # The earliest log time that it allows for, and its most draws.
_EXACT_EFFORT = draws.EARLIEST_LOG_TIME, np.iinfo(np.int64).max
_SECONDS_PER_CELL_VALUE, _SECONDS_PER_CANDIDATE = 5e-7, 1e-9  # Roughly, on one core.


class Indices(NamedTuple):
    """One row a block."""

    arrivals: Integers  # All 0 for independent candidates.
    coordinates: Integers  # (blocks, axes)


class Clues(NamedTuple):
    """What the server has learned of some blocks' indices. One row a block."""

    arrivals: Integers
    residues: Integers  # (blocks, axes): each coordinate modulo its modulus.
    moduli: Integers
    refused: Names  # (blocks, wrong guesses so far)


class Candidates(ABC):
    axes: int  # An index's coordinates.
    size: int  # Each of them is under this.
    last_arrival: int

    def __init__(self, keys: Names, block: int, noise: float, device: Device) -> None:
        self.keys = keys
        self.block = block
        self.noise = noise
        self._device = device

    @abstractmethod
    def locate(self, indices: Indices) -> Floats:
        """The value of one candidate of each block, (blocks, block). It is bit-exact."""

    @abstractmethod
    def guess(self, rows: Integers, means: Floats, variances: Floats, clues: Clues) -> Integers:
        """The winners' coordinates in blocks `rows`, for a normal density of the noisy values."""

    @abstractmethod
    def race(self, values: Floats, deviations: Floats | None = None) -> Indices:
        """The winners for the sender's values, (blocks, block), each with its noise if given."""

    def of(self, rows: Integers) -> Self:
        """Those of these blocks alone."""
        some = copy.copy(self)
        some.keys = self.keys[rows]
        return some

    def handicaps(self, indices: Indices) -> Floats:
        """Of one candidate of each block. Less its log density, this is its score in a race."""
        return np.log(_times(self.keys, names_of(indices.coordinates), indices.arrivals))

    def hashes(self, rows: Integers, coordinates: Integers, bits: int) -> Integers:
        hashes = derive(self.keys[rows], names_of(coordinates), 0, draws.HASH_GROUP)
        return hashes.view(np.int64)[:, None] & (1 << bits) - 1

    def _variances(self, values: Floats, deviations: Floats | None) -> Floats:
        return np.full(values.shape, self.noise**2) if deviations is None else deviations**2

    def _no_clues(self, arrival: int) -> Clues:
        blocks = len(self.keys)
        residues = np.zeros((blocks, self.axes), np.int64)
        refused = np.empty((blocks, 0), np.uint64)
        return Clues(np.full(blocks, arrival), residues, residues + 1, refused)


class Cells(Candidates):
    last_arrival = cells.LAST_ARRIVAL

    def __init__(
        self, keys: Names, block: int, noise: float, largest: float, device: Device = Device.CPU
    ) -> None:
        super().__init__(keys, block, noise, device)
        self._width = CELL_WIDTHS[block - 1] * noise
        self._half = math.floor((largest + _MARGIN * noise) / self._width) + 1
        self.axes, self.size = block, 2 * self._half

    def locate(self, indices: Indices) -> Floats:
        names = names_of(indices.coordinates)
        centred = indices.coordinates - self._half
        return cells.locate(self.keys, names, indices.arrivals, centred) * self._width

    def guess(self, rows: Integers, means: Floats, variances: Floats, clues: Clues) -> Integers:
        return self._search(self.keys[rows], means, variances, clues, _GUESS_EFFORT)

    def race(self, values: Floats, deviations: Floats | None = None) -> Indices:
        clues, variances = self._no_clues(cells.ANY_ARRIVAL), self._variances(values, deviations)
        winners = self._search(self.keys, values, variances, clues, _EXACT_EFFORT)
        return Indices(clues.arrivals, winners)

    def _search(
        self, keys: Names, means: Floats, variances: Floats, clues: Clues, effort: tuple[float, int]
    ) -> Integers:
        means = np.clip(means / self._width + self._half, 0, self.size)
        curvatures = self._width**2 / variances / 2
        arrivals, residues, moduli, refused = clues
        search = cells.search
        if self._device.offloads(means.size * _SECONDS_PER_CELL_VALUE):
            from sidecode_core.gpu.race import search_cells as search
        return search(
            keys, means, curvatures, self.size, residues, moduli, refused, arrivals, *effort
        )


class Independent(Candidates):
    axes, last_arrival = 1, 0

    def __init__(
        self, keys: Names, block: int, noise: float, spread: float, size: int,
        device: Device = Device.CPU,
    ) -> None:  # fmt: skip
        super().__init__(keys, block, noise, device)
        self._deviation = math.sqrt(spread * spread + noise * noise)
        self.size = size

    def locate(self, indices: Indices) -> Floats:
        names = names_of(indices.coordinates)
        return independent.locate(self.keys, names, self.block) * self._deviation

    def guess(self, rows: Integers, means: Floats, variances: Floats, clues: Clues) -> Integers:
        return self._search(self.keys[rows], means, variances, clues)

    def race(self, values: Floats, deviations: Floats | None = None) -> Indices:
        clues, variances = self._no_clues(0), self._variances(values, deviations)
        return Indices(clues.arrivals, self._search(self.keys, values, variances, clues))

    def handicaps(self, indices: Indices) -> Floats:
        crowding: Floats = -((self.locate(indices) / self._deviation) ** 2).sum(axis=1) / 2
        return super().handicaps(indices) + crowding

    def arriving(self, clues: Clues, since: Floats, until: Floats) -> tuple[Integers, Indices]:
        """Those that fit the clues and come between two quantiles of time, and their blocks."""
        _, residues, moduli, refused = clues
        found = independent.arriving(self.keys, self.size, residues, moduli, refused, since, until)
        return found[:, 0], Indices(np.zeros(len(found), np.int64), found[:, 1:].copy())

    def _search(self, keys: Names, means: Floats, variances: Floats, clues: Clues) -> Integers:
        # A normal density divided by the candidates' wider one is normal again.
        narrowing = np.minimum(variances / self._deviation**2, 0.99)
        means, curvatures = means / self._deviation / (1 - narrowing), (1 / narrowing - 1) / 2
        _, residues, moduli, refused = clues
        search = independent.search
        if self._device.offloads(float(np.sum(self.size / moduli)) * _SECONDS_PER_CANDIDATE):
            from sidecode_core.gpu.race import search_independent as search
        return search(keys, means, curvatures, self.size, residues, moduli, refused)


@kernel
def names_of(coordinates: Integers) -> Names:
    names = np.zeros(len(coordinates), np.uint64)
    for row in range(len(coordinates)):
        for coordinate in coordinates[row]:
            names[row] = extend_name(names[row], coordinate)
    return names


@kernel
def _times(keys: Names, names: Names, arrivals: Integers) -> Floats:
    times = np.zeros(len(keys))
    for row in range(len(keys)):
        for arrival in range(arrivals[row] + 1):
            times[row] += exponential(draw(keys[row], names[row], arrival, 0)[0])
    return times
