"""One transfer in this process, timed at each end and checked."""

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers.arrays import present
from sidecode import Report
from sidecode.options import Keywords, make_request
from sidecode.sender import Sender
from sidecode_core.device import Device
from sidecode_core.v1.transfer_pb2 import Down
from sidecode_server.in_memory import InMemoryServer

Row = dict[str, Any]

_RMSE_TOLERANCE = 1.02


class Section(NamedTuple):
    rows: list[Row]
    summary: Row


class Transfer(NamedTuple):
    report: Report
    rmse: float
    sender_seconds: float
    seconds: float  # Of both ends.

    @property
    def size(self) -> int:
        return self.report.wire_bytes


def transfer(
    source: NDArray[Any], sides: Sequence[NDArray[Any]], **keywords: Unpack[Keywords]
) -> Transfer:
    """As `sidecode.trial`, whose clocks are on the wall and which also measures the errors."""
    keywords |= {"seed": 0, "device": "cpu"}
    server, server_seconds = InMemoryServer(sides, Device.CPU), 0.0
    began = time.process_time()
    names = [f"side{at}" for at in range(len(sides))]
    sender = Sender(source, make_request(source, names, **keywords))
    outboxes = deque([sender.start()])
    while outboxes:
        for message in outboxes.popleft():
            serialized, sent = message.SerializeToString(), time.process_time()
            reply = server.answer(serialized)
            server_seconds += time.process_time() - sent
            if reply is not None:
                outboxes.append(sender.receive(Down.FromString(reply)))
    seconds = time.process_time() - began
    rmse = checked_rmse(source, server.array, keywords)
    return Transfer(sender.report(), rmse, seconds - server_seconds, seconds)


def checked_rmse(source: NDArray[Any], result: NDArray[Any], keywords: Keywords) -> float:
    """It stops the benchmark if the result misses its target."""
    known = present(source)
    errors = np.abs(np.subtract(result[known], source[known], dtype=np.float64))
    rmse = math.sqrt(errors @ errors / errors.size)
    if isinstance(bound := keywords.get("max_error"), float):
        met = errors.max() <= bound
    elif isinstance(target := keywords.get("rmse"), float):
        met = rmse <= _RMSE_TOLERANCE * target
    else:
        met = result.tobytes() == source.tobytes()
    if not met or result[~known].tobytes() != source[~known].tobytes():
        raise SystemExit(f"A result of shape {source.shape} misses its target: {keywords}")
    return rmse


def course(report: Report) -> Row:
    return {
        "codec": f"{report.codec}, {report.front_end}",
        "wire_bytes": report.wire_bytes,
        "downlink_bytes": report.downlink_bytes,
        "round_trips": report.round_trips,
    }
