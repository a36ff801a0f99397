"""Time, round trips and memory against size, with each end in its own process, over loopback.

The server decodes on every core. Both processes serve all the sizes, smallest first, so a peak is
the highest so far, and the server's includes taking in the side array.
"""

import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import numpy as np

import sidecode
from benchmarks.peers import processes
from benchmarks.peers.arrays import bound_of, synthetic
from benchmarks.peers.ours import Row, Section, checked_rmse, course
from benchmarks.peers.speed import SHARE
from sidecode_cli.launch import Launched, launch
from sidecode_cli.peers import compress_sz3
from sidecode_core.limits import FRAMING_BYTES

MIN_VALUES = 1000
_WARMING_VALUES = 20_000
_ALLOWED_PER_BYTE, _ALLOWED_BESIDES = 3, 500e6  # Of memory, for each byte of the arrays held.


def measure(max_values: int) -> Section:
    with (
        tempfile.TemporaryDirectory() as directory,
        launch(Path(directory, "data")) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as sender,
    ):
        _row(_WARMING_VALUES, Path(directory), server, sender)
        rows = [_row(values, Path(directory), server, sender) for values in _sizes(max_values)]
    keys = ("sender_share_of_allowed", "server_share_of_allowed")
    return Section(rows, {f"most_{key}": max(row[key] for row in rows) for key in keys})


def _sizes(max_values: int) -> Iterator[int]:
    values = MIN_VALUES
    while values <= max_values:
        yield values
        values *= 10


def _row(values: int, directory: Path, server: Launched, sender: Executor) -> Row:
    _, source, (side,) = synthetic("turbulent", values)
    bound = bound_of(source, SHARE)
    path, side_name = directory / f"source-{values}.npy", f"side-{values}"
    np.save(path, source)
    with sidecode.Admin(server.url) as admin:
        admin.put(side_name, side)
        before = processes.usage(server.process.pid)
        sending = sender.submit(processes.send, server.address, path, side_name, bound)
        report, wall, sent = sending.result()
        after = processes.usage(server.process.pid)
        checked_rmse(source, admin.get(path.stem), {"max_error": bound})
    sz3_bytes = compress_sz3(source, bound).byte_count + FRAMING_BYTES

    def share_of_allowed(peak: int, held: int) -> float:
        return peak / (_ALLOWED_PER_BYTE * held + _ALLOWED_BESIDES)

    server_seconds = after.seconds - before.seconds
    return {
        "values": source.size,
        **course(report),
        "sz3_ratio": sz3_bytes / report.wire_bytes,
        "wall_seconds": wall,
        "cpu_ns_per_value": round(1e9 * (sent.seconds + server_seconds) / source.size),
        "sender_peak_mb": round(sent.peak_bytes / 1e6),
        "server_peak_mb": round(after.peak_bytes / 1e6),
        "sender_share_of_allowed": share_of_allowed(sent.peak_bytes, source.nbytes),
        "server_share_of_allowed": share_of_allowed(after.peak_bytes, source.nbytes + side.nbytes),
        "seconds": {"sender": sent.seconds, "server": server_seconds},
    }
