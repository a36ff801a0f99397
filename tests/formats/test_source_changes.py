"""A source that is modified while it is read, and a command that is terminated while it writes."""

import itertools
import os
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

from sidecode import files
from sidecode.arrays import as_dataset
from sidecode.formats import native
from sidecode.formats.lazy import whole
from sidecode_core.errors import InputError

VALUES = np.random.default_rng(0).normal(size=10_000)


@pytest.fixture(autouse=True)
def read_small_files_lazily(monkeypatch):
    monkeypatch.setattr(native, "_BUFFER_BYTES", 256)


@pytest.mark.parametrize("value_count", [10, len(VALUES)])
@pytest.mark.parametrize("suffix", [".npy", ".sidecode", ".nc", ".h5", ".parquet"])
def test_overwritten_file_raises_input_error(tmp_path, suffix, value_count):
    source, replacement = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    files.save(as_dataset(VALUES), source)
    files.save(as_dataset(VALUES[:value_count] + 100), replacement)
    dataset, status = files.load(source), source.stat()
    source.write_bytes(replacement.read_bytes())
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(InputError, match=f"a{suffix} changed while it was being read"):
        whole(dataset.arrays[0])


@pytest.mark.parametrize("suffix", [".npy", ".nc", ".h5"])
def test_file_replaced_by_rename_keeps_first_version(tmp_path, suffix):
    files.save(as_dataset(VALUES), source := tmp_path / f"a{suffix}")
    dataset = files.load(source)
    files.save(as_dataset(VALUES + 100), source)
    np.testing.assert_equal(whole(dataset.arrays[0]), VALUES)


@pytest.mark.parametrize(
    ("index", "value"), [(0, 2), (0, 0), (1, 2)], ids=["write", "delete", "add"]
)
def test_modified_zarr_chunk_raises_input_error(tmp_path, index, value):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(2, 3), chunks=(1, 3), dtype="f4")
    array[0] = 1
    dataset = files.load(tmp_path / "a.zarr")
    array[index] = value
    with pytest.raises(InputError, match="changed while"):
        whole(dataset.arrays[0])


def test_modified_source_of_virtual_dataset_raises_input_error(tmp_path):
    files.save(as_dataset(VALUES), tmp_path / "part.h5")
    layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "values", VALUES.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("v", layout)
    dataset = files.load(tmp_path / "a.h5")
    np.testing.assert_equal(whole(dataset.arrays[0]), VALUES)
    files.save(as_dataset(VALUES + 100), tmp_path / "part.h5")
    with pytest.raises(InputError, match=r"part\.h5 changed while"):
        whole(dataset.arrays[0])


def test_truncated_netcdf3_raises_input_error(tmp_path):
    xr.Dataset({"v": ("x", VALUES)}).to_netcdf(
        source := tmp_path / "a.nc", format="NETCDF3_CLASSIC"
    )
    os.truncate(source, VALUES.nbytes // 2)
    with pytest.raises(InputError, match="truncated"):
        files.load(source)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("operation", ["put", "send"])
def test_change_during_transfer_stores_nothing(tmp_path, admin, link, operation):
    values = np.tile(VALUES, 20)
    np.save(source := tmp_path / "a.npy", values)

    def overwrite_source(*_):
        np.save(source, values + 100)

    transfers = {
        "put": lambda dataset: admin.put("a", dataset, progress=overwrite_source),
        "send": lambda dataset: link.send(dataset, name="a", max_error=1, trace=overwrite_source),
    }
    with pytest.raises(InputError, match="changed while"):
        transfers[operation](files.load(source))
    assert admin.arrays() == []


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("max_skipped_bytes", [0, 1 << 15])
def test_npy_boxes_match_numpy(tmp_path, monkeypatch, order, max_skipped_bytes):
    monkeypatch.setattr(native, "_MAX_SKIPPED_BYTES", max_skipped_bytes)
    np.save(tmp_path / "a.npy", values := VALUES[:210].reshape((5, 6, 7), order=order))
    (array,) = files.load(tmp_path / "a.npy").arrays
    spans = [slice(None), slice(1, 4), slice(2, 2), slice(1, None, 2)]
    for box in itertools.product(spans, repeat=3):
        np.testing.assert_array_equal(array[box], values[box], strict=True)


def test_sigterm_deletes_partial_output(tmp_path, server, admin, eventually):
    admin.put("a", np.tile(VALUES, 200))
    (output_directory := tmp_path / "output").mkdir()
    command = [sys.executable, "-m", "sidecode_cli", "get", "a", "--admin", server.url]
    with subprocess.Popen([*command, "-o", output_directory / "a.csv"]) as process:
        eventually(lambda: any(output_directory.glob("*/*")))
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert list(output_directory.iterdir()) == []
