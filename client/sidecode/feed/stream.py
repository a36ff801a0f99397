"""An open feed: the gRPC driver of `Feeder`, which reconnects by itself."""

import contextlib
import copy
import dataclasses
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from sidecode.arrays import as_dataset
from sidecode.call import Call, Dial, Retries
from sidecode.feed import rows
from sidecode.feed.feeder import Feeder, Frame
from sidecode.feed.rows import At
from sidecode.feed.unacknowledged import FailedFrame, FailureLog, FrameIdentity
from sidecode.meter import Meter
from sidecode.options import Keywords, Request, apply_layout_options, make_request, names
from sidecode.report import Report
from sidecode_core import limits
from sidecode_core.dataset import Dataset
from sidecode_core.errors import (
    BusyError,
    ForbiddenError,
    InputError,
    NameTakenError,
    ProtocolError,
    UnavailableError,
    UnknownNameError,
)
from sidecode_core.feed.frames import PAST_SIDES
from sidecode_core.v1.transfer_pb2 import Down, Open, Up

_NOT_FOR_FEEDS = ("name", "replace", "transfer_id", "rows")
_MOST_ROWS_LIKE_THE_LAST = 8
_REFUSALS = (ForbiddenError, InputError, UnknownNameError)  # Nothing was stored.


class Stream:
    """Made by `Link.stream`. Each call returns once its rows are durable, and stores them once.

    After `UnavailableError`, the call's rows are unacknowledged: they may or may not be stored.
    If a later call has equal rows, `retry=True` says that they are the same frame and
    `retry=False` that they are a new one. It is not needed if `at` or timestamps tell.
    """

    def __init__(self, dial: Dial, name: str, sides: Sequence[str], keywords: Keywords) -> None:
        self.stored = 0  # The array's length along its first axis.
        self.text_columns: list[str] = []  # Those of the stored table when the stream was opened.
        self._dial, self._sides, self._keywords = dial, sides, keywords
        self._opening = _opening(name, sides, keywords)
        self._lock = threading.RLock()
        self._axes = 0
        self._line: tuple[Call, Feeder] | None = None
        self._failures = FailureLog()
        self._closed = False
        self._previous_request: Request | None = None  # Of the last stored frame.
        self._disconnect_count = 0
        self._handshake = Meter(keywords.get("trace"))
        self._persist(lambda: self._connect(self._handshake, resuming=False))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._line:
                self._line[0].end_writing()
            self._line = None

    @property
    def opening_bytes(self) -> int:
        """What opening the stream took on the uplink. No frame's report counts it."""
        return int(self._handshake.costs()["uplink_bytes"])

    @property
    def _resume_token(self) -> str:
        """Where the next frame goes, and under which id."""
        return f"{self._opening.id}:{self.stored}"

    @property
    def has_unacknowledged_frame(self) -> bool:
        """Whether the last call failed in such a way that its rows may be stored."""
        return self._failures.pending is not None

    def send(self, frame: object, at: At = None, *, retry: bool | None = None) -> Report:
        """Appends one frame. A table, or a field along a time axis, is rows as in `extend`."""
        dataset = self._as_dataset(frame)
        return self._store(dataset if rows.has_rows(dataset) else rows.as_row(dataset), at, retry)

    def extend(self, batch: object, at: At = None, *, retry: bool | None = None) -> Report:
        """Appends the frames along the batch's first axis. `at` is that of the first."""
        return self._store(self._as_dataset(batch), at, retry)

    def append(
        self,
        dataset: Dataset,
        at: At = None,
        batch: bool = False,
        resume_token: str | None = None,
        save_resume_token: Callable[[str], None] = lambda _: None,
    ) -> Report:
        """Append one file's `dataset`. The report counts the stream's opening too.

        The file is a batch if it has as many axes as the stored array. `save_resume_token` is
        called before any rows are sent. Given that token as `resume_token`, another process
        repeats this append without storing it twice.
        """
        dataset = rows.time_first(apply_layout_options(dataset, self._keywords))
        batch = batch or rows.has_rows(dataset) or 0 < self._axes == len(dataset.arrays[0].shape)
        frames = dataset if batch else rows.as_row(dataset)
        if resume_token:
            self._hang_up()
            self._opening.id, self.stored = map(int, resume_token.split(":"))
            with contextlib.suppress(NameTakenError):  # It was not stored, and others have been.
                return self._store(frames, at, None, self._handshake)
            self._persist(lambda: self._connect(self._handshake, resuming=False))
        save_resume_token(self._resume_token)
        return self._store(frames, at, None, self._handshake)

    def _as_dataset(self, values: object) -> Dataset:
        columns = self._keywords.get("columns")
        dataset = as_dataset(rows.as_table_if_row(values), columns, growing=True)
        return rows.time_first(apply_layout_options(dataset, self._keywords))

    def _store(
        self, dataset: Dataset, at: At, retry: bool | None, opening: Meter | None = None
    ) -> Report:
        with self._lock:
            if self._closed:
                raise InputError("the stream is closed")
            meter, failures = opening or Meter(self._keywords.get("trace")), self._failures
            identity = FrameIdentity.from_rows(dataset, at)
            frame = self._frame(dataset, at, meter)
            original = failures.find_original(identity, retry)
            if failures.pending and failures.pending is not original:
                try:
                    self._resolve_pending_frame(failures.pending, meter)
                except BaseException:
                    if original is None:
                        failures.add(FailedFrame(identity, self._opening.id, self.stored, False))
                    raise
                frame = self._frame(dataset, at, meter)
            if original and original.is_stored:
                return self._repeat_stored_frame(original, dataset, at, meter)
            if original is None or original is not failures.pending:
                failures.check_no_overlap(identity)
            frame.round_trips += opening is not None
            try:
                return self._append_frame(frame, identity, original)
            except NameTakenError:
                if not self._detect_late_commit(meter):
                    raise
            return self._store(dataset, at, retry, opening)

    def _detect_late_commit(self, meter: Meter) -> bool:
        """Return whether the feed's unexpected rows are an abandoned frame of this stream."""
        if not self._failures.has_abandoned_frames:
            return False
        position = self.stored
        self._persist(lambda: self._connect(meter, resuming=False))
        if self._failures.record_late_commit(position, self.stored - position):
            return True
        self.stored = position  # Another writer has appended, and later calls must fail too.
        self._hang_up()
        return False

    def _append_frame(
        self, frame: Frame, identity: FrameIdentity, original: FailedFrame | None
    ) -> Report:
        """Send `frame` at the end of the feed. `original` is the failed frame that it repeats."""
        failures, disconnect_count = self._failures, self._disconnect_count
        try:
            report = self._persist(lambda: self._carry(frame))
        except BaseException as error:
            # A refusal may answer a second attempt, after the first was stored.
            is_refused = isinstance(error, _REFUSALS) and self._disconnect_count == disconnect_count
            if isinstance(error, NameTakenError):
                failures.resolve_pending(is_stored=False)
            elif not (is_refused or failures.pending):
                if original:
                    failures.remove(original)
                failures.add(FailedFrame(identity, self._opening.id, self.stored, None))
            raise
        if original:
            failures.remove(original)
        failures.record_acknowledgement(identity)
        self.stored += identity.row_count
        self._axes, self._previous_request = len(frame.rows.arrays[0].shape), frame.request
        return report

    def _repeat_stored_frame(
        self, original: FailedFrame, dataset: Dataset, at: At, meter: Meter
    ) -> Report:
        """Send it under its first id and position, where the server stores nothing twice."""
        stream_id, row_count = self._opening.id, self.stored
        self._hang_up()
        self._opening.id, self.stored = original.stream_id, original.position
        try:
            frame = self._frame(dataset, at, meter)
            report = self._persist(lambda: self._carry(frame))
        finally:
            self._hang_up()
            self._opening.id, self.stored = stream_id, row_count
        self._failures.remove(original)
        return report

    def _frame(self, dataset: Dataset, at: At, meter: Meter) -> Frame:
        location = rows.placed(at, self.stored, dataset)
        return Frame(dataset, self._request(dataset), self.stored, location, meter)

    def _resolve_pending_frame(self, pending: FailedFrame, meter: Meter) -> None:
        """Reconnect under a new id, so that the server does not take the next frame for a retry."""
        self._hang_up()
        self._persist(lambda: self._connect(meter, resuming=False))
        added_row_count = self.stored - pending.position
        self._failures.resolve_pending(is_stored=added_row_count > 0)
        if added_row_count not in (0, pending.identity.row_count):
            self.stored = pending.position  # The server will say that another has written.
            self._hang_up()

    def _hang_up(self) -> None:
        if self._line:
            self._line[0].close()
        self._line = None

    def _request(self, dataset: Dataset) -> Request:
        """As if the rows were sent alone. It is the same for the same rows in the same place."""
        opening, keywords = self._opening, self._keywords.copy()
        keywords.update({"name": opening.name, "transfer_id": self._resume_token})
        if opening.HasField("seed"):  # Each frame has noise of its own.
            keywords["seed"] = (opening.seed + self.stored) % (1 << 64)
        if rows.count(dataset) <= _MOST_ROWS_LIKE_THE_LAST and not opening.model:
            past = PAST_SIDES[: min(self.stored, limits.MAX_SIDES - len(opening.sides))]
            optional = names(keywords.get("optional_side"), "optional_side")
            keywords["optional_side"] = [*optional, *past]
        request = make_request(dataset, self._sides, self._previous_request, **keywords)
        return dataclasses.replace(request, may_be_repeat=False)

    def _persist[Result](self, attempt: Callable[[], Result]) -> Result:
        """Any failure ends the connection, and what both ends had learned on it."""
        retries = Retries(self._dial)
        while True:
            was_open = self._line is not None
            try:
                return attempt()
            except BaseException as error:
                self._hang_up()
                if not isinstance(error, UnavailableError):
                    raise
                self._disconnect_count += 1
                if isinstance(error, BusyError) or not was_open:  # Else it may just have idled.
                    retries.wait(error)

    def _connect(self, meter: Meter, resuming: bool) -> tuple[Call, Feeder]:
        """Resuming, it goes on from `stored`. Otherwise it learns that from the server."""
        opening = copy.deepcopy(self._opening)
        if resuming:
            opening.feed.after = self.stored
        else:
            opening.id = secrets.randbits(64)
        self._line = call, feeder = self._dial.call(), Feeder()
        call.write(meter.count_up(Up(open=opening)))
        meter.count_down(opened := _read(call))
        feeder.offer_over = opened.frame.offer_over
        if not resuming:
            self._opening, self.stored, self._axes = opening, opened.frame.stored, opened.frame.axes
            self.text_columns = list(opened.frame.text_columns)
        return call, feeder

    def _carry(self, frame: Frame) -> Report:
        frame.round_trips += self._line is None
        call, feeder = self._line or self._connect(frame.meter, resuming=True)
        conversation = feeder.send(frame)
        try:
            messages = next(conversation)
            while True:
                call.write(messages)
                messages = conversation.send(_read(call))
        except StopIteration as end:
            report: Report = end.value
            return report


def _read(call: Call) -> Down:
    if (reply := call.read()) is None:
        raise ProtocolError("the server ended the stream before the frame was stored")
    return reply


def _opening(name: str, sides: Sequence[str], keywords: Keywords) -> Open:
    """It has no variables yet. A stand-in for the frames checks the options, and picks a codec."""
    for option in _NOT_FOR_FEEDS:
        if keywords.get(option) is not None and keywords.get(option) is not False:
            raise InputError(f"a stream takes no {option}")
    if keywords.get("quantizer") is not None:
        raise InputError("a stream takes no quantizer: send each batch of rows under its own name")
    given: dict[str, Any] = {**keywords, "name": name}
    for option in ("max_error", "rmse", "noise"):
        if isinstance(figure := given.get(option, 0), Mapping) or np.ndim(figure):
            given[option] = 1.0
    opening = make_request(np.arange(2.0), sides, **given).manifest.message
    for field in ("dtype", "shape", "target"):
        opening.ClearField(field)
    opening.feed.SetInParent()
    return opening
