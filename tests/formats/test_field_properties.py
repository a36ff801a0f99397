"""Random NetCDF, HDF5, Zarr and numpy files through a server, compared by their own libraries."""

import numpy as np
import pytest
import xarray as xr
from formats.field_libraries import (
    BIG_ENDIAN_SEEDS,
    FORMATS,
    read_netcdf,
    write_netcdf,
    write_xarray_zarr,
)

from sidecode import files

SEEDS = range(2)
MAX_ERROR = 1.5
BOUNDED_NAMES = ("field", "plain", "filled", "packed", "volts", "gyro")


def assert_values_match(actual, expected, name, tolerance):
    assert (actual.shape, actual.dtype.names) == (expected.shape, expected.dtype.names), name
    for field in expected.dtype.names or ():
        assert_values_match(actual[field], expected[field], f"{name}/{field}", tolerance)
    if expected.dtype.names:
        return
    assert actual.dtype == expected.dtype, name
    if tolerance and (not name or any(part in name for part in BOUNDED_NAMES)):
        np.testing.assert_allclose(actual.astype(float), expected, 0, tolerance, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_nodes_match(actual_nodes, expected_nodes, max_error):
    assert actual_nodes.keys() == expected_nodes.keys()
    for name, expected in expected_nodes.items():
        actual = actual_nodes[name]
        assert actual.metadata == expected.metadata, name
        np.testing.assert_array_equal(actual.mask, expected.mask, err_msg=name)
        if expected.stored is not None:
            assert_values_match(actual.stored, expected.stored, name, max_error / expected.scale)
            if np.any(expected.mask):
                masked = expected.mask
                np.testing.assert_array_equal(actual.stored[masked], expected.stored[masked])


@pytest.mark.parametrize("mode", ["send", "append"])
@pytest.mark.parametrize("format_name", FORMATS)
def test_round_trip_matches_format_library(tmp_path, link, admin, format_name, mode):
    suffix, write_file, read_file = FORMATS[format_name]
    # xarray writes only native byte order.
    for seed in SEEDS if format_name == "xarray" else (*SEEDS, *BIG_ENDIAN_SEEDS):
        write_file(source := tmp_path / f"source{seed}{suffix}", seed, slice(None))
        batches = [tmp_path / f"batch{seed}-{index}{suffix}" for index in range(3)]
        for batch, rows in zip(batches, (slice(5), slice(5, 6), slice(6, None)), strict=True):
            if mode == "append":
                write_file(batch, seed, rows)
        for target in ({"lossless": True}, {"max_error": MAX_ERROR}):
            name = f"array{seed}-{min(target)}"
            if mode == "send":
                link.send(files.load(source), name=name, **target)
            else:
                with link.stream(name, **target) as stream:
                    for batch in batches:
                        stream.extend(files.load(batch, growing=True))
            with (download := tmp_path / f"{name}.sidecode").open("wb") as file:
                admin.download(name, file)
            files.save(files.load(download), output := tmp_path / f"{name}{suffix}")
            assert_nodes_match(read_file(output), read_file(source), target.get("max_error", 0))


@pytest.mark.parametrize("intermediate_suffix", [".nc", ".h5", ".zarr"])
@pytest.mark.parametrize("seed", [*SEEDS, *BIG_ENDIAN_SEEDS])
def test_export_has_nan_where_netcdf4_masks(tmp_path, seed, intermediate_suffix):
    write_netcdf(source := tmp_path / "source.nc", seed, slice(None))
    files.save(files.load(source), intermediate := tmp_path / f"copy{intermediate_suffix}")
    files.save(files.load(intermediate), tmp_path / "output.npz")
    with np.load(tmp_path / "output.npz") as archive:
        for name, node in read_netcdf(source).items():
            if name.startswith("/field"):
                expected_mask = node.mask | np.isnan(node.stored)
                np.testing.assert_array_equal(np.isnan(archive[name[1:]]), expected_mask, name)


@pytest.mark.parametrize("seed", SEEDS)
def test_xarray_object_round_trip(tmp_path, link, admin, seed):
    write_xarray_zarr(tmp_path / "a.zarr", seed, slice(None))
    expected = xr.load_dataset(tmp_path / "a.zarr", engine="zarr", consolidated=False)
    link.send(expected, name="exact", lossless=True)
    xr.testing.assert_identical(admin.get("exact"), expected)
    with link.stream("bounded", max_error=MAX_ERROR) as stream:
        for rows in (slice(5), slice(5, None)):
            stream.extend(expected.isel(time=rows))
    actual = admin.get("bounded")
    xr.testing.assert_allclose(actual, expected, rtol=0, atol=MAX_ERROR)
    xr.testing.assert_identical(actual.coords, expected.coords)
    assert actual.dtypes == expected.dtypes
