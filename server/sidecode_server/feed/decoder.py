"""Small frames: each comes in one message of the warm coder, or is binned where that pays."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core.errors import ProtocolError
from sidecode_core.feed import frames, tracks
from sidecode_core.feed.levels import step_of
from sidecode_core.feed.tracks import Track
from sidecode_core.lattice.grid import Integers
from sidecode_core.manifest import Manifest
from sidecode_core.v1.feed_pb2 import FrameDown, Update
from sidecode_core.v1.transfer_pb2 import Codec, Down, Outcome, Up
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning import CAREFUL, Unbinner
from sidecode_server.feed.steering import MESSAGE_BYTES, Steering
from sidecode_server.feed.surroundings import Surroundings
from sidecode_server.support import gather


class Decoded(NamedTuple):
    values: list[NDArray[Any]]
    present: list[int]
    reply: Down


class Decoder:
    """What the sender's `Encoder` remembers too, and the models that only the server has."""

    def __init__(self, first: Manifest) -> None:
        self._tracks = [Track(header) for header in first.headers]
        self._steering = Steering(first.message)
        self._unbinner = Unbinner(CAREFUL)

    def decode(self, first: Up, around: Surroundings) -> Generator[Down, Up, Decoded | None]:
        """None: the frame has to be sent whole."""
        manifest, frame, steering = around.manifest, first.frame, self._steering
        self._advance(manifest, frame.updates)
        support = gather(manifest, manifest.unpacked_labels, around)
        steering.begin(frame, self._tracks, support.sides, around)
        if steering.wants_whole(frame):
            return None

        outcome = Outcome(front_end=self._tracks[0].grid.front_end)
        binned = values = None
        if (plan := steering.plan()) and plan.cost < frame.offer:
            # Giving up wastes all that was spent, so a close plan may overrun the coded frame.
            budget = max(frame.offer, plan.cost + frame.offer / 2)
            binned = yield from self._bin(plan.level, budget, outcome)
            values = binned and self._verified(binned, first, around)
        if binned and values:
            integers, outcome.codec = binned, Codec.POLAR
            tracks.encode(self._tracks, integers)  # The warm coder follows every frame.
        else:
            if frame.offer:
                frame = (yield Down(frame=FrameDown(send_coded=True))).frame
            outcome.uplink_bits += 8 * len(frame.coded)
            integers = tracks.decode(self._tracks, frame.coded)
            if not (values := self._verified(integers, first, around)):
                return None

        steering.learn(integers)
        outcome.uplink_bits += 8 * sum(update.ByteSize() for update in first.frame.updates)
        advice = FrameDown(offer_over=steering.advice())
        reply = Down(outcome=outcome, frame=advice, unused_sides=support.unused_sides)
        return Decoded(values, [int(track.known.sum()) for track in self._tracks], reply)

    def _advance(self, manifest: Manifest, updates: Sequence[Update]) -> None:
        by_variable = {update.variable: update for update in updates}
        if not max(by_variable, default=0) < len(self._tracks) == len(manifest.headers):
            raise ProtocolError("a frame's variables are not those of the one before")
        for track, header in zip(self._tracks, manifest.headers, strict=True):
            track.advance(header, by_variable.get(header.variable, Update()))

    def _verified(
        self, integers: Sequence[Integers], first: Up, around: Surroundings
    ) -> list[NDArray[Any]] | None:
        values = [track.values(own) for track, own in zip(self._tracks, integers, strict=True)]
        digest = frames.digest(around.manifest, around.position, first.labels, values)
        return values if digest == first.frame.digest else None

    def _bin(
        self, top: int, budget: float, outcome: Outcome
    ) -> Generator[Down, Up, list[Integers] | None]:
        """It gives up when the rounds are spent, or the `budget` of bytes on the wire."""
        integers = [np.zeros(track.header.shape, np.int32) for track in self._tracks]
        unbinner, rounds = self._unbinner, self._steering.rounds
        unbinner.frames = unbinner.first_try_failures = 0
        for level in range(top, -1, -1):
            steps = [step_of(track.known, level, level == top) for track in self._tracks]
            guessed = zip(self._steering.guessers, integers, steps, strict=True)
            parts = [it.beliefs(level, level == top, own, step) for it, own, step in guessed]
            requests = unbinner.decode(Beliefs(*np.hstack(parts)[:, None]), 1, spare=rounds + 1)
            opening: FrameDown | None = FrameDown(level=level)
            try:
                request = next(requests)
                while (rounds := rounds - 1) >= 0 and budget > 0:
                    answer = (yield Down(frame=opening, bits=request)).bits
                    budget -= MESSAGE_BYTES + len(answer)
                    outcome.uplink_bits += 8 * len(answer)
                    outcome.downlink_bits += 8 * len(request)
                    opening, request = None, requests.send(answer)
                return None
            except StopIteration as end:
                found = np.split(end.value, np.cumsum([part.shape[1] for part in parts])[:-1])
            for own, step, some in zip(integers, steps, found, strict=True):
                own[step] = some
        outcome.blocks, outcome.mismatches = unbinner.frames, unbinner.first_try_failures
        return integers
