"""A value that was present never comes back as what its variable declares missing."""

import numpy as np
import pandas as pd
import pytest

import sidecode
from sidecode_core.dataset import Dataset, Labels, Variable
from sidecode_core.marks import Marks

CODECS = {
    "rounding": {"max_error": 3.3, "front_end": "rounding"},
    "wavelet": {"max_error": 3.3, "front_end": "wavelet"},
    "rmse": {"rmse": 0.9},
    "shaped": {"rmse": 0.9, "codec": "polar"},
    "race": {"rmse": 0.9, "codec": "race"},
}


def described(values, **attrs):
    return Dataset([values], Labels([Variable("x", ("",) * values.ndim, attrs=attrs)]))


def sent(values, attrs, **keywords):
    result, report = sidecode.trial(described(values, **attrs), **keywords)
    return result.arrays[0], report


@pytest.mark.parametrize("codec", CODECS)
def test_values_keep_their_side_of_the_valid_range(codec):
    humidity = np.random.default_rng(0).uniform(0, 100, (130, 130)).astype(np.float32)
    humidity[0, :3] = 0, 100, 100.5
    result, report = sent(humidity, {"valid_range": np.float32([0, 100])}, **CODECS[codec])
    assert np.array_equal((result < 0) | (result > 100), humidity > 100)
    assert report.rmse > 0.1
    assert report.max_error <= 3.3 if "max_error" in CODECS[codec] else report.rmse <= 0.92


@pytest.mark.parametrize("codec", CODECS)
def test_every_fill_is_kept_and_no_other_value_becomes_one(codec):
    values = np.random.default_rng(0).integers(0, 99, (40, 40), np.int16)
    attrs = {"_FillValue": 21, "missing_value": [42, 43]}
    result, _ = sent(values, attrs, fill=70, **CODECS[codec])
    for fill in (21, 42, 43, 70):
        assert np.array_equal(result == fill, values == fill)


def test_a_feed_keeps_to_the_valid_range():
    rain = np.random.default_rng(0).uniform(0.3, 9, (4, 50))
    with sidecode.trial_stream(max_error=0.5) as stream:
        stream.extend(described(rain, valid_min=0.3))
        assert stream.server.stored().arrays[0].min() >= 0.3


def test_noise_does_not_land_on_a_fill():
    result, _ = sent(np.full(900, 8.125, np.float16), {}, noise=0.1, fill=8)
    assert not (result == 8).any()
    assert result.astype(float).std() == pytest.approx(0.1, rel=0.1)


def test_a_race_does_not_round_an_integer_to_a_fill():
    counts = np.random.default_rng(0).integers(1, 4, 20_000, np.int16)
    result, report = sidecode.trial(counts, rmse=0.06, codec="race", fill=0)
    assert result.all()
    assert report.rmse <= 0.06


@pytest.mark.parametrize("mode", [{"fuse": True}, {"feedback": "none", "bins": 2}])
def test_misleading_side_data_makes_no_value_missing(mode):
    rain = np.random.default_rng(0).uniform(1, 3, 60)
    rain[:2] = -9, np.nan
    options = {"noise": 0.1, "model": "gaussian:99,1e-9", "candidates": 4096, "seed": 1, **mode}
    free, _ = sent(rain, {"_FillValue": -9}, side=np.full(60, -1.0), **options)
    kept, _ = sent(rain, {"valid_min": 0.7}, side=np.full(60, -1.0), **options)
    assert free[2:].min() < 0.7
    assert np.array_equal(kept, [-9, np.nan, *free[2:].clip(0.7)], equal_nan=True)


def test_a_fused_value_does_not_land_on_a_fill():
    values = np.random.default_rng(0).uniform(7, 9, 50).astype(np.float16)
    options = {"noise": 0.1, "fuse": True, "model": "gaussian:1e6,1e-9", "seed": 1}
    free, _ = sidecode.trial(values, np.full(50, 8.0), **options)
    kept, _ = sidecode.trial(values, np.full(50, 8.0), fill=8, **options)
    assert (free == 8).any()
    assert np.array_equal(kept, np.where(free == 8, 8 - 2**-8, free))


@pytest.mark.parametrize(
    ("marks", "dtype", "values", "wanted"),
    [
        (Marks((0, 1, 100), 0, 100.5), "u1", [0, 1, 7, 100, 255], [2, 2, 7, 99, 99]),
        (Marks((2**64 - 1,), -5), "u8", [0, 2**64 - 1], [0, 2**64 - 2]),
        (Marks((-128.0, 0.5)), "i1", [-128, 0], [-127, 0]),
        (Marks((0,), 0, 1e9), "f2", [-1, 0, 65504], [2**-24, 2**-24, 65504]),
    ],
)
def test_the_next_value_that_is_not_missing(marks, dtype, values, wanted):
    assert marks.avoided_by(np.array(values, dtype)).tolist() == wanted


def test_noise_that_leaves_the_valid_range_is_refused():
    with pytest.raises(sidecode.InputError, match="valid range, 0 to inf"):
        sent(np.linspace(0, 1, 99), {"valid_min": 0}, noise=1)


@pytest.mark.parametrize(
    ("attrs", "marks"),
    [
        ({"valid_max": 5, "_FillValue": np.nan}, Marks(high=5)),
        ({"valid_range": [-9, 9], "scale_factor": 0.5}, Marks((), -9, 9)),
        ({"valid_range": [1.0, 9.0], "scale_factor": -0.5, "add_offset": 1}, Marks((), -16, 0)),
        ({"valid_min": 0.0, "scale_factor": 0.5, "add_offset": 1}, Marks(low=-2)),
        ({"valid_range": [9, np.nan], "missing_value": "none"}, Marks()),
    ],
)
def test_marks_are_in_stored_units(attrs, marks):
    assert Variable("x", (), attrs=attrs).marks == marks


def test_a_fill_found_in_one_column_holds_for_all():
    table = pd.DataFrame(np.random.default_rng(0).uniform(0, (1, 99), (500, 2)), columns=["a", "b"])
    table[::9] = -200
    result, report = sidecode.trial(table, max_error="1%")
    assert (result[::9] == -200).all(axis=None)
    assert report.max_error <= 0.99


def test_a_bound_of_zero_keeps_one_variable_exact():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 2)), columns=["a", "b"])
    result, _ = sidecode.trial(table, max_error={"a": 0, "b": 0.1})
    assert result.a.equals(table.a)
    assert not result.b.equals(table.b)
