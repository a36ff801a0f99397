"""Each dtype comes back as it was sent, byte order included, or is refused."""

import io

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from ml_dtypes import bfloat16

import sidecode
from sidecode import files
from sidecode.arrays import as_dataset
from sidecode_core.dataset import Dataset
from sidecode_core.errors import InputError

DTYPES = ["bfloat16", "float16", ">f2", ">f4", ">f8", ">i2", ">u8"]
TARGETS = [{"lossless": True}, {"max_error": 1.3}, {"rmse": 1.3}]
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def generate_pair(dtype, shape=(48, 50)):
    rng = np.random.default_rng(0)
    side = rng.normal(100, 15, shape)
    return (side + rng.normal(0, 1, shape)).astype(dtype), side.astype(dtype)


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def assert_target_met(actual, expected, target):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    errors = actual.astype(float) - expected.astype(float)
    if "rmse" in target:
        assert np.sqrt(np.mean(errors**2)) <= 1.02 * target["rmse"]
    else:
        assert np.abs(errors).max() <= target.get("max_error", 0)


@each_dtype
def test_put_and_send_keep_dtype(link, admin, web, dtype):
    source, side = generate_pair(dtype)
    admin.put("side", side)
    assert_identical(admin.get("side"), side)
    for index, target in enumerate(TARGETS):
        link.send(source, "side", name=f"sent{index}", **target)
        assert_target_met(admin.get(f"sent{index}"), source, target)
    assert admin.entry("sent0")["dtype"] == dtype
    assert admin.measure("sent0", source)["measured_max_error"] == 0
    assert_identical(np.load(io.BytesIO(web.get("/v1/arrays/sent0").content)), source)
    assert web.get("/v1/arrays/sent0/preview").json()["values"] == source.astype(float).tolist()


@each_dtype
@pytest.mark.parametrize("shape", [(6, 40), (2, 200, 200)], ids=["small frames", "large frames"])
def test_feed_keeps_dtype(link, admin, dtype, shape):
    source, side = generate_pair(dtype, shape)
    admin.put("side", side)
    for index, target in enumerate(TARGETS[: 3 if len(shape) == 2 else 1]):
        trial_stream = sidecode.trial_stream(side, **target)
        with link.stream(f"feed{index}", "side", **target) as stream:
            for frame in source:
                stream.send(frame)
                trial_stream.send(frame)
        assert_target_met(admin.get(f"feed{index}"), source, target)
        assert_target_met(trial_stream.result, source, target)


@pytest.mark.parametrize(("first_dtype", "later_dtype"), [(">f4", "<f4"), ("<f4", ">f4")])
def test_feed_keeps_byte_order_of_first_rows(link, admin, first_dtype, later_dtype):
    source, _ = generate_pair(first_dtype)
    admin.put("feed", source[:40])
    with link.stream("feed", lossless=True) as stream:
        stream.extend(source[40:44].astype(later_dtype))
        stream.extend(source[44:])
    assert_identical(admin.get("feed"), source)


@each_dtype
def test_xarray_variables_and_coordinates_keep_dtype(link, admin, dtype):
    values, side = generate_pair(dtype)
    times = np.datetime64("2024-01-01", "ns") + np.arange(48) * np.timedelta64(1, "h")
    coordinates = {"time": times, "depth": ("x", values[0]), "height": ("time", values[:, 0])}
    source = xr.Dataset({"field": (("time", "x"), values, {"units": "K"})}, coordinates)
    admin.put("side", source.copy(data={"field": side}))
    admin.put("put", source)
    link.send(source, "side", name="sent", lossless=True)
    with link.stream("feed", "side", lossless=True) as stream:
        for rows in (slice(20), slice(20, 21), slice(21, None)):
            stream.extend(source.isel(time=rows))
    trial_result, _ = sidecode.trial(source, lossless=True)
    for result in (trial_result, *map(admin.get, ("put", "sent", "feed"))):
        for name in ("field", "depth", "height"):
            assert_identical(result[name].values, source[name].values)


def test_bfloat16_fill_attribute_is_kept_with_its_values(tmp_path, link, admin):
    values, _ = generate_pair(bfloat16)
    values[0] = fill = bfloat16(0.1)
    source = xr.Dataset({"values": (("y", "x"), values, {"_FillValue": fill})})
    link.send(source, name="sent", max_error=3.0)
    result = admin.get("sent")["values"]
    assert_identical(result.attrs["_FillValue"], fill)
    assert np.array_equal(result.values == fill, values == fill)
    files.save(as_dataset(source), tmp_path / "output.nc")
    assert np.array_equal(np.isnan(xr.load_dataarray(tmp_path / "output.nc")), values == fill)


def test_every_bfloat16_bit_pattern_is_lossless():
    values = np.arange(2**16, dtype=np.uint16).view(bfloat16)
    assert_identical(sidecode.trial(values, lossless=True)[0], values)


