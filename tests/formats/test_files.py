"""Each format in and out, and other libraries' objects there and back."""

import io
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
import zarr
from formats import samples

import sidecode
from sidecode import files
from sidecode.arrays import as_dataset, as_object
from sidecode.formats.lazy import Lazy, whole
from sidecode_core import chunks
from sidecode_core.dataset import container
from sidecode_core.errors import InputError, SidecodeError

SUFFIXES = [".csv", ".parquet", ".nc", ".h5", ".zarr", ".npz", ".npy", ".sidecode"]


def carried(dataset):
    """As the server would give it back."""
    data = b"".join(container.pieces(dataset))
    assert len(data) == container.size(dataset)
    return container.collect(io.BytesIO(data))


def copy(source, suffix=None):
    target = source.with_name(f"copy{suffix or source.suffix}")
    files.save(carried(files.load(source)), target)
    return target


def described(group):
    """All that netCDF4 itself sees in a file."""
    group.set_auto_maskandscale(False)
    group.set_auto_chartostring(False)
    return (
        {name: (len(dim), dim.isunlimited()) for name, dim in group.dimensions.items()},
        {key: repr(value) for key, value in vars(group).items()},
        [
            (name, v.dimensions, v.dtype, v[...].tolist(), {k: repr(a) for k, a in vars(v).items()})
            for name, v in group.variables.items()
        ],
        {name: described(each) for name, each in group.groups.items()},
    )


def test_netcdf_is_kept_exactly(tmp_path):
    path = tmp_path / "a.nc"
    samples.fields().assign(code=("lat", np.bytes_(["ab", "c", "", "def"]))).to_netcdf(
        path, unlimited_dims=["time"]
    )
    xr.Dataset({"wind": (("time", "lat"), np.ones((3, 7)))}).to_netcdf(path, "a", group="inner")
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("projection", "S1").pole = 45.0
    assert files.load(path).labels.names == ["air", "rain", "inner/wind"]
    with netCDF4.Dataset(path) as before, netCDF4.Dataset(copy(path)) as after:
        assert described(after) == described(before)


@pytest.fixture
def netcdf(tmp_path):
    """Writes a field `v`, and further variables given as (dims, values, attributes)."""

    def netcdf(**variables):
        variables["v"] = (("t", "x"), np.float32([[1, 2, 4], [3, 5, 9]]), {})
        with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
            for name, length in {"t": None, "x": 3, "n": 4, "ends": 2}.items():
                if any(name in dims for dims, *_ in variables.values()):
                    file.createDimension(name, length)
            for name, (dims, values, attrs) in variables.items():
                fill = attrs.pop("_FillValue", None)
                node = file.createVariable(name, values.dtype, dims, fill_value=fill)
                node[...] = values
                node.setncatts(attrs)
        return tmp_path / "a.nc"

    return netcdf


def test_netcdf_from_other_writers_than_xarray(netcdf):
    letters, days = np.bytes_(["ab", "cd e"]).view("S1").reshape(2, 4), "days since 2000-01-01"
    path = netcdf(
        covariance=(("x", "x"), np.eye(3), {"least_significant_digit": 2, "units": b"\xb0C"}),
        platform=(("t", "n"), letters, {"_FillValue": b" "}),
        place=(("x", "n"), np.full((3, 4), b"", "S1"), {"_Encoding": "utf-8"}),
        quality=(("x",), np.bytes_(["1", " ", "4"]), {"_FillValue": b" "}),
        x=(("x",), np.arange(3.0), {"units": days, "bounds": "spans"}),
        spans=(("x", "ends"), np.ones((3, 2)), {"units": days}),
        land=(("t", "x"), np.eye(2, 3, dtype="i1"), {"dtype": "bool"}),
    )
    assert files.load(path).labels.names == ["covariance", "v"]
    with netCDF4.Dataset(path) as before, netCDF4.Dataset(copy(path)) as after:
        assert described(after) == described(before)
        assert after["covariance"].getncattr("units", "latin-1") == "°C"


