"""The work of a transfer is linear in the number of variables and of rows."""

import cProfile
import pstats

import numpy as np
import pandas as pd
import pytest

import sidecode

MAX_GROWTH = 11  # For 10 times the input. Call counts have none of the noise of a timer.


def count_calls(row_count, column_count, has_side, options):
    values = np.random.default_rng(0).normal(size=(row_count, column_count))
    table = pd.DataFrame(values).add_prefix("v")
    table.insert(0, "time", pd.date_range("2024-01-01", periods=row_count, freq="min"))
    profile = cProfile.Profile()
    profile.runcall(sidecode.trial, table, table if has_side else None, **options(table))
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    ("has_side", "options"),
    [
        (False, lambda table: {"max_error": 0.05}),
        (False, lambda table: {"max_error": dict.fromkeys(table.columns[1:], "1%")}),
        (False, lambda table: {"lossless": True, "columns": list(table)}),
        (True, lambda table: {"max_error": 0.05}),
    ],
    ids=["blanket", "named figures", "named columns", "side data"],
)
def test_call_count_is_linear_in_the_variable_count(has_side, options):
    _, small, large = (count_calls(20, count, has_side, options) for count in (3, 30, 300))
    assert large <= MAX_GROWTH * small


def test_call_count_is_at_most_linear_in_the_row_count():
    _, small, large = (
        count_calls(count, 3, False, lambda table: {"max_error": "1%"})
        for count in (2000, 2000, 20_000)
    )
    assert large <= MAX_GROWTH * small
