"""What each command does when all is well."""

import dataclasses
import inspect
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import typer
from service.npy_files import SOUND

import sidecode
from sidecode.options import Keywords
from sidecode_cli import sending
from sidecode_cli.launch import COMMAND
from sidecode_cli.main import app


@pytest.mark.usefixtures("served")
def test_an_array_is_put_sent_listed_fetched_and_removed(run, field_pair):
    name = "[red]a b%20"
    run("put", "side.npy", "--as", "side")
    report = json.loads(
        run("send", "source.npy", "--side", "side", "--max-error", "0.01", "--as", name, "--json")
    )
    assert report.keys() == {field.name for field in dataclasses.fields(sidecode.Report)}
    run("get", name, "-o", "result")
    assert abs(np.load("result").astype(float) - field_pair[0]).max() <= 0.01

    assert run("ls").splitlines()[1].startswith(f"{name}  float32  (120, 150)  72,000")
    assert json.loads(run("stats", "--json"))["uplink_bytes"] == report["uplink_bytes"]
    assert f"{report['uplink_bytes']:,}" in run("stats")
    run("rm", name)
    assert [entry["name"] for entry in json.loads(run("ls", "--json"))] == ["side"]


@pytest.mark.usefixtures("served")
def test_replace_and_a_repeated_transfer_id(run, admin, field_pair):
    run("put", "source.npy", "--as", "x")
    assert json.loads(run("put", "side.npy", "--as", "x", "--replace", "--json"))["name"] == "x"
    for _ in range(2):
        out = run(
            "send", "source.npy", "--lossless", "--as", "x", "--replace", "--transfer-id", "k"
        )
        assert out.startswith("Stored x\n")
    assert np.array_equal(admin.get("x"), field_pair[0])
    assert len(admin.transfers()) == 1


@pytest.mark.usefixtures("served")
def test_a_table_is_put_fetched_and_measured(run):
    Path("in.csv").write_text("time;t;p\n2020-01-01 00:00;1,5;7\n2020-01-01 01:00;2,5;8\n")
    run("put", "in.csv", "--as", "table", "--column", "t")
    assert json.loads(run("get", "table", "-o", "out.csv", "--json"))["output"] == "out.csv"
    rows = [line.split(",") for line in Path("out.csv").read_text().splitlines()]
    assert [row[1:] for row in rows] == [["t"], ["1.5"], ["2.5"]]
    run("send", "in.csv", "--lossless", "--as", "sent")
    assert "0 RMSE, 0 at the most" in run("measure", "sent", "in.csv")
    assert "2 variables" in run("ls", "se")


def test_tokens_and_certificates_are_made_before_any_server_runs(
    attempt, run, refusal, start_server, monkeypatch
):
    assert "no catalogue in sidecode-data" in refusal("token", "ls")
    Path("data").mkdir()
    assert "no catalogue in data" in refusal("token", "ls", "--data", "data")
    monkeypatch.setenv("SIDECODE_DATA", "data")
    first = attempt("token", "create", "boss", "--admin")
    assert f"Made a catalogue in {Path('data').resolve()}" in first.err
    boss = first.out.strip()
    buoy = json.loads(run("token", "create", "buoy", "--write", "b*", "--side", "side", "--json"))
    assert "already" in refusal("token", "create", "boss", "--admin")
    assert "--write" in refusal("token", "create", "idle")
    assert run("token", "ls").splitlines()[2].split()[:3] == ["buoy", "b*", "side"]
    assert boss not in run("token", "ls", "--json")
    tls = {part: Path(it) for part, it in json.loads(run("certificates", "tls", "--json")).items()}
    assert "exists" in refusal("certificates", "tls")

    with start_server(tls_cert=tls["cert"], tls_key=tls["key"]) as server:
        monkeypatch.setenv("SIDECODE_CA", str(tls["ca"]))
        run("put", "side.npy", "--as", "side", "--admin", server.url, "--token", boss)
        monkeypatch.setenv("SIDECODE_TOKEN", buoy["token"])
        words = ["send", "source.npy", "--side", "side", "--rmse", "1", "--server", server.address]
        run(*words, "--as", "b1")
        assert "admin token" in refusal("get", "side", "-o", "x.npy", "--admin", server.url)
        run("token", "rm", "buoy")
        assert "does not know" in refusal(*words, "--as", "b2")


def test_every_command_takes_json():
    commands = list(typer.main.get_command(app).commands.values())
    for command in commands:
        if hasattr(command, "commands"):
            commands += command.commands.values()
        else:
            assert any("--json" in it.opts for it in command.params), command.name


def test_try_reports_the_error_of_the_file_that_it_writes(run, field_pair):
    words = ["try", "source.npy", "side.npy", "--rmse", "0.01", "-o", "result.npy", "--json"]
    report = json.loads(run(*words))
    errors = np.load("result.npy").astype(float) - field_pair[0]
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report["rmse"] <= 0.0102


def test_every_layout_of_file_is_read(run):
    for name, body in SOUND.items():
        Path("odd.npy").write_bytes(body)
        run("try", "odd.npy", "--lossless", "--codec", "direct", "-o", "result.npy")
        expected = np.load(io.BytesIO(body))
        assert np.array_equal(np.load("result.npy"), expected, equal_nan=True), name


def test_output_goes_through_a_link_and_keeps_its_permissions(run, field_pair):
    Path("private.npy").touch(0o600)
    Path("link.npy").symlink_to("private.npy")
    run("try", "source.npy", "--lossless", "-o", "link.npy")
    assert np.array_equal(np.load("private.npy"), field_pair[0])
    assert Path("private.npy").stat().st_mode & 0o777 == 0o600


def test_a_trace_stays_out_of_json(attempt):
    words = ["try", "source.npy", "--lossless", "--trace"]
    assert "-> chunk 0" in attempt(*words).out
    _, out, err = attempt(*words, "--json")
    assert json.loads(out)["values"] == 18_000
    assert "-> chunk 0" in err


def test_every_keyword_has_a_flag():
    keywords = Keywords.__annotations__.keys() - {"progress"}
    assert keywords <= inspect.signature(sending.send).parameters.keys()


def test_the_bare_command_lists_the_others(run):
    assert {"send", "serve", "token"} < set(run().split())


def test_the_demo_meets_the_bounds_that_it_states(tmp_path):
    out = subprocess.check_output([*COMMAND, "demo"], cwd=tmp_path, text=True)
    rows = [line.rsplit(maxsplit=4) for line in out.split("\n\n")[1].splitlines()[1:]]
    table = {label: [float(cell.replace(",", "")) for cell in cells] for label, *cells in rows}
    assert "within 11.52 Pa" in out
    for label in ("sidecode, with side data", "sidecode, no side data", "JPEG XL", "SPERR", "SZ3"):
        assert table[label][2] <= 11.52
    sizes = {label: cells[0] for label, cells in table.items()}
    assert (
        2 * sizes["sidecode, with side data"] < sizes["sidecode, no side data"] < sizes["JPEG XL"]
    )
    assert not list(tmp_path.iterdir())


def test_a_64_bit_fill_is_read_exactly(run, tmp_path):
    fill, paths = 2**62 + 7, [str(tmp_path / name) for name in ("in.npy", "out.npy")]
    np.save(paths[0], 2**62 + np.arange(100))
    run("try", paths[0], "--max-error", "40", "--fill", str(fill), "-o", paths[1])
    assert np.load(paths[1])[7] == fill
