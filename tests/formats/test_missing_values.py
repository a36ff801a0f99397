"""A value is missing where the source format's library says so, in every output format."""

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import sidecode
from sidecode import files, ranges
from sidecode.arrays import as_dataset, as_object
from sidecode_core.errors import InputError


def write_variable(path, values, file_format="NETCDF4", **attrs):
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.createDimension("x", len(values))
        node = file.createVariable("v", values.dtype, "x", fill_value=attrs.pop("_FillValue", None))
        node[:] = values
        node.setncatts(attrs)
    return path


def convert_file(source, suffix):
    files.save(files.load(source), output := source.with_name(f"converted{suffix}"))
    return output


def read_masked(path, name="v"):
    with netCDF4.Dataset(path) as file:
        return file[name][...]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u4"])
def test_single_default_fill_does_not_stretch_relative_bound(tmp_path, dtype):
    values = np.ma.array(np.random.default_rng(0).uniform(1000, 2000, 300), dtype=dtype)
    values[7] = np.ma.masked
    source = write_variable(tmp_path / "a.nc", values, units="K")
    decoded, _ = sidecode.trial(files.load(source), max_error="1%")
    files.save(decoded, tmp_path / "b.nc")
    actual = read_masked(tmp_path / "b.nc")
    assert np.flatnonzero(actual.mask).tolist() == [7]
    assert 0 < np.abs(actual.astype(float) - values).max() <= 10
    assert np.flatnonzero(as_object(decoded).v.isnull()).tolist() == [7]


@pytest.mark.parametrize("dimension_names", [None, ["x"]])
def test_unwritten_zarr_chunk_is_missing(tmp_path, dimension_names):
    root = zarr.create_group(tmp_path / "a.zarr")
    options = {"chunks": (2,), "fill_value": 7, "dimension_names": dimension_names}
    root.create_array("v", shape=(4,), dtype="i2", **options)[:2] = 1, 2
    assert read_masked(convert_file(tmp_path / "a.zarr", ".nc")).tolist() == [1, 2, None, None]
    actual = np.load(convert_file(tmp_path / "a.zarr", ".npy"))
    np.testing.assert_equal(actual, [1, 2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("key", "value"),
    [("nodata", 7), ("NoDataValue", "7"), ("nodatavals", [7.0]), ("MissingValue", np.int16(7))],
)
def test_no_data_attribute_is_missing(tmp_path, key, value):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=np.int16([6, 7, 8])).attrs[key] = value
    np.testing.assert_equal(np.load(convert_file(tmp_path / "a.h5", ".npy")), [6, np.nan, 8])


@pytest.mark.filterwarnings("ignore:WARNING. _FillValue", "ignore:invalid value")
@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".h5"])
def test_nan_fill_on_integers_masks_nothing(tmp_path, suffix):
    source = write_variable(
        tmp_path / "a.nc", np.int16([0, 1]), "NETCDF3_CLASSIC", XFillValue=np.nan
    )
    source.write_bytes(source.read_bytes().replace(b"XFillValue", b"_FillValue"))
    assert read_masked(convert_file(convert_file(source, suffix), ".nc")).tolist() == [0, 1]


@pytest.mark.parametrize("values", [[0, 65534, 65535], range(65536)])
def test_saturated_integer_is_not_masked_in_netcdf(tmp_path, values):
    files.save(as_dataset(np.uint16(values)), tmp_path / "a.nc")
    assert read_masked(tmp_path / "a.nc", "values").tolist() == list(values)


def test_export_does_not_round_large_integers(tmp_path):
    values = np.int64([2**60 + 1, 5, -1])
    source = write_variable(tmp_path / "a.nc", values[:2], _FillValue=-1)
    assert np.load(convert_file(source, ".npy")).tolist() == [2**60 + 1, 5]
    source = write_variable(tmp_path / "b.nc", values, _FillValue=-1)
    with pytest.raises(InputError, match="float64 would round"):
        convert_file(source, ".npy")
    variable = as_object(files.load(source)).v
    assert (variable.values.tolist(), variable.attrs) == (values.tolist(), {"_FillValue": -1})


def test_valid_range_of_unpacked_xarray_object_is_in_stored_units(tmp_path):
    attrs = {"scale_factor": 0.1, "add_offset": 270.0, "valid_range": np.int16([0, 100])}
    dataset = xr.load_dataset(write_variable(tmp_path / "a.nc", np.int16([0, 100, 101]), **attrs))
    files.save(as_dataset(dataset), tmp_path / "b.npy")
    np.testing.assert_equal(np.load(tmp_path / "b.npy"), [270, 280, np.nan])
    files.save(as_dataset(dataset), tmp_path / "b.nc")
    assert read_masked(tmp_path / "b.nc").tolist() == [270, 280, None]


def open_with_xarray(path):
    options = {"consolidated": False} if path.suffix == ".zarr" else {}
    return xr.load_dataset(path, engine="zarr" if options else "netcdf4", **options)


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_no_data_attribute_is_declared_in_another_format(tmp_path, suffix):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=np.float32([6, -5.1, 8])).attrs["nodata"] = -5.1
    actual = open_with_xarray(convert_file(tmp_path / "a.h5", suffix)).v
    np.testing.assert_equal(actual.values, [6, np.nan, 8])


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("attrs", [{}, {"_FillValue": -1}])
def test_value_outside_valid_range_is_missing_in_zarr(tmp_path, dtype, attrs):
    values = np.array([6, 500, 8, 600], dtype)
    source = write_variable(tmp_path / "a.nc", values, valid_max=values[2], **attrs)
    actual = open_with_xarray(convert_file(source, ".zarr")).v
    np.testing.assert_equal(actual.values, [6, np.nan, 8, np.nan])


