"""The sender's own process, which imports only what a user would, and what Linux knows of one."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sidecode


class Usage(NamedTuple):
    """Since the process began."""

    seconds: float
    peak_bytes: int


def usage(pid: int) -> Usage:
    """Not from `getrusage`, whose peak a child inherits from its parent."""
    directory = Path("/proc", str(pid))
    user, system = (directory / "stat").read_text().rpartition(")")[2].split()[11:13]
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", (directory / "status").read_text())
    return Usage((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), 1024 * int(peak))


def send(address: str, path: Path, side: str, bound: float) -> tuple[sidecode.Report, float, Usage]:
    """The report, the seconds by the wall clock, and this send's CPU time with the peak so far."""
    source = np.load(path)
    with sidecode.connect(address) as link:
        began, used = time.perf_counter(), time.process_time()
        report = link.send(source, [side], name=path.stem, max_error=bound, seed=0)
        wall, seconds = time.perf_counter() - began, time.process_time() - used
    return report, wall, Usage(seconds, usage(os.getpid()).peak_bytes)
