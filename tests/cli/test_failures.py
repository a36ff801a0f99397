"""Every failure is one line and a non-zero status, and stores or overwrites nothing."""

import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from service.npy_files import UNSOUND

MISTAKES = {
    "send source.npy --side small --lossless": "shape is (2,)",
    "send source.npy --side absent --lossless": "no array named 'absent'",
    "send source.npy --as small --lossless": "'small' exists",
    "send source.npy": "exactly one target",
    "send source.npy --rmse 1 --lossless": "exactly one target",
    "send source.npy --rmse -1": "positive",
    "send source.npy --rmse nan": "positive",
    "send source.npy --rmse much": "not a number",
    "send source.npy --rmse 1 --codec zip": "'zip'",
    "send source.npy --rmse 1 --max-rounds 0": "max_rounds",
    "send source.npy --rmse 1 --as a/b": "cannot be a name",
    "send source.npy --rmse 1 --as '\udcff'": "cannot be a name",
    "send source.npy --rmse 1 --side '\udcff'": "cannot be a name",
    "send source.npy --rmse 1 --server nowhere": "HOST:PORT",
    "send source.npy --rmse 1 --colour": "--colour",
    "send absent.npy --rmse 1": "absent.npy: No such file",
    "send 'two\nlines' --rmse 1": "two\\nlines",
    "send . --rmse 1": "folder",
    "send": "Missing argument",
    "put source.npy": "--as",
    "put source.npy --as small": "'small' exists",
    "put source.npy --as ''": "1 to 200 characters",
    "get absent -o side.npy": "no array named 'absent'",
    "get small -o absent/result.npy": "cannot write absent/result.npy",
    "get small -o .": "folder",
    "get small -o pipe": "not a regular file",
    "rm absent": "no array named 'absent'",
    "ls --admin 127.0.0.1": "not a URL",
    "ls --admin http://": "not a URL",
    "ls --admin http://127.0.0.1:99999": "not a URL",
    "try source.npy small.npy --rmse 1 -o side.npy": "shape is (2,)",
    "try source.npy --rmse 1 -o source.npy": "is an input",
    "try pipe --rmse 1": "not a regular file",
    "fetch": "No such command",
    "measure small source.npy": "no record",
    "stats --token 'a\nb'": "line break",
    "certificates tls --host 'a b'": "neither a name",
}


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.usefixtures("served")
def test_mistakes(admin, refusal):
    np.save("small.npy", [1, 2])
    os.mkfifo("pipe")
    stored, before = [admin.put("small", [1, 2])], contents()
    for command, words in MISTAKES.items():
        assert words in refusal(*shlex.split(command)), command
        assert (admin.arrays(), contents()) == (stored, before), command


def test_unsound_files(served, refusal):
    # The commands read an array of records as a table.
    unsound = {name: case for name, case in UNSOUND.items() if name != "records"}
    for name, (body, words) in unsound.items():
        Path("bad.npy").write_bytes(body)
        for command in ("put bad.npy --as x", "send bad.npy --rmse 1", "try side.npy bad.npy"):
            line = refusal(*command.split())
            assert "cannot read bad.npy" in line, name
            assert words in line, name
    assert not served.objects()


def test_an_unreachable_server(refusal, closed_port):
    before = contents()
    assert closed_port in refusal("send", "source.npy", "--lossless", "--server", closed_port)
    for command in ("put side.npy --as x", "get x -o side.npy", "ls", "rm x", "stats"):
        assert closed_port in refusal(*command.split(), "--admin", f"http://{closed_port}")
    assert contents() == before


def test_the_two_ports_mixed_up(server, refusal):
    rest, rpc = str(server.server.http_address), f"http://{server.address}"
    assert rest in refusal("send", "source.npy", "--lossless", "--server", rest)
    assert rpc in refusal("ls", "--admin", rpc)


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [
        ("demo", "iris_sample_data", "[demo]"),
        ("serve", "sidecode_server.service.server", "[server]"),
    ],
)
def test_a_missing_extra_is_named(refusal, monkeypatch, command, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert extra in refusal(command)