def test_the_coefficients_of_model_levels_are_exact(netcdf):
    terms, edges = np.float64([0, 0.2, 0.9]), np.ones((3, 2))
    path = netcdf(
        x=(("x",), terms, {"formula_terms": "ap: ap b: b ps: ps", "bounds": "/spans"}),
        spans=(("x", "ends"), edges, {"formula_terms": "b: b_edges ps: ps"}),
        ap=(("x",), terms, {}),
        b=(("x",), terms, {}),
        b_edges=(("x", "ends"), edges, {}),
        hyai=(("n",), np.float64([0, 1, 3, 7]), {}),
        t_bnds=(("t", "ends"), np.eye(2), {}),
        ps=(("t", "n", "ends"), np.ones((2, 4, 2)), {}),
    )
    assert files.load(path).labels.names == ["ps", "v"]


def test_characters_and_counts_of_months_go_into_a_table(netcdf):
    path = netcdf(
        t=(("t",), np.float64([0.5, 1.5]), {"units": "months since 1960-01-01"}),
        site=(("t", "n"), np.bytes_(["ab", "cd e"]).view("S1").reshape(2, 4), {}),
    )
    table = pd.read_csv(copy(path, ".csv"))
    assert table[["t", "site", "v"]][2:4].to_numpy().tolist() == [[0.5, "ab", 4], [1.5, "cd e", 3]]


def test_a_field_goes_into_a_table_whatever_its_name(tmp_path):
    field = xr.DataArray([[1, 2]], {"site": ["é"], "x": [0.5, 3]}, name="status")
    field.to_netcdf(tmp_path / "a.nc", format="NETCDF3_CLASSIC")
    assert copy(tmp_path / "a.nc", ".csv").read_text() == "site,x,status\né,0.5,1\né,3,2\n"
    xr.testing.assert_identical(as_object(files.load(tmp_path / "a.nc")).status, field)


def test_signed_integers_that_stand_for_unsigned_ones(netcdf):
    counts = np.uint8([[0, 127, 128], [254, 255, 1]])
    attrs = {"_FillValue": np.int8(-1), "_Unsigned": "true", "scale_factor": 0.5}
    path = netcdf(u=(("t", "x"), counts.view("i1"), attrs))
    expected = np.where(counts == 255, np.nan, counts / 2)
    np.testing.assert_equal(np.load(copy(path, ".npz"))["u"], expected)
    with netCDF4.Dataset(path) as before, netCDF4.Dataset(copy(path)) as after:
        assert described(after) == described(before)
    stored = xr.load_dataset(path, mask_and_scale=False)
    decoded, _ = sidecode.trial(stored, max_error=3, columns=["u"])
    np.testing.assert_allclose(xr.decode_cf(decoded).u, expected, atol=3)


def test_strings_in_another_encoding(netcdf):
    with netCDF4.Dataset(path := netcdf(), "a") as file:
        file.createVariable("site", str, "x")._Encoding = "latin-1"
        file["site"][0] = "é"
    with netCDF4.Dataset(copy(path)) as after:
        assert after["site"][0] == as_object(files.load(path)).site[0] == "é"


def test_enumerations_become_flags_in_other_formats(netcdf, tmp_path):
    kinds = {"clear": 0, "low cloud": 7}
    with netCDF4.Dataset(netcdf(), "a") as file:
        file.createVariable("sky", file.createEnumType("u1", "kinds", kinds), "x")[:] = [0, 7, 0]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"v": np.eye(2), "sky": np.array([0, 7, 0], h5py.enum_dtype(kinds, "u1"))})
    for name, suffix in (("a.nc", ".zarr"), ("a.h5", ".nc")):
        assert files.load(tmp_path / name).labels.names == ["v"]
        sky = as_object(files.load(copy(tmp_path / name, suffix))).sky
        assert sky.to_numpy().tolist() == [0, 7, 0]
        assert (list(sky.flag_values), sky.flag_meanings) == ([0, 7], "clear low_cloud")


