"""Which part of a side array is shown beside an array."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def beside(admin, web):
    def ask(values, side, variable=0, **more):
        admin.put("own", values)
        admin.put("side", side)
        query = {"name": "own", "side": "side", "variable": variable, "size": 16}
        return web.get("/dashboard/side", params=query | more)

    return ask


def test_a_side_that_runs_ahead_is_shown_at_the_feeds_last_frame(beside):
    side = np.arange(60.0).reshape(10, 2, 3)
    view = beside(np.zeros((4, 2, 3)), side, appended=True).json()
    assert (view["matched"], view["values"]) == (True, side[3].tolist())


def test_tables_meet_by_time_and_by_name(beside):
    hours = pd.date_range("2024-01-01", periods=8, freq="h")
    side = pd.DataFrame({"wind": np.arange(8) + 0.5, "rain": np.arange(8) + 10.5}, hours)
    view = beside(side[["rain", "wind"]][2:5] * 2.5, side, variable=1).json()
    assert (view["matched"], view["values"]) == (True, [[2.5, 3.5, 4.5]])


def test_a_side_that_does_not_pair_is_shown_as_it_is(beside):
    view = beside(np.zeros((4, 3)), np.ones(2)).json()
    assert (view["matched"], view["values"]) == (False, [[1, 1]])


def test_a_variable_that_is_not_there_is_refused(beside):
    assert beside(np.ones(2), np.ones(2), variable=1).status_code == 422


def test_only_an_admin_may_look(server, web):
    sender = {"Authorization": f"Bearer {server.token('sender', writes=['*'], sides=['*'])}"}
    for path in ("/dashboard/side?name=a&side=b&variable=0&size=2", "/dashboard/caller"):
        assert [web.get(path, headers=it).status_code for it in ({}, sender)] == [401, 403]
