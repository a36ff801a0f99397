"""Bytes and latency of split inference through a real server on loopback, by the size of the batch.

    python -m benchmarks.inference [--out FILE]

Each party has four made-up values for a row, which lie round one of ten centres. A request sends
some rows, and ends when they are stored and their ten logits have come back.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import cpuinfo
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import sidecode
from benchmarks.peers.processes import usage
from sidecode.options import Keywords
from sidecode_cli.launch import launch
from sidecode_cli.output import figure, print_table
from sidecode_server.models.row_fitting import fit_density

ROWS, VALUES, CLASSES, SPREAD = 20_000, 4, 10, 0.6
REQUESTS = {1: 100, 100: 30, 10_000: 5}  # For each size of batch.
WAYS: dict[str, Keywords] = {
    "lossless": {"lossless": True},
    "max_error 0.2": {"max_error": 0.2},
    "noise 0.115": {"noise": 0.115, "block": VALUES},  # The same RMSE.
}

Floats = NDArray[np.float32]


def made_up() -> tuple[Floats, nn.Linear]:
    """Both parties' values side by side, and the best classifier of them."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(CLASSES, 2 * VALUES))
    values = random.normal(random.choice(centres, 2 * ROWS), SPREAD).astype(np.float32)
    head = nn.Linear(2 * VALUES, CLASSES)
    weights = {"weight": centres, "bias": -(centres**2).sum(1) / 2}
    head.load_state_dict({name: torch.tensor(each / SPREAD**2) for name, each in weights.items()})
    return values, head


def measure(
    link: sidecode.Link, server: int, source: Floats, exact: NDArray[Any], batch: int, way: str
) -> dict[str, Any]:
    """`server` is its process, and `exact` is the class of each row uncompressed."""

    def request(first: int) -> tuple[sidecode.Report, float, float]:
        rows, began = slice(first, first + batch), time.perf_counter()
        keywords: Keywords = {**WAYS[way], "rows": first, "model": "m", "predict": True}
        report = link.send(source[rows], "side", **keywords)
        seconds = time.perf_counter() - began
        assert report.predictions is not None
        return report, seconds, np.mean(report.predictions.argmax(1) == exact[rows])

    def work() -> float:
        return time.process_time() + usage(server).seconds

    request(0)  # It warms both ends.
    before, firsts = work(), [n * batch % ROWS for n in range(1, 1 + REQUESTS[batch])]
    reports, seconds, same = zip(*map(request, firsts), strict=True)
    counts = "uplink_bytes", "downlink_bytes", "round_trips"
    return {
        "rows": batch,
        "target": way,
        "codec": "+".join(sorted({each.codec for each in reports})),
        **{name: np.mean([getattr(each, name) for each in reports]) for name in counts},
        "same_class": np.mean(same),
        "least_ms": 1000 * min(seconds),
        "median_ms": 1000 * np.median(seconds),
        "most_ms": 1000 * max(seconds),
        "cpu_ms": 1000 * (work() - before) / len(reports),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parent / "results/inference.json"
    )
    out = parser.parse_args().out
    drawn, head = made_up()
    past, values = drawn[:ROWS], drawn[ROWS:]
    exact = head(torch.from_numpy(values)).argmax(1).numpy()
    source, side = values[:, :VALUES], values[:, VALUES:]
    model = fit_density(past[:, :VALUES], [past[:, VALUES:]], chained=False, head=head, steps=500)
    with (
        tempfile.TemporaryDirectory() as folder,
        launch(Path(folder)) as server,
        sidecode.connect(server.address) as link,
        sidecode.Admin(server.url) as admin,
    ):
        admin.put("side", side)
        admin.put_model("m", model.pack())
        rows = [
            measure(link, server.process.pid, source, exact, batch, way)
            for batch in REQUESTS
            for way in WAYS
        ]
    cells = [[it if isinstance(it, str) else figure(it) for it in row.values()] for row in rows]
    print_table([list(rows[0]), *cells], "><<" + ">" * 8)
    record = {
        "command": "python -m benchmarks.inference",
        "processor": cpuinfo.get_cpu_info().get("brand_raw"),
        "cores": os.cpu_count(),
        "load_average": os.getloadavg()[0],
        "rows": rows,
    }
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    out.write_text(json.dumps(rounded, indent=2) + "\n")


if __name__ == "__main__":
    main()
