"""The receiving end of a transfer: a state machine that does no I/O of its own."""

import math
import threading
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from sidecode_core import chunks, parts, predictions
from sidecode_core.device import Device
from sidecode_core.errors import InputError, ProtocolError
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, summarise
from sidecode_core.v1.transfer_pb2 import Down, Outcome, Up
from sidecode_server.conversation import converse
from sidecode_server.holdings import Destination, Holdings
from sidecode_server.joint.columns import ByColumn
from sidecode_server.slot import Slot
from sidecode_server.support import Support, gather

# So many of these take the memory that decoding one value does.
_SIDES_A_VALUE, _LABELS_A_VALUE = 16, 8


@dataclass(frozen=True)
class _Opened:
    destination: Destination
    support: Support
    labels: int  # The values that they hold.
    max_side_count: int  # Of any one variable.


class Receiver:
    """Give each message to `admit`, in order, and send back what the job that it returns gives.

    Jobs do the decoding, and all that touches the holdings. They may run at the same time, on any
    thread.
    """

    def __init__(self, first: Up, holdings: Holdings, device: Device) -> None:
        self._stored = Manifest(first.open)  # Its labels are added once they are whole.
        self._manifest = self._stored.as_carried()
        self._holdings = holdings
        self._device = device
        self._joiner = parts.Joiner()
        self._lock, self._opening_lock = threading.Lock(), threading.Lock()
        self._begun = False
        self._opened: _Opened | None = None
        self._expected: set[int] = set()  # Chunks whose turn it is to send.
        self._live: dict[int, tuple[Slot, Generator[Down, Up, NDArray[Any]]]] = {}
        self._live_value_count = 0
        self._outcomes: dict[int, Outcome] = {}
        self._rounds: list[Round] = []

    @property
    def done(self) -> bool:
        return len(self._outcomes) == len(self._manifest.chunks)

    @property
    def load(self) -> int:
        """Read after every message, so its cost must not grow with the number of chunks."""
        values = max(self._manifest.values_in_flight, self._live_value_count, 1)
        if self._opened is None:
            return values
        sides = self._opened.max_side_count
        return values * (1 + sides // _SIDES_A_VALUE) + self._opened.labels // _LABELS_A_VALUE

    def admit(self, piece: Up) -> Callable[[], Down] | None:
        """None while a message is still arriving in parts."""
        joined = self._joiner.add(piece)
        if joined is None:
            return None
        message, size = joined
        if not self._begun:
            self._begun = True
            if message.labels:
                self._stored = Manifest(self._stored.message, message.labels)
                self._manifest = self._stored.as_carried()
            if message.resume:
                return self._resume
            self._expected.update(range(self._manifest.lanes))
        with self._lock:
            if message.chunk not in self._expected:
                raise ProtocolError(f"a message for chunk {message.chunk} came out of turn")
            self._expected.remove(message.chunk)
        return partial(self._answer, message, size)

    def _open(self) -> _Opened:
        """The first job to get here does the work."""
        with self._opening_lock:
            if self._opened is None:
                manifest = self._manifest
                labels = self._stored.unpacked_labels
                destination = self._holdings.destination(self._stored)
                if manifest is not self._stored:
                    destination = ByColumn(destination, manifest.headers[0])
                # A repeat decodes nothing, and what the first attempt used may be gone.
                support = Support()
                if len(destination.staged) < len(manifest.chunks):
                    support = gather(manifest, manifest.unpacked_labels, self._holdings)
                exact = [it.values for it in labels.variables] if labels else []
                held = sum(values.size for values in exact if values is not None)
                max_side_count = max(map(len, support.sides), default=0)
                self._opened = _Opened(destination, support, held, max_side_count)
            return self._opened

    def _resume(self) -> Down:
        kept = self._open().destination.staged
        with self._lock:
            self._outcomes.update(kept)
            for lane in range(self._manifest.lanes):
                self._expected.update(self._manifest.next_in_lane(lane, kept))
        reply = Down(kept=kept)
        return self._publish(reply) if self.done else reply

    def _answer(self, message: Up, size: int) -> Down:
        number, opened = message.chunk, self._open()
        if number in opened.destination.staged:
            return self._finish(number, opened.destination.staged[number])

        began = time.perf_counter()
        fresh = number not in self._live
        if fresh:
            self._live[number] = self._begin(number, message, opened.support)
        slot, conversation = self._live[number]
        if fresh:
            self._add_live_values(math.prod(slot.shape))
        slot.outcome.rounds += 1
        slot.outcome.uplink_bytes += size
        try:
            reply = next(conversation) if fresh else conversation.send(message)
        except StopIteration as end:
            del self._live[number]
            self._add_live_values(-math.prod(slot.shape))
            if self._manifest.message.predict:
                self._predict(slot, end.value)
            self._count(slot, number, size, Down(chunk=number, outcome=slot.outcome), began)
            shape = chunks.shape_of(slot.header.boxes[slot.index])
            opened.destination.stage(number, end.value.reshape(shape), slot.outcome)
            return self._finish(number, slot.outcome)

        reply.chunk = number
        slot.outcome.downlink_bytes += reply.ByteSize()
        self._count(slot, number, size, reply, began)
        with self._lock:
            self._expected.add(number)
        return reply

    def _add_live_values(self, count: int) -> None:
        with self._lock:
            self._live_value_count += count

    def _begin(
        self, number: int, first: Up, support: Support
    ) -> tuple[Slot, Generator[Down, Up, NDArray[Any]]]:
        variable, index = self._manifest.chunks[number]
        header = self._manifest.headers[variable]
        shape = chunks.shape_of(header.boxes[index]) or (1,)
        marks = self._manifest.marks(variable)
        slot = Slot(header, index, shape, self._device, model=support.model, marks=marks)
        return slot, converse(slot, support.sides[variable], first)

    def _predict(self, slot: Slot, decoded: NDArray[Any]) -> None:
        made = slot.model.predictions(slot, decoded) if slot.model else None
        if made is None:
            raise InputError(f"the model {self._manifest.message.model!r} has no prediction head")
        predictions.check_size(made[:1].nbytes * slot.header.shape[0])
        slot.outcome.predictions.CopyFrom(predictions.pack(made))

    def _count(self, slot: Slot, number: int, size: int, reply: Down, began: float) -> None:
        seconds = time.perf_counter() - began
        slot.outcome.seconds += seconds
        self._rounds.append(Round(number, size, reply.ByteSize(), seconds))

    def _finish(self, number: int, outcome: Outcome) -> Down:
        with self._lock:
            self._outcomes[number] = outcome
            self._expected.update(self._manifest.next_in_lane(number, self._outcomes))
            is_last = self.done
        reply = Down(chunk=number, outcome=outcome)
        return self._publish(reply) if is_last else reply

    def _publish(self, last_reply: Down) -> Down:
        opened = self._open()
        outcomes = [self._outcomes[at] for at in sorted(self._outcomes)]
        opened.destination.publish(summarise(self._manifest, outcomes), self._rounds)
        last_reply.unused_sides = opened.support.unused_sides
        return last_reply
