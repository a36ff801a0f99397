"""Which slice of the side data a frame gets, and what becomes of its labels."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from feeds.feeding import fed, jumping, worst

import sidecode
from sidecode.arrays import as_dataset

HOURS = pd.date_range("2024-03-01", periods=40, freq="h")


def field(values, hours=HOURS, name="temperature"):
    coords = {"time": hours[: len(values)], "lat": np.arange(20.0), "lon": np.arange(25.0)}
    return xr.DataArray(values, coords, name=name, attrs={"units": "K"})


def gained(report):
    return report.codec == "polar" and report.uplink_bytes < 0.4 * report.values


@pytest.mark.parametrize(
    "spell",
    [
        int,
        np.int16,
        lambda row: HOURS[row],
        lambda row: HOURS[row].to_datetime64(),
        lambda row: HOURS[row].tz_localize("UTC").tz_convert("Asia/Tokyo").isoformat(),
        lambda row: HOURS[row].to_pydatetime() + datetime.timedelta(minutes=1),
    ],
)
def test_at_picks_the_row(rng, spell):
    frames, side = jumping(rng, 40)
    both = xr.merge([field(side[::-1], name="other"), field(side, name="forecast")])
    with sidecode.trial_stream(both, max_error=0.01) as stream:
        reports = [stream.send(frames[row], spell(row)) for row in (20, 21, 22, 23, 24, 3, 33)]
    assert all(map(gained, reports[4:]))


def test_a_side_in_the_shape_of_a_frame_serves_as_it_is_now(rng):
    frames, side = jumping(rng, 16)
    with sidecode.trial_stream(side[0], max_error=0.01) as stream:
        for frame, latest in zip(frames, side, strict=True):
            stream.server.sides["side0"] = as_dataset(latest)
            report = stream.send(frame)
    assert gained(report)


def test_a_side_that_is_needed_stops_a_frame_until_it_reaches_it(rng):
    frames, side = jumping(rng, 3)
    with sidecode.trial_stream(side[:2], max_error=0.01) as stream:
        stream.extend(frames[:2])
        with pytest.raises(sidecode.InputError, match="'side0': it has 2 rows, and no row 2"):
            stream.send(frames[2])
        with pytest.raises(sidecode.InputError, match="no timestamps"):
            stream.send(frames[2], at="2024-03-01")
        stream.server.sides["side0"] = as_dataset(side[..., :7])
        with pytest.raises(sidecode.InputError, match=r"no frames of shape \(20, 25\)"):
            stream.send(frames[2])
        stream.server.sides["side0"] = as_dataset(side)
        stream.send(frames[2])
        assert worst(frames, stream.result) <= 0.01


def test_an_optional_side_may_be_missing_or_late(rng):
    frames, side = jumping(rng, 14)
    held = [None, None, *[side[:8]] * 8, *[side] * 4]
    reports = []
    with sidecode.trial_stream(max_error=0.01, optional_side="forecast") as stream:
        for frame, rows in zip(frames, held, strict=True):
            stream.server.sides = {} if rows is None else {"forecast": as_dataset(rows)}
            reports.append(stream.send(frame))
        assert worst(frames, stream.result) <= 0.01
    assert [at for at, it in enumerate(reports) if it.unused_sides == ("forecast",)] == [0, 1, 8, 9]
    assert all(gained(reports[at]) for at in (3, 7, 11, 13))


def test_fields_find_their_side_by_time_and_keep_their_labels(rng):
    frames, side = jumping(rng, 40)
    source = field(frames)[[30, 31, 32, 33, 34, 35, 5]]
    result, reports = fed(source, field(side)[:, ::-1], max_error=0.01)
    assert worst(source.values, result["temperature"].values) <= 0.01
    xr.testing.assert_identical(result["temperature"].copy(data=source.values), source)
    assert all(map(gained, reports[4:]))


def test_a_field_grows_along_its_time_axis_wherever_that_is(rng):
    frames, side = jumping(rng, 9)
    source = xr.merge([field(frames), field(-frames, name="other")])
    turned = source.transpose("lat", "lon", "time").assign(other=source["other"])
    with sidecode.trial_stream(field(side).T, lossless=True) as stream:
        stream.send(turned.isel(time=[0]))
        stream.extend(turned.isel(time=slice(1, 4)))
        stream.send(turned.isel(time=4))
        report = stream.append(as_dataset(source.transpose("lat", "time", ...).tail(time=4)))
        xr.testing.assert_equal(stream.result, turned)
        assert not report.unused_sides
        with pytest.raises(sidecode.InputError, match="'height', which does not lie along 'time'"):
            stream.send(source.assign(height=source["other"].sum("time")))


def table(rng, count):
    times = pd.date_range("2024-03-01", periods=count, freq="min", name="time")
    columns = {"wind": rng.normal(size=count), "rain": rng.normal(size=count)}
    return pd.DataFrame(columns, times)


def test_tables_find_their_side_by_time_and_keep_their_text(rng):
    side = table(rng, 2400)
    source = (side + 0.01 * table(rng, 2400))[300:].assign(site="quay")
    renamed = side.rename(columns={"wind": "b", "rain": "a"})
    with sidecode.trial_stream(renamed, max_error={"wind": 0.01, "rain": 0.02}) as stream:
        reports = [stream.send(source[start : start + 300]) for start in range(0, 2100, 300)]
        result = stream.result
    pd.testing.assert_frame_equal(result, source, atol=0.02, check_freq=False)
    assert (result["wind"] - source["wind"]).abs().max() <= 0.01
    assert all(map(gained, reports[4:]))


def test_rows_of_a_table_cost_little_for_their_labels(rng):
    source = table(rng, 12)
    result, reports = fed([row for _, row in source.iterrows()], max_error=0.05)
    pd.testing.assert_frame_equal(result, source, atol=0.05, check_freq=False, check_names=False)
    assert reports[-1].uplink_bytes < 36


def test_slices_of_a_table_that_only_counts_its_rows(rng):
    source = table(rng, 8).reset_index(drop=True)
    with sidecode.trial_stream(lossless=True) as stream:
        for rows in source[:3], source[3:6], source.iloc[6], source.iloc[[7]]:
            stream.send(rows)
        for labelled in source.iloc[[1, 5]], source[1:2].rename_axis("run"):
            with pytest.raises(sidecode.InputError, match="cannot append"):
                stream.send(labelled)
        pd.testing.assert_frame_equal(stream.result, source)


def test_a_frame_may_not_change_what_stored_values_mean():
    far = pd.DataFrame({"t": [1.0]}, np.array(["2500-01-01"], "M8[s]"))
    narrow = field(np.ones((1, 20, 25))).assign_attrs(valid_max=5)
    for first, second, cause in [
        (far, far.set_axis(HOURS[:1].as_unit("ns")), "no one unit"),
        (narrow, narrow.assign_attrs(valid_max=9), "valid_max"),
    ]:
        with sidecode.trial_stream(lossless=True) as stream:
            stream.send(first)
            with pytest.raises(sidecode.InputError, match=cause):
                stream.send(second)
