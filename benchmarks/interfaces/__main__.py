"""Times every feature through the command line, Python and REST, near and over long links.

    python -m benchmarks.interfaces [--only SECTION...] [--large VALUES] [--out FILE]

The inputs are fields of a kind that no model was tuned to. Kernels are warm, but in the section
`start`. Times are by the wall clock: the median of the runs that fit in a second, after one that
is thrown away where it is quick. Over the long links, every feature gets the small input (`far`).
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cpuinfo

from benchmarks.interfaces import features
from benchmarks.interfaces.bench import Inputs, Ways, storm
from benchmarks.link import LinkProfile, emulate_link
from sidecode_cli import kernels
from sidecode_cli.launch import COMMAND, Launched, launch
from sidecode_cli.output import figure, print_table

SMALL = 10_000
DELAYS = (0.05, 0.6)  # Seconds for a round trip.
_SECONDS_OF_RUNS, _MAX_RUNS = 1.0, 15
_QUICK_SECONDS = 0.5

Row = dict[str, Any]


def timed(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    runs = [once()]
    if runs[0] < _QUICK_SECONDS:
        runs.clear()
    while sum(runs) < _SECONDS_OF_RUNS and len(runs) < _MAX_RUNS:
        runs.append(once())
    return statistics.median(runs)


@contextlib.contextmanager
def reached(server: Launched, inputs: Inputs, delay: float) -> Iterator[Ways]:
    with (
        emulate_link(server.address, LinkProfile(delay)) as address,
        emulate_link(server.url.removeprefix("http://"), LinkProfile(delay)) as host,
        contextlib.closing(Ways(address, f"http://{host}", inputs.directory)) as ways,
    ):
        yield ways


def start(inputs: Inputs) -> Iterator[Row]:
    def python(*words: str, **variables: str) -> float:
        options: Any = {"cwd": inputs.directory, "env": os.environ | variables, "check": True}
        return timed(lambda: subprocess.run(words, stdout=subprocess.DEVNULL, **options))

    yield {"what": "import numpy", "seconds": python(sys.executable, "-c", "import numpy")}
    yield {"what": "sidecode --help", "seconds": python(*COMMAND, "--help")}
    trial = ("try", "source.npy", "side.npy", "--max-error", str(inputs.bound))
    with tempfile.TemporaryDirectory() as cache:
        seconds = python(*COMMAND, *trial, NUMBA_CACHE_DIR=cache)
    yield {"what": "the first try, which compiles both ends", "seconds": seconds}


def table(listed: Iterator[features.Feature], values: int, delay: float) -> Iterator[Row]:
    for name, *ways in listed:
        named = zip(features.Feature._fields[1:], ways, strict=True)
        times = {way: work and timed(work) for way, work in named}
        yield {"feature": name, "values": values, "delay": delay, **times}


def measure(sections: list[str], sizes: list[int], directory: Path) -> Iterator[tuple[str, Row]]:
    list(kernels.warming())
    with launch(directory / "data") as server:
        for size in sizes:
            inputs = Inputs(storm(size), directory / str(size))
            if "start" in sections and size == SMALL:
                yield from (("start", row) for row in start(inputs))
            with reached(server, inputs, 0) as ways:
                features.prepare(inputs, ways)
                if "near" in sections:
                    yield from (
                        ("near", it) for it in table(features.remote(inputs, ways), size, 0)
                    )
                    yield from (("near", it) for it in table(features.local(inputs, ways), size, 0))
            if "far" in sections and size == SMALL:
                yield from (("far", row) for row in far(server, inputs))


def far(server: Launched, inputs: Inputs) -> Iterator[Row]:
    for delay in DELAYS:
        with reached(server, inputs, delay) as ways:
            yield from table(features.remote(inputs, ways), inputs.source.size, delay)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sections = ["start", "near", "far"]
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--large", type=int, default=2_000_000)
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/interfaces.json"))
    arguments = parser.parse_args()
    results: dict[str, list[Row]] = {section: [] for section in arguments.only}
    with tempfile.TemporaryDirectory() as directory:
        for section, row in measure(arguments.only, [SMALL, arguments.large], Path(directory)):
            results[section].append(row)
            print(section, *map(_cell, row.values()), file=sys.stderr)
    for rows in results.values():
        cells = [list(map(_cell, row.values())) for row in rows]
        print_table([list(rows[0]), *cells], "<" + ">" * (len(rows[0]) - 1))
        print()
    machine = {"processor": cpuinfo.get_cpu_info().get("brand_raw"), "cores": os.cpu_count()}
    earlier = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
    record = json.loads(json.dumps(results), parse_float=lambda it: float(f"{float(it):.3g}"))
    arguments.out.write_text(json.dumps(earlier | machine | record, indent=1) + "\n")


def _cell(value: str | float | None) -> str:
    return value if isinstance(value, str) else figure(value)


if __name__ == "__main__":
    main()
