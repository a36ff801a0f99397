"""Only what was asked for leaves the sender: `columns` and `noise`."""

import decimal

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sidecode
from sidecode import InputError, files
from sidecode.arrays import as_dataset

ROW_COUNT = 200
RNG = np.random.default_rng(0)
HOURS = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="h")
PRIVATE_COLUMNS = {
    "email": [f"p{index}@example.org" for index in range(ROW_COUNT)],
    "patient_id": np.arange(ROW_COUNT),
    "positive": RNG.integers(0, 2, ROW_COUNT),
    "birth_date": pd.to_datetime(RNG.integers(0, 15000, ROW_COUNT), unit="D"),
    "home_lat": RNG.uniform(50, 51, ROW_COUNT),
    "salary": RNG.normal(5e4, 1e4, ROW_COUNT),
}
TEMPERATURES = RNG.normal(size=ROW_COUNT)


def list_names(dataset):
    return [variable.name for variable in dataset.labels.variables]


@pytest.mark.parametrize(
    "locators",
    [
        {},
        {"time": HOURS},
        {"measured": HOURS},
        {"Date": HOURS.strftime("%Y-%m-%d"), "Time": HOURS.strftime("%H:%M")},
        {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour},
        {"t": 1.7e9 + 60 * np.arange(ROW_COUNT)},
        {"lat": TEMPERATURES, "lon": TEMPERATURES},
    ],
    ids=lambda locators: "-".join(locators),
)
@pytest.mark.parametrize("growing", [False, True])
def test_columns_sends_the_named_columns_and_their_locators(locators, growing):
    table = pd.DataFrame({**PRIVATE_COLUMNS, **locators, "temp": TEMPERATURES})
    assert list_names(as_dataset(table, ["temp"], growing)) == [*locators, "temp"]


def test_server_stores_only_the_named_columns_and_the_index(link, admin):
    table = pd.DataFrame({**PRIVATE_COLUMNS, "temp": TEMPERATURES}, HOURS.rename("at"))
    link.send(table, name="selected", columns=["email", "temp"], lossless=True)
    expected = table[["email", "temp"]]
    pd.testing.assert_frame_equal(admin.get("selected"), expected, check_freq=False)


def test_columns_sends_only_the_coordinates_of_the_named_field():
    fields = xr.Dataset(
        {
            "air": (("lat", "lon"), RNG.random((3, 4)), {"grid_mapping": "crs"}),
            "crs": ((), 0),
            "lat_bnds": (("lat", "end"), RNG.random((3, 2))),
            "wind": (("level", "lat"), RNG.random((2, 3))),
            "operator": ((), "A. Person"),
            "calibration": ((), 1.5),
        },
        {"lat": ("lat", [1, 2, 3], {"bounds": "lat_bnds"}), "lon": [1, 2, 3, 4], "level": [1, 2]},
    )
    tree = xr.DataTree.from_dict({"/": fields, "private": xr.Dataset(attrs={"owner": "x"})})
    dataset = as_dataset(tree, ["air"])
    assert set(list_names(dataset)) == {"air", "crs", "lat", "lat_bnds", "lon"}
    assert "private" not in dataset.labels.attrs


def test_noise_reaches_every_measurement_of_a_table_and_of_a_feed():
    salaries = RNG.lognormal(11, 0.1, ROW_COUNT)
    salaries[[3, 9]] = 9e6
    measured = {
        **dict.fromkeys(["min", "mm", "sensor", "label"], TEMPERATURES),
        "salary": salaries,
        "revenue": RNG.uniform(1e9, 2e9, ROW_COUNT),
        "rating": RNG.integers(1, 6, ROW_COUNT).astype(float),
    }
    table = pd.DataFrame({"step": np.arange(ROW_COUNT), **measured})
    with sidecode.trial_stream(noise=5.0) as stream:
        stream.extend(table)
    for decoded in (sidecode.trial(table, noise=5.0)[0], stream.result):
        assert decoded.step.equals(table.step)
        errors = (decoded - table)[list(measured)]
        assert (errors != 0).all(axis=None)
        assert errors.std().between(4, 6).all()


