"""`fit`, and the commands that keep models on a server."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

QUICKLY = ("--effort", "0.02", "-o", "model")


@pytest.mark.usefixtures("served")
def test_a_table_is_fitted_and_its_model_put_used_listed_and_removed(run, refusal):
    random = np.random.default_rng(0)
    times = pd.date_range("2020", periods=4000, freq="h", name="time")
    side = pd.DataFrame({"wind": random.normal(size=4000)}, times)
    noise = 0.05 * random.normal(size=(2, 4000))
    source = pd.DataFrame({"power": side.wind**2 + noise[0], "gust": side.wind + noise[1]})
    side.iloc[::-1].to_csv("side.csv")
    source.to_csv("source.csv")

    closing = run("fit", "source.csv", "side.csv", "--max-error", "0.01", *QUICKLY).splitlines()
    assert closing[1].split()[:3] == ["max_error", "0.01", "1,000"]
    assert closing[-1].startswith("Wrote model, which ")

    run("model", "put", "model", "--as", "turbine")
    assert "exists" in refusal("model", "put", "model", "--as", "turbine")
    assert run("model", "ls").splitlines()[1].split()[:2] == ["turbine", "mixture"]
    run("put", "side.csv", "--as", "side")
    send = ("send", "source.csv", "--side", "side", "--max-error", "0.01", "--json")
    default, aided = (json.loads(run(*send, *more)) for more in ((), ("--model", "turbine")))
    assert aided["uplink_bytes"] < 0.85 * default["uplink_bytes"]
    assert "2 variables, and 1" in refusal(*send, "--model", "turbine", "--column", "gust")
    run("model", "rm", "turbine")
    assert json.loads(run("model", "ls", "--json")) == []
    assert "malformed model file" in refusal("model", "put", "side.csv", "--as", "table")


def test_with_no_target_each_bound_is_measured(run):
    report = json.loads(run("fit", "source.npy", "side.npy", "--json", *QUICKLY))
    bounds = [each["target"].split()[1] for each in report["held_back"]]
    assert (bounds, report["bytes"]) == (["1%", "0.3%", "0.1%"], Path("model").stat().st_size)
    run("try", "source.npy", "side.npy", "--lossless", "--model", "model")


def test_a_ratio_is_fitted_on_rows(run):
    random = np.random.default_rng(0)
    side = random.normal(size=(800, 3, 2))
    np.save("wide", side)
    np.save("rows", side.mean(1) + 0.05 * random.normal(size=(800, 2)))
    fit = ("fit", "rows.npy", "wide.npy", "--kind", "ratio", "--noise", "0.1", "-o", "model")
    assert json.loads(run(*fit, "--effort", "0.1", "--json"))["saving"] > 0.1


def test_a_failed_fit_writes_nothing(refusal):
    before = Path("side.npy").read_bytes()
    assert "is an input" in refusal("fit", "source.npy", "side.npy", "-o", "side.npy")
    assert "missing" in refusal("fit", "source.npy", "side.npy", "-o", "missing/model")
    assert "positive" in refusal("fit", "source.npy", "side.npy", "--rmse", "-1", *QUICKLY)
    assert "cannot write" not in refusal("fit", "source.npy", "side.npy", "--kind", "x", *QUICKLY)
    assert Path("side.npy").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["side.npy", "source.npy"]
