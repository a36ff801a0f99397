"""What a model's head says of each row, as it travels to the sender."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import limits
from sidecode_core.errors import LimitError, ProtocolError
from sidecode_core.header import DTYPES, dtype_code
from sidecode_core.v1.transfer_pb2 import Predictions


def check_size(size: int) -> None:
    if size > limits.MAX_PREDICTION_BYTES:
        raise LimitError(
            f"the predictions would pass {limits.MAX_PREDICTION_BYTES:,} bytes: send fewer rows"
        )


def pack(predictions: NDArray[Any]) -> Predictions:
    values = predictions.astype(predictions.dtype.newbyteorder("<"), copy=False).tobytes()
    return Predictions(
        dtype=dtype_code(predictions.dtype), shape=predictions.shape[1:], values=values
    )


def unpack(message: Predictions, rows: int) -> NDArray[Any]:
    shape, dtype = (rows, *message.shape), DTYPES.get(message.dtype)
    if (
        dtype is None
        or len(shape) > limits.MAX_DIMENSIONS
        or len(message.values) != math.prod(shape) * dtype.itemsize
    ):
        raise ProtocolError(f"the server's predictions are not those of {rows:,} rows")
    return np.frombuffer(message.values, dtype.newbyteorder("<")).reshape(shape)
