"""What the catalogue and the object store assume of SQLite, PgBouncer, S3 and the system."""

import contextlib
import fcntl
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest

import sidecode
from benchmarks.link import LinkProfile, emulate_link
from sidecode_server.service import connections
from sidecode_server.storage import catalogue, objects
from sidecode_server.storage.catalogue import Catalogue


def test_server_works_through_pgbouncer_in_transaction_mode(postgresql, start_server):
    postgresql.empty()
    with (
        programs.PgBouncer(postgresql.url) as pooler,
        start_server(database=pooler.url) as server,
        sidecode.Admin(server.url) as admin,
        sidecode.connect(server.address, retry_seconds=0) as link,
        ThreadPoolExecutor(4) as threads,
    ):

        def send_and_get(number):
            return admin.get(link.send([number], lossless=True).name).item()

        assert list(threads.map(send_and_get, range(60))) == list(range(60))


def test_postgresql_write_has_an_idle_timeout(shared):
    with contextlib.closing(Catalogue(shared)) as opened, opened.writing("name") as database:
        setting = database.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar()
    assert setting == "30s"


def test_sqlite_checkpoint_waits_for_the_writer_of_another_catalogue(local, monkeypatch):
    """Two catalogues on one directory share only the file lock, as two processes do."""
    monkeypatch.setattr(catalogue, "_WAIT_SECONDS", 0.2)
    with (
        contextlib.closing(Catalogue(local)) as first,
        contextlib.closing(Catalogue(local)) as second,
    ):
        with (
            first.writing("name"),
            ThreadPoolExecutor(1) as thread,
            pytest.raises(sidecode.UnavailableError, match="another process locks it"),
        ):
            thread.submit(second.shrink).result()
        second.shrink()


def test_macos_flushes_the_drive_cache(local, monkeypatch):
    with contextlib.closing(Catalogue(local)) as opened, opened.reading() as database:
        assert database.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
    store, commands = objects.Folder(local.data / "chunks"), []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
        store.write("object", np.zeros(4, np.uint8))
    assert commands == [51, 51]  # The file, and its directory.


def test_windows_needs_no_resource_module_and_opens_no_directory(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setitem(sys.modules, "resource", None)
        patch.delattr("os.open")
        connections.allow_open_files(None)
        store = objects.Folder(tmp_path / "chunks")
        store.write("object", np.arange(4, dtype=np.uint8))
    assert store.read("object").tolist() == [0, 1, 2, 3]


def test_large_object_passes_a_slow_link_to_the_bucket(shared, seaweedfs, monkeypatch):
    """Each direction takes twice the timeout of a small request."""
    monkeypatch.setattr(objects, "TIMEOUT_SECONDS_PER_MIB", 1.0)
    data = np.random.default_rng(0).integers(256, size=8 << 20, dtype=np.uint8)
    endpoint = seaweedfs.environment["AWS_ENDPOINT"].removeprefix("http://")
    with emulate_link(endpoint, LinkProfile(0.001, 8 * data.nbytes / 2)) as address:
        monkeypatch.setenv("AWS_ENDPOINT", f"http://{address}")
        bucket, start_time = objects.Bucket(shared.bucket), time.monotonic()
        bucket.write("object", data)
        np.testing.assert_array_equal(bucket.read("object"), data)
    assert time.monotonic() - start_time > 4
