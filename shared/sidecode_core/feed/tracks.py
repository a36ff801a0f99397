"""What both ends remember of each variable of a feed, for as long as the stream lasts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import gaps, lattice, verbatim
from sidecode_core.direct.ranges import Stream
from sidecode_core.direct.residuals import MOST_BYTES_PER_VALUE
from sidecode_core.errors import ProtocolError
from sidecode_core.feed.follower import Follower
from sidecode_core.header import Header
from sidecode_core.lattice import grid
from sidecode_core.lattice.grid import Integers
from sidecode_core.v1.feed_pb2 import Update
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

_MOST_FACTOR = 16
_GRID_FIELDS = ("front_end", "step", "decimals", "origin", "shift", "precision")
_LIMIT_FIELDS = ("low", "high")  # Sent with the repairs, and kept until replaced.


class Track:
    """For each frame: `advance`, then `encode` or `decode` with the other variables' tracks."""

    def __init__(self, header: Header) -> None:
        self.follower = Follower(header.shape[1:])
        self.header = header
        self.grid = Lattice()
        self.gaps: gaps.Mask | None = None
        self._lattice: Lattice | None = None
        self._mask = self._gap_values = b""
        self._limits = Lattice()

    def update_to(self, whole: Lattice, values: NDArray[Any], mask: gaps.Mask | None) -> Update:
        """What the other end does not know yet of a frame with this lattice and these gaps."""
        update, repairs = Update(), Lattice()
        repairs.CopyFrom(whole)
        for field in (*_GRID_FIELDS, *_LIMIT_FIELDS):
            repairs.ClearField(field)  # type: ignore[arg-type]
        for field in _LIMIT_FIELDS:
            if getattr(whole, field) != getattr(self._limits, field):
                setattr(repairs, field, getattr(whole, field))
        if repairs.ByteSize():
            update.repairs.CopyFrom(repairs)
        if (own := Lattice(**{it: getattr(whole, it) for it in _GRID_FIELDS})) != self.grid:
            update.grid.CopyFrom(own)
        packed = (b"", b"") if mask is None else (gaps.pack_mask(mask), verbatim.pack(values[mask]))
        if packed != (self._mask, self._gap_values):
            update.mask, update.gap_values = packed
        return update

    def advance(self, header: Header, update: Update) -> None:
        if (header.dtype, header.shape[1:]) != (self.header.dtype, self.header.shape[1:]):
            raise ProtocolError("a frame differs in its dtype or its shape from the one before")
        self.header = header
        if update.HasField("grid"):
            lattice.check(update.grid, header.shape)
            self._move_to(update.grid)
        self._lattice = Lattice()
        self._lattice.MergeFrom(self.grid)
        self._lattice.MergeFrom(self._limits)
        self._lattice.MergeFrom(update.repairs)
        self._limits = Lattice(low=self._lattice.low, high=self._lattice.high)
        if self._lattice.front_end == FrontEnd.WAVELET:
            raise ProtocolError("only a frame that is sent whole may use the wavelet")
        if update.HasField("mask"):
            self._mask, self._gap_values = update.mask, update.gap_values
        self.gaps = gaps.unpack_mask(self._mask, header.shape) if self._gap_values else None

    def _move_to(self, new: Lattice) -> None:
        """What was learned is kept if the new grid is much like the old."""
        factor = spacing(self.grid) / spacing(new)
        shift = self.grid.origin * factor - new.origin
        if self._lattice is not None:
            if 1 / _MOST_FACTOR <= factor <= _MOST_FACTOR and abs(shift) < grid.INTEGER_LIMIT:
                self.follower.move(factor, shift)
            else:
                self.follower = Follower(self.header.shape[1:])
        self.grid = new

    @property
    def known(self) -> gaps.Mask:
        """The places that are not gaps."""
        return np.ones(self.header.shape, np.bool_) if self.gaps is None else ~self.gaps

    def values(self, integers: Integers) -> NDArray[Any]:
        """The frame that these integers stand for, gaps included."""
        dtype = self.header.dtype
        values = lattice.reconstruct(self._lattice or self.grid, integers, dtype, self.gaps)
        if self.gaps is not None:
            values[self.gaps] = verbatim.unpack(self._gap_values, int(self.gaps.sum()), dtype)
        return values


def encode(tracks: Sequence[Track], integers: Sequence[Integers]) -> bytes:
    stream = Stream.writer(MOST_BYTES_PER_VALUE * sum(each.size for each in integers))
    for track, own in zip(tracks, integers, strict=True):
        track.follower.code(stream, own, track.gaps)
    return stream.finish()


def decode(tracks: Sequence[Track], coded: bytes) -> list[Integers]:
    stream, integers = Stream.reader(coded), [np.zeros(it.header.shape, np.int32) for it in tracks]
    for track, own in zip(tracks, integers, strict=True):
        track.follower.code(stream, own, track.gaps)
    return integers


def spacing(of: Lattice) -> float:
    """Between the values of consecutive integers."""
    step, divisor = grid.step_of(of)
    return max(step * 2.0**of.shift / divisor, math.ulp(0))
