"""Arrays in and out, and the space that they take."""

import contextlib
import io
import os
import sqlite3
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from storage.acts import Attempt, at, put, serialized, sweep, table, values_of

import sidecode
from sidecode_core.dataset import container
from sidecode_server.storage.objects import Bucket
from sidecode_server.storage.schema import chunks
from sidecode_server.storage.store import Store

on_disk = pytest.mark.parametrize("settings", ["local"], indirect=True)


@pytest.mark.usefixtures("small_objects")
@pytest.mark.parametrize("order", "CF")
def test_any_box_reads_as_from_the_array(store, pins, order):
    rng = np.random.default_rng(6)
    values = np.asarray(rng.random((9, 70, 80)), order=order)
    put(store, values)
    (stored,) = store.read("x", pins).arrays
    for _ in range(50):
        box = tuple(slice(*sorted(rng.integers(0, n + 1, 2).tolist())) for n in values.shape)
        assert np.array_equal(stored[box], values[box])


def test_what_goes_in_comes_out(store, pins, objects):
    small = [np.float16(3), np.empty((0, 3)), np.empty((3, 0), np.int8), table(0, 0), table(5, 100)]
    for values in [*small, table(0, 20_000)]:
        assert not objects()
        assert put(store, values, replace=True) == store.entry("x")
        assert serialized(store.read("x", pins)) == serialized(values)
    assert len(objects()) == 1  # Only the wider column is past the size of a row.
    described = [(each.name, each.dtype, each.shape) for each in store.entry("x").variables]
    assert described == [("level", "float64", [20_000]), ("count", "int16", [20_000])]


def test_names_are_paged_in_the_order_of_their_code_points(store):
    names = ["B", "a", "a%", "a_1", "ab", "b", "é", "😀"]
    for name in reversed(names):
        put(store, [1], name)
    assert [entry.name for entry in store.entries()] == names
    assert [entry.name for entry in store.entries(after="a%", limit=3)] == ["a_1", "ab", "b"]
    assert [entry.name for entry in store.entries(prefix="a_")] == ["a_1"]
    with pytest.raises((sidecode.UnknownNameError, sidecode.InputError)):
        store.entry("a\0")


@on_disk
def test_a_page_of_names_costs_no_more_among_many(store):
    steps, costs = [], []
    with store.shelf.catalogue.reading() as database:  # The pool's only connection.
        database.connection.set_progress_handler(lambda: steps.append(1), 1)
    for number in range(100, 130):
        put(store, [1], str(number))
        steps.clear()
        store.entries(after=str(number - 2), limit=1)
        costs.append(len(steps))
    assert 0 < costs[-1] <= costs[3]


def test_of_many_who_want_a_name_one_gets_it(open_store, pins):
    replicas = [open_store(), open_store()]

    def claim(number):
        with contextlib.suppress(sidecode.NameTakenError):
            put(replicas[number % 2], [number])
            return number

    with ThreadPoolExecutor(8) as pool:
        winners = [number for number in pool.map(claim, range(8)) if number is not None]
        assert values_of(replicas[0].read("x", pins)).tolist() == winners
        list(pool.map(lambda n: put(replicas[n % 2], [n], replace=True), range(32)))
    assert replicas[0].totals.stats().arrays == 1