def test_bfloat16_tensor_keeps_dtype_and_gains_from_side_data():
    torch = pytest.importorskip("torch")
    source, side = (torch.tensor(array).bfloat16().T for array in generate_pair("f4", (128, 128)))
    result, with_side = sidecode.trial(source.requires_grad_(), side, lossless=True)
    _, without_side = sidecode.trial(source, lossless=True)
    assert result.dtype == torch.bfloat16
    assert torch.equal(result, source)
    assert with_side.uplink_bytes < 0.7 * without_side.uplink_bytes
    assert sidecode.trial(source[0, 0], lossless=True)[0] == source[0, 0]


@pytest.mark.parametrize("codec", ["direct", "polar", "race"])
@pytest.mark.parametrize("rmse", [0.05, 0.3, 1.0, 8.0])
def test_rmse_holds_after_rounding_to_bfloat16(codec, rmse):
    source, side = generate_pair(bfloat16, (128, 128))
    result, _ = sidecode.trial(source, side, rmse=rmse, codec=codec)
    assert_target_met(result, source, {"rmse": rmse})


def test_noise_on_bfloat16_has_its_deviation_or_is_refused():
    source, side = generate_pair(bfloat16)
    result, _ = sidecode.trial(source, side, noise=10.0, seed=1)
    assert result.dtype == bfloat16
    assert np.std(result.astype(float) - source.astype(float)) == pytest.approx(10, rel=0.06)
    with pytest.raises(InputError, match="resolution of bfloat16"):
        sidecode.trial(source, side, noise=0.1)


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["values"][...]


def read_netcdf(path):
    with netCDF4.Dataset(path) as file:
        return np.asarray(file["values"][...])


READERS = {
    ".npy": np.load,
    ".npz": lambda path: dict(np.load(path))["values"],
    ".h5": read_hdf5,
    ".nc": read_netcdf,
    ".zarr": lambda path: zarr.open_group(path)["values"][...],
    ".parquet": lambda path: pd.read_parquet(path)["values"].to_numpy(),
    ".csv": lambda path: pd.read_csv(path, dtype="f4")["values"].to_numpy(),
    ".sidecode": lambda path: files.load(path).arrays[0],
}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("dtype", ["bfloat16", ">f4"])
def test_export_keeps_dtype_or_is_exact_float32(tmp_path, dtype, suffix):
    source, _ = generate_pair(dtype, (50,))
    files.save(Dataset([source]), path := tmp_path / f"output{suffix}")
    keeps_dtype = suffix == ".sidecode" or (
        dtype == ">f4" and suffix in (".npy", ".npz", ".h5", ".nc")
    )
    assert_identical(READERS[suffix](path), source if keeps_dtype else source.astype("f4"))


@pytest.mark.parametrize("dtype", ["bool", "M8[s]", ">m8[ms]", "complex64", "V2"])
def test_plain_array_of_unsupported_dtype_is_refused(admin, dtype):
    values = np.zeros(8, dtype)
    with pytest.raises(InputError, match="is not supported: use integers or floats"):
        sidecode.trial(values, lossless=True)
    with pytest.raises(InputError, match="is not supported: use integers or floats"):
        admin.put("values", values)


@pytest.mark.parametrize("dtype", ["bool", "M8[s]", ">M8[s]", ">m8[ms]", ">U3"])
def test_other_column_keeps_dtype(tmp_path, link, admin, dtype):
    column = np.arange(50).astype(dtype)
    np.savez(tmp_path / "source.npz", volts=generate_pair("f4", (50,))[0], other=column)
    link.send(files.load(tmp_path / "source.npz"), name="table", max_error=1.0)
    with (tmp_path / "table.sidecode").open("wb") as file:
        admin.download("table", file)
    downloaded = files.load(tmp_path / "table.sidecode")
    for suffix in (".npz", ".csv", ".parquet", ".nc", ".h5", ".zarr"):
        files.save(downloaded, tmp_path / f"output{suffix}")
    with np.load(tmp_path / "output.npz") as archive:
        assert_identical(archive["other"], column)
    assert admin.get("table")["other"].tolist() == pd.Series(column.tolist()).tolist()


def test_complex_variable_is_refused():
    source = xr.Dataset({"volts": ("x", np.ones(8)), "phasor": ("x", np.ones(8, "complex64"))})
    with pytest.raises(InputError, match="'phasor' holds complex64"):
        sidecode.trial(source, lossless=True)


@pytest.mark.parametrize("scalar", [np.array(7, ">i4"), np.array(b"ab", "S8")], ids=["i4", "S8"])
def test_scalar_label_keeps_dtype_when_another_label_is_bounded(scalar):
    values, _ = generate_pair("f4", (50,))
    source = xr.Dataset({"volts": ("x", values), "lat": ("x", values), "serial": ((), scalar)})
    result, _ = sidecode.trial(as_dataset(source), max_error={"lat": 1.0})
    (serial,) = (variable for variable in result.labels.variables if variable.name == "serial")
    assert_identical(serial.values, scalar)
