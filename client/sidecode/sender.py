"""The sending end of a transfer: a state machine that does no I/O."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.chunk import Chunk, Conversation
from sidecode.conversation import converse
from sidecode.formats.lazy import Lazy
from sidecode.meter import Meter
from sidecode.options import Request
from sidecode.report import Report
from sidecode_core import chunks, predictions
from sidecode_core.dataset import Array, Dataset
from sidecode_core.errors import ProtocolError
from sidecode_core.summary import summarise
from sidecode_core.v1.transfer_pb2 import Down, Outcome, Up


class Sender:
    """Write what `start` yields, then what `receive` yields for each reply, until `done`.

    After a cut, `start` again on a new stream. The report counts every attempt.
    """

    def __init__(self, values: NDArray[Any] | Dataset, request: Request) -> None:
        self._arrays = values.arrays if isinstance(values, Dataset) else [values]
        self._opening = request.manifest.message
        self._manifest = request.manifest.as_carried()
        if self._manifest is not request.manifest:
            self._arrays = [_side_by_side(self._arrays)]
        self._request = dataclasses.replace(request, manifest=self._manifest)
        self._meter = Meter(request.trace)
        self._live: dict[int, tuple[Chunk, Conversation]] = {}
        self._outcomes: dict[int, Outcome] = {}
        self._values_stored = 0
        self._detected_fills: set[float] = set()
        self._unused_sides = 0
        self._may_be_repeat = request.may_be_repeat
        self._opened = self._resuming = self._resumed = False

    @property
    def done(self) -> bool:
        return self.chunks_stored == len(self._manifest.chunks)

    @property
    def chunks_stored(self) -> int:
        return len(self._outcomes)

    def start(self) -> Iterator[Up]:
        # Asking takes a round trip, which only a transfer of several chunks can earn back.
        self._resuming = self._may_be_repeat and len(self._manifest.chunks) > 1
        self._may_be_repeat, self._opened, self._live = True, False, {}
        return self._write(Up(resume=True)) if self._resuming else self._start_lanes()

    def receive(self, reply: Down) -> Iterator[Up]:
        self._meter.count_down(reply)
        self._unused_sides |= reply.unused_sides
        if self._resuming:
            if max(reply.kept, default=0) >= len(self._manifest.chunks):
                raise ProtocolError("the server has kept a chunk that the transfer does not have")
            self._resuming, self._resumed, self._outcomes, self._values_stored = False, True, {}, 0
            for number, outcome in reply.kept.items():
                self._keep(number, outcome)
            return self._start_lanes()
        if reply.chunk not in self._live:
            raise ProtocolError(f"the server answered chunk {reply.chunk}, which is not in flight")
        if not reply.HasField("outcome"):
            return self._advance(reply.chunk, reply)
        del self._live[reply.chunk]
        self._keep(reply.chunk, reply.outcome)
        return self._go_on(reply.chunk)

    def report(self) -> Report:
        outcomes = [self._outcomes[at] for at in range(len(self._manifest.chunks))]
        fields = dataclasses.asdict(summarise(self._manifest, outcomes)) | self._meter.costs()
        fields["round_trips"] += self._resumed
        return Report(
            **fields,
            detected_fills=tuple(sorted(self._detected_fills)),
            unused_sides=tuple(self._manifest.sides_in(self._unused_sides)),
            variables=self._request.variables,
            lossy_integers_saving=self._request.lossy_integers_saving,
            predictions=self._predictions(outcomes) if self._manifest.message.predict else None,
        )

    def _start_lanes(self) -> Iterator[Up]:
        for lane in range(self._manifest.lanes):
            yield from self._go_on(lane)

    def _go_on(self, number: int) -> Iterator[Up]:
        for following in self._manifest.next_in_lane(number, self._outcomes):
            yield from self._advance(following, None)

    def _advance(self, number: int, reply: Down | None) -> Iterator[Up]:
        began = time.perf_counter()
        if reply is None:
            variable, index = self._manifest.chunks[number]
            chunk = Chunk(self._request, index, self._arrays[variable], variable)
            self._detected_fills.update(chunk.detected_fills)
            conversation = converse(chunk)
            self._live[number] = chunk, conversation
            message = next(conversation)
        else:
            chunk, conversation = self._live[number]
            if chunk.rounds_left + reply.send_direct <= 0:
                raise ProtocolError("the server asks for more round trips than the chunk may take")
            message = conversation.send(reply)
        chunk.rounds_left -= 1
        message.chunk = number
        self._meter.encode_seconds += time.perf_counter() - began
        yield from self._write(message)

    def _write(self, message: Up) -> Iterator[Up]:
        if not self._opened:
            self._opened = True
            message.open.CopyFrom(self._opening)
            message.labels = self._manifest.labels
        return self._meter.count_up(message)

    def _keep(self, number: int, outcome: Outcome) -> None:
        self._outcomes[number] = outcome
        if self._request.progress:
            self._values_stored += math.prod(self._shape(number))
            self._request.progress(self._values_stored, self._manifest.size)

    def _shape(self, number: int) -> chunks.Shape:
        variable, index = self._manifest.chunks[number]
        return chunks.shape_of(self._manifest.headers[variable].boxes[index])

    def _predictions(self, outcomes: list[Outcome]) -> NDArray[Any]:
        parts = [
            predictions.unpack(outcome.predictions, self._shape(number)[0])
            for number, outcome in enumerate(outcomes)
        ]
        if len({part.shape[1:] for part in parts}) > 1:
            raise ProtocolError("the server's predictions differ in shape from chunk to chunk")
        return np.concatenate(parts)


def _side_by_side(columns: Sequence[Array]) -> Array:
    def read(box: chunks.Box) -> NDArray[Any]:
        return np.stack([it[box[:1]] for it in columns[box[1]]], axis=1, dtype=np.float64)

    return Lazy((*columns[0].shape, len(columns)), np.dtype(np.float64), read)
