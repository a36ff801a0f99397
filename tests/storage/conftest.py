"""Each test that takes `settings` or `store` runs on both kinds of storage."""

import contextlib
import dataclasses

import programs
import pytest

from sidecode_core import limits
from sidecode_server.storage import chunks
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.store import Store


@pytest.fixture(scope="package")
def postgresql():
    with programs.PostgreSQL() as running:
        yield running


@pytest.fixture(scope="package")
def seaweedfs():
    with programs.SeaweedFS() as running:
        yield running


@pytest.fixture
def local(tmp_path):
    return StorageSettings(tmp_path / "data")


@pytest.fixture
def shared(local, postgresql, seaweedfs, monkeypatch):
    for name, value in seaweedfs.environment.items():
        monkeypatch.setenv(name, value)
    postgresql.empty()
    return dataclasses.replace(local, database=postgresql.url, bucket=seaweedfs.new_bucket())


@pytest.fixture(params=["local", "shared"])
def settings(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def open_store(settings):
    """Each call opens one more replica, with some settings changed."""
    with contextlib.ExitStack() as stack:
        yield lambda **changes: stack.enter_context(Store(dataclasses.replace(settings, **changes)))


@pytest.fixture
def store(open_store):
    """Its housekeeping never gets a turn: a test that wants a sweep asks for one."""
    return open_store(lease_seconds=4000, staging_seconds=40_000)


@pytest.fixture
def pins():
    with contextlib.ExitStack() as pins:
        yield pins


@pytest.fixture
def objects(settings, request):
    """Gives the names of those that exist, but for the empty one that marks their home."""
    if settings.bucket is None:
        return lambda: {path.name for path in settings.data.glob("chunks/[!h]*")}
    bucket = request.getfixturevalue("seaweedfs").client(settings.bucket)
    return lambda: {each["path"] for each in bucket.list().collect() if each["size"]}


@pytest.fixture
def small_objects(monkeypatch):
    """A small array has many chunks, and each is an object."""
    monkeypatch.setattr(limits, "CHUNK_VALUES", 4096)
    monkeypatch.setattr(chunks, "INLINE_BYTES", 0)
