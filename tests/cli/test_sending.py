"""What `send` and `try` add to the Python calls: sweeps, bounds by name, and resuming."""

import json

import numpy as np
import pytest

import sidecode
from sidecode.sender import Sender
from sidecode.sweeps import BOUNDS


def test_try_with_no_target_sweeps_the_bounds(run, tmp_path, field_pair):
    for name, values in zip(("source", "side"), field_pair, strict=True):
        np.save(name, values[:50, :60])
    points = json.loads(run("try", "source.npy", "side.npy", "--json", "--plot", "sweep.svg"))
    assert [point["bound"] for point in points] == list(BOUNDS)
    sizes = [point["alone"]["uplink_bytes"] for point in points]
    assert sizes == sorted(sizes)
    assert points[-1]["with_side"]["uplink_bytes"] < sizes[-1]
    assert points[-1]["with_side"]["max_error"] <= 1e-4 * np.ptp(field_pair[0][:50, :60])
    assert "with the side data" in (tmp_path / "sweep.svg").read_text()


def test_a_sweep_needs_no_side(run):
    head, *rows = run("try", "source.npy").splitlines()
    assert head.split()[0] == "bound"
    assert [row.split()[0] for row in rows] == list(BOUNDS)


def test_a_sweep_names_a_side_that_matches_nothing(run, tmp_path):
    for year in (2019, 2024):
        (tmp_path / f"{year}.csv").write_text(f"day,x\n{year}-01-01,1.5\n{year}-01-02,2.5\n")
    assert "2019.csv is missing, or matches nothing" in run("try", "2024.csv", "2019.csv")
    points = json.loads(run("try", "2024.csv", "2019.csv", "--json"))
    assert points[0]["with_side"]["unused_sides"] == ["2019.csv"]


def test_a_bare_bound_holds_for_the_variables_without_one(run, field_pair):
    np.savez("both", a=field_pair[0], b=field_pair[1])
    run("try", "both.npz", "--max-error", "0.5", "--max-error", "b=0.001%", "-o", "out.npz")
    with np.load("out.npz") as result:
        assert 0.1 < np.abs(result["a"] - field_pair[0]).max() <= 0.5
        assert np.abs(result["b"] - field_pair[1]).max() <= 1e-5 * np.ptp(field_pair[1])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("try source.npy --max-error much", "'much' is not a number"),
        ("try source.npy --rmse 1 --rmse 2", "given once"),
        ("try source.npy --max-error a=1", "this is a plain array"),
        ("try source.npy -o out.npy", "needs a target"),
        ("try source.npy --plot sweep.txt", ".png"),
        ("try source.npy --lossless --plot sweep.png", "give no target"),
        ("send source.npy --lossless --append", "needs --as"),
        ("send source.npy --lossless --at 3", "go with --append"),
    ],
)
def test_flags_that_do_not_fit_are_refused(refusal, words, cause):
    assert cause in refusal(*words.split())


def test_a_send_that_was_interrupted_resumes_when_typed_again(
    run, attempt, served, admin, small_chunks, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    values = np.random.default_rng(0).normal(size=40_000)
    np.save("large", values)
    words = ("send", "large.npy", "--lossless", "--as", "large", "--json")
    receive = Sender.receive

    def interrupted(sender, reply):
        if sender.chunks_stored == 8:
            raise KeyboardInterrupt
        return receive(sender, reply)

    with monkeypatch.context() as patch:
        patch.setattr(Sender, "receive", interrupted)
        assert attempt(*words).status == 130
    assert json.loads(run(*words))["uplink_bytes"] < 0.15 * values.nbytes
    assert np.array_equal(admin.get("large"), values)

    admin.remove("large")  # The ticket has gone, so this is a new transfer.
    assert json.loads(run(*words))["uplink_bytes"] > 0.8 * values.nbytes


def test_the_shell_completes_commands(attempt, monkeypatch):
    for name, value in {
        "_SIDECODE_COMPLETE": "complete_bash",
        "COMP_WORDS": "sidecode se",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert sorted(attempt().out.split()) == ["send", "serve"]


def test_a_token_never_leaves_in_a_broken_header(served):
    with pytest.raises(sidecode.InputError, match="line break"):
        sidecode.connect(served.address, token="abc\n")
