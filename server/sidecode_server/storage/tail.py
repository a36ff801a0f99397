"""The growing end of an array."""

import dataclasses
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import zip_longest

import numpy as np
import sqlalchemy as sa

from sidecode_core.chunks import whole
from sidecode_core.dataset import Dataset
from sidecode_core.errors import InputError, NameTakenError, SidecodeError
from sidecode_core.header import check_name, check_shape
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, Summary
from sidecode_server.feed_schema import FeedSchema
from sidecode_server.storage import chunks, entries, records, schema, stored
from sidecode_server.storage.entries import Entry, Variable
from sidecode_server.storage.schema import State, feed_schemas, segments, versions
from sidecode_server.storage.segments import Segment, get_time_range, merge_segments
from sidecode_server.storage.shelf import Shelf

_GROW = versions.update().where(versions.c.id == sa.bindparam("version"))
_OWNER = sa.bindparam("owner", type_=sa.String)  # An update reserves the name "version".
_SCHEMA = sa.select(feed_schemas.c.data).where(feed_schemas.c.version == _OWNER)
_HAS_SCHEMA = _SCHEMA.with_only_columns(feed_schemas.c.version)
_UPDATE_SCHEMA = feed_schemas.update().where(feed_schemas.c.version == _OWNER)
_UPDATE_SEGMENT = segments.update().where(
    segments.c.version == _OWNER, segments.c.start == sa.bindparam("first")
)
_UPDATE_UNTYPED_CHUNKS = schema.chunks.update().where(
    schema.chunks.c.version == _OWNER,
    schema.chunks.c.variable == sa.bindparam("index"),
    schema.chunks.c.dtype.is_(None),
)


class Tail:
    def __init__(self, shelf: Shelf, name: str, sender: str, pins: ExitStack) -> None:
        check_name(name)
        self._shelf = shelf
        self._name = name
        self._sender = sender
        self._pins = pins
        self._seen: str | None = None  # The version that the next frames were coded against.

    def latest(self, rows: int) -> tuple[int, Dataset] | None:
        with self._shelf.catalogue.reading() as database:
            entry = entries.find(database, self._name)
        self._seen = entry.version if entry else None
        if entry is None or not (length := _length(entry)):
            return None
        return length, stored.StoredDataset(self._shelf, entry, self._pins, max(length - rows, 0))

    def append(
        self,
        frames: Dataset,
        after: int,
        manifest: Manifest,
        summary: Summary,
        rounds: Sequence[Round],
        key: str,
    ) -> None:
        variables = entries.variables_of(frames.arrays, frames.labels)
        new = Entry.of(self._name, secrets.token_hex(16), variables, time.time())
        if not _length(new):
            raise InputError("there are no rows to append")
        arrays = [array[whole(array.shape)] for array in frames.arrays]
        segment = Segment(
            after, arrays, frames.labels, frames.labels.pack() if frames.labels else b""
        )
        if frames.labels and after:
            self._create_missing_schema()
        with self._written(segment) as rows, self._shelf.catalogue.writing(self._name) as database:
            old = entries.find(database, self._name)
            if old and records.exists(database, self._record_key(old, key)):
                return
            self._check_end(old, after)
            if old and after:
                is_table = frames.labels is not None and frames.labels.table
                _check_fit(old.with_byte_orders(()), new.with_byte_orders(()), is_table)
                new = new.with_byte_orders(old.get_big_endian_flags())
                self._extend_schema(database, old, frames)
                _record_chunk_dtypes(database, old, new)
                new = dataclasses.replace(new, version=old.version)
                grown = _resized(new, after + _length(new))
                database.execute(_GROW, {"version": old.version, **grown.columns()})
                segment = merge_segments(self._shelf, database, old, segment)
            else:
                new = new.with_byte_orders(manifest.big_endian_flags)
                self._create(database, old, new)
                _insert_schema(database, new, _pack_schema(frames))
            described = _resized(new, len(segment.arrays[0]))
            time_range = get_time_range(segment.labels)
            entries.add_segment(database, described, segment.start, segment.packed, **time_range)
            listed = rows or list(segment.prepare(self._shelf))
            chunks.insert(self._shelf, database, new.version, listed)
            record = records.describe(manifest, summary, new, self._sender, appended=True)
            records.add(database, self._record_key(new, key), record, rounds, is_feed=True)
        self._seen = new.version

    @contextmanager
    def _written(self, segment: Segment) -> Iterator[list[chunks.Columns]]:
        """A large segment never merges, so its objects need not hold up the transaction.

        Those that it does not list go at the next sweep: they may be what filled the disk.
        """
        rows: list[chunks.Columns] = []
        try:
            if segment.size > chunks.INLINE_BYTES:
                rows.extend(segment.prepare(self._shelf))
            yield rows
        finally:
            if names := chunks.objects_of(rows):
                with suppress(SidecodeError), self._shelf.catalogue.writing(self._name) as database:
                    self._shelf.condemn(database, names)

    def _create_missing_schema(self) -> None:
        """Read, once, a version that was stored by anything but an append of this release."""
        with self._shelf.catalogue.reading() as database:
            entry = entries.find(database, self._name)
            if entry is None or database.scalar(_HAS_SCHEMA, {"owner": entry.version}):
                return
            everything = {"version": entry.version, "first": 0, "stop": _length(entry)}
            time_ranges = {
                row.start: get_time_range(stored.unpack_labels(entry.name, row))
                for row in database.execute(stored.SEGMENTS, everything)
                if row.labels
            }
        packed = _pack_schema(stored.StoredDataset(self._shelf, entry, self._pins))
        with self._shelf.catalogue.writing(self._name) as database:
            has_schema = database.scalar(_HAS_SCHEMA, {"owner": entry.version})
            if not has_schema and entries.find(database, self._name) == entry:
                _insert_schema(database, entry, packed)
                for start, time_range in time_ranges.items():
                    if time_range:
                        which = {"owner": entry.version, "first": start}
                        database.execute(_UPDATE_SEGMENT, which | time_range)

    def _extend_schema(self, database: sa.Connection, old: Entry, frames: Dataset) -> None:
        if frames.labels is None:
            return
        if (packed := database.scalar(_SCHEMA, {"owner": old.version})) is None:
            raise NameTakenError(f"{self._name!r} was replaced while it was being appended to")
        extended = FeedSchema.unpack(packed).extend(frames, frames.labels, self._name)
        database.execute(_UPDATE_SCHEMA, {"owner": old.version, "data": extended.pack()})

    def _record_key(self, entry: Entry, key: str) -> str:
        return records.key_of(entry.version, self._sender, key)

    def _check_end(self, old: Entry | None, after: int) -> None:
        if (length := _length(old) if old else 0) != after:
            raise NameTakenError(
                f"{self._name!r} has {length:,} rows, not {after:,}: it has another writer"
            )
        if old and after and self._seen not in (None, old.version):
            raise NameTakenError(f"{self._name!r} was replaced while it was being appended to")

    def _create(self, database: sa.Connection, empty: Entry | None, new: Entry) -> None:
        if empty:
            self._shelf.retire(database, empty.version)
        row = {"id": new.version, "name": new.name, "state": State.LIVE, **new.columns()}
        database.execute(versions.insert(), row)


