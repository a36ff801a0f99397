"""An in-memory input is refused where converting it to an array would lose something."""

import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sidecode

MASKED = np.ma.masked_equal([1.0, 2.0], 2.0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (MASKED, "masked array"),
        ([MASKED, MASKED], "masked array"),
        ([[1, np.ma.masked]], "masked array"),
        ([2**53 + 1, 0.5], "9007199254740993 would be rounded"),
        ([[2**63 + 1], [-1]], "would be rounded"),
        (pd.array([1, None], "Int64"), "masked array"),
        (pa.array([1, None]), "would become floats"),
        (pa.table({"id": [1], "value": [0.5]}), "column names"),
    ],
)
def test_lossy_conversion_is_refused(values, message):
    with pytest.raises(sidecode.InputError, match=message):
        sidecode.trial(values, lossless=True)


def test_netcdf_variable_with_missing_values_is_refused(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 2)
        variable = file.createVariable("v", "f4", ("x",), fill_value=-5)
        variable[:] = MASKED
        with pytest.raises(sidecode.InputError, match="masked array"):
            sidecode.trial(variable, lossless=True)


@pytest.mark.parametrize(
    "values", [np.ma.array([1.0, 2.0]), [2**60, 0.5], pa.array([1, 2]), pd.array([1, 2], "Int64")]
)
def test_exact_conversion_is_accepted(values):
    assert sidecode.trial(values, lossless=True)[0].tolist() == np.asarray(values).tolist()
