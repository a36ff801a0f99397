"""A table's columns, which a quantizer takes side by side as one array of float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.header import Header
from sidecode_core.lattice.grid import cast


def as_stored(header: Header, rows: NDArray[Any]) -> list[NDArray[Any]]:
    """One array for each of the dataset's variables, in its own dtype."""
    columns = enumerate(header.columns)
    return [cast(np.array(rows[:, at]), dtype) for at, dtype in columns] or [rows]
