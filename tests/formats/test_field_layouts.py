"""Unusual but valid layouts of NetCDF, HDF5 and Zarr files."""

import ctypes

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from formats.field_libraries import read_hdf5, read_netcdf, write_hdf5
from formats.test_field_properties import assert_nodes_match
from formats.test_files import carried, copy

import sidecode
from sidecode import files


@pytest.fixture
def netcdf_file(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for name, length in {"band": 2, "strlen": 8, "level": 3}.items():
            file.createDimension(name, length)
        file.createVariable("band", "f4", ("level", "band"))[:] = np.eye(3, 2)
        yield file


def test_netcdf_characters_and_unwritten_enum(tmp_path, netcdf_file):
    netcdf_file.createVariable("platform", "S1", "strlen")[:2] = [b"a", b"b"]
    netcdf_file.createVariable("sensors", "S1", ("band", "strlen"))[0, 0] = b"c"
    netcdf_file.createVariable("direction", "S1", "band", fill_value=b" ")[0] = b"A"
    sky_type = netcdf_file.createEnumType("u1", "sky_type", {"clear": 0})
    for name in ("sky", "forecast"):
        netcdf_file.createVariable(name, sky_type, "band")[0] = 0
    netcdf_file.sync()
    source = tmp_path / "a.nc"
    assert files.load(source).labels.names == ["band"]
    assert_nodes_match(read_netcdf(copy(source)), read_netcdf(source), 0)
    with xr.open_zarr(copy(source, ".zarr"), consolidated=False) as dataset:
        assert dataset.direction.isnull().values.tolist() == [False, True]


def test_only_variable_is_sent_though_named_as_its_dimension(tmp_path):
    xr.Dataset(coords={"level": [1.5, 0.25, 7]}).to_netcdf(source := tmp_path / "a.nc")
    assert_nodes_match(read_netcdf(copy(source)), read_netcdf(source), 0)


def test_hdf5_undefined_fill_value(tmp_path):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    set_fill_value = ctypes.CDLL(h5py.h5p.__file__).H5Pset_fill_value  # h5py cannot pass NULL.
    set_fill_value(*map(ctypes.c_int64, (properties.id, h5py.h5t.NATIVE_DOUBLE.id)), None)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        space = h5py.h5s.create_simple((2, 2))
        h5py.h5d.create(file.id, b"v", h5py.h5t.NATIVE_DOUBLE, space, properties)
        file["v"][...] = np.eye(2)
    with h5py.File(copy(tmp_path / "a.h5")) as file:
        np.testing.assert_equal(file["v"][...], np.eye(2))


def test_hdf5_scalars_null_dataspace_and_conflicting_labels(tmp_path):
    with h5py.File(source := tmp_path / "a.h5", "w") as file:
        file.update(u=np.eye(2), v=np.eye(3), name=np.array(b"ab", "S8"), text="é")
        file["record"] = np.array((1, 2.5), [("id", "i2"), ("gain", "f4")])
        file["u"].dims[0].label = file["v"].dims[0].label = "row"
        file.create_dataset("vectors", (2,), ("f4", (3,)))[...] = np.eye(2, 3)
        file["loop"] = file["/"]
    assert_nodes_match(read_hdf5(copy(source)), read_hdf5(source), 0)
    with h5py.File(source, "a") as file:
        file["empty"] = h5py.Empty("f4")
    with h5py.File(copy(source)) as file:
        assert file["empty"].shape is None


def test_attribute_name_reserved_by_netcdf_gets_a_suffix(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=np.eye(2)).attrs["CLASS"] = np.bytes_("ARRAY")
    with netCDF4.Dataset(copy(tmp_path / "a.h5", ".nc")) as file:
        assert vars(file["v"]) == {"CLASS_": "ARRAY"}


def test_hdf5_link_with_its_own_bound_becomes_a_dataset(tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 20))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(signal=values, view=h5py.SoftLink("/signal"))
    decoded, _ = sidecode.trial(files.load(tmp_path / "a.h5"), max_error={"signal": 0.5, "view": 0})
    files.save(decoded, tmp_path / "b.h5")
    with h5py.File(tmp_path / "b.h5") as file:
        np.testing.assert_equal(file["view"][...], values)


def test_selected_field_reveals_no_other_variable(tmp_path):
    write_hdf5(tmp_path / "a.h5", 0, slice(None))
    dataset = carried(files.load(tmp_path / "a.h5", ["log/volts"]))
    assert "field1" not in repr([variable.form for variable in dataset.labels.variables])
    files.save(dataset, tmp_path / "b.h5")
    with h5py.File(tmp_path / "a.h5") as source, h5py.File(tmp_path / "b.h5") as output:
        np.testing.assert_equal(output["log"]["volts"], source["log"]["volts"])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["f4", [("id", "i2"), ("volts", "f4")]])
@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
def test_zarr_root_array_stays_an_array(tmp_path, version, dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    zarr.create_array(tmp_path / "a.zarr", data=values, zarr_format=version, attributes={"a": 1})
    output = zarr.open_array(copy(tmp_path / "a.zarr"), mode="r")
    np.testing.assert_array_equal(output[...], values, strict=True)
    assert (output.metadata.zarr_format, dict(output.attrs)) == (version, {"a": 1})
