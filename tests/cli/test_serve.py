"""`sidecode serve`, as a process."""

import json
import signal
import subprocess

import httpx
import pytest

import sidecode
from sidecode_cli.launch import COMMAND, launch


def refusal_to_serve(data, *words):
    command = [*COMMAND, "serve", "--data", data, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    result = subprocess.run([*command, *words], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result
    return result.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_gets_ready_and_stops_cleanly_with_clients_connected(tmp_path, capfd, stop):
    with (
        launch(tmp_path, "--log-level", "info") as server,
        sidecode.connect(server.address) as link,
        sidecode.Admin(server.url) as admin,
    ):
        assert httpx.get(f"{server.url}/readyz", trust_env=False).status_code == 200
        link.send([1, 2], name="x", lossless=True)
        assert admin.get("x").tolist() == [1, 2]
        server.process.send_signal(stop)
        assert server.process.wait() == 0
    lines = capfd.readouterr().err.splitlines()
    log = [json.loads(line) for line in lines if not line.startswith("Compiling")]
    assert {line["level"] for line in log} == {"INFO"}
    assert {"array": "x", "status": "OK"}.items() <= log[1].items()
    assert (log[0]["message"], log[-1]["message"]) == ("Listening.", "Draining.")
    assert not list(tmp_path.glob("*-wal"))  # SQLite removes it on a clean close.


def test_a_port_in_use_is_refused(server, tmp_path):
    fresh, rest = tmp_path / "fresh", str(server.server.http_address)
    assert f"{server.address} for gRPC" in refusal_to_serve(fresh, "--grpc", server.address)
    assert f"{rest} for REST: address already in use" in refusal_to_serve(fresh, "--http", rest)
    assert not fresh.exists()


def test_settings_come_from_variables_too(refusal, monkeypatch):
    monkeypatch.setenv("SIDECODE_MAX_TRANSFERS", "0")
    assert "--max-transfers must be a positive" in refusal("serve")
    monkeypatch.setenv("SIDECODE_DATABASE", "mysql://")
    assert "postgresql://" in refusal("serve")


def test_cuda_is_refused_where_there_is_none(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "cuda cannot be used" in refusal_to_serve(tmp_path, "--device", "cuda")


def test_a_folder_that_cannot_hold_data_is_refused(start_server, tmp_path):
    (tmp_path / "catalogue.sqlite").write_text("notes " * 100)
    for data, words in [(tmp_path, "not a database"), (tmp_path / "catalogue.sqlite", "keep")]:
        with pytest.raises(sidecode.SidecodeError, match=words), start_server(data=data):
            pass
    assert (tmp_path / "catalogue.sqlite").read_text() == "notes " * 100
