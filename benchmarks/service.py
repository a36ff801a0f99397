"""Values a second and error of put, send --rmse and get, through a real server on loopback.

    python benchmarks/service.py PAIRS [--codec race] [--share 0.01]

PAIRS has a folder for each pair, holding source.npy and side*.npy. The clock covers all three
steps, with warm kernels. The exit status is 1 if a pair misses its target.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sidecode
from sidecode import files
from sidecode_cli import kernels
from sidecode_cli.launch import launch
from sidecode_cli.output import print_table

TOLERANCE = 1.02  # Of the promise that `rmse` makes.
LARGEST_DATUM = 1e19  # Anything larger is a fill, and no part of the range.


def measure(
    pair: Path, link: sidecode.Link, admin: sidecode.Admin, codec: str, share: float
) -> tuple[list[str], bool]:
    """A row of the table, and whether the target was met."""
    source = np.load(pair / "source.npy")
    exact = source.astype(np.float64)
    present = np.abs(exact) < LARGEST_DATUM
    target = share * float(np.ptp(exact[present]))
    sides = {f"{pair.name}-{path.stem}": path for path in sorted(pair.glob("side*.npy"))}

    began = time.perf_counter()
    for name, path in sides.items():
        admin.put(name, files.load(path))
    report = link.send(source, list(sides), name=pair.name, rmse=target, codec=codec)
    result = admin.get(pair.name)
    seconds = time.perf_counter() - began

    rmse = np.sqrt(np.mean((result[present] - exact[present]) ** 2))
    gaps_kept = np.array_equal(result[~present], source[~present], equal_nan=True)
    met = gaps_kept and rmse <= TOLERANCE * target
    return [
        pair.name,
        report.codec,
        f"{source.size:,}",
        f"{8 * report.uplink_bytes / source.size:.3f}",
        f"{report.round_trips}",
        f"{rmse / target:.3f}",
        f"{source.size / seconds:,.0f}",
        "met" if met else "MISSED",
    ], met


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--codec", default="auto")
    parser.add_argument("--share", type=float, default=0.01, help="the target over the range")
    arguments = parser.parse_args()
    pairs = sorted(path.parent for path in arguments.pairs.glob("*/source.npy"))
    if not pairs:
        parser.error(f"no folder in {arguments.pairs} holds a source.npy")

    with (
        tempfile.TemporaryDirectory() as folder,
        launch(Path(folder)) as server,
        sidecode.connect(server.address) as link,
        sidecode.Admin(server.url) as admin,
    ):
        list(kernels.warming())
        results = [measure(pair, link, admin, arguments.codec, arguments.share) for pair in pairs]
    heads = ["pair", "codec", "values", "bits a value", "trips", "RMSE / target", "values a second"]
    print_table([[*heads, "target"], *(row for row, _ in results)], "<<>>>>><")
    return 0 if all(met for _, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