@pytest.mark.usefixtures("small_objects")
class TestSpace:
    def test_it_is_given_back_a_lease_after_the_name_goes(self, store, objects):
        lease = store.shelf.settings.lease_seconds
        put(store, np.zeros(3 * 4096))
        put(store, [1], replace=True)
        sweep(store, 0.9 * lease)
        assert len(objects()) == 4
        sweep(store, 1.1 * lease)
        assert len(objects()) == 1
        store.remove("x")
        sweep(store, 1.1 * lease)
        assert not objects()

    def test_a_reader_on_another_replica_keeps_it(self, store, open_store, pins, objects):
        lease = store.shelf.settings.lease_seconds
        other = open_store(lease_seconds=lease)
        put(store, [1, 2])
        dataset = other.read("x", pins)
        store.remove("x")
        for leases in (1, 2):
            with at(time.time() + (leases - 0.5) * lease):
                other.shelf.renew_leases()
            sweep(store, (leases + 0.1) * lease)
            assert len(objects()) == (leases == 1)
            if leases == 1:
                assert values_of(dataset).tolist() == [1, 2]
                pins.close()
        with pytest.raises(sidecode.UnavailableError, match="removed or replaced"):
            values_of(dataset)

    def test_housekeeping_frees_only_what_nobody_reads(self, open_store, pins, objects, eventually):
        store = open_store(lease_seconds=1)
        put(store, [1], "read")
        kept, dataset = objects(), store.read("read", pins)
        store.remove("read")
        put(store, [2], "unread")
        store.remove("unread")
        eventually(lambda: objects() == kept)
        assert values_of(dataset).tolist() == [1]
        del dataset
        eventually(lambda: not objects())

    def test_a_cut_upload_leaves_nothing(self, store, objects):
        with pytest.raises(sidecode.InputError):
            store.put("x", io.BytesIO(serialized(np.zeros(3 * 4096))[:-1]), replace=False)
        store.shelf.write_object(np.zeros(1, np.uint8))  # As if a crash came next.
        assert (store.entries(), len(objects())) == ([], 3)
        sweep(store, 1.1 * store.shelf.settings.lease_seconds)
        assert not objects()


@on_disk
@pytest.mark.usefixtures("small_objects")
def test_an_array_goes_in_and_out_without_being_held(store, pins):
    values = np.ones((100, 4096))
    put(store, [0])  # SQLAlchemy allocates when it first compiles a statement.
    body = io.BytesIO(serialized(values))
    tracemalloc.start()
    store.put("x", body, replace=True)
    written = sum(map(len, container.pieces(store.read("x", pins))))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert written == body.tell()
    assert peak < values.nbytes / 4


@on_disk
@pytest.mark.usefixtures("small_objects")
def test_a_chunk_is_synced_before_the_catalogue_lists_it(store, settings, monkeypatch):
    synced = set()

    def note_if_unlisted(descriptor):
        with contextlib.closing(sqlite3.connect(settings.data / "catalogue.sqlite")) as catalogue:
            if not catalogue.execute("SELECT * FROM chunks").fetchall():
                synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", note_if_unlisted)
    put(store, [1])
    (chunk,) = settings.data.glob("chunks/[!h]*")
    assert synced == {path.stat().st_ino for path in (chunk, chunk.parent)}
    with store.shelf.catalogue.reading() as database:
        assert database.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert database.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL


@pytest.mark.parametrize("damage", ["row", "missing", "short", "altered"])
def test_a_damaged_chunk_is_not_served(store, pins, objects, damage):
    put(store, np.zeros(1 if damage == "row" else 20_000))
    if damage == "row":
        with store.shelf.catalogue.writing("x") as database:
            database.execute(chunks.update(), {"data": b"12345678"})
    else:
        (name,) = objects()
        store.shelf.objects.delete([name])
        if damage != "missing":
            store.shelf.objects.write(name, np.ones(160_000 * (damage == "altered"), np.uint8))
    with pytest.raises(sidecode.SidecodeError, match="'x' is damaged"):
        values_of(store.read("x", pins))


@pytest.mark.usefixtures("small_objects")
@pytest.mark.parametrize("settings", ["shared"], indirect=True)
def test_a_download_fetches_each_object_whole_only_once(open_store, pins, objects, monkeypatch):
    monkeypatch.setattr("sidecode_server.storage.objects._CACHED_OBJECTS", 2)
    fetched, fetch = [], Bucket._fetch
    monkeypatch.setattr(Bucket, "_fetch", lambda *given: fetched.append(given[1]) or fetch(*given))
    store, values = open_store(), np.arange(32.0**3).reshape(32, 32, 32)
    Attempt(store, pins, values).finish()  # In cubes, and each slab of a download crosses four.
    assert serialized(store.read("x", pins)) == serialized(values)
    assert sorted(fetched) == sorted(objects())


def test_a_bucket_needs_keys(local, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    monkeypatch.setattr("sidecode_server.storage.objects.S3Store", None)  # It must not get so far.
    with pytest.raises(sidecode.InputError, match="AWS_ACCESS_KEY_ID"):
        Store(type(local)(local.data, bucket="s3://bucket"))
