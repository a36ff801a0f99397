"""What the server holds, as one frame sees it: the slices of the side arrays, and the last rows."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from sidecode_core.chunks import whole
from sidecode_core.dataset import Array, Dataset, Labels
from sidecode_core.errors import InputError, UnknownNameError
from sidecode_core.feed.frames import PAST_SIDES
from sidecode_core.manifest import Manifest
from sidecode_core.v1.feed_pb2 import FrameUp
from sidecode_server.holdings import Destination, Holdings, Tail
from sidecode_server.matching import row_at
from sidecode_server.models.base import DecoderModel
from sidecode_server.picked_rows import PickedRows, without_axes


@runtime_checkable
class Segmented(Protocol):
    """A dataset that can read some of its labels, so that its length does not slow a frame."""

    @property
    def last_labels(self) -> Labels | None: ...

    def select_time_range(self, min_time: int, max_time: int) -> tuple[int, Dataset]: ...


@dataclass(frozen=True)
class Surroundings:
    """It is a `Holdings`, so a frame finds its side data just as a transfer does."""

    holdings: Holdings
    feed: Tail
    position: int  # The rows before the frame.
    at: FrameUp
    manifest: Manifest  # The frame's.
    back: int = 0  # For stored rows: how far before the frame that `at` describes they begin.

    def dataset(self, name: str) -> Dataset:
        if name in PAST_SIDES:
            return self._past_row(PAST_SIDES.index(name))
        side = self.holdings.dataset(name)
        if self._is_matched_by_labels(side):
            own = self.manifest.unpacked_labels
            return _select_times(side, own.times if own else None)[1]
        try:
            return self._sliced(side)
        except InputError as mismatch:
            if name in self.manifest.optional_sides:
                raise UnknownNameError(str(mismatch)) from None
            raise

    def model(self, name: str) -> DecoderModel:
        return self.holdings.model(name)

    def destination(self, manifest: Manifest) -> Destination:
        return self.holdings.destination(manifest)

    def tail(self, name: str) -> Tail:
        return self.holdings.tail(name)

    def history(self, most: int) -> Dataset | None:
        """Up to `most` rows just before the frame, if they are of its kind."""
        length, last = self.feed.latest(most) or (0, None)
        if last is None or length != self.position:  # It is being sent again, or is out of place.
            return None
        if [it.shape[1:] for it in last.arrays] != [it.shape[1:] for it in self.manifest.headers]:
            return None
        held = last.arrays[0].shape[0]
        span = range(max(held - most, 0), held)
        labels = last.labels and last.labels.rows(slice(span.start, span.stop))
        return Dataset([PickedRows(array, span) for array in last.arrays], labels)

    def earlier(self, history: Manifest) -> "Surroundings":
        """Of the rows just before the frame, taken to have come at consecutive rows of the side."""
        return replace(self, manifest=history, back=history.headers[0].shape[0])

    def _past_row(self, back: int) -> Dataset:
        history = self.history(back + 1)
        if history is None or history.arrays[0].shape[0] <= back:
            raise UnknownNameError("there is no such row")
        first = np.zeros(self.manifest.headers[0].shape[0], np.int64)
        arrays = [PickedRows(array, first) for array in history.arrays]
        return Dataset(arrays, self.manifest.unpacked_labels)

    def _is_matched_by_labels(self, side: Dataset) -> bool:
        own = self.manifest.unpacked_labels
        if self.at.WhichOneof("at") or own is None or own.times is None:
            return False
        labels = _get_last_labels(side)
        return labels is not None and (labels.times is not None or not labels.table)

    def _sliced(self, side: Dataset) -> Dataset:
        sliced = {at: self._slice(side, array) for at, array in enumerate(side.arrays)}
        if not (arrays := {at: array for at, array in sliced.items() if array is not None}):
            shape, row = side.arrays[0].shape, self.manifest.headers[0].shape[1:]
            raise InputError(f"its shape is {shape}, which holds no frames of shape {row}")
        return without_axes(Dataset(side.arrays, _get_last_labels(side)), arrays)

    def _slice(self, side: Dataset, array: Array) -> Array | None:
        count = self.manifest.headers[0].shape[0]
        rows = {header.shape[1:] for header in self.manifest.headers}
        if array.shape in rows:  # It serves every row, but need not be what earlier ones had.
            row = np.nan if self.back else array[whole(array.shape)]
            return np.broadcast_to(row, (count, *array.shape))
        if array.shape and (array.shape[1:] in rows or self.manifest.message.model):
            first = self._first_row(side) - self.back
            return PickedRows(array, range(first, first + count))
        return None

    def _first_row(self, side: Dataset) -> int:
        if not self.at.HasField("time"):
            return self.position + self.at.lead
        if (labels := _get_last_labels(side)) is None or labels.times is None:
            raise InputError("it has no timestamps, so `at` has to be a row's number")
        moment = np.datetime64(self.at.time, "us")
        first_row, selection = _select_times(side, np.array([moment]))
        if (row := row_at(selection, moment)) is None:
            raise InputError(f"it has no row at {moment.astype('M8[s]')}")
        return first_row + row


def _get_last_labels(side: Dataset) -> Labels | None:
    return side.last_labels if isinstance(side, Segmented) else side.labels


def _select_times(side: Dataset, times: NDArray[np.datetime64] | None) -> tuple[int, Dataset]:
    """Return a first row's index and the rows of `side` from it, which cover `times`."""
    if times is None or not isinstance(side, Segmented) or np.isnat(times).all():
        return 0, side
    ticks = times[~np.isnat(times)].astype(np.int64)
    return side.select_time_range(int(ticks.min()), int(ticks.max()))
