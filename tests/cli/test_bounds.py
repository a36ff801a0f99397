"""The command's summary lists each variable's bound."""

import json
import re

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def write_table(attempt):
    rng = np.random.default_rng(0)
    columns = {
        "time": pd.date_range("2024-01-01", periods=500, freq="h"),
        "temp": rng.normal(size=500),
        "wind": rng.normal(size=500),
        "count": rng.integers(0, 5000, 500),
    }
    pd.DataFrame(columns).to_csv("table.csv", index=False)


def test_summary_lists_bounds_and_points_to_lossy_integers(run):
    summary = run("try", "table.csv", "--max-error", "20", "--max-error", "temp=0.5")
    rows = [re.split(r"  +", line) for line in summary.splitlines()]
    assert rows[-4:] == [
        ["time", "exact (time)"],
        ["temp", "max error 0.5"],
        ["wind", "max error 20"],
        ["count", "exact (integer)"],
    ]
    assert "--lossy-integers" in summary
    assert "--lossy-integers" not in run("try", "table.csv", "--max-error", "0.5")


@pytest.mark.parametrize("command", [["try"], ["send"], ["send", "--append", "--as", "feed"]])
@pytest.mark.parametrize("flags", [["--lossy-integers"], ["--column", "count", "--column", "temp"]])
def test_json_lists_the_bound_of_an_included_integer(run, served, command, flags):
    report = json.loads(run(*command, "table.csv", "--max-error", "20", "--json", *flags))
    assert report["variables"][-1] == {
        "name": "count",
        "target": "max_error",
        "bound": 20,
        "units": "",
        "role": "measurement",
    }
