"""Fixtures for the tests that need a server. It runs in this process, on real sockets."""

import contextlib
import dataclasses
import time
from pathlib import Path

import httpx
import numpy as np
import pytest

import sidecode
from sidecode_core import limits
from sidecode_core.network import Address
from sidecode_server.service.access import issue
from sidecode_server.service.server import Server, serving
from sidecode_server.service.settings import Settings
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.tokens import Token

ANY_PORT = Address("127.0.0.1", 0)


@dataclasses.dataclass
class Running:
    server: Server
    data: Path

    @property
    def address(self):
        return str(self.server.grpc_address)

    @property
    def url(self):
        return self.server.url

    def token(self, name="admin", **rights):
        """A new token's secret. With no rights named, it is an admin's."""
        return issue(self.server.store.tokens, Token(name, **rights or {"admin": True}))

    def objects(self):
        """All but the one that marks their home."""
        return sorted(self.data.glob("chunks/[!h]*"))


@pytest.fixture
def start_server(tmp_path):
    """A context manager that takes fields of both kinds of settings. All share one folder."""

    @contextlib.contextmanager
    def start(**changes):
        fields = {"data": tmp_path / "data", "grpc": ANY_PORT, "http": ANY_PORT, "workers": 2}
        fields |= changes
        theirs = fields.keys() & StorageSettings.__dataclass_fields__
        storage = StorageSettings(**{name: fields.pop(name) for name in theirs})
        with serving(Settings(storage, **fields)) as server:
            yield Running(server, storage.data)

    return start


@pytest.fixture
def server(start_server):
    with start_server() as running:
        yield running


@pytest.fixture
def admin(server):
    with sidecode.Admin(server.url) as admin:
        yield admin


@pytest.fixture
def web(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture
def link(server):
    with sidecode.connect(server.address) as link:
        yield link


@pytest.fixture
def small_chunks(monkeypatch):
    """At both ends, so that a small array has many."""
    monkeypatch.setattr(limits, "CHUNK_VALUES", 4096)
    monkeypatch.setattr("sidecode_server.storage.chunks.INLINE_BYTES", 0)  # Each is a file.


@pytest.fixture
def field_pair():
    """A smooth float32 field of shape (120, 150), and a noisy view of it."""
    steps = np.random.default_rng(1).normal(size=(2, 120, 150))
    source = steps[0].cumsum(axis=0).cumsum(axis=1) / 10
    return source.astype(np.float32), (source + 0.02 * steps[1]).astype(np.float32)


@pytest.fixture
def eventually():
    """Waits for something that the server does in its own time."""

    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait
