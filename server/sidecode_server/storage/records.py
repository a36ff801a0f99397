"""The records of finished transfers, and of appended frames."""

import functools
import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from sidecode_core.errors import UnknownNameError
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, Summary
from sidecode_server.storage import totals
from sidecode_server.storage.catalogue import Catalogue, select_fields, upsert
from sidecode_server.storage.entries import Entry
from sidecode_server.storage.schema import Row, Select, transfers

MOST_ROUNDS = 4096  # Kept of one transfer.
_NUMBERS_A_SECOND = 1_000_000
_LARGEST_NUMBER = 1 << 53
_FORGOTTEN_AT_ONCE = 2000  # Other writers wait meanwhile.


@dataclass(frozen=True)
class TransferRecord(Summary):
    id: str  # The sender's, in hexadecimal: JSON's numbers do not hold 64 bits.
    finished: float  # Seconds since the Unix epoch.
    sender: str
    version: str  # Of the array that it made, or made longer.
    appended: bool
    sides: list[str]
    promise: str
    figure: float
    raw_bytes: int
    # Unique, and `finished` in microseconds or little more: one index serves time and paging.
    number: int = 0
    measured_distortion: float | None = None  # Once the result has been compared with its source.
    measured_max_error: float | None = None


@dataclass(frozen=True)
class Filter:
    sender: str | None = None
    name: str | None = None
    codec: str | None = None
    promise: str | None = None
    since: float | None = None  # Included.
    until: float | None = None  # Left out.


_RECORDS = select_fields(TransferRecord, transfers)
_WITH_KEY = sa.select(transfers.c.number).where(transfers.c.key == sa.bindparam("key"))


class Records:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def page(self, wanted: Filter, before: int | None, limit: int) -> list[TransferRecord]:
        """Newest first. For the next page, give the last record's number as `before`."""
        number = transfers.c.number
        chosen = sa.select(number).order_by(number.desc()).limit(limit)
        for column in ("sender", "name", "codec", "promise"):
            if (value := getattr(wanted, column)) is not None:
                chosen = chosen.where(transfers.c[column] == value)
        if wanted.since is not None:
            chosen = chosen.where(number >= _number_at(wanted.since))
        if wanted.until is not None:
            chosen = chosen.where(number < _number_at(wanted.until))
        if before is not None:
            chosen = chosen.where(number < _clipped(before))
        with self._catalogue.reading() as database:  # The subquery needs nothing but an index.
            rows = database.execute(_RECORDS.where(number.in_(chosen)).order_by(number.desc()))
            return [TransferRecord(*row) for row in rows]

    def get(self, number: int) -> TransferRecord:
        return TransferRecord(*self._find(number, _RECORDS))

    def rounds(self, number: int) -> list[Round]:
        return [Round(*each) for each in self._find(number, sa.select(transfers.c.rounds)).rounds]

    def measure(self, number: int, distortion: float, max_error: float) -> None:
        """Notes how far the result was found to be from its source."""
        measured = {"measured_distortion": distortion, "measured_max_error": max_error}
        with self._catalogue.writing("/records") as database:
            if not database.execute(transfers.update().where(_is(number)), measured).rowcount:
                raise _unknown(number)

    def forget(self, before: float) -> bool:
        """Deletes some of the records older than that, and says whether more may remain."""
        old = sa.select(transfers.c.number).where(transfers.c.number < _number_at(before))
        some = transfers.c.number.in_(old.order_by(transfers.c.number).limit(_FORGOTTEN_AT_ONCE))
        with self._catalogue.writing("/records") as database:
            if database.execute(transfers.delete().where(some)).rowcount == _FORGOTTEN_AT_ONCE:
                return True
            totals.forget(database, before)
        return False

    def _find(self, number: int, query: Select) -> Row:
        with self._catalogue.reading() as database:
            row = database.execute(query.where(_is(number))).first()
        if row is None:
            raise _unknown(number)
        return row


def describe(
    manifest: Manifest, summary: Summary, stored: Entry, sender: str, appended: bool
) -> TransferRecord:
    targets = [header.target for header in manifest.headers]
    target = next((each for each in targets if each.figure), targets[0])  # Others may be exact.
    return TransferRecord(
        **vars(summary),
        id=f"{manifest.message.id:016x}",
        finished=time.time(),
        sender=sender,
        version=stored.version,
        appended=appended,
        sides=manifest.sides,
        promise=target.promise.value,
        figure=target.figure,
        raw_bytes=stored.bytes,
    )


def key_of(*parts: str) -> str:
    """What tells a repeat from a new transfer."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def exists(database: sa.Connection, key: str) -> bool:
    return database.scalar(_WITH_KEY, {"key": key}) is not None


def add(
    database: sa.Connection,
    key: str,
    record: TransferRecord,
    rounds: Sequence[Round],
    is_feed: bool,
) -> None:
    row = {**vars(record), "key": key, "rounds": list(rounds[:MOST_ROUNDS])}
    row["number"] = _number_at(record.finished)
    while database.scalar(_addition(database.dialect.name), row) is None:
        row["number"] += 1
    totals.count(database, row, is_feed)


@functools.cache
def _addition(dialect: str) -> sa.Insert:
    """It returns nothing if the number is taken."""
    insert = upsert(dialect, transfers).on_conflict_do_nothing(index_elements=["number"])
    return insert.returning(transfers.c.number)


def _number_at(moment: float) -> int:
    return _clipped(moment * _NUMBERS_A_SECOND)


def _clipped(number: float) -> int:
    return int(max(0, min(number, _LARGEST_NUMBER)))


def _is(number: int) -> sa.ColumnElement[bool]:
    return transfers.c.number == _clipped(number)


def _unknown(number: int) -> UnknownNameError:
    return UnknownNameError(f"the server has no record numbered {number}")
