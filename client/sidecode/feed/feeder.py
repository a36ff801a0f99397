"""The sending end of a feed: a state machine that does no I/O."""

import dataclasses
import itertools
import time
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field

from sidecode.chunk import Chunk
from sidecode.feed.encoder import Encoder
from sidecode.meter import Meter
from sidecode.options import Request
from sidecode.report import Report
from sidecode.sender import Sender
from sidecode_core.dataset import Dataset
from sidecode_core.feed import frames
from sidecode_core.v1.feed_pb2 import FrameUp
from sidecode_core.v1.lattice_pb2 import FrontEnd
from sidecode_core.v1.transfer_pb2 import Down, Up


@dataclass
class Frame:
    """Rows on their way. It outlasts a cut, so that its report counts every attempt."""

    rows: Dataset
    request: Request
    position: int  # The rows before it.
    at: FrameUp
    meter: Meter
    round_trips: int = 0  # These and the meter leave out an ordinary transfer's own.
    sender: Sender | None = field(default=None, init=False)  # Once it is being sent whole.


class Feeder:
    """One connection's frames. Write what `send` yields, and send it the next reply."""

    def __init__(self) -> None:
        self.offer_over = 0  # The server's latest advice, as in `FrameDown`.
        self._encoder: Encoder | None = None

    def send(self, frame: Frame) -> Generator[Iterable[Up], Down, Report]:
        report = None
        if frame.sender is None and _suits_the_warm_coder(frame.request):
            report = yield from self._send_small(frame)
        if report is None:
            self._encoder = None
            report = yield from self._send_whole(frame)
        costs = {name: getattr(report, name) + it for name, it in frame.meter.costs().items()}
        return dataclasses.replace(
            report,
            **costs,
            round_trips=report.round_trips + frame.round_trips,
            unused_sides=tuple(it for it in report.unused_sides if it not in frames.PAST_SIDES),
        )

    def _send_small(self, frame: Frame) -> Generator[Iterable[Up], Down, Report | None]:
        request, meter, began = frame.request, frame.meter, time.perf_counter()
        chunks = [Chunk(request, 0, array, at) for at, array in enumerate(frame.rows.arrays)]
        if self._encoder is None:
            self._encoder = Encoder(chunks)
        elif not self._encoder.fits(chunks):  # The server will say what is wrong with it.
            return None
        over = 0 if request.codec == "direct" else self.offer_over
        talk = self._encoder.encode(chunks, frame.rows.labels, frame.position, frame.at, over)
        try:
            message = next(talk)
            while True:
                meter.encode_seconds += time.perf_counter() - began
                frame.round_trips += 1
                reply = yield meter.count_up(message)
                began = time.perf_counter()
                meter.count_down(reply)
                message = talk.send(reply)
        except StopIteration as end:
            if end.value is None:
                return None
            reply, errors = end.value
        self.offer_over = reply.frame.offer_over
        return Report(
            **vars(frames.summary(request.manifest, reply.outcome, errors)),
            wire_bytes=0,
            encode_seconds=0,
            detected_fills=tuple(sorted({fill for it in chunks for fill in it.detected_fills})),
            unused_sides=tuple(request.manifest.sides_in(reply.unused_sides)),
            variables=request.variables,
            lossy_integers_saving=request.lossy_integers_saving,
        )

    def _send_whole(self, frame: Frame) -> Generator[Iterable[Up], Down, Report]:
        sender = frame.sender = frame.sender or Sender(frame.rows, frame.request)
        notice = Up(frame=frame.at)
        notice.frame.whole = True
        messages: Iterable[Up] = itertools.chain(frame.meter.count_up(notice), sender.start())
        while True:
            messages = sender.receive((yield messages))
            if sender.done:
                return sender.report()


def _suits_the_warm_coder(request: Request) -> bool:
    opening = request.manifest.message
    return (
        request.codec in ("auto", "direct")
        and request.front_end != FrontEnd.WAVELET
        and not (opening.HasField("race") or opening.model)
        and frames.is_small(request.manifest)
    )
