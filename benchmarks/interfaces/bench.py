"""One size of input, as files and as arrays, and the three ways to a server that holds its side."""

import itertools
import math
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import ndimage

import sidecode
from benchmarks.peers.arrays import Pair, bound_of
from sidecode_cli.launch import COMMAND

_COLUMNS = 4
_FRAME_VALUES = 1 << 14
_numbers = itertools.count()


@dataclass
class Inputs:
    """In its directory are source and side, each as .npy, .nc and .csv."""

    pair: Pair
    directory: Path
    bound: float = field(init=False)

    def __post_init__(self) -> None:
        self.directory.mkdir()
        self.source, self.side = self.pair.source, self.pair.sides[0]
        self.bound = bound_of(self.source, 1e-3)
        self.rows = self.source.ravel()[: self.source.size // 8 * 8].reshape(-1, 8)
        self.frames = self.source.reshape(len(self.source), -1)[:, :_FRAME_VALUES]
        self.field, self.table = _field(self.source), _table(self.source)
        for name, values in (("source", self.source), ("side", self.side)):
            np.save(self.directory / name, values)
            _field(values).to_netcdf(self.directory / f"{name}.nc")
            _table(values).to_csv(self.directory / f"{name}.csv", index=False)
        np.save(self.directory / "rows", self.rows)
        np.save(self.directory / "frame", self.frames[0])


class Ways:
    """The command, the Python API and plain HTTP."""

    def __init__(self, address: str, url: str, directory: Path) -> None:
        self.link, self.admin = sidecode.connect(address), sidecode.Admin(url)
        self._http = httpx.Client(base_url=url, timeout=600, trust_env=False)
        self._variables = {**os.environ, "SIDECODE_SERVER": address, "SIDECODE_ADMIN": url}
        self._directory = directory

    def close(self) -> None:
        for each in (self.link, self.admin, self._http):
            each.close()

    def command(self, line: str) -> None:
        words = [*COMMAND, *line.split()]
        subprocess.run(
            words, cwd=self._directory, env=self._variables, check=True, stdout=subprocess.DEVNULL
        )

    def rest(self, method: str, path: str, file: str | None = None) -> None:
        content = None if file is None else (self._directory / file).read_bytes()
        self._http.request(method, f"/v1/{path}", content=content).raise_for_status()


def storm(values: int) -> Pair:
    """A skewed float32 field with fronts, and a forecast of it that is dull and a little late."""
    length = math.isqrt(values)
    shape, random = (values // length, length), np.random.default_rng(2027)
    rough, smooth, error = (
        ndimage.gaussian_filter(random.normal(size=shape), width) * width for width in (1.5, 9, 4)
    )
    source = np.exp(2 * smooth) + np.tanh(20 * smooth + rough) + 0.2 * rough
    side = 0.9 * np.roll(source, 1, axis=1) + 0.05 * error + 0.002 * random.normal(size=shape)
    return Pair("storm", source.astype(np.float32), [side.astype(np.float32)])


def fresh() -> str:
    """A name that no array has."""
    return f"new-{next(_numbers)}"


def _field(values: NDArray[Any]) -> xr.Dataset:
    axes = {f"axis{at}": np.arange(length) / 4 for at, length in enumerate(values.shape)}
    return xr.Dataset({"warmth": (list(axes), values)}, axes)


def _table(values: NDArray[Any]) -> pd.DataFrame:
    columns = values.ravel()[: values.size // _COLUMNS * _COLUMNS].reshape(_COLUMNS, -1)
    times = pd.date_range("2020-01-01", periods=columns.shape[1], freq="min")
    return pd.DataFrame({"time": times, **{f"probe{at}": it for at, it in enumerate(columns)}})
