"""Undeclared sentinels are exact, and do not stretch the range behind a relative bound."""

import numpy as np
import pytest
import xarray as xr

import sidecode
from sidecode_core import gaps, limits
from sidecode_server.conversation import with_nan_gaps

SENTINELS = [
    ("f4", -999), ("f8", -999.9), ("f4", -9999), ("f4", 9999), ("f4", 1e20), ("f8", -1e30),
    ("f4", 9.969209968386869e36), ("f8", 3.3e33), ("f4", np.finfo("f4").min),
    ("f8", np.finfo("f8").max), ("f2", 65504), ("i2", -32768), ("i2", 32767), ("u2", 65535),
    ("i4", -2147483647), ("i8", 2**63 - 1),
]  # fmt: skip


@pytest.mark.parametrize(("dtype", "sentinel"), SENTINELS)
@pytest.mark.parametrize("size", [3, 5000])
def test_single_sentinel_is_exact_and_outside_the_range(dtype, sentinel, size):
    source = np.random.default_rng(0).uniform(0, 8000, size).astype(dtype)
    source[1] = sentinel
    result, report = sidecode.trial(source, max_error="0.1%")
    assert result[1] == source[1]
    assert report.detected_fills == (source[1],)
    measurements = np.delete(source, 1).astype(float)
    assert np.abs(np.delete(result, 1) - measurements).max() <= 0.001 * np.ptp(measurements)


def test_several_sentinels_at_one_end_leave_zeros_exact():
    y, x = np.mgrid[:80, :80]
    source = (1e5 * np.maximum(np.sin(x / 7) * np.cos(y / 9), 0) ** 3).astype("f4")
    source[40, 40:43] = -999, -999.9, -9999
    result, _ = sidecode.trial(source, max_error=500, front_end="wavelet")
    assert (result[source <= 0] == source[source <= 0]).all()
    assert result[source > 0].min() >= 0


@pytest.mark.parametrize(
    ("values", "dtype", "expected_range"),
    [
        ([20, 186, 255], "u1", (20, 186)),
        ([0, 1, 254, 255], "u1", (0, 255)),
        ([0, 20_000, 30_000], "u2", (20_000, 30_000)),
        ([0, 20_000, 30_000], "i2", (0, 30_000)),
        ([-128, -120, 5], "i1", (-120, 5)),
        ([-999, 20.5], "f4", (20.5, 20.5)),
        ([1e20, 1e20], "f4", None),
        ([-7.7e35, -7.7e35], "f4", None),
        ([np.nan], "f8", None),
    ],
)
def test_valid_range_excludes_sentinels(values, dtype, expected_range):
    assert gaps.compute_valid_range(np.array(values, dtype)) == expected_range


def make_saturated_field(maximum, dtype):
    y, x = np.mgrid[:60, :60]
    return (maximum * np.clip(0.5 + np.sin(x / 7) * np.cos(y / 9), 0, 1)).astype(dtype)


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize(
    ("dtype", "maximum", "sentinels"),
    [
        ("f4", 200, [-99]), ("f4", 200, [-99.9]), ("u1", 200, [255]), ("u1", 254, [255]),
        ("i1", 100, [127]), ("f4", 200, [-7999]), ("f8", 200, [-888, -777, 32766]),
        ("f4", 200, [-9999, -8000, -999]), ("f4", 2000, [-7999, -999]), ("f8", -998.4, [-999]),
    ],
)  # fmt: skip
def test_sentinel_is_neither_a_limit_nor_in_the_range(dtype, maximum, sentinels, count):
    source = make_saturated_field(maximum, dtype)
    is_sentinel = np.arange(source.size).reshape(source.shape) < count * len(sentinels)
    source[is_sentinel] = np.repeat(sentinels, count)
    result, report = sidecode.trial(source, max_error="2%", front_end="wavelet")
    assert report.variables[0].bound == pytest.approx(0.02 * abs(maximum))
    is_exact = is_sentinel | (source == 0) | (source == maximum)
    assert (result[is_exact] == source[is_exact]).all()
    measurements = result[~is_sentinel]
    assert [measurements.min(), measurements.max()] == sorted([0, maximum])


@pytest.mark.parametrize("size", [4, 300, 20_000])
@pytest.mark.parametrize("sentinel", [-32766, -1e6, -99999.999, -9998, 7999, -327.68, 0])
def test_unconventional_sentinel_does_not_stretch_the_range(sentinel, size):
    values = np.append(np.linspace(270, 290, size), sentinel)
    assert gaps.compute_valid_range(values) == (270, 290)


def test_unconventional_sentinel_does_not_stretch_the_range_of_several_chunks(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_VALUES", 4096)
    source = np.insert(np.linspace(250, 310, 10_000), 5000, -6999)
    result, report = sidecode.trial(source, max_error="1%")
    assert (report.variables[0].bound, result[5000]) == (pytest.approx(0.6), -6999)


@pytest.mark.parametrize(("scale", "offset"), [(0.01, 0), (np.float32(0.1), 500), (-0.5, 0)])
def test_sentinel_in_physical_units_is_detected(scale, offset):
    physical = np.append(np.linspace(0, 2000, 401), -999)
    stored = ((physical - offset) / scale).round().astype("i4")
    source = xr.DataArray(stored, attrs={"scale_factor": scale, "add_offset": offset})
    result, report = sidecode.trial(source, max_error="1%")
    assert report.variables[0].bound == pytest.approx(20)
    assert report.detected_fills == (stored[-1],)
    assert result[-1] == stored[-1]


@pytest.mark.parametrize("outlier", [9e6, 99_999])
def test_noise_covers_outliers_that_could_be_measurements(outlier):
    source = np.random.default_rng(2).uniform(2e4, 9e4, 300)
    source[:3] = outlier, outlier, -999
    result, _ = sidecode.trial(source, noise=1000, seed=1)
    assert (result == source).tolist() == (source == -999).tolist()


@pytest.mark.parametrize(("extreme", "is_missing"), [(255, False), (-99, False), (-999, True)])
def test_side_keeps_an_extreme_that_may_be_a_measurement(extreme, is_missing):
    side = np.append(np.arange(1000) % 200, [extreme] * 50).astype(np.float32)
    assert np.isnan(with_nan_gaps(side)[-50:]).tolist() == [is_missing] * 50