def test_noise_reaches_a_scalar_and_a_named_coordinate():
    fields = xr.Dataset({"air": ("x", TEMPERATURES), "mean": ((), 1.5)})
    assert sidecode.trial(fields, noise=1.0)[0]["mean"] != 1.5
    table = pd.DataFrame({"lat": TEMPERATURES, "temp": TEMPERATURES})
    decoded, _ = sidecode.trial(table, noise=1.0, columns=["lat", "temp"])
    assert (decoded != table).all(axis=None)


@pytest.mark.parametrize(
    ("other_column", "noise", "message"),
    [
        (RNG.integers(18, 90, ROW_COUNT), 1.0, "floats, not int64: convert 'other'"),
        (TEMPERATURES, {"temp": 1.0}, "no deviation for the measurement 'other'"),
        (np.full(ROW_COUNT, 3.5), "5%", "empty range: the values of 'other'"),
    ],
)
def test_noise_refuses_a_measurement_that_would_go_exactly(other_column, noise, message):
    with pytest.raises(InputError, match=message):
        sidecode.trial(pd.DataFrame({"temp": TEMPERATURES, "other": other_column}), noise=noise)


def test_noise_refuses_a_share_of_a_single_row_and_a_table_without_measurements():
    with (
        sidecode.trial_stream(noise="5%") as stream,
        pytest.raises(InputError, match="empty range"),
    ):
        stream.send(pd.DataFrame({"salary": [51234.5]}))
    with pytest.raises(InputError, match="noise applies to no variable"):
        sidecode.trial(pd.DataFrame({"lat": TEMPERATURES, "lon": TEMPERATURES}), noise=1.0)


@pytest.mark.parametrize(
    "other_columns",
    [
        {"birth_date": PRIVATE_COLUMNS["birth_date"].sort_values()},
        {"when": [f"secret {index}" for index in range(ROW_COUNT)], "day": "free text"},
        {"sales_to_date": np.sort(TEMPERATURES)},
        {"long": TEMPERATURES, "short": TEMPERATURES},
    ],
    ids=lambda columns: "-".join(columns),
)
@pytest.mark.parametrize("growing", [False, True])
def test_columns_omits_a_first_column_that_only_resembles_a_locator(other_columns, growing):
    table = pd.DataFrame({**other_columns, "temp": TEMPERATURES})
    assert list_names(as_dataset(table, ["temp"], growing)) == ["temp"]


@pytest.mark.parametrize("time_format", ["%d %B %Y %I:%M %p", "%a %b %d %Hh%M", "%d-%b-%y %H CET"])
def test_columns_sends_times_as_text_in_any_format(time_format):
    table = pd.DataFrame({"temp": TEMPERATURES, "when": HOURS.strftime(time_format)})
    assert list_names(as_dataset(table, ["temp"])) == ["temp", "when"]


def test_columns_takes_locators_from_the_nearest_enclosing_group(tmp_path):
    path = tmp_path / "groups.h5"
    with h5py.File(path, "w") as file:
        for group in ("", "a/", "b/"):
            file[f"{group}time"] = 1.7e9 + np.arange(ROW_COUNT)
        for name in ("lat", "lon", "a/lat", "a/lon", "a/alt", "b/alt", "a/v", "b/v"):
            file[name] = TEMPERATURES
        file["b/v"].attrs["coordinates"] = "alt"
    assert set(list_names(files.load(path, ["b/v"]))) == {"b/v", "b/time", "b/alt", "lat", "lon"}
    _, report = sidecode.trial(files.load(path), max_error=0.1)
    bounds = {variable.name: variable.bound for variable in report.variables}
    assert (bounds["a/alt"], bounds["b/alt"]) == (0.1, 0)


@pytest.mark.parametrize("options", [{"noise": 1.0}, {"columns": ["temp"], "lossless": True}])
def test_server_stores_no_footer_under_noise_or_columns(link, admin, options):
    table = pd.DataFrame({"temp": TEMPERATURES, "other": TEMPERATURES})
    table.attrs = {"title": "Mean 0.02", "footer": "Total 4.5 98765.25", "source": "logger"}
    link.send(table, name="notes", replace=True, **options)
    assert admin.get("notes").attrs == {"source": "logger"}