def test_time_outside_valid_range_is_missing_in_a_table(tmp_path):
    source = write_variable(tmp_path / "a.nc", np.float32([1.5, 2.5]))
    with netCDF4.Dataset(source, "a") as file:
        file.createVariable("time", "i4", "x")[:] = 2, -1
        file["time"].setncatts({"units": "days since 2020-01-01", "valid_min": np.int32(0)})
    actual = pd.read_csv(convert_file(source, ".csv"), parse_dates=["time"]).time
    assert actual.tolist() == [pd.Timestamp("2020-01-03"), pd.NaT]


def test_fill_option_is_missing_in_another_format(tmp_path):
    np.savez(tmp_path / "a.npz", v=[1.5, -200])
    dataset = ranges.record_fill_option(files.load(tmp_path / "a.npz"), -200)
    for suffix in (".nc", ".csv", ".npz"):
        files.save(dataset, tmp_path / f"b{suffix}")
    assert read_masked(tmp_path / "b.nc").tolist() == [1.5, None]
    np.testing.assert_equal(pd.read_csv(tmp_path / "b.csv").v.to_numpy(), [1.5, np.nan])
    assert np.load(tmp_path / "b.npz")["v"].tolist() == [1.5, -200]
    table = as_dataset(pd.DataFrame({"v": [1.5, -200]}))
    files.save(ranges.record_fill_option(table, -200), tmp_path / "b.npy")
    np.testing.assert_equal(np.load(tmp_path / "b.npy"), [1.5, np.nan])


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".h5"])
@pytest.mark.parametrize("words", [["x", None, "y"], ["", None, "NA"]])
def test_null_text_differs_from_empty_text(tmp_path, suffix, words):
    pd.DataFrame({"v": [1.5, 2.5, 0.5], "s": words}).to_parquet(tmp_path / "a.parquet")
    output = convert_file(tmp_path / "a.parquet", suffix)
    for actual in open_with_xarray(output), pd.read_parquet(convert_file(output, ".parquet")):
        assert [None if pd.isna(word) else word for word in actual.s.to_numpy()] == words


@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize("suffix", [".h5", ".zarr"])
def test_compound_fill_value_applies_to_each_field(tmp_path, suffix):
    dtype = np.dtype([("a", "f4"), ("b", "i2"), ("tag", "S2")])
    fill, source = np.array((-5, 7, b"no"), dtype)[()], tmp_path / f"a{suffix}"
    rows = np.array([(1.5, 1, b"x"), (2.5, 9, b"y")], dtype)
    if suffix == ".h5":
        with h5py.File(source, "w") as file:
            file.create_dataset("log", (3,), dtype, fillvalue=fill)[:2] = rows
    else:
        root = zarr.create_group(source, zarr_format=2)
        root.create_array("log", shape=(3,), chunks=(2,), dtype=dtype, fill_value=fill)[:2] = rows
    decoded, _ = sidecode.trial(files.load(source), lossless=True)
    for name in ("b.csv", f"b{suffix}"):
        files.save(decoded, tmp_path / name)
    actual = pd.read_csv(tmp_path / "b.csv")[["a", "b"]].to_numpy()
    np.testing.assert_equal(actual, [[1.5, 1], [2.5, 9], [np.nan, np.nan]])
    if suffix == ".h5":
        with h5py.File(tmp_path / "b.h5") as file:
            assert file["log"].fillvalue == fill
    else:
        assert zarr.open_group(tmp_path / "b.zarr")["log"].fill_value == fill


def test_missing_value_attribute_of_compound_dataset_applies_to_each_field(tmp_path):
    rows = np.array([(1.5, -5), (-5, 2.5)], [("a", "f4"), ("b", "f4")])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("log", data=rows).attrs["missing_value"] = -5.0
    actual = pd.read_csv(convert_file(tmp_path / "a.h5", ".csv"))[["a", "b"]].to_numpy()
    np.testing.assert_equal(actual, [[1.5, np.nan], [np.nan, 2.5]])


def test_external_link_is_refused_only_if_selected(tmp_path):
    with h5py.File(source := tmp_path / "a.h5", "w") as file:
        file["v"], file["other"] = [1.5, 2.5], h5py.ExternalLink("absent.h5", "/group")
    files.save(files.load(source, ["v"]), tmp_path / "b.h5")
    with h5py.File(tmp_path / "b.h5") as file:
        assert {name: file[name][...].tolist() for name in file} == {"v": [1.5, 2.5]}
    for columns in (None, ["other/v"]):
        with pytest.raises(InputError, match="'other' is a link to another file"):
            files.load(source, columns)


def test_integers_that_xarray_masks_as_floats_stay_exact(tmp_path):
    counts = np.random.default_rng(0).integers(0, 5000, 300).astype("i4")
    counts[3] = -1
    dataset = xr.load_dataset(write_variable(tmp_path / "a.nc", counts, _FillValue=-1))
    dataset["level"] = "x", np.random.default_rng(1).normal(0, 50, 300)
    decoded, _ = sidecode.trial(dataset, max_error=5)
    assert decoded.v.equals(dataset.v)
    assert not decoded.level.equals(dataset.level)
