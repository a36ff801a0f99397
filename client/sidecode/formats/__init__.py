"""File formats and other libraries' objects, as datasets and back.

Each format's module has `read(path, choice) -> Dataset` and `write(dataset, path)`.
"""

import importlib
from pathlib import Path
from types import ModuleType

from sidecode_core.extras import needing

_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), "netcdf"),
    **dict.fromkeys((".h5", ".hdf5", ".he5"), "hdf5"),
    **dict.fromkeys((".npy", ".sidecode"), "native"),
    ".npz": "npz",
    ".zarr": "zarr",
}
_EXTRAS = {"csv": "tables", "parquet": "tables", "frames": "tables", "fields": "netcdf"}

SUFFIXES = ".npy, .npz, .csv, .parquet, .nc, .h5, .zarr or .sidecode"


def name_of(path: Path) -> str | None:
    return _BY_SUFFIX.get(path.suffix.lower())


def module(name: str) -> ModuleType:
    with needing(_EXTRAS.get(name, name)):
        return importlib.import_module(f"{__name__}.{name}")
