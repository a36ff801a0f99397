"""The race's rate and speed: against the paper's Table 1, its codec as written, and on real pairs.

    python benchmarks/race.py BASELINE PAIRS

BASELINE is a Python file whose `seconds_per_block()` times the paper's codec at five values a
block and 2^27 candidates. PAIRS has a folder for each pair, holding source.npy and side*.npy. Every
figure is of real messages through `sidecode.trial`. Every time is for both ends together, and is
the best of three by the wall clock. The results go to benchmarks/results/race.json.
"""

import argparse
import json
import math
import os
import platform
import runpy
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sidecode

Row = dict[str, Any]

# Values a block, bits a value and decibels, from Table 1 of the paper.
TABLE_1 = [
    (1, 2.133, -20.61),
    (1, 2.35, -21.10),
    (1, 2.625, -22.36),
    (1, 2.966, -23.46),
    (1, 3.425, -24.41),
    (5, 1.18, -21.78),
    (5, 1.33, -22.33),
    (5, 1.88, -24.49),
    (5, 2.65, -27.04),
    (5, 3.06, -28.84),
]
VALUES = 100_000
SHARES = (0.01, 0.001)  # Of a pair's range, as the RMSE to meet.
LARGEST_DATUM = 1e19  # Anything larger is a fill, and no part of the range.
REPEATS = 3
RESULTS = Path(__file__).parent / "results" / "race.json"


def gaussian_pair(count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    source, noise = np.random.default_rng(0).normal(size=(2, count))
    return source, source + 0.1 * noise


def timed(source: NDArray[Any], side: Any, **options: Any) -> tuple[NDArray[Any], Row]:
    seconds = math.inf
    for _ in range(REPEATS):
        began = time.perf_counter()
        result, report = sidecode.trial(source, side, codec="race", seed=0, **options)
        seconds = min(seconds, time.perf_counter() - began)
    return result, {
        "codec": report.codec,
        "uplink_bits_per_value": 8 * report.uplink_bytes / source.size,
        "downlink_bits_per_value": 8 * report.downlink_bytes / source.size,
        "round_trips": report.round_trips,
        "values_per_second": source.size / seconds,
    }


def table_row(block: int, paper_bits: float, paper_decibels: float) -> Row:
    source, side = gaussian_pair(VALUES)
    result, row = timed(source, side, rmse=10 ** (paper_decibels / 20), block=block)
    return {
        "block": block,
        "paper_bits_per_value": paper_bits,
        "paper_decibels": paper_decibels,
        "decibels": 10 * math.log10(np.mean((result - source) ** 2)),
        "share_of_paper_bits": row["uplink_bits_per_value"] / paper_bits,
        **row,
    }


def speeds(baseline: Path) -> Row:
    seconds_per_block = runpy.run_path(str(baseline))["seconds_per_block"]
    literal = min(seconds_per_block() for _ in range(REPEATS))
    _, cells = timed(*gaussian_pair(VALUES), rmse=10 ** (-24.49 / 20), block=5)
    published: Row = {"block": 5, "candidates": 2**27, "bins": 256, "model": "gaussian:1,0.01"}
    _, independent = timed(*gaussian_pair(100), noise=0.005**0.5, paper=True, **published)
    speed = {"baseline_seconds_per_block": literal}
    for name, row in (("cells", cells), ("independent", independent)):
        speed[f"{name}_seconds_per_block"] = 5 / row["values_per_second"]
        speed[f"{name}_speedup"] = literal * row["values_per_second"] / 5
    return speed


def pair_row(pair: Path, share: float) -> Row:
    source = np.load(pair / "source.npy")
    exact = source.astype(np.float64)
    present = np.abs(exact) < LARGEST_DATUM
    target = share * float(np.ptp(exact[present]))
    sides = [np.load(path) for path in sorted(pair.glob("side*.npy"))]
    result, row = timed(source, sides, rmse=target)
    rmse = math.sqrt(np.mean((result[present] - exact[present]) ** 2))
    return {"pair": pair.name, "share_of_range": share, "rmse_over_target": rmse / target, **row}


def rounded(row: Row) -> Row:
    """To four figures. It is printed too, as progress."""
    row = {key: float(f"{at:.4g}") if isinstance(at, float) else at for key, at in row.items()}
    print(row, file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("baseline", type=Path)
    parser.add_argument("pairs", type=Path)
    arguments = parser.parse_args()
    pairs = sorted(path.parent for path in arguments.pairs.glob("*/source.npy"))
    results = {
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "table_1": [rounded(table_row(*row)) for row in TABLE_1],
        "speed": rounded(speeds(arguments.baseline)),
        "pairs": [rounded(pair_row(pair, share)) for pair in pairs for share in SHARES],
    }
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
