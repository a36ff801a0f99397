"""Side data lands where its labels say, checked on functions whose values are known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from sidecode.arrays import as_dataset
from sidecode.formats.lazy import Lazy, whole
from sidecode_core.dataset import Dataset
from sidecode_core.errors import InputError
from sidecode_server import matching
from sidecode_server.matching import view

START = pd.Timestamp("2024-03-01")


def matched(source, side, **options):
    source, side = as_dataset(source, growing=True), as_dataset(side, growing=True)
    views = matching.match(source.arrays[0].shape, source.labels, 0, side, **options)
    return [whole(each) for each in views]


def table(hours, name="level", **columns):
    hours = np.asarray(hours, float)
    return pd.DataFrame({"when": START + pd.to_timedelta(hours, "h"), name: hours, **columns})


def field(hours, lats, lons, names=("time", "lat", "lon")):
    """Linear in time and latitude, and smooth round the globe."""
    axes = START + pd.to_timedelta(hours, "h"), np.asarray(lats), np.asarray(lons)
    t, y, x = np.meshgrid(hours, lats, lons, indexing="ij")
    return xr.DataArray(
        t + y + np.cos(np.radians(x)), dict(zip(names, axes, strict=True)), name="v"
    )


def test_a_longer_unsorted_side_with_repeats():
    hours = np.random.default_rng(0).permutation(np.r_[-50:100, 3, 4, 5])
    (found,) = matched(table([9, 2, 3, 40]), table(hours, "anything"))
    assert found.tolist() == [9, 2, 3, 40]


def test_a_coarser_clock_is_interpolated_but_not_across_a_long_gap():
    (found,) = matched(
        table([-9, -1, 1, 7.5, 13, 31, 50, 89, 92, 200]), table(np.r_[0:10:3, 15:31:3, 90:99:3])
    )
    np.testing.assert_allclose(
        found, [np.nan, 0, 1, 7.5, 13, 30, np.nan, 90, 92, np.nan], rtol=1e-6
    )


def test_zones_and_spellings_of_time_meet():
    source = table(range(30))
    when = source.pop("when")
    sides = [
        source.assign(t=when.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")),
        source.assign(timestamp=when.astype("M8[ms]").astype("int64")),
        source.assign(year=2024, month=3, day=when.dt.day, hour=when.dt.hour),
        source.assign(date=when.dt.date, clock=when.dt.time),
        source.assign(at=when.astype(str)),
        source.assign(at=when.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata").astype(str)),
        source.assign(issued=START, time=when),
        source.assign(time=START, valid_time=when),
        source.assign(date=20240300 + when.dt.day, hour=when.dt.hour),
        source.set_index(when),
    ]
    for side in sides:
        assert matched(table([28, 3]), side)[0].tolist() == [28, 3]


def test_other_times_match_nothing_even_at_equal_length():
    assert matched(table(range(20)), table(range(1000, 1020))) == []


def test_stations_in_one_table_are_told_apart():
    def stations(hours, names):
        return pd.concat(
            table(hours, station=name).assign(level=lambda t, name=name: t.level + ord(name))
            for name in names
        ).reset_index(drop=True)

    source = stations(range(5, 9), "cab")
    np.testing.assert_allclose(matched(source, stations(range(0, 20, 2), "abcd"))[0], source.level)


def test_tables_without_time_meet_by_id_or_else_by_position():
    source = pd.DataFrame({"id": ["b", "z", "a"], "x": [1.0, 2, 3]})
    side = pd.DataFrame({"id": ["a", "b"], "y": [10.0, 20]})
    np.testing.assert_equal(matched(source, side)[0], [20, np.nan, 10])
    assert matched(source, np.array([7, 8, 9]))[0].tolist() == [7, 8, 9]
    assert matched(source, np.array([7, 8])) == []


def test_another_grid_in_every_way():
    source = field([1, 2, 7], np.arange(-20, 20.0), np.arange(-180, 180.0))
    names = ("valid_time", "latitude", "longitude")
    side = field(np.arange(-6, 24, 6), np.arange(30, -30, -2.5), np.arange(0, 360, 2.5), names)
    (found,) = matched(source, side.transpose("longitude", "valid_time", "latitude"))
    np.testing.assert_allclose(found, source, atol=3e-4)


def test_a_region_across_the_meridian_says_nothing_of_the_far_side():
    (found,) = matched(field([0], [0, 1], [355, 5, 180]), field([0], [0, 1], np.arange(-10, 11)))
    assert np.isnan(found[0, 0]).tolist() == [False, False, True]


def test_fewer_and_more_dimensions():
    source = field([0, 1, 2], [0, 1], [0, 90, 180])
    (found,) = matched(source, source.isel(time=0, drop=True))
    np.testing.assert_equal(found, np.broadcast_to(source[0], source.shape))
    (found,) = matched(source.isel(time=1), source)
    np.testing.assert_equal(found, source[1].values)
    members = matched(source, xr.concat([source, source + 1], "member"))
    np.testing.assert_equal(members, [source.values, source.values + 1])


def test_a_track_through_a_field():
    track = table([1, 2.5, 4], lat=[1.5, 2, 0.25], lon=[0.0, 90, -90])
    (found,) = matched(track, field([0, 3, 6], [0, 1, 2], [0, 90, 180, 270]))
    np.testing.assert_allclose(found, [3.5, 4.5, 4.25], rtol=1e-6)


@pytest.mark.parametrize("calendar", ["standard", "360_day", "noleap"])
def test_times_counted_from_different_dates(calendar):
    def counted(numbers, units, values):
        time = xr.Variable("time", numbers, {"units": units, "calendar": calendar})
        return xr.DataArray(np.array(values, float), {"time": time})

    january = 30 if calendar == "360_day" else 31
    source = counted([24, 48], "hours since 2001-2-1 00:00:00", [0, 0])
    side = counted(np.arange(90), "days since 2001-01-01", np.arange(90))
    assert matched(source, side)[0].tolist() == [january + 1, january + 2]


@pytest.mark.parametrize("declared", [True, False])
def test_fills_and_packing_are_honoured(declared):
    attrs = {"scale_factor": 0.5, "add_offset": 100.0} | ({"_FillValue": -999} if declared else {})
    stored = np.array([0, 2, -999, 6], np.int16)
    side = xr.DataArray(stored, {"x": [0, 2, 4, 6]}, attrs=attrs)
    (found,) = matched(xr.DataArray(np.zeros(4), {"x": [1, 3, 4, 6]}), side)
    np.testing.assert_equal(found, [100.5, 101, np.nan, 103])


def test_every_column_is_offered_and_the_likeliest_first():
    side = table(range(9), "noise", **{f"c{n}": n for n in range(300)}, water_level=-1.0)
    assert [each[0] for each in matched(table(range(9)), side, most=2)] == [-1, 0]
    assert len(matched(table(range(9)), side, most=matching.room((9,), 1))) == 302


def test_a_long_side_costs_only_what_is_read():
    side, read = as_dataset(table(range(300_000)), growing=True), []
    values = side.arrays[0]
    counting = Lazy(values.shape, values.dtype, lambda box: read.append(values[box]) or read[-1])
    source = as_dataset(table([5, 6, 299_000]))
    (found,) = matching.match((3,), source.labels, 0, Dataset([counting], side.labels))
    assert not read
    assert whole(found).tolist() == [5, 6, 299_000]
    assert sum(map(len, read)) == 3


def test_boxes_and_little_memory_give_the_same(monkeypatch):
    source = as_dataset(field([1, 2, 7], np.arange(-9, 9.0), np.arange(-30, 30.0)))
    side = as_dataset(field([0, 4, 8], np.arange(-12, 12, 0.4), np.arange(0, 360, 0.7)))
    (found,) = matching.match(source.arrays[0].shape, source.labels, 0, side)
    expected, box = whole(found), (slice(1, 2), slice(3, 9), slice(20, 45))
    monkeypatch.setattr(view, "_MOST_HELD", 700)
    np.testing.assert_allclose(found[box], expected[box], rtol=1e-6)
    np.testing.assert_allclose(whole(found), expected, rtol=1e-6)


def test_the_row_at_a_moment():
    side = as_dataset(table([3, 0, 1, 2]))
    at = [(START + pd.Timedelta(hours=h)).to_datetime64() for h in (0, 2.9, 30)]
    assert [matching.row_at(side, each) for each in at] == [1, 0, None]


def test_plain_arrays_must_have_one_shape():
    with pytest.raises(InputError, match="shape"):
        matched(np.zeros(3), np.zeros(4))


def test_an_id_comes_before_row_numbers():
    source = pd.DataFrame({"id": [5, 3, 8, 1], "x": [50.0, 30, 80, 10]})
    (found,) = matched(source[1:], source.sort_values("id", ignore_index=True)[1:])
    np.testing.assert_equal(found[:2], [30, 80])


def test_points_meet_by_both_of_their_coordinates():
    grid = field([0], np.arange(0.1, 4), np.arange(-2.3, 3)).squeeze(drop=True)
    side = grid.to_dataframe().reset_index()
    source = side.sample(frac=1, random_state=0, ignore_index=True)
    respelled = side.assign(lon=side.lon % 360).astype(np.float32)
    np.testing.assert_allclose(matched(source, respelled)[0], source.v, rtol=1e-6)
    np.testing.assert_equal(matched(side[:3], side[1:].reset_index(drop=True))[0][0], np.nan)
    assert matched(source, side.assign(lon=side.lon + 90)) == []
    scattered = pd.DataFrame({"lat": [1.0, 1, 2, 3], "lon": [5.0, 6, 7, 8], "v": [1.0, 2, 3, 4]})
    assert matched(scattered[::-1].reset_index(drop=True), scattered)[0].tolist() == [4, 3, 2, 1]


def test_rows_meet_by_labels_that_each_repeat():
    side = pd.DataFrame({"country": list("aabbcc"), "year": [2020, 2021] * 3, "v": np.arange(6.0)})
    source = side[::-1].reset_index(drop=True).replace("c", "z")
    source, side = source.assign(note="ours"), side.assign(note="theirs")
    np.testing.assert_equal(matched(source, side)[0], [np.nan, np.nan, 3, 2, 1, 0])