def test_a_table_as_netcdf(tmp_path):
    frame = samples.table().assign(half=np.float16(1.5))
    frame.loc[frame.index[1], "wait"] = pd.NaT
    files.save(as_dataset(frame), tmp_path / "a.nc")
    back = xr.load_dataset(tmp_path / "a.nc")
    assert list(back.coords) == ["when"]
    np.testing.assert_equal(back.when.to_numpy(), frame.index.tz_convert(None).to_numpy())
    for name in ("level", "on", "wait", "half"):
        np.testing.assert_equal(back[name].to_numpy(), frame[name].to_numpy())


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".zarr"])
def test_times_under_a_row_of_units(tmp_path, suffix):
    (tmp_path / "a.csv").write_text("time,wind\nUTC,m/s\n2024-01-01,2\n2024-01-02,3\n")
    assert files.load(copy(tmp_path / "a.csv", suffix)).labels.times[1] == np.datetime64(
        "2024-01-02"
    )


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".zarr"])
def test_times_and_their_bounds_are_counted_alike(tmp_path, suffix):
    noon = np.array(["1970-01-01T12", "1970-01-02T12"], "M8[ns]")
    spans = ("time", "ends"), noon[:, None] + np.array([-12, 12], "m8[h]")
    daily = xr.Dataset({"v": ("time", [1.5, 2]), "spans": spans}, {"time": noon})
    daily.time.attrs["bounds"] = "spans"
    for each in (daily, xr.decode_cf(daily, decode_coords="all")):
        files.save(as_dataset(each), tmp_path / f"a{suffix}")
        back = {v.name: v for v in files.load(tmp_path / f"a{suffix}").labels.variables}
        assert back["time"].attrs["bounds"] == "spans"
        assert back["time"].values.tolist() == [12, 36]
        assert back["spans"].values.tolist() == [[0, 24], [24, 48]]


