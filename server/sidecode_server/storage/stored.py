"""A stored version as a `Dataset`, whose arrays are read a box at a time."""

import dataclasses
import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from sidecode_core.chunks import Box, Shape, shape_of
from sidecode_core.dataset import Dataset, Labels, history
from sidecode_core.errors import ProtocolError, SidecodeError
from sidecode_server.storage import entries
from sidecode_server.storage.chunks import Assembler
from sidecode_server.storage.entries import Entry
from sidecode_server.storage.schema import Row, Select, chunks, segments
from sidecode_server.storage.shelf import Pin, Shelf


def _from_row(table: sa.Table, *keys: str) -> Select:
    """From the chunk or segment that holds the row `first` onwards: two steps down an index."""
    before = table.alias()
    holder = sa.select(sa.func.max(before.c.start)).where(
        *(before.c[key] == sa.bindparam(key) for key in keys),
        before.c.start <= sa.bindparam("first"),
    )
    same = (table.c[key] == sa.bindparam(key) for key in keys)
    return table.select().where(*same, table.c.start >= holder.scalar_subquery())


_CHUNKS = (
    _from_row(chunks, "version", "variable")
    .where(chunks.c.start < sa.bindparam("stop"))
    .with_only_columns(*chunks.c["spans", "crc32", "object", "data", "dtype"])
)
SEGMENTS = (
    _from_row(segments, "version")
    .where(segments.c.start < sa.bindparam("stop"))
    .order_by(segments.c.start)
)

_IS_READ = sa.and_(
    segments.c.version == sa.bindparam("version"), segments.c.start < sa.bindparam("stop")
)
_LAST_START = sa.select(sa.func.max(segments.c.start)).where(_IS_READ)
_LAST_START_BEFORE = _LAST_START.where(segments.c.min_time <= sa.bindparam("time"))
# The addition keeps the planner from scanning by `start`, from the first segment on.
_FIRST_START_AFTER = sa.select(sa.func.min(segments.c.start + 0)).where(
    segments.c.version == sa.bindparam("version"), segments.c.max_time >= sa.bindparam("time")
)
_NEXT_START = sa.select(sa.func.min(segments.c.start)).where(
    _IS_READ, segments.c.start > sa.bindparam("start")
)
_MARGIN_ROWS = 16  # Around a time range, for interpolation and to estimate the time step.


@dataclass(frozen=True, eq=False)
class StoredArray:
    """Rows never change, so it stays as it was while the version is appended to."""

    shape: Shape
    dtype: np.dtype[Any]
    _variable: int
    _first: int  # The version's row that is this array's first.
    _pin: Pin
    _shelf: Shelf
    _assemble: Assembler

    def __getitem__(self, box: Box, /) -> NDArray[Any]:
        if not math.prod(shape_of(box)):
            return np.empty(shape_of(box), self.dtype)
        first, stop = (self._first + box[0].start, self._first + box[0].stop) if box else (0, 1)
        which = {"version": self._pin.version, "variable": self._variable}
        with self._shelf.catalogue.reading() as database:
            rows = database.execute(_CHUNKS, {**which, "first": first, "stop": stop}).all()
        return self._assemble(box and (slice(first, stop), *box[1:]), self.dtype, rows)


