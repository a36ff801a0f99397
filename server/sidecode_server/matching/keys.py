"""The labels by which two datasets are compared, under names that both share."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecode_core import dtypes
from sidecode_core.dataset import Labels, Variable, clock

TIME, LATITUDE, LONGITUDE = "time", "latitude", "longitude"

_ALIASES = {
    LATITUDE: re.compile(r"(nav_|x|g\d_)?lat(itude)?(_?\d)?|degrees?_?n(orth)?"),
    LONGITUDE: re.compile(r"(nav_|x|g\d_)?(lon|long|longitude|lng)(_?\d)?|degrees?_?e(ast)?"),
    "level": re.compile(r"p?lev(el)?s?|pressure_level|air_pressure|isobaric\w*"),
    "depth": re.compile(r"depth[tuvw]?"),
    "x": re.compile(r"easting|projection_x_coordinate|rlon|grid_longitude"),
    "y": re.compile(r"northing|projection_y_coordinate|rlat|grid_latitude"),
}
_UNITS = {"hpa": 100.0, "mb": 100.0, "mbar": 100.0, "millibar": 100.0, "millibars": 100.0}
_UNITS |= {"km": 1000.0, "cm": 0.01}  # In pascals, or in metres.
_MOST_KEYS = 64


class Key(NamedTuple):
    name: str
    dims: tuple[str, ...]
    values: NDArray[Any]  # float64, NaN where unknown, time in seconds; or text's int64 hashes.


def keys_of(labels: Labels) -> list[Key]:
    """Those that say most about where a value lies come first: time, then coordinates."""
    exact = [v for v in labels.variables if v.values is not None and "" not in v.dims]
    exact = sorted(exact, key=_vagueness)
    keys = []
    by_dims = defaultdict(list)
    for variable in exact:
        by_dims[variable.dims].append(variable)
    for dims in sorted({v.dims for v in exact[:_MOST_KEYS] if len(v.dims) < 2}, reverse=True):
        if (moments := clock.moments(by_dims[dims])) is not None:
            keys.append(Key(TIME, dims, seconds(moments)))
    for variable in exact[:_MOST_KEYS]:
        if (values := _comparable(variable)) is not None:
            keys.append(Key(_name(variable), variable.dims, np.asarray(values)))
    return keys


def _vagueness(variable: Variable) -> tuple[bool, bool, bool]:
    """An index without a name mostly numbers the rows of some earlier table."""
    is_unnamed = variable.form.get("name", "") is None
    return is_unnamed, variable.dims != (variable.name,), not variable.coordinate


def seconds(moments: NDArray[np.datetime64]) -> NDArray[np.float64]:
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _comparable(variable: Variable) -> NDArray[Any] | None:
    values, units = np.asarray(variable.values), str(variable.attrs.get("units")).lower()
    if values.dtype.kind in "OSU":
        return np.fromiter(map(hash, values.flat), np.int64, values.size).reshape(values.shape)
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"))
    if dtypes.is_real(values.dtype) and " since " not in units:
        return variable.physical(values).astype(np.float64) * _UNITS.get(units, 1.0)
    return None


def _name(variable: Variable) -> str:
    own = variable.name.rpartition("/")[2].lower()
    said = (str(variable.attrs.get(key, "")).lower() for key in ("standard_name", "units"))
    for spelling in (*said, own):
        for name, aliases in _ALIASES.items():
            if aliases.fullmatch(spelling):
                return name
    return f"{own} count" if own == TIME else own  # A time with no date is not a moment.