def test_netcdf_is_read_without_xarray_or_pandas(netcdf):
    code = (
        "import sys, sidecode.files as f; f.load(sys.argv[1]); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, netcdf()], check=True)


@pytest.mark.parametrize("suffix", [".zarr", ".h5"])
def test_fields_cross_to_another_format_and_back(tmp_path, suffix):
    samples.fields().to_netcdf(tmp_path / "a.nc")
    back = copy(copy(tmp_path / "a.nc", suffix), ".nc")
    with xr.open_dataset(tmp_path / "a.nc") as before, xr.open_dataset(back) as after:
        xr.testing.assert_allclose(after.drop_vars("region"), before.drop_vars("region"))
        assert after.region.values.tolist() == before.region.values.tolist()
        assert after.attrs == before.attrs


def test_plain_hdf5_with_groups(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/1/image"] = np.arange(12, dtype=">u2").reshape(3, 4)
        file["run/1/image"].attrs["gain"] = np.float32([1.5, 2])
        file["run/names"] = ["x", "é"]
        file["run/fixed"] = np.bytes_(["ab", "c"])
        file["run/nothing"] = h5py.Empty("f")
        file["run/loop"] = file["run"]
        file.create_group("notes").attrs["by"] = "me"
    with h5py.File(copy(tmp_path / "a.h5")) as file:
        assert file["run/1/image"][()].tolist() == np.arange(12).reshape(3, 4).tolist()
        assert repr(file["run/1/image"].attrs["gain"]) == repr(np.float32([1.5, 2]))
        assert file["run/names"].asstr()[()].tolist() == ["x", "é"]
        assert file["run/fixed"][()].tolist() == [b"ab", b"c"]
        assert file["notes"].attrs["by"] == "me"


def test_text_in_hdf5_whatever_its_encoding(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"v": np.eye(2), "names": ["é".encode()]})
        file.attrs.update(fixed=np.bytes_(b"\xb0C"), free=b"\xb0F", grid=[["a", "b"], ["c", "d"]])
    attrs = carried(files.load(tmp_path / "a.h5")).labels.attrs[""]
    assert attrs == {"fixed": b"\xb0C", "free": b"\xb0F", "grid": [["a", "b"], ["c", "d"]]}
    with h5py.File(copy(tmp_path / "a.h5")) as file:
        assert file["names"][0].decode() == "é"
    assert zarr.open(copy(tmp_path / "a.h5", ".zarr")).attrs["fixed"] == r"\xb0C"


def test_what_hdf5_cannot_give_is_named(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["v"] = np.eye(2)
        file.attrs["best"] = file["v"].ref
    with pytest.raises(InputError, match=r"attribute 'best'.*Reference"):
        carried(files.load(tmp_path / "a.h5"))
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["run/last"] = h5py.ExternalLink("a.h5", "v")
    with pytest.raises(InputError, match="'run/last' is a link to another file"):
        files.load(tmp_path / "b.h5")


def test_the_fill_of_a_bare_zarr_array_is_declared(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(3,), dtype="f4", fill_value=-9)[0] = 1
    np.testing.assert_equal(np.load(copy(tmp_path / "a.zarr", ".npy")), [1, np.nan, np.nan])


@pytest.mark.parametrize("suffix", [".nc", ".h5", ".zarr"])
def test_frames_are_unpacked_once_for_all_their_patches(tmp_path, monkeypatch, suffix):
    values, path = np.arange(6 * 7 * 9.0).reshape(6, 7, 9), tmp_path / f"a{suffix}"
    pair = xr.Dataset({"u": (("t", "y", "x"), values), "v": (("t", "y", "x"), -values)})
    key, write = ("chunks", pair.to_zarr) if suffix == ".zarr" else ("chunksizes", pair.to_netcdf)
    options = {"consolidated": False} if suffix == ".zarr" else {"engine": "netcdf4"}
    write(path, encoding={name: {key: (1, 7, 9)} for name in "uv"}, **options)
    arrays, boxes, read = files.load(path).arrays, chunks.cut(values.shape, 27), Lazy.__getitem__
    sizes = []
    monkeypatch.setattr(Lazy, "__getitem__", lambda *at: sizes.append(read(*at).size) or read(*at))
    for array, expected in zip(arrays, (values, -values), strict=True):
        for box in boxes:
            np.testing.assert_equal(array[box], expected[box])
    assert [size for size in sizes if size > 27] == [3 * 7 * 9] * 4


def test_a_bare_zarr_array_and_writing_over_a_store(tmp_path):
    zarr.save_array(tmp_path / "a.zarr", np.eye(3))
    files.save(carried(files.load(tmp_path / "a.zarr")), tmp_path / "a.zarr")
    np.testing.assert_equal(whole(files.load(tmp_path / "a.zarr").arrays[0]), np.eye(3))
    assert [path.name for path in tmp_path.iterdir()] == ["a.zarr"]


def test_a_table_is_kept_exactly(tmp_path):
    frame = samples.table()
    assert as_dataset(frame).labels.names == ["level", "count", "flow"]
    pd.testing.assert_frame_equal(as_object(carried(as_dataset(frame))), frame)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=5)
    pd.testing.assert_frame_equal(back := pd.read_parquet(copy(tmp_path / "a.parquet")), frame)
    assert back.attrs == frame.attrs
    lazy = files.load(tmp_path / "a.parquet").arrays[0]
    np.testing.assert_equal(lazy[(slice(6, 11),)], frame.level.to_numpy()[6:11])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_format_from_any_dataset(tmp_path, suffix):
    frame, fields = samples.table().drop(columns="id"), samples.fields().isel(time=[0, 2])
    plain = np.random.default_rng(0).normal(size=20)
    cases = [
        (plain, None, plain),
        (frame, ["count"], frame["count"].to_numpy(float, na_value=np.nan)),
        (fields, ["air"], xr.decode_cf(fields).air.to_numpy()),
    ]
    for original, columns, expected in cases:
        files.save(as_dataset(original, columns), tmp_path / f"a{suffix}")
        back = files.load(tmp_path / f"a{suffix}", None if suffix == ".npy" else columns)
        values = whole(back.arrays[0])
        values = back.labels.measured[0].physical(values) if back.labels else values
        np.testing.assert_allclose(values.ravel(), expected.ravel(), rtol=1e-6)


@pytest.mark.parametrize(
    ("original", "name", "cause"),
    [
        (samples.fields(), "a.npy", "one array, not air, rain"),
        (np.zeros((2, 2, 2)), "a.csv", "3 dimensions"),
        (samples.fields().assign(x=("lon", np.ones(5))), "a.csv", "different dimensions"),
        (pd.DataFrame({"m/s": [1.0]}), "a.nc", "m/s"),
        (pd.DataFrame({"m/s": [1.0]}), "a.h5", "m/s"),
        (xr.DataArray([1.5], attrs={"run": {"by": "me"}}), "a.h5", "attribute 'run'"),
        (np.zeros(2), "a.zarr", "it is a file"),
        (np.zeros(2), "a.xlsx", "no known format"),
    ],
)
def test_what_a_format_cannot_hold_leaves_the_old_file(tmp_path, original, name, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=cause):
        files.save(as_dataset(original), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_file_is_an_input_error(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match="cannot read"):
        files.load(tmp_path / f"a{suffix}")


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}], object))
    with pytest.raises(InputError, match="pickle"):
        files.load(tmp_path / "a.npz")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "sidecode.formats.hdf5", raising=False)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(SidecodeError, match=r"h5py is missing.*\[hdf5\]"):
        files.check_writable(tmp_path / "a.h5")


