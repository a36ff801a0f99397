"""The promise that a transfer makes about the array that the server ends with."""

import enum
import math
from dataclasses import dataclass

from sidecode_core.errors import InputError


class Promise(enum.StrEnum):
    MAX_ERROR = "max_error"
    RMSE = "rmse"
    NOISE = "noise"
    LOSSLESS = "lossless"
    JOINT = "joint"  # Its figure is 1: errors are in the values' own unit.


@dataclass(frozen=True)
class Target:
    promise: Promise
    figure: float = 0.0  # The bound, the RMSE or the noise's deviation.

    def __post_init__(self) -> None:
        if self.promise is not Promise.LOSSLESS and not 0 < self.figure < math.inf:
            raise InputError(f"{self.promise} must be a positive number, not {self.figure}")
