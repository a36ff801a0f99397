"""Whether to bin a frame, and in how many steps. Only the server sees what its side data is worth.

Costs are bytes on the wire, where each further message counts for its framing too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sidecode_core.chunks import whole
from sidecode_core.dataset import Array
from sidecode_core.feed import frames, tracks
from sidecode_core.feed.tracks import Track
from sidecode_core.header import pace
from sidecode_core.lattice import grid
from sidecode_core.lattice.grid import Integers
from sidecode_core.manifest import Manifest
from sidecode_core.v1.feed_pb2 import FrameUp
from sidecode_core.v1.transfer_pb2 import Open
from sidecode_server.conversation import with_nan_gaps
from sidecode_server.feed.fit import Doubles
from sidecode_server.feed.guesser import Guesser
from sidecode_server.feed.surroundings import Surroundings
from sidecode_server.support import gather

_LEAST_BYTES = 128  # Of a coded frame, for the rounds of binning to have a chance.
_WORTH_A_TRANSFER = 1500  # With no rows to learn from, an ordinary one can still use side data.
MESSAGE_BYTES = 45  # Its framing, and what protobuf adds.
# Fits to trials: a step takes 1.4 messages, and this much more than its ideal length.
_STEP_BYTES, _STEP_PER_BYTE, _STEP_PER_ROOT_BYTE = 6 + 1.4 * MESSAGE_BYTES, 1.04, 0.9
_ROUNDS_PER_STEP = 2  # At least, of those allowed.
_MOST_SIDES = 8
_REHEARSED_VALUES, _REHEARSED_FRAMES = 16_000, (4, 16)


class Plan(NamedTuple):
    cost: float
    level: int  # Of the first step. Each finer level is a step of its own.


class Steering:
    """It keeps a warm model of each variable, from the first offer on and while binning may pay."""

    def __init__(self, opening: Open) -> None:
        self.guessers: list[Guesser] = []
        self.rounds = _rounds_for_binning(opening)
        self._basis: object = None  # A model holds for one grid, and one count of sides.
        self._has_sides = False

    def begin(
        self,
        frame: FrameUp,
        own: Sequence[Track],
        sides: Sequence[Sequence[Array]],
        around: Surroundings,
    ) -> None:
        sides, self._has_sides = [views[:_MOST_SIDES] for views in sides], any(sides)
        basis = [(track.grid, len(views)) for track, views in zip(own, sides, strict=True)]
        may_pay = frame.offer or (self._has_sides and 2 * len(frame.coded) > _LEAST_BYTES)
        if basis != self._basis or not may_pay:
            self.guessers, self._basis = [], basis
        if frame.offer and not self.guessers:
            self.guessers = _rehearsed(own, [len(views) for views in sides], around)
        for guesser, track, views in zip(self.guessers, own, sides, strict=False):
            guesser.begin([_in_steps(view, track) for view in views], track.known)

    def wants_whole(self, frame: FrameUp) -> bool:
        return frame.offer > _WORTH_A_TRANSFER and self._has_sides and not self.guessers

    def plan(self) -> Plan | None:
        """The cheapest way to bin a frame like the latest."""
        if not self.guessers:
            return None
        at_once, alone = np.sum([guesser.forecast() for guesser in self.guessers], axis=0) / 8
        plans = (
            Plan(sum(map(_cost, [at_once[level:].sum(), *alone[:level]])), level)
            for level in range(min(self.rounds // _ROUNDS_PER_STEP, len(alone)))
        )
        return min(plans, default=None)

    def learn(self, integers: Sequence[Integers]) -> None:
        for guesser, own in zip(self.guessers, integers, strict=False):
            guesser.learn(own)

    def advice(self) -> int:
        """`FrameDown.offer_over`. Without side data, the warm coder knows all that it does."""
        if not self._has_sides or self.rounds < _ROUNDS_PER_STEP:
            return 0
        return math.ceil(plan.cost) if (plan := self.plan()) else _LEAST_BYTES


def first_advice(opening: Open, stored: int) -> int:
    """For a sender that remembers nothing, the stored rows are side data too."""
    if _rounds_for_binning(opening) < _ROUNDS_PER_STEP or not (stored or opening.sides):
        return 0
    return _LEAST_BYTES if stored else _WORTH_A_TRANSFER


def _rounds_for_binning(opening: Open) -> int:
    """One is for the offer, and one for the coded frame should binning fail."""
    return pace(opening).rounds - 2


def _cost(ideal: float) -> float:
    return _STEP_BYTES + _STEP_PER_BYTE * ideal + _STEP_PER_ROOT_BYTE * math.sqrt(ideal)


def _rehearsed(own: Sequence[Track], counts: Sequence[int], past: Surroundings) -> list[Guesser]:
    """As if the last few frames had just come. With fewer than two, there is no model."""
    rows = own[0].header.shape[0]
    count = int(np.clip(_REHEARSED_VALUES // past.manifest.size, *_REHEARSED_FRAMES))
    history = past.history(count * rows)
    if history is None or (length := history.arrays[0].shape[0]) < 2 * rows:
        return []
    opening = Open()
    opening.CopyFrom(past.manifest.message)
    opening.optional_sides = (1 << len(opening.sides)) - 1
    for variable in frames.variables(opening):
        variable.shape[0] = length
    manifest = Manifest(opening)
    manifest.unpacked_labels = history.labels
    sides = gather(manifest, history.labels, past.earlier(manifest)).sides

    guessers = []
    for track, wanted, array, views in zip(own, counts, history.arrays, sides, strict=True):
        values = grid.coordinates(track.grid, with_nan_gaps(array[whole(array.shape)]))
        known, integers = ~np.isnan(values), np.rint(np.nan_to_num(values)).astype(np.int32)
        planes = np.full((wanted, *array.shape), np.nan)
        if len(views) == wanted > 0:
            planes[:] = [_in_steps(view, track) for view in views]
        guessers.append(guesser := Guesser())
        for start in range(length % rows, length, rows):
            guesser.begin(list(planes[:, start : start + rows]), known[start : start + rows])
            guesser.learn(integers[start : start + rows])
    return guessers


def _in_steps(view: Array, track: Track) -> Doubles:
    with np.errstate(over="ignore", invalid="ignore"):
        values = with_nan_gaps(view[whole(view.shape)]).astype(np.float64)
        return values / tracks.spacing(track.grid)
