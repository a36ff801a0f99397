"""Values and meanings that a later batch must not change."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sidecode
from sidecode_core.dataset import Variable
from sidecode_core.dataset.joining import concatenate_variable


@pytest.mark.parametrize("keywords", [{"max_error": 3.5}, {"rmse": 3.5}])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_repeated_extremes_of_each_small_batch_are_exact(rng, keywords, dtype):
    batches = [np.array([-60, 101.3, 60], dtype)]
    for _ in range(30):
        low, high = np.sort(rng.uniform(-50, 100, 2))
        batch = [low, low, high, high, *rng.uniform(low, high, 4)]
        batches += [rng.permutation(batch).astype(dtype), rng.uniform(-60, 101, 3).astype(dtype)]
    with sidecode.trial_stream(**keywords) as stream:
        for batch in batches:
            stream.extend(batch)
    results = np.split(stream.result, np.cumsum([len(batch) for batch in batches])[:-1])
    for batch, result in zip(batches[1::2], results[1::2], strict=True):
        is_extreme = (batch == batch.min()) | (batch == batch.max())
        np.testing.assert_array_equal(result[is_extreme], batch[is_extreme])
    assert (stream.result.min(), stream.result.max()) == (batches[0].min(), batches[0].max())


def make_field(times, time_units="days since 2024-01-01", **attrs):
    time = ("time", np.asarray(times), {"units": time_units})
    return xr.Dataset({"v": ("time", np.ones(len(times)), attrs)}, {"time": time})


@pytest.mark.parametrize("key", ["Units", "unit", "UNITS", "ScaleFactor", "Offset", "Valid_Max"])
def test_semantic_attribute_may_not_change_in_any_spelling(key):
    with sidecode.trial_stream(lossless=True) as stream:
        stream.send(make_field([0], **{key: 2}, comment="a"))
        with pytest.raises(sidecode.InputError, match=f"differs in its {key}"):
            stream.send(make_field([1], **{key: 3}, comment="a"))
        stream.send(make_field([2], **{key: 2}, comment="b"))
    assert stream.stored == 2


def test_value_equal_to_the_null_fill_does_not_become_missing():
    values = np.array([5, 2**63, 2**63 + 9], np.uint64)
    with sidecode.trial_stream(lossless=True) as stream:
        stream.send(pd.DataFrame({"v": 0.5, "c": values}))
        with pytest.raises(sidecode.InputError, match="marks a missing value"):
            stream.send(pd.DataFrame({"v": [0.5], "c": [np.nan]}))
    np.testing.assert_array_equal(stream.result["c"], values)


@pytest.mark.parametrize(
    ("origin", "seconds"), [("1900-01-01", [1.5, 2.25]), ("2023-12-31", [0.1, 0.2])]
)
@pytest.mark.parametrize("time_attrs", [{}, {"_FillValue": np.nan}])
def test_fractional_times_keep_their_instant(origin, seconds, time_attrs):
    with sidecode.trial_stream(lossless=True) as stream:
        for times, units in ([0, 0.5], f"days since {origin}"), (seconds, "s since 2024-01-01"):
            field = make_field(times, units)
            field["time"].attrs.update(time_attrs)
            stream.send(field)
    expected = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    np.testing.assert_array_equal(stream.result["time"].values[2:], expected.values)


def test_fill_option_holds_only_if_every_batch_has_it():
    parts = [Variable("v", ("row",), form=form) for form in ({"fill_option": -5}, {})]
    assert concatenate_variable([parts[0]] * 2, 0, False).form == {"fill_option": -5}
    assert concatenate_variable(parts, 0, False).form == {}
