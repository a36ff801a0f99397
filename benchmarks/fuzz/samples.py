"""Small sound inputs of every kind."""

import functools
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import sidecode
from sidecode.joint import JointQuantizer

_NOISE = np.random.default_rng(0).normal(size=(3, 4, 40, 36))

SIDE_FRAMES = _NOISE[0].cumsum(1).cumsum(2).astype(np.float32) / 10
FRAMES = (SIDE_FRAMES + 0.05 * _NOISE[1]).astype(np.float32)
SIDE, FIELD = SIDE_FRAMES[0], FRAMES[0]
GAPPY = np.select([_NOISE[2, 0] > 1.5, _NOISE[2, 0] < -2], [np.nan, 1e20], FIELD)
COUNTS = (100 * FIELD).astype(np.int16)
SIDE_ROWS, ROWS = SIDE_FRAMES.reshape(-1, 3), FRAMES.reshape(-1, 3)


def table(rows: Any) -> pd.DataFrame:
    hours = pd.date_range("2020-01-01", periods=60, freq="h", name="time", tz="UTC")
    notes = {"note": ["calm", "gale", None] * 20, "flag": [True, False] * 30}
    return pd.DataFrame(rows[:60], hours, ["t", "p", "rh"]).assign(**notes)


def fields(frames: Any) -> xr.Dataset:
    packed = {"scale_factor": 0.01, "_FillValue": np.int16(-1), "units": "K"}
    coordinates = {
        "time": pd.date_range("2020-01-01", periods=2),
        "lat": np.linspace(-60, 60, 10),
        "lon": np.arange(12.0),
    }
    part = frames[:2, :10, :12]
    variables = {"u": (tuple(coordinates), part), "t": (("lat", "lon"), COUNTS[:10, :12], packed)}
    return xr.Dataset(variables, coordinates, {"title": "sample", "version": 2})


@functools.cache
def quantizer(with_side: bool) -> JointQuantizer:
    def predictor(rows: Any, *sides: Any) -> Any:
        chance = 1 / (1 + np.exp(-rows[:, 0] - sum(side[:, 1] for side in sides)))
        return np.column_stack([chance, 1 - chance])

    blank = JointQuantizer(rate_weight=0.01, task_weight=1, max_codewords=32, random_state=0)
    return blank.fit(ROWS, predictor=predictor, side=SIDE_ROWS if with_side else None)


@functools.cache
def mixture_model() -> bytes:
    return sidecode.fit(FRAMES, SIDE_FRAMES, max_error=0.01, effort=0.01).model


@functools.cache
def row_model() -> bytes:
    from sidecode_server.models import layers, row_fitting

    head = layers.perceptron(6, 4, 2)
    return row_fitting.fit_density(ROWS, [SIDE_ROWS], head=head, steps=20).pack()


@functools.cache
def ratio_model() -> bytes:
    from sidecode_server.models import row_fitting

    return row_fitting.fit_ratio(ROWS, [SIDE_ROWS], 0.1, steps=20).pack()
