"""Where a transfer's chunks go, and what a repeat of that transfer finds there."""

import dataclasses
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import sqlalchemy as sa
from numpy.typing import NDArray

from sidecode_core.errors import InputError
from sidecode_core.manifest import Manifest
from sidecode_core.npy import Layout
from sidecode_core.summary import Round, Summary
from sidecode_core.v1.transfer_pb2 import Down, Outcome
from sidecode_server.storage import entries, records
from sidecode_server.storage.draft import Draft
from sidecode_server.storage.entries import Entry
from sidecode_server.storage.schema import Row, State, chunks, transfers, versions
from sidecode_server.storage.shelf import Shelf

_KEY = sa.bindparam("key", type_=sa.String)
_EARLIER = sa.select(
    sa.select(versions.c.state).where(versions.c.id == _KEY).scalar_subquery().label("state"),
    sa.select(versions.c.bytes).where(versions.c.id == _KEY).scalar_subquery().label("bytes"),
    sa.exists().where(transfers.c.key == _KEY).label("is_recorded"),
)
_OUTCOMES = sa.select(chunks.c.number, chunks.c.outcome).where(chunks.c.version == _KEY)


class Intake:
    """A `holdings.Destination`. The version's id is the transfer's key, so any replica finds it."""

    def __init__(self, shelf: Shelf, manifest: Manifest, sender: str, pins: ExitStack) -> None:
        self._manifest = manifest
        self._sender = sender
        self._key = records.key_of(sender, manifest.key)
        layouts = [Layout(header.shape, header.dtype) for header in manifest.headers]
        variables = entries.variables_of(layouts, manifest.unpacked_labels)
        entry = Entry.of(manifest.name, self._key, variables, time.time())
        self._entry = entry.with_byte_orders(manifest.big_endian_flags)
        replace = manifest.message.replace
        self._draft = Draft(
            shelf, self._entry, manifest.labels, pins, replace=replace, resumable=True
        )
        self.staged: dict[int, Outcome] = {}
        with shelf.catalogue.reading() as database:
            self._look_back(database)
        self._outcomes = dict(self.staged)

    def stage(self, number: int, values: NDArray[Any], outcome: Outcome) -> None:
        variable, index = self._manifest.chunks[number]
        box = self._manifest.headers[variable].boxes[index]
        self._draft.add(variable, number, box, values, outcome.SerializeToString())
        self._outcomes[number] = outcome

    def publish(self, summary: Summary, rounds: Sequence[Round]) -> None:
        # An outcome cannot count the message that carries it.
        last_replies = (
            Down(chunk=at, outcome=it) for at, it in self._outcomes.items() if it.rounds
        )
        downlink_bytes = summary.downlink_bytes + sum(reply.ByteSize() for reply in last_replies)
        whole = dataclasses.replace(summary, downlink_bytes=downlink_bytes)
        with self._draft.transaction() as database:
            if not _is_finished(self._earlier(database)):
                self._draft.publish(database, len(self._manifest.chunks))
                record = records.describe(self._manifest, whole, self._entry, self._sender, False)
                records.add(database, self._key, record, rounds, self._manifest.message.replace)

    def _look_back(self, database: sa.Connection) -> None:
        # Asked first: if an earlier attempt takes the name at this moment, the next query sees it.
        holder = entries.find(database, self._entry.name)
        earlier = self._earlier(database)
        if not _is_finished(earlier):
            self._draft.check_name_is_free(holder)
        elif (earlier.state, earlier.bytes) != (State.LIVE, self._entry.bytes):
            raise InputError(  # It may be neither acknowledged nor stored twice.
                f"this transfer stored {self._entry.name!r}, which has since been removed or "
                "changed: send it under a new id"
            )
        if earlier.state:
            rows = database.execute(_OUTCOMES, {"key": self._key})
            self.staged = {row.number: Outcome.FromString(row.outcome) for row in rows}

    def _earlier(self, database: sa.Connection) -> Row:
        return database.execute(_EARLIER, {"key": self._key}).one()


def _is_finished(earlier: Row) -> bool:
    """The record may outlast the version, or the version the record."""
    return earlier.is_recorded or earlier.state in (State.LIVE, State.RETIRED)
