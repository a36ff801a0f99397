"""The test that a GPU must pass before it is given any work."""

import numpy as np

from sidecode_core.device import Device
from sidecode_core.race.candidates import Cells, Independent
from sidecode_core.race.cells import Integers

_BLOCKS, _BLOCK, _SPREAD = 64, 3, 3.0


def passes() -> bool:
    """Whether both kinds of race have the same winners as on the CPU."""
    values = np.random.default_rng(0).normal(0, _SPREAD, (_BLOCKS, _BLOCK))
    keys = np.arange(_BLOCKS, dtype=np.uint64)

    def winners(device: Device) -> Integers:
        cells = Cells(keys, _BLOCK, 1.0, 5 * _SPREAD, device)
        independent = Independent(keys, _BLOCK, 1.0, _SPREAD, 600, device)
        return np.column_stack([*cells.race(values), *independent.race(values)])

    return np.array_equal(winners(Device.CUDA), winners(Device.CPU))
