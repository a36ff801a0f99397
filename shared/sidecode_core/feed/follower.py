"""The warm coder: one variable's frames, each coded from those before.

A feed is coded as one endless array whose first axis is time. Both ends follow the same integers,
so they learn the same weights, and encoding a frame leaves the same state as decoding it.
"""

import math

import numpy as np

from sidecode_core.chunks import Shape
from sidecode_core.direct.model import Mask
from sidecode_core.direct.ranges import Stream
from sidecode_core.direct.stencils import Stencil, stencil, steps_back
from sidecode_core.feed import model
from sidecode_core.lattice.grid import INTEGER_LIMIT, Integers

_FIELD_TAPS, _TABLE_TAPS = 40, 12
_MOST_OWN_TAPS, _OWN_MOMENTS = 18, 1 << 19  # The second bounds the memory of all places' fits.


class Follower:
    def __init__(self, row: Shape) -> None:
        """`row` is the shape of what the feed holds at one time."""
        long, places = [length for length in row if length > 1], math.prod(row)
        self._row = (math.prod(long[:-2]), *long[-2:])  # Time must be among a stencil's four axes.
        self._is_table = len(long) < 2
        self._taps = taps = _TABLE_TAPS if self._is_table else _FIELD_TAPS
        self._depth = -int(steps_back((taps + 1, *self._row), taps)[:, 0].min())
        self._past = np.zeros((3, self._depth, *self._row), np.float32)  # Values, errors, hints.
        own_taps = min(math.isqrt(_OWN_MOMENTS // places), _MOST_OWN_TAPS, taps)
        self._learned = model.blank(len(self._stencil(1).taps), taps, places, own_taps)

    def code(self, stream: Stream, integers: Integers, gaps: Mask | None) -> None:
        """Reads or fills the integers of the next rows, but for their gaps."""
        start = self._past[0].size
        window = np.concatenate([np.zeros(start, np.int32), integers.ravel()])
        planes = np.zeros((3, self._depth + len(integers), *self._row), np.float32)
        planes[:, : self._depth] = self._past
        stream.state = model.code(
            stream.state,
            stream.data,
            stream.decoding,
            window,
            np.zeros(integers.size, np.bool_) if gaps is None else gaps.ravel(),
            planes.ravel(),
            self._stencil(len(integers)),
            self._learned,
        )
        self._past = planes[:, -self._depth :].copy()
        if stream.decoding:
            integers[...] = window[start:].reshape(integers.shape)

    def move(self, factor: float, shift: float) -> None:
        """To another grid, on which the integer q of this one lies at q * factor + shift."""
        moved = np.rint(self._past[0].astype(np.float64) * factor + shift)
        self._past[0] = moved.clip(-INTEGER_LIMIT, INTEGER_LIMIT)

    def _stencil(self, rows: int) -> Stencil:
        """Of new rows after the past. They are all of the same kind along the first axis."""
        whole = stencil((self._depth + rows, *self._row), self._taps, model.PROBES, 1)
        of_row = whole.of_row[self._depth * math.prod(self._row[:-1]) :]
        first = of_row[0]
        anchors = whole.anchors[first:]
        if self._is_table:  # Columns need not be alike, so a gap is to hold its own last value.
            anchors = np.full_like(anchors, -math.prod(self._row))
        return Stencil(
            of_row - first, whole.widths, anchors, whole.taps[first:], whole.probes[first:]
        )
