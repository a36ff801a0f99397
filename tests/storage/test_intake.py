"""Transfers that are cut, repeated or overtaken, on one replica and across two."""

import contextlib
import time

import numpy as np
import pytest
import sqlalchemy as sa
from storage.acts import Attempt, append, put, serialized, sweep, table, tail_of, values_of

import sidecode
from sidecode_server.storage.records import Filter

SOURCE = np.arange(4 * 4096.0)  # Four small chunks.


def count_of_records(store):
    return len(store.records.page(Filter(), None, 100))


def test_a_small_transfer_is_one_transaction(store, pins, objects):
    commits = []
    count = commits.append
    sa.event.listen(sa.Engine, "commit", count)
    pins.callback(sa.event.remove, sa.Engine, "commit", count)
    Attempt(store, pins, table(0, 10_000)).finish()
    assert (len(commits), objects()) == (1, set())
    assert serialized(store.read("x", pins)) == serialized(table(0, 10_000))


@pytest.mark.usefixtures("small_objects")
class TestStaging:
    def test_a_cut_transfer_is_unseen_and_resumes_elsewhere(self, store, open_store, pins, objects):
        with contextlib.ExitStack() as cut:
            Attempt(store, cut, SOURCE).stage(0, 2)
        sweep(store, 0.9 * store.shelf.settings.staging_seconds)
        assert (store.entries(), count_of_records(store)) == ([], 0)
        again = Attempt(open_store(), pins, SOURCE)
        assert again.staged == {0, 2}
        again.finish()
        assert np.array_equal(values_of(store.read("x", pins)), SOURCE)
        assert len(objects()) == 4

    @pytest.mark.parametrize("other", [{"sender": "another"}, {"id": 1}, {"sides": ["y"]}])
    def test_only_the_same_transfer_resumes(self, store, pins, other):
        Attempt(store, pins, SOURCE).stage(0)
        assert not Attempt(store, pins, SOURCE, **other).staged

    def test_chunks_that_expire_midway_are_missed_not_served(self, store, pins, objects):
        slow = Attempt(store, pins, SOURCE)
        slow.stage(0, 1)
        sweep(store, 1.1 * store.shelf.settings.staging_seconds)
        assert not objects()
        with pytest.raises(sidecode.UnavailableError, match="expired"):
            slow.finish()
        assert store.entries() == []
        Attempt(store, pins, SOURCE).finish()
        assert np.array_equal(values_of(store.read("x", pins)), SOURCE)

    def test_an_object_that_was_swept_is_not_listed(self, store, pins, monkeypatch):
        write = store.shelf.objects.write
        monkeypatch.setattr(
            store.shelf.objects, "write", lambda *what: (write(*what), sweep(store, 7200))
        )
        with pytest.raises(sidecode.UnavailableError, match="expired"):
            Attempt(store, pins, SOURCE).stage(0)

    def test_two_attempts_at_once_store_one_array(self, store, open_store, pins, objects):
        one, two = Attempt(store, pins, SOURCE), Attempt(open_store(), pins, SOURCE)
        one.stage(0, 1)
        two.stage(1, 2)
        one.finish()
        two.finish()
        sweep(store, 0)
        assert np.array_equal(values_of(store.read("x", pins)), SOURCE)
        assert (count_of_records(store), len(objects())) == (1, 4)

    def test_a_name_taken_meanwhile_is_refused_at_the_end(self, store, pins, objects):
        late = Attempt(store, pins, SOURCE)
        late.stage(0)
        put(store, [7])
        with pytest.raises(sidecode.NameTakenError):
            late.finish()
        sweep(store, 0)
        assert values_of(store.read("x", pins)).tolist() == [7]
        assert (count_of_records(store), len(objects())) == (0, 1)


@pytest.mark.parametrize("record_is_gone", [False, True])
def test_a_repeat_stores_nothing(store, pins, record_is_gone):
    Attempt(store, pins, [1.0]).finish()
    entry = store.entry("x")
    if record_is_gone:
        store.records.forget(time.time() + 1)
    repeat = Attempt(store, pins, [1.0])
    assert repeat.staged == {0}
    repeat.finish()
    assert (store.entry("x"), store.totals.stats().transfers) == (entry, 1)


@pytest.mark.parametrize("change", ["replace", "sweep", "append"])
def test_a_late_repeat_does_not_undo_a_change(store, pins, change):
    Attempt(store, pins, [1.0], replace=True).finish()
    if change == "append":
        append(tail_of(store, pins), [2.0], after=1)
    else:
        put(store, [1.0, 2.0], replace=True)
    if change == "sweep":
        sweep(store, 10**6)
    with pytest.raises(sidecode.InputError, match="removed or changed"):
        Attempt(store, pins, [1.0], replace=True)
    assert values_of(store.read("x", pins)).tolist() == [1, 2]
