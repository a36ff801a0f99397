"""A chunk's race as both ends see it: its stages, their candidates, and the values so far."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes, lattice
from sidecode_core.device import Device
from sidecode_core.errors import ProtocolError
from sidecode_core.header import Header
from sidecode_core.philox import derive
from sidecode_core.race.candidates import Candidates, Cells, Independent
from sidecode_core.race.cells import Floats, Integers
from sidecode_core.target import Promise
from sidecode_core.v1.race_pb2 import RacePilot

MOST_LEVELS = 4
WIDEST_SPREAD = 2.0**44  # In units. Past it, a float64 cannot place a candidate finely enough.
_FARTHEST_DEVIATIONS = 7  # Of an independent candidate.
LEAST_NOISE, MOST_NOISE = 0.5, 8.0  # That a plan may ask for, in units.


class Course:
    """A position counts the chunk's values in C order, without its gaps."""

    def __init__(
        self, header: Header, chunk: int, count: int, pilot: RacePilot, device: Device
    ) -> None:
        finite = math.isfinite(pilot.centre) and 0 < pilot.unit < math.inf
        if not finite or not 1 <= pilot.spread <= WIDEST_SPREAD or pilot.levels > MOST_LEVELS:
            raise ProtocolError("the race's pilot is missing or out of range")
        if pilot.steered and header.target.promise is not Promise.RMSE:
            raise ProtocolError("only an rmse lets the server choose the noise")
        self.pilot = pilot
        self.settings = header.message.race
        self.stages = _stages(count, pilot.stride, pilot.levels)
        self.values = np.zeros(count)  # The source plus noise, in units.
        self.precisions = np.zeros(count)  # 1 / the noise's variance; 0 until a value has come.
        self._header = header
        self._chunk = chunk
        self._device = device

    @property
    def reach(self) -> float:
        """No source value that the race can carry is larger, in units."""
        return self.pilot.spread * (_FARTHEST_DEVIATIONS if self.settings.candidates else 1)

    def candidates(self, stage: int, count: int, noise: float) -> Candidates:
        """For `count` values. A refinement is numbered as one more stage."""
        block = self.settings.block
        numbers = np.arange(-(-count // block), dtype=np.uint64)
        keys = derive(np.full_like(numbers, self._header.seed), numbers, stage, self._chunk)
        if size := self.settings.candidates:
            return Independent(keys, block, noise, self.pilot.spread, size, self._device)
        return Cells(keys, block, noise, self.pilot.spread, self._device)

    def record(self, positions: Integers, blocks: Floats, noise: float) -> None:
        """A value that comes again is averaged with the old one by inverse variance."""
        precision = 1 / (noise * noise)
        self.precisions[positions] += precision
        change = blocks.ravel()[: len(positions)] - self.values[positions]
        self.values[positions] += change * (precision / self.precisions[positions])

    def to_units(self, values: NDArray[Any]) -> Floats:
        return (values.astype(np.float64) - self.pilot.centre) / self.pilot.unit

    def reconstruct_chunk(
        self, units: Floats, shape: tuple[int, ...], gaps: NDArray[np.bool_] | None
    ) -> NDArray[Any]:
        """Return the chunk in its dtype, within the source's range if the pilot gives one."""
        lattice.check(self.pilot.extremes, shape)
        values = spread_out(self.to_dtype(units), shape, gaps)
        return lattice.apply_corrections(self.pilot.extremes, values)

    def to_dtype(self, units: Floats) -> NDArray[Any]:
        dtype = self._header.dtype
        with np.errstate(over="ignore"):
            values = units * self.pilot.unit + self.pilot.centre
        if dtypes.is_float(dtype):
            return np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
        low, high = max(np.iinfo(dtype).min, -(2**53)), min(np.iinfo(dtype).max, 2**53)
        return np.clip(np.rint(values), low, high).astype(dtype)


def blocks_of(values: Floats, block: int, filling: float = 0.0) -> Floats:
    """The last axis as (blocks, block), with the last block filled up."""
    *leading, count = values.shape
    padding = np.full((*leading, -count % block), filling)
    return np.append(values, padding, axis=-1).reshape(*leading, -(-count // block), block)


def spread_out(
    present: NDArray[Any], shape: tuple[int, ...], gaps: NDArray[np.bool_] | None
) -> NDArray[Any]:
    """The chunk, with zeros in its gaps."""
    if gaps is None:
        return present.reshape(shape)
    values = np.zeros(shape, present.dtype)
    values[~gaps] = present
    return values


def _stages(count: int, stride: int, levels: int) -> list[Integers]:
    """The pilot's positions, maybe none; then each level's, halving the gaps, if it has any."""
    positions = np.arange(count)
    in_pilot = positions % stride == 0 if stride else np.zeros(count, np.bool_)
    rest = positions[~in_pilot]
    stages = [positions[in_pilot]]
    for level in range(levels, -1, -1):
        chosen = rest % (1 << level) == 0
        if chosen.any():
            stages.append(rest[chosen])
        rest = rest[~chosen]
    return stages
