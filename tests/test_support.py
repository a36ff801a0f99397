"""Side arrays that are longer than the source, or missing."""

import numpy as np
import pytest

import sidecode
from sidecode_server import picked_rows
from sidecode_server.picked_rows import PickedRows


@pytest.fixture
def side():
    return np.random.default_rng(0).normal(size=(900, 40)).astype(np.float32)


@pytest.mark.parametrize("rows", [np.arange(300, 400), np.arange(100) * 601 % 900])
def test_a_send_says_which_side_rows_are_its_own(side, rows):
    source = side[rows] + np.random.default_rng(1).normal(0, 0.01, (100, 40)).astype(np.float32)
    _, paired = sidecode.trial(source, side, max_error=0.01, rows=rows)
    _, wrong = sidecode.trial(source, side, max_error=0.01, rows=0)
    assert paired.uplink_bytes < 0.6 * wrong.uplink_bytes
    assert max(paired.max_error, wrong.max_error) <= 0.01


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (898, "has 900 rows, and no row 900"),
        ([5, 1000, 7], "no row 1,000"),
        ([1, 2], "a side row for each"),
        ([1, -2, 3], "a side row for each"),
        (0.5, "the first side row"),
    ],
)
def test_rows_that_the_side_lacks_are_refused(side, rows, cause):
    with pytest.raises(sidecode.InputError, match=cause):
        sidecode.trial(side[:3], side, lossless=True, rows=rows)


def test_picked_rows_are_those_of_indexing(side, monkeypatch):
    monkeypatch.setattr(picked_rows, "_READ_VALUES", 500)
    rng = np.random.default_rng(2)
    for count in (0, 1, 7, 2000):
        rows, box = rng.integers(0, 900, count), (slice(count // 3, count), slice(3, 20))
        assert np.array_equal(PickedRows(side, rows)[box], side[rows][box])


def test_an_optional_side_may_be_missing_and_is_then_reported(link, admin, side):
    admin.put("here", side)
    report = link.send(side, "here", optional_side=["late"], lossless=True)
    assert report.unused_sides == ("late",)
    assert link.send(side, optional_side="here", lossless=True).unused_sides == ()
    with pytest.raises(sidecode.UnknownNameError, match="'late'"):
        link.send(side, "late", optional_side="here", lossless=True)


def test_predictions_need_a_model(side):
    with pytest.raises(sidecode.InputError, match="predict needs a model"):
        sidecode.trial(side, side, lossless=True, predict=True)
