"""Records, their totals, and retention."""

import collections
import itertools
import random

import numpy as np
import pytest
from storage.acts import ROUNDS, Attempt, append, at, tail_of

import sidecode
from sidecode_server.storage import records, totals
from sidecode_server.storage.records import Filter
from sidecode_server.storage.totals import DAY, HOUR

NOW = 20_000 * DAY + 5 * HOUR + 17


@pytest.fixture
def history(store, pins):
    """Newest first. Some finished in the same microsecond."""
    rng = random.Random(1)
    ages = [rng.choice([0, rng.uniform(0, HOUR), rng.uniform(0, 30 * DAY)]) for _ in range(60)]
    for number, age in enumerate(ages):
        name, values = rng.choice(["a", "b", f"once {number}"]), np.zeros(rng.randrange(1, 9))
        sender = rng.choice(["", "ann", "bob"])
        with at(NOW - age):
            Attempt(store, pins, values, name, sender, id=number, replace=name < "c").finish()
    kept = store.records.page(Filter(), None, 100)
    assert [record.finished for record in kept] == [NOW - age for age in sorted(ages)]
    return kept


def test_pages_hold_each_matching_record_once(store, history):
    for sender, name, since in itertools.product([None, "", "ann"], [None, "a"], [None, NOW - DAY]):
        wanted, found = Filter(sender, name, "direct", "max_error", since, NOW + 1), []
        while page := store.records.page(wanted, found[-1].number if found else None, 7):
            found += page
        assert found == [
            it
            for it in history
            if sender in (None, it.sender)
            and name in (None, it.name)
            and it.finished >= (since or 0)
        ]
    for nothing in (Filter(codec="race"), Filter(promise="rmse"), Filter(since=1e300)):
        assert store.records.page(nothing, None, 7) == []


def test_series_agree_with_the_records(store, history):
    for by, window in itertools.product(["all", "sender", "feed"], [600, DAY, 40 * DAY, 900 * DAY]):
        series = store.totals.series(by, NOW - window, NOW)
        step, groups = series.step, collections.defaultdict(list)
        assert window / step < totals.MOST_STEPS
        for record in history:
            line = {"all": "", "sender": record.sender, "feed": record.name}[by]
            if record.finished >= (NOW - window) // step * step and not line.startswith("once"):
                groups[line, record.finished // step * step].append(record)
        points = {(line, it.start): it for line, each in series.lines.items() for it in each}
        assert points.keys() == groups.keys()
        for key, group in groups.items():
            point = points[key]
            assert (point.transfers, point.round_trips) == (len(group), 2)
            assert point.rate == 8 * 120 * len(group) / sum(record.values for record in group)


def test_a_series_has_the_busiest_lines_or_the_one_named(store, history, monkeypatch):
    monkeypatch.setattr(totals, "MOST_LINES", 1)
    (busiest, _), _, (idlest, _) = collections.Counter(it.sender for it in history).most_common()
    assert list(store.totals.series("sender", 0, NOW).lines) == [busiest]
    assert list(store.totals.series("sender", 0, NOW, idlest).lines) == [idlest]


def test_totals_and_days_outlast_the_records(store, history, monkeypatch):
    monkeypatch.setattr(records, "_FORGOTTEN_AT_ONCE", 4)
    stats, days = store.totals.stats(), store.totals.series("sender", 0, NOW)
    assert (stats.transfers, stats.values) == (60, sum(record.values for record in history))
    while store.records.forget(NOW - DAY):
        pass
    recent = [record for record in history if record.finished > NOW - DAY]
    assert store.records.page(Filter(), None, 100) == recent
    assert (store.totals.stats(), store.totals.series("sender", 0, NOW)) == (stats, days)
    assert not store.totals.series("all", NOW - 30 * DAY, NOW - 2 * DAY).lines


def test_housekeeping_applies_the_retention(open_store, pins, eventually):
    store = open_store(retention_days=0.01 / DAY, lease_seconds=0.1)
    Attempt(store, pins, [1.0]).finish()
    eventually(lambda: not store.records.page(Filter(), None, 1))
    assert store.totals.stats().arrays == 1


def test_a_record_has_its_rounds_its_version_and_what_was_measured(store, pins):
    assert store.totals.stats().rate is None
    Attempt(store, pins, [1.0], sender="ann", sides=["y"]).finish()
    append(tail_of(store, pins), [2.0], after=1)
    frame, first = store.records.page(Filter(), None, 2)
    assert (first.appended, frame.appended, first.sides) == (False, True, ["y"])
    assert first.version == frame.version == store.entry("x").version
    assert store.records.rounds(first.number) == ROUNDS
    store.records.measure(first.number, 0.3, 0.4)
    measured = store.records.get(first.number)
    assert (measured.measured_distortion, measured.measured_max_error) == (0.3, 0.4)
    assert store.records.get(frame.number).measured_distortion is None
    for ask in (store.records.get, store.records.rounds, lambda n: store.records.measure(n, 0, 0)):
        with pytest.raises(sidecode.UnknownNameError):
            ask(10**30)


def test_the_largest_figures_do_not_overflow_the_totals(store, pins):
    for number in range(3):
        Attempt(store, pins, [1.0], str(number), max_error=1.7e308).finish()
    assert 1 < store.totals.stats().distortion < np.inf
