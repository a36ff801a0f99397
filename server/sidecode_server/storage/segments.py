"""Runs of a version's rows, each with its labels.

An append is a segment of its own. A small one takes in the segments before it that are no longer
than itself, as a carry runs through a binary counter, until they fill a chunk's row. So a feed of
many small frames lies in few rows, and each value is rewritten only a few times.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from sidecode_core import limits
from sidecode_core.chunks import cut, whole
from sidecode_core.dataset import Labels, history
from sidecode_server.storage import chunks, schema, stored
from sidecode_server.storage.entries import Entry
from sidecode_server.storage.schema import Row, segments
from sidecode_server.storage.shelf import Shelf

_VERSION, _FIRST = (
    sa.bindparam("version", type_=sa.String),
    sa.bindparam("first", type_=sa.BigInteger),
)
_LAST = (
    sa.select(segments.c.start, segments.c.bytes)
    .where(segments.c.version == _VERSION)
    .order_by(segments.c.start.desc())
    .limit(chunks.INLINE_BYTES.bit_length())  # No carry runs further.
)
_DROP = segments.delete().where(segments.c.version == _VERSION, segments.c.start >= _FIRST)
_TAKE_CHUNKS = (
    schema.chunks.delete()
    .where(schema.chunks.c.version == _VERSION, schema.chunks.c.start >= _FIRST)
    .where(schema.chunks.c.variable.in_(sa.bindparam("variables")))  # For the index's sake.
    .returning(schema.chunks)
)


@dataclass(frozen=True)
class Segment:
    start: int
    arrays: Sequence[NDArray[Any]]
    labels: Labels | None
    packed: bytes

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays) + len(self.packed)

    def prepare(self, shelf: Shelf) -> Iterator[chunks.Columns]:
        for variable, array in enumerate(self.arrays):
            for number, box in enumerate(cut(array.shape, limits.CHUNK_VALUES)):
                placed = (slice(self.start + box[0].start, self.start + box[0].stop), *box[1:])
                yield chunks.prepare(shelf, variable, number, placed, array[box])


def get_time_range(labels: Labels | None) -> dict[str, int]:
    """Return a segment's `min_time` and `max_time`, if its rows have timestamps."""
    times = labels.times if labels else None
    if times is None or not (ticks := times[~np.isnat(times)].astype(np.int64)).size:
        return {}
    return {"min_time": int(ticks.min()), "max_time": int(ticks.max())}


def merge_segments(shelf: Shelf, database: sa.Connection, old: Entry, new: Segment) -> Segment:
    """Return what to store in place of `new`. The segments that it takes in are deleted."""
    start = _carry(database.execute(_LAST, {"version": old.version}).all(), new)
    labels = None
    if new.labels and start < new.start:
        rows = {"version": old.version, "first": start, "stop": new.start}
        start, batches = new.start, [new.labels]
        for segment in reversed(database.execute(stored.SEGMENTS, rows).all()):
            earlier = stored.unpack_labels(old.name, segment)
            if history.find_attribute_changes(earlier, new.labels):  # A segment has one set.
                break
            start, batches = segment.start, [earlier, *batches]
        labels = Labels.concatenate(batches, validate=False)
    if start == new.start:
        return new

    which = {"version": old.version, "first": start}
    database.execute(_DROP, which)
    taken: list[list[Row]] = [[] for _ in new.arrays]
    for row in database.execute(_TAKE_CHUNKS, {**which, "variables": [*range(len(taken))]}):
        taken[row.variable].append(row)
    assemble, arrays = chunks.Assembler(old.name, shelf.objects), []
    for array, chunk_rows in zip(new.arrays, taken, strict=True):
        box = (slice(start, new.start), *whole(array.shape[1:]))
        earlier_values = assemble(box, array.dtype.newbyteorder("<"), chunk_rows)
        arrays.append(np.concatenate([earlier_values, array]))
    return Segment(start, arrays, labels, labels.pack(limit_text=False) if labels else b"")


def _carry(last: Sequence[Row], new: Segment) -> int:
    """The first row to take in. `last` has the newest segment first."""
    start, rows, size = new.start, len(new.arrays[0]), new.size
    for segment in last:
        length, size = start - segment.start, size + segment.bytes
        if length.bit_length() > rows.bit_length() or size > chunks.INLINE_BYTES:
            break
        start, rows = segment.start, rows + length
    return start
