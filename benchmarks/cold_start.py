"""The time of a sender's first `send --max-error`, with an empty kernel cache.

    python -m benchmarks.cold_start FOLDER... [--baseline CHECKOUT]

A FOLDER holds source.npy and side*.npy. CHECKOUT is another checkout of sidecode, whose sender
runs in turn with this one, against its own server, on this interpreter and its packages. Times
are the best of two, for the whole command. The wall-clock time includes the server's decoding.
The servers are warm.
"""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import cpuinfo
import numpy as np

import sidecode
from sidecode_cli.launch import COMMAND, launch
from sidecode_cli.output import figure, print_table

_ROOT = Path(__file__).parents[1]
_RESULTS = _ROOT / "benchmarks" / "results" / "cold_start.json"
_REPEAT_COUNT = 2
_CLOCKS = ("seconds", "cpu_seconds")


def time_cold_send(arguments: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Return the command's wall-clock seconds and CPU seconds."""
    with tempfile.TemporaryDirectory() as cache_directory:
        variables = os.environ | environment | {"NUMBA_CACHE_DIR": cache_directory}
        command = [*COMMAND, "send", *arguments, "--max-error", "0.1%"]
        start_time, start_cpu_time = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start_time, sum(os.times()[2:4]) - start_cpu_time


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directories", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    checkouts = {"": _ROOT, "baseline_": options.baseline}
    rows, environments = [], {}
    with contextlib.ExitStack() as stack:
        for prefix, checkout in checkouts.items():
            if checkout:
                roots = (checkout.resolve() / it for it in ("shared", "client", "server", "cli"))
                environment = {"PYTHONPATH": os.pathsep.join(map(str, roots))}
                data_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                server = stack.enter_context(launch(data_directory, environment=environment))
                environments[prefix] = environment | {"SIDECODE_SERVER": server.address}
                with sidecode.Admin(server.url) as admin:
                    for directory in options.directories:
                        admin.put(directory.name, np.load(directory / "side0.npy"))
        for directory in options.directories:
            for side_flags in (["--side", directory.name], []):
                arguments = [str(directory / "source.npy"), *side_flags]
                runs = [
                    [time_cold_send(arguments, it) for it in environments.values()]
                    for _ in range(_REPEAT_COUNT)
                ]
                columns = [f"{prefix}{clock}" for prefix in environments for clock in _CLOCKS]
                seconds = dict(zip(columns, np.min(runs, axis=0).round(2).flat, strict=True))
                rows.append({"pair": directory.name, "side": bool(side_flags)} | seconds)
    results = {"processor": cpuinfo.get_cpu_info().get("brand_raw"), "rows": rows}
    cells = [[str(cell) for cell in row.values()] for row in rows]
    print_table([list(rows[0]), *cells], "<" + ">" * (len(rows[0]) - 1))
    for clock in _CLOCKS if options.baseline else ():
        ratio = geometric_mean(row[clock] / row[f"baseline_{clock}"] for row in rows)
        print(f"Geometric mean of {clock} over the baseline's: {figure(ratio)}")
        results[f"geometric_mean_ratio_{clock}"] = round(ratio, 3)
    _RESULTS.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
