"""In doubt, exact: which variables a blanket target applies to, in `send` and in feeds."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sidecode
from sidecode import files
from sidecode.arrays import as_dataset
from sidecode_core.dataset import Dataset, Labels, Variable

ROW_COUNT = 240
RNG = np.random.default_rng(0)
ROWS = np.arange(ROW_COUNT)
HOURS = pd.date_range("2023-12-27", periods=ROW_COUNT, freq="h")
SHUFFLED = RNG.permutation(ROW_COUNT)
MEASURED = RNG.normal(500, 100, ROW_COUNT)
COUNTS = RNG.integers(0, 5000, ROW_COUNT)

EXACT_COLUMNS = {
    "Year": MEASURED,
    "time (s)": MEASURED,
    "stationId": MEASURED,
    "lat": MEASURED,
    "TA_QC": MEASURED,
    "POS_DOY": MEASURED,
    **dict.fromkeys(["Latitude (deg N)", "dec_lat_va", "latitude_wgs84", "Easting (m)"], MEASURED),
    **dict.fromkeys(["Time (CET)", "arrival_time", "Time_2", "Hour (0-23)"], MEASURED),
    "p [degrees_east]": MEASURED,
    **dict.fromkeys(["Year1", "userid", "fips"], COUNTS.astype(float)),
    "station": COUNTS.astype(float),
    "HrMn": (HOURS.hour * 100 + RNG.integers(0, 60, ROW_COUNT)).to_numpy(),
    "t": 1.7e9 + RNG.random(ROW_COUNT) * 1e6,
    "unix_milliseconds": 1.7e12 + RNG.random(ROW_COUNT).cumsum(),
    "rising_seconds": 1.7e9 + RNG.random(ROW_COUNT).cumsum(),
    "digits": HOURS.strftime("%Y%m%d%H").astype(int).to_numpy()[SHUFFLED],
    "even_axis": ROWS * 0.25,
    "axis_with_missing_rows": np.delete(np.arange(ROW_COUNT + 3) * 0.25, [5, 6, 90]),
    "tiled_axis": np.tile([0.5, 2.0, 7.5, 30.0], ROW_COUNT // 4),
    "repeated_axis": np.repeat(np.arange(ROW_COUNT // 4) * 0.3, 4),
    "elapsed": RNG.random(ROW_COUNT).cumsum(),
    "counter": RNG.integers(1, 9, ROW_COUNT).cumsum(),
    "account": RNG.integers(10**15, 10**16, ROW_COUNT),
    "door_open": RNG.integers(0, 2, ROW_COUNT).astype(float),
    "grade": np.where(ROWS % 7, RNG.integers(0, 4, ROW_COUNT), np.nan),
}
MEASUREMENT_NAMES = [
    *("min", "mm", "sec", "hr", "dd", "TS", "T", "NO2", "temp_min", "response time"),
    *("sensor", "sensor_1", "day_7", "wave_number", "index"),
]


def send_whole(table, **options):
    return sidecode.trial(table, **options)


def send_as_feed(table, **options):
    with sidecode.trial_stream(**options) as stream:
        report = stream.extend(table)
    return stream.result, report


both_paths = pytest.mark.parametrize("send", [send_whole, send_as_feed])


def get_bounds(report):
    return {variable.name: variable.bound for variable in report.variables}


@both_paths
def test_times_coordinates_indices_and_flags_stay_exact(send):
    table = pd.DataFrame({**EXACT_COLUMNS, "temp": MEASURED})
    decoded, report = send(table, max_error=3, lossy_integers=True)
    pd.testing.assert_frame_equal(
        decoded.drop(columns="temp"), table.drop(columns="temp"), check_exact=True
    )
    assert 1 < (decoded.temp - table.temp).abs().max() <= 3
    assert get_bounds(report) == dict.fromkeys(EXACT_COLUMNS, 0) | {"temp": 3}


@both_paths
def test_ambiguous_name_is_no_evidence(send):
    table = pd.DataFrame(dict.fromkeys(MEASUREMENT_NAMES, MEASURED))
    decoded, report = send(table, max_error=3)
    assert get_bounds(report) == dict.fromkeys(MEASUREMENT_NAMES, 3)
    assert (decoded - table).abs().max().between(1, 3).all()


def test_abbreviation_is_a_time_part_only_beside_larger_parts():
    parts = {"YY": HOURS.year, "MM": HOURS.month, "DD": HOURS.day, "hh": HOURS.hour}
    minutes = RNG.integers(0, 60, ROW_COUNT).astype(float)
    _, report = sidecode.trial(pd.DataFrame({**parts, "mm": minutes, "x": MEASURED}), max_error=3)
    assert get_bounds(report) == dict.fromkeys([*parts, "mm"], 0) | {"x": 3}
    hourly = pd.DataFrame({"hour": HOURS.hour, "min": minutes, "max": minutes + 1, "mm": minutes})
    _, report = sidecode.trial(hourly, max_error=3)
    assert get_bounds(report) == {"hour": 0, "min": 3, "max": 3, "mm": 3}


@both_paths
@pytest.mark.parametrize(
    ("options", "expected_bound"),
    [
        ({"max_error": 20}, 0),
        ({"max_error": 20, "lossy_integers": True}, 20),
        ({"max_error": 20, "columns": ["count", "temp"]}, 20),
        ({"max_error": {"count": 20}}, 20),
        ({"max_error": {None: 20, "temp": 1}}, 0),
    ],
)
def test_integers_without_units_are_exact_unless_included(send, options, expected_bound):
    table = pd.DataFrame({"count": COUNTS, "temp": MEASURED})
    decoded, report = send(table, **options)
    assert get_bounds(report)["count"] == expected_bound
    assert expected_bound / 2 <= (decoded["count"] - table["count"]).abs().max() <= expected_bound
    assert (report.lossy_integers_saving > 0) == (expected_bound == 0)


def test_integer_is_bounded_as_the_only_numeric_variable():
    table = pd.DataFrame({"time": HOURS, "site": "A", "count": COUNTS})
    assert get_bounds(sidecode.trial(table, max_error=20)[1])["count"] == 20


def test_attributes_decide_and_bounds_are_reported_in_physical_units():
    counts = COUNTS.reshape(12, 20).astype(np.int16)
    attributes = {
        "packed": {"scale_factor": 0.01, "units": "K"},
        "height": {"units": "m"},
        "unitless": {"units": "1"},
        "classes": {"units": "m", "flag_masks": [1, 2]},
        "observed": {"units": "seconds since 2000-01-01"},
        "north": {"units": "degrees_north"},
    }
    fields = xr.Dataset({name: (("y", "x"), counts, attrs) for name, attrs in attributes.items()})
    fields["land"] = ("y", "x"), (counts > 2500).astype(np.float32)
    decoded, report = sidecode.trial(fields, max_error="1%")
    stored_bound = 0.01 * np.ptp(counts)
    expected = dict.fromkeys(fields, 0) | {"packed": stored_bound / 100, "height": stored_bound}
    assert get_bounds(report) == pytest.approx(expected)
    assert report.variables[0].units == "K"
    for name, bound in expected.items():
        assert np.array_equal(decoded[name], fields[name]) == (bound == 0)


def test_named_figure_overrides_evidence_but_column_selection_does_not():
    table = pd.DataFrame({"lat": MEASURED, "station_id": COUNTS, "temp": MEASURED})
    decoded, report = sidecode.trial(table, max_error={"lat": 3})
    assert get_bounds(report) == {"lat": 3, "station_id": 0, "temp": 0}
    assert 1 < (decoded.lat - table.lat).abs().max() <= 3
    _, report = sidecode.trial(table, max_error=3, columns=list(table))
    assert get_bounds(report) == {"lat": 0, "station_id": 0, "temp": 3}


def test_short_batch_is_no_evidence_but_keeps_what_earlier_batches_showed():
    with sidecode.trial_stream(max_error=0.4) as stream:
        report = stream.extend(pd.DataFrame({"a": [0.0, 1.0, 0.0], "b": [1.0, 2.0, 3.0]}))
        assert get_bounds(report) == {"a": 0.4, "b": 0.4}
        stream.extend(pd.DataFrame({"a": EXACT_COLUMNS["door_open"], "b": MEASURED}))
        report = stream.extend(pd.DataFrame({"a": [1.0], "b": [7.5]}))
        assert get_bounds(report) == {"a": 0, "b": 0.4}


def test_exact_integers_gain_from_side_data():
    counts = RNG.integers(0, 5000, 4000)
    table = pd.DataFrame({"count": counts, "temp": np.resize(MEASURED, 4000)})
    decoded, report = sidecode.trial(table, table, max_error=20)
    assert np.array_equal(decoded["count"], counts)
    assert report.uplink_bytes < sidecode.trial(table, max_error=20)[1].uplink_bytes / 3


@pytest.mark.parametrize("sentinel", [-9999.0, 1e20, -7e6])
def test_relative_bound_ignores_a_sentinel_that_fills_a_chunk(monkeypatch, sentinel):
    monkeypatch.setattr("sidecode_core.limits.CHUNK_VALUES", 4096)
    values = RNG.normal(size=4 * 4096)
    values[:4096] = sentinel
    decoded, report = sidecode.trial(values, max_error="1%")
    assert report.variables[0].bound == pytest.approx(0.01 * np.ptp(values[4096:]))
    assert np.array_equal(decoded[:4096], values[:4096])


def test_times_and_axes_of_any_rank_stay_exact():
    rows, columns = np.mgrid[:12, :20]
    exact = {
        "scan": (("j", "i"), 1.7e9 + rows * 1.3 + columns * 0.01),
        "obs": (("n", "one"), 1.7e9 + RNG.random((ROW_COUNT, 1)).cumsum(0)),
        "east": (("j", "i"), columns * 0.37),
        "north": (("j", "i"), rows * 0.41),
        "geo": (("j", "i"), MEASURED.reshape(12, 20), {"long_name": "Latitude"}),
    }
    fields = xr.Dataset({**exact, "pressure": (("j", "i"), MEASURED.reshape(12, 20) * 3e6)})
    decoded, report = sidecode.trial(fields, max_error=3)
    assert get_bounds(report) == dict.fromkeys(exact, 0) | {"pressure": 3}
    xr.testing.assert_equal(decoded[list(exact)], fields[list(exact)])


def test_column_selection_overrules_only_weak_evidence():
    unix_times = RNG.uniform(7e8, 3e9, ROW_COUNT)
    table = pd.DataFrame({"revenue": unix_times, "created": unix_times, "qa_score": MEASURED})
    _, report = sidecode.trial(table, max_error=3, columns=list(table))
    assert get_bounds(report) == {"revenue": 3, "created": 0, "qa_score": 3}


def test_identifier_stays_exact_as_the_only_numeric_variable():
    table = pd.DataFrame({"site": "A", "userid": COUNTS})
    assert get_bounds(sidecode.trial(table, max_error=20)[1])["userid"] == 0


def test_floats_that_were_stored_as_integers_count_as_integers():
    variables = [Variable(name, ("x",), form={"is_integer": True}) for name in ("count", "scaled")]
    dataset = Dataset([np.where(ROWS % 7, COUNTS, np.nan), MEASURED], Labels(variables))
    assert get_bounds(sidecode.trial(dataset, max_error=20)[1]) == {"count": 0, "scaled": 20}


def test_fill_option_is_exported_as_a_missing_value(tmp_path):
    table = pd.DataFrame({"temp": np.where(ROWS % 7, MEASURED, -200)})
    decoded, _ = sidecode.trial(as_dataset(table), lossless=True, fill=-200)
    files.save(decoded, tmp_path / "output.npy")
    assert np.array_equal(np.isnan(np.load(tmp_path / "output.npy")).ravel(), ROWS % 7 == 0)
