"""The `send` command loses its link late in a large transfer, and is run again."""

import json
import subprocess
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np

import sidecode
from benchmarks.faults.fleet import BOUND
from benchmarks.faults.replica import Replica
from sidecode_cli.launch import COMMAND
from tests.service.relay import Relay

_ROW = 1 << 12
_SLAB_ROWS = 1 << 10


def cut_and_resumed(size: int, share: float) -> dict[str, Any]:
    """`size` bytes of float32, cut once about that share of its uplink has passed."""
    with Replica() as server, sidecode.Admin(server.url) as admin:
        rows = size // (4 * _ROW)
        # Its first tenth, sent alone, foretells the bytes of the whole.
        _write(server.folder, "sample", rows // 10, admin)
        sample = subprocess.run(
            _send(server.folder, "sample", server.address), stdout=PIPE, check=True
        )
        expected = json.loads(sample.stdout)["uplink_bytes"] * rows / (rows // 10)
        source = _write(server.folder, "whole", rows, admin)

        with Relay(server.address, stall_after=share * expected) as relay:
            command = _send(server.folder, "whole", relay.address)
            with subprocess.Popen(command, stdout=PIPE) as first:
                while not relay.stalled.wait(0.1):
                    if first.poll() is not None:
                        raise RuntimeError("the transfer ended before it was cut")
                first.kill()
            relay.cut()
            before = len(relay.up)
            subprocess.run(command, stdout=PIPE, check=True)
            after = len(relay.up) - before

        admin.measure("whole", source)
        (record,) = admin.transfers(name="whole")
        return {
            "raw_bytes": record["raw_bytes"],
            "codec": record["codec"],
            "uplink_bytes_uncut": record[
                "uplink_bytes"
            ],  # Each chunk's, from the try that stored it.
            "share_before_the_cut": before / record["uplink_bytes"],
            "share_after_the_cut": after / record["uplink_bytes"],
            "bound": BOUND,
            "max_error": record["measured_max_error"],
        }


def _send(folder: Path, name: str, address: str) -> list[str]:
    flags = f"--as {name} --side {name}-side --max-error {BOUND} --server {address} --json"
    return [*COMMAND, "send", str(folder / f"{name}.npy"), *flags.split()]


def _write(folder: Path, name: str, rows: int, admin: sidecode.Admin) -> np.memmap[Any, Any]:
    """Puts white noise on the server, and leaves a file that differs from it a little."""
    rng = np.random.default_rng(0)
    values = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.float32, (rows, _ROW))
    slabs = [values[start : start + _SLAB_ROWS] for start in range(0, rows, _SLAB_ROWS)]
    for slab in slabs:
        slab[:] = rng.standard_normal(slab.shape, np.float32)
    admin.put(f"{name}-side", values)
    for slab in slabs:
        slab += 0.1 * rng.standard_normal(slab.shape, np.float32)
    values.flush()
    return values
