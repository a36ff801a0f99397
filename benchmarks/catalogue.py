"""How the catalogue's costs grow: a million records, a long feed, and many writers at once.

Usage: python -m benchmarks.catalogue. Results go to benchmarks/results/catalogue.json.
"""

import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from sidecode_server.storage.records import Filter
from sidecode_server.storage.schema import totals, transfers, versions
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.store import Store
from sidecode_server.storage.totals import DAY, HOUR, SPANS
from tests.programs import PostgreSQL
from tests.storage import acts

RESULTS = Path(__file__).parent / "results" / "catalogue.json"
RECORDS, SENDERS, FEEDS, DAYS = 1_000_000, 200, 1000, 30
WRITERS = 200
_TIMED_FRAMES = 512


def fill(store: Store, now: float) -> None:
    """Copies a real transfer's rows in SQL. Half the copies are of feeds, and half new arrays."""
    with ExitStack() as pins:
        acts.Attempt(store, pins, [0.0], "first").finish()
    count = sa.select(sa.cast(1, sa.BigInteger).label("n")).cte(recursive=True, nesting=True)
    count = count.union_all(sa.select(count.c.n + 1).where(count.c.n < RECORDS))
    n, is_new = count.c.n, count.c.n % 2 == 0

    def named(prefix: str, number: sa.ColumnElement[int]) -> sa.ColumnElement[str]:
        return prefix + sa.cast(number, sa.String)

    number = int((now - DAYS * DAY) * 1e6) + n * (DAYS * DAY * 10**6 // RECORDS)
    record = {
        "key": named("", n),
        "number": number,
        "finished": number / 1e6,
        "name": sa.case((is_new, named("array-", n)), else_=named("feed-", n // 2 % FEEDS)),
        "sender": named("sender-", n // 2 % SENDERS),
        "codec": sa.case((n % 3 == 0, "direct"), else_="polar"),
        "promise": sa.case((n % 3 == 0, "lossless"), else_="max_error"),
    }
    version = {"id": named("", n), "name": named("array-", n)}
    with store.shelf.catalogue.writing("/fill") as database:
        if database.dialect.name == "sqlite":  # Only for the filling.
            database.exec_driver_sql("PRAGMA cache_size = -1000000")
        for table, changed, which in ((transfers, record, sa.true()), (versions, version, is_new)):
            # Or PostgreSQL would scan the growing table for each copy.
            first = table.select().cte(nesting=True).prefix_with("MATERIALIZED")
            columns = [changed.get(column.name, column) for column in first.c]
            copies = sa.select(*columns).select_from(first.join(count, which))
            database.execute(table.insert().from_select(table.c.keys(), copies))
        database.execute(totals.delete())
        it = transfers.c
        members = {"all": named("", it.number // 1000 % 8), "sender": it.sender, "feed": it.name}
        sums = [sa.func.count(), *(sa.func.sum(it[name]) for name in totals.c.keys()[5:])]
        for facet, member in members.items():
            for span in SPANS:
                keys = member.label("who"), (it.number // (span * 10**6) * span).label("start")
                rows = sa.select(sa.literal(facet), sa.literal(span), *keys, *sums)
                rows = rows.where(it.name.like("feed-%") if facet == "feed" else sa.true())
                grouped = rows.group_by("who", "start")
                database.execute(totals.insert().from_select(totals.c.keys(), grouped))
        if database.dialect.name == "postgresql":  # Its autovacuum would have, by now.
            database.exec_driver_sql("ANALYZE")
    store.shelf.catalogue.close()  # The questions get new connections, with the usual settings.


def questions(store: Store) -> dict[str, float]:
    """Milliseconds on the clock, the best of three."""
    now = time.time()
    fill(store, now)
    filters = {
        "all": Filter(),
        "a sender": Filter(sender="sender-7"),
        "a feed, long ago": Filter(name="feed-7", until=now - 20 * DAY),
        "a day, long ago": Filter(since=now - 29 * DAY, until=now - 28 * DAY),
        "two common values that never meet": Filter(codec="polar", promise="lossless"),
    }
    asked: dict[str, Callable[[], object]] = {
        "stats": store.totals.stats,
        "1000 arrays": partial(store.entries, "array-5", "array-55"),
    }
    for label, wanted in filters.items():
        asked[f"100 records: {label}"] = partial(store.records.page, wanted, None, 100)
    for by in ("all", "sender", "feed"):
        for hours in (1, 24, 47, 24 * DAYS):
            since = now - hours * HOUR
            asked[f"series by {by}: {hours} h"] = partial(store.totals.series, by, since, now)
    return {
        label: min(_timed(ask, time.perf_counter) for _ in range(3)) for label, ask in asked.items()
    }


def writers(store: Store) -> dict[str, float]:
    """Transfers of 10,000 values stored each second, with no decoding."""

    def write(name: str) -> None:
        with ExitStack() as pins:
            acts.Attempt(store, pins, np.zeros(10_000, np.float32), name).finish()

    def rate(threads: int) -> float:
        names = [f"{threads}-{number}" for number in range(2 * WRITERS)]
        with ThreadPoolExecutor(threads) as pool:
            taken = _timed(lambda: list(pool.map(write, names)), time.perf_counter)
        return round(1000 * len(names) / taken)

    return {f"{threads} at once": rate(threads) for threads in (1, WRITERS)}


def long_feed(store: Store) -> dict[int, dict[str, float]]:
    """CPU milliseconds, as a feed of one-row frames grows.

    Between the timed runs it grows by batches, of the size into which its frames would merge.
    """
    with ExitStack() as pins:
        tail, batch = acts.tail_of(store, pins), np.ones((4096, 8), np.float32)
        length, costs = 0, {}
        for stop in (1000, 100_000, 1_000_000):
            while length + len(batch) < stop:
                acts.append(tail, batch, after=length)
                length += len(batch)
            began, first = time.process_time(), length
            for length in range(first + 1, first + _TIMED_FRAMES + 1):
                acts.append(tail, batch[:1], after=length - 1)
            each = round(1000 * (time.process_time() - began) / _TIMED_FRAMES, 2)
            costs[length] = {"append": each, **_reads(store, pins, length)}
    return costs


def _reads(store: Store, pins: ExitStack, length: int) -> dict[str, float]:
    middle = (slice(length // 2, length // 2 + 24), slice(0, 8))
    reads = {
        "the last 24 rows": lambda: acts.values_of(acts.tail_of(store, pins).latest(24)[1]),
        "24 rows in the middle": lambda: store.read("x", pins).arrays[0][middle],
        "every row": lambda: acts.values_of(store.read("x", pins)),
    }
    return {
        it: min(_timed(read, time.process_time) for _ in range(9)) for it, read in reads.items()
    }


def _timed(act: Callable[[], object], clock: Callable[[], float]) -> float:
    began = clock()
    act()
    return round(1000 * (clock() - began), 2)


def main() -> None:
    results: dict[str, Any] = {}
    with PostgreSQL() as postgresql:
        for kind, database in (("sqlite", None), ("postgresql", postgresql.url)):
            with (
                tempfile.TemporaryDirectory() as folder,
                Store(StorageSettings(Path(folder), database)) as store,
            ):
                for part in (questions, writers, long_feed):  # All with the million records.
                    result = results[f"{part.__name__} on {kind}"] = part(store)
                    print(kind, json.dumps(result), flush=True)
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
