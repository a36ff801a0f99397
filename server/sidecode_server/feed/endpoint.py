"""The receiving end of a feed: a state machine that does no I/O of its own."""

import dataclasses
import time
from collections.abc import Callable, Generator, Sequence
from functools import cached_property, partial

from sidecode_core.dataset import Dataset, Labels
from sidecode_core.device import Device
from sidecode_core.errors import ProtocolError
from sidecode_core.feed import frames
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, Summary
from sidecode_core.v1.feed_pb2 import FrameDown, FrameUp
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.feed import openings, warmth
from sidecode_server.feed.columns import conform_batch, drop_rows, list_text_columns
from sidecode_server.feed.decoder import Decoded
from sidecode_server.feed.spool import Spool
from sidecode_server.feed.steering import first_advice
from sidecode_server.feed.surroundings import Surroundings
from sidecode_server.holdings import Holdings, Tail
from sidecode_server.receiver import Receiver

Job = Callable[[], Down]


@dataclasses.dataclass
class _Arrival:
    """A small frame, until it is stored."""

    first: Up
    manifest: Manifest
    talk: Generator[Down, Up, Decoded | None]
    rounds: list[Round] = dataclasses.field(default_factory=list)


class Feed:
    """An `Endpoint`. Frames come one at a time, and it is the sender that ends the stream."""

    done = False

    def __init__(self, first: Up, holdings: Holdings, device: Device) -> None:
        self._opening = openings.checked(first.open)
        self._holdings, self._device = holdings, device
        self._admit: Callable[[Up], Job | None] = lambda _: self._open  # For the next message.
        self._position = 0  # The rows before the next frame.
        self._size = 0
        self._transfer: Receiver | None = None
        self._last: Manifest | None = None  # Of the small frames since one was sent whole.
        self._columns: Dataset | None = None  # As the stored rows, but without any.

    @property
    def load(self) -> int:
        return transfer.load if (transfer := self._transfer) else self._size

    def admit(self, piece: Up) -> Job | None:
        if transfer := self._transfer:
            return transfer.admit(piece)
        admit, self._admit = self._admit, _refuse
        return admit(piece)

    @cached_property
    def _tail(self) -> Tail:
        return self._holdings.tail(self._opening.name)

    def _open(self) -> Down:
        stored, last = self._tail.latest(1) or (0, None)
        asked = self._opening.feed
        self._position = asked.after if asked.HasField("after") else stored
        self._admit = self._begin
        self._columns = last and drop_rows(last)
        axes = len(last.arrays[0].shape) if last else 0
        advice = first_advice(self._opening, stored)
        reply = FrameDown(stored=stored, axes=axes, offer_over=advice)
        reply.text_columns.extend(list_text_columns(self._columns))
        return Down(frame=reply)

    def _begin(self, first: Up) -> Job | None:
        if not first.HasField("frame"):
            raise ProtocolError("a frame must begin with its description")
        if first.frame.whole:
            self._last = None
            warmth.drop(self)
            self._admit = partial(self._begin_transfer, first.frame)
            return None
        manifest = openings.of_small_frame(self._opening, first, self._last)
        self._size = manifest.size
        arrival = _Arrival(first, manifest, self._decode(first, manifest))
        return partial(self._answer, arrival, first)

    def _begin_transfer(self, at: FrameUp, first: Up) -> Job | None:
        openings.check_transfer(self._opening, first.open)
        spool = Spool(partial(self._surroundings, at), self._holdings, self._append)
        self._transfer = transfer = Receiver(first, spool, self._device)
        return transfer.admit(first)

    def _decode(self, first: Up, manifest: Manifest) -> Generator[Down, Up, Decoded | None]:
        shapes = [header.shape for header in manifest.headers]
        if first.labels:
            like = self._last.unpacked_labels if self._last else None
            manifest.unpacked_labels = Labels.unpack(first.labels, shapes, like)
        decoder = warmth.take(self) if self._last else warmth.start(self, manifest)
        self._last = manifest
        if decoder is None:
            return None
        return (yield from decoder.decode(first, self._surroundings(first.frame, manifest)))

    def _answer(self, arrival: _Arrival, message: Up) -> Down:
        began, decoded, is_over = time.perf_counter(), None, False
        try:
            reply = arrival.talk.send(message) if arrival.rounds else next(arrival.talk)
        except StopIteration as end:
            decoded, is_over = end.value, True
            reply = decoded.reply if decoded else Down(frame=FrameDown(send_whole=True))
        seconds = time.perf_counter() - began
        arrival.rounds.append(Round(0, message.ByteSize(), reply.ByteSize(), seconds))
        if decoded:
            self._store(arrival, decoded)
        elif is_over:
            self._size, self._admit = 0, self._begin
        else:
            self._admit = lambda answer: partial(self._answer, arrival, answer)
        return reply

    def _store(self, arrival: _Arrival, decoded: Decoded) -> None:
        manifest, rounds, outcome = arrival.manifest, arrival.rounds, decoded.reply.outcome
        outcome.seconds = sum(each.seconds for each in rounds)
        error = arrival.first.frame.error / frames.ERROR_UNITS
        summary = dataclasses.replace(
            frames.summary(manifest, outcome, [(error, count) for count in decoded.present]),
            uplink_bytes=sum(each.uplink_bytes for each in rounds),
            downlink_bytes=sum(each.downlink_bytes for each in rounds),
            round_trips=len(rounds),
        )
        self._append(Dataset(decoded.values, manifest.unpacked_labels), manifest, summary, rounds)

    def _append(
        self, rows: Dataset, manifest: Manifest, summary: Summary, rounds: Sequence[Round]
    ) -> None:
        key = f"{self._opening.id}:{self._position}"
        rows = conform_batch(rows, self._columns, self._position)
        self._tail.append(rows, self._position, manifest, summary, rounds, key)
        self._columns = drop_rows(rows)
        self._position += rows.arrays[0].shape[0]
        self._size, self._admit, self._transfer = 0, self._begin, None

    def _surroundings(self, at: FrameUp, manifest: Manifest) -> Surroundings:
        return Surroundings(self._holdings, self._tail, self._position, at, manifest)


def _refuse(_: Up) -> None:
    raise ProtocolError("a message of the feed came out of turn")
