"""Appends."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa
from storage.acts import append, put, serialized, sweep, table, tail_of, values_of

import sidecode
from sidecode_core import limits
from sidecode_core.dataset import Dataset, Labels, Variable, columns, packing
from sidecode_core.device import Device
from sidecode_server.storage import chunks, schema


def count_rows(store, of):
    with store.shelf.catalogue.reading() as database:
        return database.scalar(sa.select(sa.func.count()).select_from(of))


def test_frames_of_any_size_read_as_one_array(store, pins, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_VALUES", 200)
    monkeypatch.setattr(chunks, "INLINE_BYTES", 1000)
    rng = np.random.default_rng(2)
    lengths = rng.choice([1, 1, 1, 2, 5, 80], 60).tolist()
    values = rng.random((sum(lengths), 3, 2)).astype(">f4")
    tail, stop, readers = tail_of(store, pins), 0, []
    assert tail.latest(1) is None
    for length in lengths:
        append(tail, values[stop : stop + length], after=stop)
        stop += length
        held, last = tail.latest(7)
        assert held == stop
        readers.append((last, values[max(stop - 7, 0) : stop]))
    for last, expected in readers:  # Their rows have since been merged with others.
        assert np.array_equal(values_of(last), expected)
    assert np.array_equal(values_of(store.read("x", pins)), values)
    assert store.entry("x").bytes == store.totals.stats().raw_bytes == values.nbytes


def test_labels_grow_with_their_rows_and_lie_in_few_segments(store, pins):
    put(store, table(0, 5))
    tail = tail_of(store, pins)
    for row in range(5, 70):
        append(tail, table(row, 1), after=row)
        assert serialized(tail.latest(3)[1]) == serialized(table(row - 2, 3))
        assert count_rows(store, schema.segments) <= 7
    assert serialized(store.read("x", pins)) == serialized(table(0, 70))
    assert count_rows(store, schema.chunks) == 2 * count_rows(store, schema.segments)


@pytest.mark.parametrize("settings", ["local"], indirect=True)
def test_a_long_feed_costs_no_more_for_each_frame(store, pins, monkeypatch):
    monkeypatch.setattr(chunks, "INLINE_BYTES", 8)  # Nothing merges, so the tables grow.
    tail, steps, costs = tail_of(store, pins), [], []
    with store.shelf.catalogue.reading() as database:  # The pool's only connection.
        database.connection.set_progress_handler(lambda: steps.append(1), 1)
    for row in range(300):
        steps.clear()
        append(tail, [float(row)], after=row)
        values_of(tail.latest(2)[1])
        store.read("x", pins).arrays[0][(slice(row // 2, row // 2 + 1),)]
        costs.append(len(steps))
    assert 0 < min(costs[-10:]) < 1.1 * min(costs[30:40])


def test_a_key_stores_once_but_not_across_arrays(store, pins):
    tail = tail_of(store, pins)
    for _ in range(2):
        for row in (0, 1, 1, 0):
            append(tail, [row], after=row)
        assert values_of(store.read("x", pins)).tolist() == [0, 1]
        store.remove("x")
    assert store.totals.stats().transfers == 4


def test_of_two_writers_one_gets_each_row(open_store, pins):
    replicas = [open_store(), open_store()]

    def feed(writer):
        tail, written = tail_of(replicas[writer], pins, sender=str(writer)), {}
        while (length := (tail.latest(0) or [0])[0]) < 30:
            with contextlib.suppress(sidecode.NameTakenError):
                append(tail, [writer], after=length)
                written[length] = writer
        return list(written.items())

    with ThreadPoolExecutor() as pool:
        one, two = pool.map(feed, (0, 1))
    assert sorted(one + two) == list(enumerate(values_of(replicas[0].read("x", pins)).tolist()))


def test_what_does_not_fit_is_refused(store, pins):
    other_units = table(2, 1)
    other_units.labels.variables[1].attrs["units"] = "ft"
    cases = [
        (np.zeros((2, 3)), np.zeros((1, 4)), r"shape \(4,\).*shape \(3,\)"),
        (np.zeros(2), np.zeros(1, np.float32), "float32.*float64"),
        (np.zeros(2), np.zeros(0), "no rows"),
        (np.zeros(2), table(2, 1), "level"),
        (np.float64(1), np.zeros(1), "first axis"),
        (table(0, 2), other_units, "units"),
    ]
    for held, frames, cause in cases:
        entry = put(store, held, replace=True)
        with pytest.raises(sidecode.InputError, match=cause):
            append(tail_of(store, pins), frames, after=2)
        assert store.entry("x") == entry
        assert serialized(store.read("x", pins)) == serialized(held)


def test_frames_coded_against_a_replaced_array_are_refused(store, pins):
    put(store, [1])
    tail = tail_of(store, pins)
    tail.latest(1)
    put(store, [2], replace=True)
    with pytest.raises(sidecode.NameTakenError, match="replaced"):
        append(tail, [3], after=1)


def test_side_data_is_opened_again_only_when_it_changes(store, pins):
    put(store, np.empty(0, int))
    holdings, tail = store.holdings(pins, "", Device.CPU), tail_of(store, pins)
    assert holdings.dataset("x") is holdings.dataset("x")
    append(tail, [1], after=0)
    assert values_of(holdings.dataset("x")).tolist() == [1]


@pytest.mark.usefixtures("small_objects")
@pytest.mark.parametrize("cause", ["repeat", "refusal", "full disk"])
def test_an_append_that_stores_nothing_gives_its_space_back(
    store, pins, objects, monkeypatch, cause
):
    tail, rows = tail_of(store, pins), np.zeros(3 * 4096)
    append(tail, rows, after=0)
    listed = objects()
    if cause == "full disk":
        monkeypatch.setattr(store.shelf, "has_room", lambda _: len(objects()) < 5)
    after = {"repeat": 0, "refusal": 1, "full disk": len(rows)}[cause]
    with contextlib.suppress(sidecode.SidecodeError):
        append(tail, rows, after)
    assert objects() > listed
    sweep(store, 0)
    assert objects() == listed
    assert np.array_equal(values_of(store.read("x", pins)), rows)


@pytest.mark.parametrize("settings", ["local"], indirect=True)
def test_labels_do_not_grow_past_what_a_download_can_hold(store, pins, monkeypatch):
    monkeypatch.setattr(packing, "MOST_BYTES", 1600)  # A row of the table has 16.
    tail = tail_of(store, pins)
    for row in range(0, 100, 25):
        append(tail, table(row, 25), after=row)
    with pytest.raises(sidecode.LimitError, match="another name"):
        append(tail, table(100, 1), after=100)
    assert serialized(store.read("x", pins)) == serialized(table(0, 100))


@pytest.mark.parametrize("settings", ["local"], indirect=True)
def test_nor_does_distinct_text(store, pins, monkeypatch):
    def remark(row):
        text = Variable("remark", ("row",), np.array([f"{row:099}"], object))
        return Dataset([np.ones(1)], Labels([Variable("level", ("row",)), text], table=True))

    monkeypatch.setattr(columns, "MOST_TEXT_BYTES", 300)
    tail = tail_of(store, pins)
    for row in range(3):
        append(tail, remark(row), after=row)
    with pytest.raises(sidecode.LimitError, match="another name"):
        append(tail, remark(3), after=3)
    assert Labels.unpack(store.read("x", pins).labels.pack(), [(3,)]).names == ["level"]