def _length(entry: Entry) -> int:
    lengths = {variable.shape[0] if variable.shape else None for variable in entry.variables}
    if len(lengths) > 1 or (length := lengths.pop()) is None:
        raise InputError(f"cannot append to {entry.name!r}: its variables share no first axis")
    return length


def _resized(entry: Entry, length: int) -> Entry:
    variables = [dataclasses.replace(v, shape=[length, *v.shape[1:]]) for v in entry.variables]
    for variable in variables:
        check_shape(tuple(variable.shape))
    return Entry.of(entry.name, entry.version, variables, entry.modified)


def _pack_schema(rows: Dataset) -> bytes | None:
    return FeedSchema.from_rows(rows, rows.labels).pack() if rows.labels else None


def _insert_schema(database: sa.Connection, entry: Entry, packed: bytes | None) -> None:
    if packed:
        database.execute(feed_schemas.insert(), {"version": entry.version, "data": packed})


def _record_chunk_dtypes(database: sa.Connection, old: Entry, new: Entry) -> None:
    """Before a variable's dtype is promoted, record it in the chunks that only imply it."""
    for index, (before, after) in enumerate(zip(old.variables, new.variables, strict=True)):
        if before.dtype != after.dtype:
            which = {"owner": old.version, "index": index}
            database.execute(_UPDATE_UNTYPED_CHUNKS, {**which, "dtype": before.dtype})


def _check_fit(old: Entry, new: Entry, can_promote: bool) -> None:
    def row(variable: Variable | None) -> str:
        if variable is None:
            return "nothing more"
        return f"{variable.name or 'rows'} ({variable.dtype}, shape {tuple(variable.shape[1:])})"

    for has, given in zip_longest(_resized(old, 1).variables, _resized(new, 1).variables):
        expected = has
        if can_promote and has and given:
            expected = dataclasses.replace(has, dtype=np.result_type(has.dtype, given.dtype).name)
        if given != expected:
            raise InputError(f"cannot append {row(given)} where {old.name!r} holds {row(has)}")