def test_server_stores_no_actual_range_under_noise(link, admin):
    attrs = {"units": "K", "actual_range": [TEMPERATURES.min(), TEMPERATURES.max()]}
    link.send(xr.Dataset({"air": ("x", TEMPERATURES, attrs)}), name="range", noise=1.0)
    assert admin.get("range").air.attrs == {"units": "K"}


def test_noise_reaches_fractions_under_the_name_of_a_code_and_skips_confirmed_labels():
    labels = {
        "time (s)": RNG.random(ROW_COUNT).cumsum(),
        "month": RNG.integers(1, 13, ROW_COUNT).astype(float),
        "created_at": RNG.uniform(1.7e9, 1.8e9, ROW_COUNT),
        "station_id": RNG.integers(1, 99, ROW_COUNT).astype(float),
        "zip": [str(code) for code in RNG.integers(10_000, 99_999, ROW_COUNT)],
        "Latitude (degrees)": 50 + TEMPERATURES,
    }
    measured = dict.fromkeys(["qa_score", "id_current", "flag_height"], TEMPERATURES)
    table = pd.DataFrame(labels | measured)
    decoded, _ = sidecode.trial(table, noise=1.0)
    pd.testing.assert_frame_equal(decoded[list(labels)], table[list(labels)], check_exact=True)
    assert (decoded[list(measured)] != table[list(measured)]).all(axis=None)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sales_to_date", np.sort(TEMPERATURES)),
        ("epoch_loss", TEMPERATURES),
        ("hour", TEMPERATURES),
        ("heat_lat", TEMPERATURES),
        ("upper_bounds", TEMPERATURES),
        ("revenue", np.sort(RNG.uniform(1e9, 3e9, ROW_COUNT))),
        ("salary", np.resize([30e3, 35e3, 40e3], ROW_COUNT)),
    ],
)
def test_noise_refuses_an_ambiguous_variable_until_the_caller_decides(name, values):
    table = pd.DataFrame({name: values, "temp": TEMPERATURES})
    with pytest.raises(InputError, match=f"'{name}' is ambiguous.*'{name}=0'"):
        sidecode.trial(table, noise=1.0)
    assert sidecode.trial(table, noise={None: 1.0, name: 0})[0][name].equals(table[name])
    for options in ({"noise": {None: 1.0, name: 1.0}}, {"noise": 1.0, "columns": list(table)}):
        assert (sidecode.trial(table, **options)[0] != table).all(axis=None)


@pytest.mark.parametrize(
    "values",
    [
        [decimal.Decimal(f"{value:.2f}") for value in TEMPERATURES],
        [f"{value:.2f}" if value < 1 else "Ice" for value in TEMPERATURES],
        [f"${value:,.2f}" for value in PRIVATE_COLUMNS["salary"]],
        pd.to_timedelta(np.abs(TEMPERATURES), "s"),
    ],
    ids=["decimal", "text", "currency", "duration"],
)
def test_noise_refuses_numbers_of_another_type_unless_they_are_named_exact(values):
    table = pd.DataFrame({"other": values, "temp": TEMPERATURES})
    with pytest.raises(InputError, match="'other' holds numbers"):
        sidecode.trial(table, noise=1.0)
    assert sidecode.trial(table, noise={None: 1.0, "other": 0})[0].other.equals(table.other)


def test_noise_reaches_a_whole_reading_in_a_short_batch():
    with sidecode.trial_stream(noise=1.0) as stream:
        stream.extend(pd.DataFrame({"time": [0.0], "sensor": [20.5], "temp": [1.5]}))
        stream.extend(pd.DataFrame({"time": [0.7], "sensor": [21.0], "temp": [2.5]}))
    assert stream.result.time.tolist() == [0.0, 0.7]
    assert (stream.result.sensor != [20.5, 21.0]).all()
