"""Sums over transfers, kept up as each is recorded, so that no question has to read the records."""

import functools
import itertools
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import sqlalchemy as sa

from sidecode_server.storage.catalogue import Catalogue, upsert
from sidecode_server.storage.schema import Row, totals, versions

Facet = Literal["all", "sender", "feed"]

MINUTE, HOUR, DAY = SPANS = (60, 3600, 86400)
MOST_STEPS = 240
MOST_LINES = 12
_SHARDS = 8  # Of the facet "all": on one row, every replica's commits would wait for each other.
_SUMS = ("transfers", "values", "raw_bytes", "uplink_bytes", "downlink_bytes")
_MEANS = ("distortion", "mismatch_rate", "round_trips")
_LARGEST_TERM = 1e200  # Days are kept for ever, so no sender's figure may overflow a sum.


@dataclass(frozen=True)
class Figures:
    """The last four are None where there is no transfer."""

    transfers: int
    values: int
    raw_bytes: int
    uplink_bytes: int
    downlink_bytes: int
    rate: float | None  # Uplink bits for each value, over all values.
    distortion: float | None  # These three are means over transfers.
    mismatch_rate: float | None
    round_trips: float | None


@dataclass(frozen=True)
class Stats(Figures):
    arrays: int
    stored_bytes: int


@dataclass(frozen=True)
class Point(Figures):
    start: int  # Seconds since the Unix epoch.


@dataclass(frozen=True)
class Series:
    step: int  # In seconds. A step without a transfer has no point.
    lines: dict[str, list[Point]]  # By sender or feed. The facet "all" has one line, named "".


_ADDED = [sa.func.sum(totals.c[name]).label(name) for name in (*_SUMS, *_MEANS)]


class Totals:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def stats(self) -> Stats:
        """Of the arrays held now, and of every transfer there has been, whatever the retention."""
        held = sa.select(sa.func.count(), sa.func.sum(versions.c.bytes))
        with self._catalogue.reading() as database:
            arrays, stored_bytes = database.execute(held.where(versions.c.expires.is_(None))).one()
            sent = database.execute(sa.select(*_ADDED).where(_rows("all", DAY))).one()
        return Stats(**_figures(sent), arrays=arrays, stored_bytes=int(stored_bytes or 0))

    def series(self, by: Facet, since: float, until: float, member: str | None = None) -> Series:
        """Lines for the busiest senders or feeds, unless one is named."""
        least_step = max(until - since, 1) / (MOST_STEPS - 1)
        span = next((span for span in SPANS if least_step <= 15 * span), DAY)
        step = span * math.ceil(least_step / span)
        line = sa.literal("") if by == "all" else totals.c.member
        start = totals.c.start - totals.c.start % step
        query = sa.select(line.label("line"), start.label("step_start"), *_ADDED).where(
            _rows(by, span), _between(since // step * step, until)
        )
        with self._catalogue.reading() as database:
            if by == "all":
                members = [str(shard) for shard in range(_SHARDS)]
            else:
                members = _busiest(database, by, since, until) if member is None else [member]
            query = query.where(totals.c.member.in_(members))
            rows = database.execute(query.group_by("line", "step_start").order_by("step_start"))
            lines: dict[str, list[Point]] = {}
            for row in rows:
                lines.setdefault(row.line, []).append(Point(**_figures(row), start=row.step_start))
        return Series(step, dict(sorted(lines.items())))


def count(database: sa.Connection, record: Mapping[str, Any], is_feed: bool) -> None:
    """Call it last in a transaction, for it locks rows that others want: always in this order."""
    members = {"all": str(random.randrange(_SHARDS)), "sender": record["sender"]}
    if is_feed:
        members["feed"] = record["name"]
    added = {name: min(_LARGEST_TERM, record[name]) for name in (*_SUMS[1:], *_MEANS)}
    added["transfers"] = 1
    second = int(record["finished"])
    rows = [
        {"facet": facet, "span": span, "member": member, "start": second - second % span, **added}
        for facet, member in members.items()
        for span in SPANS
    ]
    database.execute(_addition(database.dialect.name), rows)


def forget(database: sa.Connection, before: float) -> None:
    """Days are kept for ever."""
    for facet, span in itertools.product(get_args(Facet), (MINUTE, HOUR)):
        over = totals.c.start <= int(before) - span
        database.execute(totals.delete().where(_rows(facet, span), over))


@functools.cache
def _addition(dialect: str) -> sa.Insert:
    insert = upsert(dialect, totals)
    sums = {name: totals.c[name] + insert.excluded[name] for name in (*_SUMS, *_MEANS)}
    return insert.on_conflict_do_update(index_elements=totals.primary_key.columns, set_=sums)


def _busiest(database: sa.Connection, facet: Facet, since: float, until: float) -> list[str]:
    """Counted in the longest spans that fit, which are the fewest rows."""
    span = max((span for span in SPANS if 2 * span <= until - since), default=MINUTE)
    query = (
        sa.select(totals.c.member)
        .where(_rows(facet, span), _between(since // span * span, until))
        .group_by(totals.c.member)
        .order_by(sa.func.sum(totals.c.transfers).desc(), totals.c.member)
    )
    return list(database.scalars(query.limit(MOST_LINES)))


def _rows(facet: Facet, span: int) -> sa.ColumnElement[bool]:
    return (totals.c.facet == facet) & (totals.c.span == span)


def _between(since: float, until: float) -> sa.ColumnElement[bool]:
    return totals.c.start.between(int(since), int(until))


def _figures(row: Row) -> dict[str, Any]:
    added = row._mapping
    sums = {name: int(added[name] or 0) for name in _SUMS}  # PostgreSQL gives decimals.
    transfers, values = sums["transfers"], sums["values"]
    means = {name: float(added[name]) / transfers if transfers else None for name in _MEANS}
    return {**sums, **means, "rate": 8 * sums["uplink_bytes"] / values if values else None}
