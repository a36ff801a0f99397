"""People's own files through put, send and get, with no preparation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage

pytestmark = pytest.mark.usefixtures("served")


def sent(run, *words):
    return json.loads(run("send", *words, "--json"))


def test_two_csv_files_in_different_dialects_with_rows_missing_from_each(run):
    rng = np.random.default_rng(0)
    when = pd.date_range("2024-01-01", periods=6000, freq="h")
    weather = 10 + rng.normal(size=6000).cumsum()
    ours = pd.DataFrame({"Zeit": when, "Temperatur": (weather + rng.normal(0, 0.1, 6000)).round(2)})
    ours = ours[500:5500].drop([*range(900, 950), *rng.choice(range(1000, 5500), 20, False)])
    theirs = pd.DataFrame(
        {"wind": rng.random(6000), "F": (weather * 1.8 + 32).round(2), "at": when}
    )
    theirs = theirs.drop([*range(3000, 3100), *rng.choice(3000, 50, False)])[::-1]
    german = ours.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False)
    Path("ours.csv").write_text(f"Station 7;\n;\n{german};\n", "utf-16")
    theirs.to_csv("theirs.csv", date_format="%m/%d/%Y %I:%M %p", index=False)

    run("put", "theirs.csv", "--as", "theirs")
    alone = sent(run, "ours.csv", "--max-error", "0.05")
    helped = sent(run, "ours.csv", "--max-error", "0.05", "--side", "theirs", "--as", "ours")
    run("get", "ours", "-o", "back.csv")

    assert helped["wire_bytes"] < 0.75 * alone["wire_bytes"]
    back = pd.read_csv("back.csv", parse_dates=["Zeit"])
    assert back.Temperatur.equals(back.Temperatur.round(5))
    assert back.Zeit.tolist() == ours.Zeit.tolist()
    assert np.abs(back.Temperatur - ours.Temperatur.to_numpy()).max() <= 0.05


def test_two_netcdf_files_on_different_grids(run):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=12, freq="D")
    values = 280 + 40 * ndimage.gaussian_filter(rng.normal(size=(12, 120, 160)), (0, 1.5, 1.5))
    grid = {"time": times, "lat": 40 + np.arange(120) / 8, "lon": np.arange(-80, 80) / 8}
    truth = xr.DataArray(values, grid, attrs={"units": "K"})
    ours = truth[2:10, 2:-2:3, 2:-2:3].to_dataset(name="t2m").assign_attrs(title="observed")
    packing = {"dtype": "int16", "scale_factor": 0.002, "add_offset": 280.0, "_FillValue": -32767}
    ours.to_netcdf("ours.nc", encoding={"t2m": packing})
    theirs = truth[:, ::-2, ::2].assign_coords(lon=lambda each: each.lon % 360).sortby("lon")
    theirs = theirs.rename(lat="latitude", lon="longitude").transpose("longitude", "latitude", ...)
    (theirs - 273.15).to_dataset(name="tas").to_netcdf("theirs.nc")

    run("put", "theirs.nc", "--as", "theirs")
    alone = sent(run, "ours.nc", "--max-error", "0.2")
    helped = sent(run, "ours.nc", "--max-error", "0.2", "--side", "theirs", "--as", "ours")
    run("get", "ours", "-o", "back.nc")

    assert helped["wire_bytes"] < 0.8 * alone["wire_bytes"]
    before, after = xr.load_dataset("ours.nc"), xr.load_dataset("back.nc")
    assert abs(after.t2m - before.t2m).max() <= 0.2
    xr.testing.assert_identical(after.copy(data={"t2m": before.t2m}), before)
    assert packing.items() <= after.t2m.encoding.items()


def test_files_are_appended_one_by_one(run):
    days = pd.date_range("2024-01-01", periods=3, freq="36h")
    for at, (day, level) in enumerate(zip(days, ["20", "20.5", "NA"], strict=True)):
        Path("row.csv").write_text(f"time,site,level\n{day},s{at},{level}\n")
        xr.DataArray(np.full((1, 3), at), {"time": [day], "x": [1, 2, 3]}, name="v").to_netcdf(
            "a.nc"
        )
        run("send", "row.csv", "--lossless", "--append", "--as", "log")
        run("send", "a.nc", "--lossless", "--append", "--as", "frames")
    run("get", "log", "-o", "log.csv")
    run("get", "frames", "-o", "frames.nc")

    log, frames = pd.read_csv("log.csv", parse_dates=["time"]), xr.load_dataarray("frames.nc")
    assert log.time.tolist() == frames.indexes["time"].tolist() == days.tolist()
    assert log.site.tolist() == ["s0", "s1", "s2"]
    np.testing.assert_equal(log.level.to_numpy(), [20, 20.5, np.nan])
    assert frames.values[:, 0].tolist() == [0, 1, 2]


def test_side_data_that_matches_nothing_is_reported(run):
    Path("ours.csv").write_text("day,x\n2024-01-01,1.5\n2024-01-02,2.5\n")
    Path("theirs.csv").write_text("day,x\n2019-01-01,1.5\n2019-01-02,2.5\n")
    run("put", "theirs.csv", "--as", "old")
    assert sent(run, "ours.csv", "--lossless", "--side", "old")["unused_sides"] == ["old"]
