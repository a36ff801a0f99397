"""The command, run in this process, in an empty folder."""

import socket
import sys
from typing import NamedTuple

import numpy as np
import pytest

from sidecode_cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def attempt(monkeypatch, capfd, tmp_path, field_pair):
    """Takes the words of a command line. source.npy and side.npy are at hand."""
    monkeypatch.chdir(tmp_path)
    for name, values in zip(("source", "side"), field_pair, strict=True):
        np.save(name, values)

    def attempt(*words):
        monkeypatch.setattr(sys, "argv", ["sidecode", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code or 0, *capfd.readouterr())

    return attempt


@pytest.fixture
def run(attempt):
    """What a command prints, where it must succeed."""

    def run(*words):
        status, out, err = attempt(*words)
        assert (status, err) == (0, "")
        return out

    return run


@pytest.fixture
def refusal(attempt):
    """The one line that a command prints, where it must fail."""

    def refusal(*words):
        status, out, err = attempt(*words)
        assert status != 0
        assert (out, err.count("\n")) == ("", 1), err
        assert err.startswith("sidecode: ")
        return err

    return refusal


@pytest.fixture
def served(server, attempt, monkeypatch):
    """A server that the environment points the commands to."""
    monkeypatch.setenv("SIDECODE_SERVER", server.address)
    monkeypatch.setenv("SIDECODE_ADMIN", server.url)
    return server


@pytest.fixture
def closed_port():
    """An address that is held, so that nothing else can be there, and that refuses callers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
