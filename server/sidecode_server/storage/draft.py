"""A version that is arriving: its chunks are staged one by one, then published at once."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from numpy.typing import NDArray

from sidecode_core.chunks import Box
from sidecode_core.errors import NameTakenError, SidecodeError, UnavailableError
from sidecode_server.storage import chunks, entries, schema
from sidecode_server.storage.entries import Entry
from sidecode_server.storage.faults import DiskFullError
from sidecode_server.storage.schema import State, versions
from sidecode_server.storage.shelf import Shelf

_MAX_HELD_VARIABLE_BYTES = 1 << 12
_VERSION = sa.bindparam("version", type_=sa.String)
_THIS = versions.update().where(versions.c.id == _VERSION)
_STATE = sa.select(versions.c.state).where(versions.c.id == _VERSION).with_for_update()
_OWN_CHUNKS = sa.select(sa.func.count()).where(schema.chunks.c.version == _VERSION)


class Draft:
    """Two attempts at one transfer may share a version: the first copy of each chunk is kept.

    A small version is held in memory instead, so that storing it takes one transaction in all.
    """

    def __init__(
        self,
        shelf: Shelf,
        entry: Entry,
        labels: bytes,
        pins: ExitStack,
        *,
        replace: bool,
        resumable: bool,
    ) -> None:
        self._shelf = shelf
        self._entry = entry
        self._labels = labels
        self._replace = replace
        self._pin = shelf.pin(entry.version, pins)
        settings = shelf.settings
        self._patience = max(settings.lease_seconds, settings.staging_seconds if resumable else 0)
        self._is_small = entry.bytes <= chunks.INLINE_BYTES
        self._held: list[chunks.Columns] = []
        self._this = {"version": entry.version}

    def check_name_is_free(self, holder: Entry | None) -> None:
        if holder and not self._replace:
            raise NameTakenError(f"{holder.name!r} exists: choose another name, or replace it")

    def add(
        self, variable: int, number: int, box: Box, values: NDArray[Any], outcome: bytes = b""
    ) -> None:
        with self._abandoned_if_hopeless():
            row = chunks.prepare(self._shelf, variable, number, box, values, outcome)
            # One transaction for each of thousands of tiny variables costs more than decoding them.
            is_whole_variable = list(values.shape) == self._entry.variables[variable].shape
            if self._is_small or (is_whole_variable and values.nbytes <= _MAX_HELD_VARIABLE_BYTES):
                self._held.append(row)
                return
            keys = ("variable", "start", "number")
            same = _OWN_CHUNKS.where(*(schema.chunks.c[key] == row[key] for key in keys))
            with self._shelf.catalogue.writing(self._entry.name) as database:
                if self._open(database) and not database.scalar(same, self._this):
                    chunks.insert(self._shelf, database, self._entry.version, [row])
                else:
                    self._shelf.condemn(database, chunks.objects_of([row]))

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """The one in which to `publish`."""
        with (
            self._abandoned_if_hopeless(),
            self._shelf.catalogue.writing(self._entry.name) as database,
        ):
            yield database

    def publish(self, database: sa.Connection, chunk_count: int) -> None:
        holder = entries.find(database, self._entry.name)
        self.check_name_is_free(holder)
        is_staged = self._open(database)
        if is_staged and self._held:
            chunks.insert(self._shelf, database, self._entry.version, self._held)
        if not is_staged or database.scalar(_OWN_CHUNKS, self._this) != chunk_count:
            raise UnavailableError("the first chunks expired before the last arrived")
        if holder:
            self._shelf.retire(database, holder.version)
        live = {"state": State.LIVE, "expires": None, "modified": time.time()}
        database.execute(_THIS, {**self._this, **live})

    def _open(self, database: sa.Connection) -> bool:
        """Makes the version's row, or locks it against a sweep. False if it is no longer staged."""
        staged = {"state": State.STAGED, "expires": time.time() + self._patience}
        state = database.scalar(_STATE, self._this)
        if state is None:
            names = {"id": self._entry.version, "name": self._entry.name}
            database.execute(versions.insert(), {**names, **self._entry.columns(), **staged})
            entries.add_segment(database, self._entry, 0, self._labels)
        elif state == State.STAGED:
            database.execute(_THIS, {**self._this, **staged})
        return state in (None, State.STAGED)

    @contextmanager
    def _abandoned_if_hopeless(self) -> Iterator[None]:
        """Its chunks would take up room while they waited for a retry that cannot succeed."""
        try:
            yield
        except (DiskFullError, NameTakenError):
            with (
                suppress(SidecodeError),
                self._shelf.catalogue.writing(self._entry.name) as database,
            ):
                staged = _THIS.where(versions.c.state == State.STAGED)
                database.execute(staged, {**self._this, "expires": 0})
            raise
