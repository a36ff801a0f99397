"""Small frames: each goes in one message of the warm coder, or is binned if the server asks."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from sidecode.chunk import Chunk
from sidecode.feed.quantiser import Quantiser
from sidecode.polar.binning import Binner
from sidecode_core.dataset import Labels
from sidecode_core.errors import ProtocolError
from sidecode_core.feed import frames, tracks
from sidecode_core.feed.levels import step_of
from sidecode_core.feed.tracks import Track
from sidecode_core.lattice.grid import Integers
from sidecode_core.summary import pooled
from sidecode_core.v1.feed_pb2 import FrameUp
from sidecode_core.v1.transfer_pb2 import Down, Open, Up

_SPARE_BYTES = 128  # Over its raw size, before a frame is better sent whole.


class Stored(NamedTuple):
    reply: Down
    errors: list[tuple[float, int]]  # Each variable's, as in `Seal`, and the values that count.


class Encoder:
    """What the server's `Decoder` remembers too. Both are dropped when a frame is sent whole."""

    def __init__(self, first: Sequence[Chunk]) -> None:
        self._quantisers = [Quantiser(chunk) for chunk in first]
        self._tracks = [Track(chunk.header) for chunk in first]
        self._layout = Open()
        self._rows = 0
        self._labels: Labels | None = None

    def fits(self, chunks: Sequence[Chunk]) -> bool:
        theirs, ours = (
            [(it.header.dtype, it.header.shape[1:]) for it in each]
            for each in (chunks, self._tracks)
        )
        return theirs == ours

    def encode(
        self, chunks: Sequence[Chunk], labels: Labels | None, position: int, at: FrameUp, over: int
    ) -> Generator[Up, Down, Stored | None]:
        """A frame that codes to `over` bytes is offered first. None: it has to be sent whole."""
        manifest, message = chunks[0].request.manifest, Up(frame=at)
        self._describe(message, manifest.message, labels)
        integers, errors = self._quantise(chunks, message.frame)
        values = [track.values(own) for track, own in zip(self._tracks, integers, strict=True)]
        message.frame.digest = frames.digest(manifest, position, message.labels, values)
        message.frame.error = round(frames.ERROR_UNITS * pooled(errors))
        coded = tracks.encode(self._tracks, integers)
        if len(coded) + message.frame.ByteSize() > manifest.raw_bytes + _SPARE_BYTES:
            return None

        if 0 < over < len(coded):
            message.frame.offer = len(coded)
            reply = yield from self._answer((yield message), integers, chunks[0].rounds_left - 1)
            if reply.frame.send_coded:
                reply = yield Up(frame=FrameUp(coded=coded))
        else:
            message.frame.coded = coded
            reply = yield message
        if not (reply.frame.send_whole or reply.HasField("outcome")):
            raise ProtocolError("the server's reply to a frame is out of turn")
        return None if reply.frame.send_whole else Stored(reply, errors)

    def _describe(self, message: Up, opening: Open, labels: Labels | None) -> None:
        """Only what differs from the frame before."""
        given = {field.name: it for field, it in opening.ListFields()}
        layout = Open(**{name: given[name] for name in frames.LAYOUT_FIELDS if name in given})
        for variable in frames.variables(layout):
            del variable.shape[0]
        if layout != self._layout:
            message.open.CopyFrom(layout)
        if opening.shape[0] != self._rows:
            message.frame.rows = opening.shape[0]
        if labels:
            message.labels = labels.pack(self._labels)
        self._layout, self._rows, self._labels = layout, opening.shape[0], labels

    def _quantise(
        self, chunks: Sequence[Chunk], frame: FrameUp
    ) -> tuple[list[Integers], list[tuple[float, int]]]:
        integers, errors = [], []
        for chunk, quantiser, track in zip(chunks, self._quantisers, self._tracks, strict=True):
            quantised = quantiser.quantise(chunk)
            update = track.update_to(quantised.lattice, chunk.values, chunk.gaps)
            track.advance(chunk.header, update)
            if update.ByteSize():
                update.variable = chunk.header.variable
                frame.updates.append(update)
            integers.append(quantised.integers)
            errors.append((chunk.error(quantised.reconstruction), int(track.known.sum())))
        return integers, errors

    def _answer(
        self, reply: Down, integers: Sequence[Integers], rounds: int
    ) -> Generator[Up, Down, Down]:
        """The rounds of binning, if any. Returns the reply that ends them."""
        binner = None
        while reply.bits:
            if reply.frame.HasField("level"):
                steps = (step_of(it.known, reply.frame.level, not binner) for it in self._tracks)
                binner = Binner(np.concatenate(list(map(np.extract, steps, integers))))
            if binner is None or (rounds := rounds - 1) < 0:
                raise ProtocolError("the server asks for bits of no step, or for too many rounds")
            reply = yield Up(bits=binner.answer(reply.bits))
        return reply
