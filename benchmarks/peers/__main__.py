"""sidecode beside other compressors, in bytes and in time.

    python -m benchmarks.peers [FOLDER ...] [--only SECTION ...] [--most-values N]

A FOLDER holds source.npy and side*.npy, or has subfolders that do. Without one, synthetic pairs
stand in. Our bytes are the report's `wire_bytes`, and every result is checked against its target.
Times are CPU seconds with warm kernels, except where a name says otherwise. Each section that is
run replaces its own entry in the results.
"""

import argparse
import json
import os
import platform
import shlex
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cpuinfo
from threadpoolctl import threadpool_limits

from benchmarks.peers import arrays, links, rates, scale, speed
from benchmarks.peers.ours import Row, Section, transfer
from sidecode_cli import kernels
from sidecode_cli.output import figure, print_table

_RESULTS = Path(__file__).parents[1] / "results" / "peers.json"
_PACKAGES = (
    "sidecode",
    "numpy",
    "numba",
    "pysz",
    "zfpy",
    "imagecodecs",
    "pcodec",
    "zstandard",
    "bzip3",
    "soundfile",
)
_WARMING_VALUES = 1_100_000  # Large arrays take other paths than those that the server warms.

_SECTIONS: dict[str, Callable[[argparse.Namespace], Section]] = {
    "pairs": lambda given: rates.measure_pairs(arrays.pairs(given.pairs, given.max_values)),
    "links": lambda given: links.measure_completion_times(
        arrays.pairs(given.pairs, given.max_values)
    ),
    "lossless": lambda given: rates.lossless(arrays.pairs(given.pairs, given.max_values)),
    "gaussian": lambda given: rates.gaussian(min(2**20, given.max_values)),
    "speed": lambda given: speed.measure(min(8_000_000, given.max_values)),
    "sizes": lambda given: scale.measure(given.max_values),
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directories", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=_SECTIONS, default=list(_SECTIONS))
    parser.add_argument(
        "--most-values", dest="max_values", type=int, default=10**8, help="in a synthetic array"
    )
    parser.add_argument("--results", type=Path, default=_RESULTS, help="the JSON file to update")
    given = parser.parse_args()
    if given.max_values < scale.MIN_VALUES:
        parser.error(f"--most-values is {scale.MIN_VALUES} at least")
    given.pairs = []
    for directory in given.directories:
        if not (sources := sorted(directory.rglob("source.npy"))):
            parser.error(f"{directory} has no source.npy")
        given.pairs += [source.parent for source in sources]
    return given


def _warm(max_values: int) -> None:
    list(kernels.warming())
    pair = arrays.synthetic("turbulent", min(_WARMING_VALUES, max_values))
    transfer(pair.source, pair.sides, max_error=0.01, front_end="rounding")
    transfer(pair.source, pair.sides, max_error=0.01, front_end="wavelet")


def _setting(directories: list[Path]) -> Row:
    arguments = ["FOLDER" if Path(word) in directories else word for word in sys.argv[1:]]
    return {
        "command": shlex.join(["python", "-m", __package__, *arguments]),
        "processor": cpuinfo.get_cpu_info().get("brand_raw"),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version()} | {at: version(at) for at in _PACKAGES},
    }


def _print(name: str, section: Section) -> None:
    """Without the details that rows nest."""

    def cell(value: Any) -> str:
        return value if isinstance(value, str) else figure(value)

    first = section.rows[0]
    columns = [key for key, value in first.items() if not isinstance(value, dict)]
    alignment = "".join("<" if isinstance(first[key], str) else ">" for key in columns)
    print(f"\n== {name}")
    print_table(
        [columns, *([cell(row[key]) for key in columns] for row in section.rows)], alignment
    )
    print_table([(key, cell(value)) for key, value in section.summary.items()], "<>")
    sys.stdout.flush()


def main() -> None:
    given = _arguments()
    results = json.loads(given.results.read_text()) if given.results.exists() else {}
    setting = _setting(given.directories)
    _warm(given.max_values)
    for name in given.only:
        began = time.perf_counter()
        with threadpool_limits(1):
            section = _SECTIONS[name](given)
        section.summary["section_wall_seconds"] = time.perf_counter() - began
        _print(name, section)
        entry = json.dumps(setting | {"summary": section.summary, "rows": section.rows})
        results[name] = json.loads(entry, parse_float=lambda text: float(f"{float(text):.4g}"))
        given.results.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
