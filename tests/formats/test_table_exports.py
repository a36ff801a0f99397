"""A table export keeps missing values missing and integers exact."""

import dataclasses

import netCDF4
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import sidecode
from sidecode import files
from sidecode.arrays import as_dataset, as_object
from sidecode_core.dataset import Dataset, Labels


@pytest.mark.parametrize(
    ("dtype", "stored", "attrs"),
    [
        ("i8", [2**60 + 1, -1, 5], {"_FillValue": -1}),
        ("i2", [7, 300, 9], {"valid_range": np.int16([0, 100])}),
        ("f4", [1.5, -5, 2.5], {"valid_min": np.float32(0)}),
        ("f8", [1.5, netCDF4.default_fillvals["f8"], 2.5], {}),
        ("i2", [6, 900, 10], {"scale_factor": 0.25, "add_offset": 1.0, "valid_max": np.int16(99)}),
    ],
)
def test_field_exports_equal_what_netcdf4_reads(tmp_path, dtype, stored, attrs):
    attrs = dict(attrs)
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.createDimension("x", 3)
        variable = file.createVariable("v", dtype, "x", fill_value=attrs.pop("_FillValue", None))
        variable[:] = stored
        variable.setncatts(attrs)
    with netCDF4.Dataset(tmp_path / "in.nc") as file:
        expected = file["v"][:].tolist()
    for name in ("out.parquet", "out.csv"):
        files.save(files.load(tmp_path / "in.nc"), tmp_path / name)
    assert expected[1] is None
    assert pq.read_table(tmp_path / "out.parquet")["v"].to_pylist() == expected
    cells = [line.split(",")[1] for line in (tmp_path / "out.csv").read_text().split()[1:]]
    assert cells == [str(expected[0]), "", str(expected[2])]


@pytest.mark.parametrize(
    ("recorded_dtype", "appended"),
    [("Int16", pd.array([100_000, None], "Int64")), ("Float32", pd.array([51.123456789, None]))],
)
def test_recorded_dtype_does_not_clip_wider_values(recorded_dtype, appended):
    dataset = as_dataset(pd.DataFrame({"v": appended}))
    variable = dataclasses.replace(dataset.labels.variables[0], form={"dtype": recorded_dtype})
    actual = as_object(Dataset(dataset.arrays, Labels([variable], table=True)))
    pd.testing.assert_extension_array_equal(actual.v.array, appended, check_exact=True)


@pytest.mark.parametrize(("dtype", "value"), [("Int64", -(2**63)), ("UInt64", 2**63)])
def test_nullable_integer_equal_to_the_default_fill_is_not_missing(dtype, value):
    frame = pd.DataFrame({"v": pd.array([value, None, value + 2048, 7], dtype)})
    decoded, _ = sidecode.trial(frame, lossless=True)
    pd.testing.assert_frame_equal(decoded, frame, check_exact=True)
