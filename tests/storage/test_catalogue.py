"""Migrations, tokens and models."""

import contextlib
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import sqlalchemy as sa
from alembic import op
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

import sidecode
from sidecode_core.device import Device
from sidecode_server.storage import schema
from sidecode_server.storage.catalogue import Catalogue
from sidecode_server.storage.shelf import Shelf
from sidecode_server.storage.store import Store
from sidecode_server.storage.tokens import Token


def described(database, table):
    """What Alembic's comparison leaves out."""
    inspector = sa.inspect(database)
    conditions = {
        index["name"]: [str(value) for value in index.get("dialect_options", {}).values()]
        for index in inspector.get_indexes(table)
    }
    types = {column["name"]: repr(column["type"]) for column in inspector.get_columns(table)}
    return conditions, types, inspector.get_pk_constraint(table)["constrained_columns"]


def test_the_migrations_make_the_declared_tables(store):
    with store.shelf.catalogue.writing("/schema") as database:
        assert compare_metadata(MigrationContext.configure(database), schema.tables) == []
        migrated = [described(database, table) for table in schema.tables.tables]
        schema.tables.drop_all(database)
        schema.tables.create_all(database)
        assert migrated == [described(database, table) for table in schema.tables.tables]


def test_replicas_may_start_together(settings):
    together = threading.Barrier(4)

    def start(number):
        together.wait()
        with Store(settings) as store:
            store.tokens.add(Token(str(number)), str(number))
            together.wait(60)
            return len(store.tokens.all())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start, range(4))) == [4] * 4


def test_a_migration_that_is_cut_leaves_nothing(settings):
    with mock.patch.object(op, "create_index", None), pytest.raises(TypeError):
        Catalogue(settings)
    Catalogue(settings).close()


def test_a_newer_catalogue_is_refused(settings):
    with contextlib.closing(Catalogue(settings)) as catalogue, catalogue.writing("/") as database:
        database.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(sidecode.InputError, match=r"revision 9999.*upgrade sidecode"):
        Store(settings)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"database": "mysql://host/name"}, "postgresql://"),
        ({"database": "postgresql://user:secret@127.0.0.1:port/name"}, "not a valid URL"),
        ({"database": "postgresql://user:sec@ret@127.0.0.1:1/name"}, "%40"),
        ({"bucket": "bucket"}, "s3://"),
        ({"bucket": "s3://"}, "cannot use the bucket: [^\n]*$"),
        ({"bucket": "s3://a b"}, "cannot use the bucket"),
        ({"retention_days": -2}, "--retention-days must be a positive number, not -2"),
    ],
)
def test_bad_settings_are_refused(local, change, cause, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "key")
    with pytest.raises(sidecode.InputError, match=cause):
        Store(dataclasses.replace(local, **change))


@pytest.mark.parametrize("opener", [Store, Catalogue])
def test_a_file_is_no_data_folder(local, opener):
    local.data.touch()
    with pytest.raises(sidecode.InputError, match="cannot keep data in"):
        opener(local)


@pytest.mark.parametrize("opener", [lambda settings: Shelf(settings).catalogue, Catalogue])
def test_a_new_data_folder_is_closed_to_other_users(local, opener):
    opener(local).close()
    assert local.data.stat().st_mode & 0o077 == 0


def test_so_are_the_files_in_a_folder_that_was_open(local):
    local.data.mkdir(0o755)
    with Store(local):
        modes = {it.name: it.stat().st_mode & 0o077 for it in local.data.glob("c*")}
    assert {"chunks", "catalogue.sqlite-wal"} < modes.keys()
    assert not any(modes.values())


def test_writers_see_each_other_whatever_the_databases_default(shared):
    strict = f"{shared.database}?options=-c default_transaction_isolation%3Dserializable"
    with (
        contextlib.closing(Catalogue(dataclasses.replace(shared, database=strict))) as catalogue,
        catalogue.writing("x") as database,
    ):
        assert database.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"


def test_housekeeping_outlives_any_fault(local, monkeypatch, eventually):
    renew = mock.Mock(side_effect=RuntimeError)
    monkeypatch.setattr(Shelf, "renew_leases", renew)
    with Store(dataclasses.replace(local, lease_seconds=0.01)):
        eventually(lambda: renew.call_count > 1)


def test_tokens(store):
    token = Token("buoy", sides=["forecast-*"], writes=["buoy-?"], race=True)
    assert not store.tokens.any()
    store.tokens.add(token, "digest")
    with pytest.raises(sidecode.NameTakenError):
        store.tokens.add(Token("buoy", admin=True), "another")
    assert store.tokens.any()
    assert store.tokens.all() == [store.tokens.find("digest")] == [token]
    store.tokens.remove("buoy")
    assert store.tokens.find("digest") is None
    with pytest.raises(sidecode.UnknownNameError):
        store.tokens.remove("buoy")


def test_a_model_is_loaded_once_until_another_replica_replaces_it(store, open_store, monkeypatch):
    monkeypatch.setattr("sidecode_server.storage.models.load", lambda data, _: [data])
    entry = store.models.put("m", b"first", {"kind": "ratio"}, replace=False)
    with pytest.raises(sidecode.NameTakenError):
        store.models.put("m", b"second", {}, replace=False)
    assert (store.models.all(), store.models.get("m")) == ([entry], b"first")
    assert store.models.loaded("m", Device.CPU) is store.models.loaded("m", Device.CPU)
    open_store().models.put("m", b"second", {}, replace=True)
    assert store.models.loaded("m", Device.CPU) == [b"second"]
    store.models.remove("m")
    with pytest.raises(sidecode.UnknownNameError):
        store.models.loaded("m", Device.CPU)


def test_a_bucket_needs_good_keys_but_may_be_one_that_a_write_makes(shared, monkeypatch):
    unmade = dataclasses.replace(shared, bucket="s3://unmade")
    with Store(unmade) as store:
        store.shelf.check()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(sidecode.UnavailableError, match="object store"):
        Store(unmade)


@pytest.mark.parametrize("is_first_in_a_bucket", [True, False])
def test_a_replica_with_another_home_for_its_objects_is_refused(shared, is_first_in_a_bucket):
    first = shared if is_first_in_a_bucket else dataclasses.replace(shared, bucket=None)
    with Store(first):
        for bucket in None, f"{shared.bucket}/other":
            with pytest.raises(sidecode.UnavailableError, match="keeps its chunks elsewhere"):
                Store(dataclasses.replace(shared, data=shared.data / "other", bucket=bucket))
        with Store(first):
            pass


def test_a_folder_may_be_moved_but_not_without_its_objects(local, tmp_path):
    with Store(local) as store:
        (local.data / "chunks").rename(tmp_path / "chunks")
        with pytest.raises(sidecode.UnavailableError, match="elsewhere"):
            store.shelf.check()
    (local.data / "catalogue.sqlite").rename(tmp_path / "catalogue.sqlite")
    with Store(dataclasses.replace(local, data=tmp_path)):
        pass