class StoredDataset(Dataset):
    """The rows from `first` up to `stop`, or to the last that `entry` tells of.

    Its labels are read when they are first used. A reader that needs only some rows selects them
    first, at a cost that does not grow with the feed.
    """

    def __init__(
        self, shelf: Shelf, entry: Entry, pins: ExitStack, first: int = 0, stop: int | None = None
    ) -> None:
        pin, assemble = shelf.pin(entry.version, pins), Assembler(entry.name, shelf.objects)
        self._shelf, self.entry, self._pins = shelf, entry, pins
        self._first, self._is_slice = first, bool(first) or stop is not None
        self._stop = next(iter(entry.shape), 0) if stop is None else stop
        self.selections: dict[object, Dataset] = {}  # A cache of `select_time_range`.
        arrays = []
        for index, variable in enumerate(entry.variables):
            shape = [self._stop - first, *variable.shape[1:]] if self._is_slice else variable.shape
            dtype = np.dtype(variable.dtype).newbyteorder("<")
            arrays.append(StoredArray(tuple(shape), dtype, index, first, pin, shelf, assemble))
        super().__init__(arrays)
        del self.__dict__["labels"]

    @cached_property
    def labels(self) -> Labels | None:
        entry, first, stop = self.entry, self._first, self._stop
        if entry.variables[0].name is None:
            return None
        which = {"version": entry.version, "first": first, "stop": max(stop, first + 1)}
        batches: list[Labels] = []
        starts, row_count = [], 0
        with self._shelf.catalogue.reading() as database:
            for segment in database.execute(SEGMENTS, which):
                batch = unpack_labels(entry.name, segment)
                batches.append(_share_static_values(batch, batches[0]) if batches else batch)
                starts.append(segment.start)
                row_count += next(iter(segment.shapes[0]), 0)
        if not batches:
            raise entries.unknown(entry.name)
        labels = history.join_batches(batches, starts, [array.dtype for array in self.arrays])
        if (starts[0], row_count) != (first, stop - first):  # They begin earlier, or have grown.
            labels = labels.rows(slice(first - starts[0], stop - starts[0]))
        return labels

    @property
    def last_labels(self) -> Labels | None:
        """The labels of the last segment, whose variables mean the same as in all others."""
        return (self._last_segment or self).labels

    def select_rows(self, first: int) -> "StoredDataset":
        """Return the version's rows from `first` on."""
        return StoredDataset(self._shelf, self.entry, self._pins, first)

    def select_time_range(self, min_time: int, max_time: int) -> tuple[int, Dataset]:
        """Return a first row's index and the rows from it, which cover the range (microseconds)."""
        which = {"version": self.entry.version, "stop": self._stop}
        with self._shelf.catalogue.reading() as database:
            after = database.scalar(_FIRST_START_AFTER, {**which, "time": min_time})
            before = database.scalar(_LAST_START_BEFORE, {**which, "time": max_time}) or 0
            starts = [before] if after is None else [before, after]
            end = database.scalar(_NEXT_START, {**which, "start": max(starts)}) or self._stop
        first, stop = max(min(starts) - _MARGIN_ROWS, 0), min(end + _MARGIN_ROWS, self._stop)
        if stop - first == self._stop:
            return 0, self
        key = self.entry.version, first, stop, *(array.dtype for array in self.arrays)
        if key not in self.selections:
            self.selections = {key: StoredDataset(self._shelf, self.entry, self._pins, first, stop)}
        return first, self.selections[key]

    @cached_property
    def _last_segment(self) -> Dataset | None:
        """None if there is only one, or if there are no labels."""
        if self.entry.variables[0].name is None:
            return None
        with self._shelf.catalogue.reading() as database:
            start = database.scalar(
                _LAST_START, {"version": self.entry.version, "stop": self._stop}
            )
        return self.select_rows(start) if start else None


def unpack_labels(name: str, segment: Row) -> Labels:
    try:
        return Labels.unpack(segment.labels, list(map(tuple, segment.shapes)), limit_text=False)
    except ProtocolError as fault:
        raise SidecodeError(f"the stored array {name!r} is damaged: {fault}") from None


def _share_static_values(batch: Labels, first: Labels) -> Labels:
    """Replace the copies in `batch` of coordinates that do not grow by those in `first`."""
    static = {v.name: v.values for v in first.variables if first.get_row_axis(v) is None}
    variables = [
        dataclasses.replace(variable, values=static.get(variable.name, variable.values))
        for variable in batch.variables
    ]
    return dataclasses.replace(batch, variables=variables)