def test_trial_gives_back_the_kind_that_it_took():
    frame = samples.table().rename(columns={"level": 7})
    pd.testing.assert_frame_equal(sidecode.trial(frame, lossless=True)[0], frame)
    pd.testing.assert_series_equal(sidecode.trial(frame[7], lossless=True)[0], frame[7])
    fields = xr.decode_cf(samples.fields())
    for labelled in (
        fields,
        fields.air,
        xr.DataTree.from_dict({"/": fields[["lat"]], "a": fields}),
    ):
        xr.testing.assert_identical(sidecode.trial(labelled, lossless=True)[0], labelled)
    xr.testing.assert_equal(as_object(carried(as_dataset(fields))).time, fields.time)
    tensor = torch.arange(6.0, requires_grad=True)
    assert torch.equal(sidecode.trial(tensor, lossless=True)[0], tensor)


def test_names_that_could_mislead():
    assert as_dataset(pd.Series([1.5], name="time")).labels.names == ["time"]
    frame = pd.DataFrame({"x": [1.5], "index": [1]}, [5])
    pd.testing.assert_frame_equal(as_object(carried(as_dataset(frame))), frame)


@pytest.mark.parametrize("foreign", [[{"a": 1}], [[1, 2]], [1j]])
def test_naming_the_columns_leaves_out_what_cannot_be_sent(foreign):
    frame = pd.DataFrame({"x": [1.5], "odd": foreign, "note": ["kept"]})
    with pytest.raises(InputError, match=r"'odd' holds.*name the columns"):
        as_dataset(frame)
    assert [each.name for each in as_dataset(frame, ["x"]).labels.variables] == ["x"]


def test_a_bound_is_in_physical_units():
    stored = samples.fields()[["air"]]
    decoded, _ = sidecode.trial(stored, max_error=0.5)
    errors = abs(xr.decode_cf(decoded).air - xr.decode_cf(stored).air)
    assert 0.3 < errors.max() <= 0.5
    assert errors.isnull().sum() == 3
