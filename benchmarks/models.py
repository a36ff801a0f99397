"""What a fitted model saves: `python -m benchmarks.models [FOLDER]`.

Each pair is fitted on its first half and sent on its second, at 1% and 0.1% of its range. Then two
relations that no linear model can find are set beside their true conditional entropy.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.special import ndtr

import sidecode
from benchmarks.peers import arrays
from benchmarks.peers.ours import Row, checked_rmse
from sidecode.options import Keywords
from sidecode_server.models.mixture.frame import record_axis

_SHARES = (0.01, 0.001)
_VALUES, _BOUND = 100_000, 0.02
_RIVALS = ("default", "model")


def compare(past: arrays.Pair, new: arrays.Pair, bound: float, fit_to_bound: bool) -> Row:
    began = time.process_time()
    fitted = sidecode.fit(past.source, past.sides, max_error=bound if fit_to_bound else None)
    row: Row = {"fit_seconds": time.process_time() - began, "held_back_saving": fitted.saving}
    for name, model in (("default", None), ("model", fitted.model)):
        keywords: Keywords = {"max_error": bound, "seed": 0, "model": model}
        began = time.process_time()
        result, report = sidecode.trial(new.source, new.sides, **keywords)
        row[f"{name}_seconds"] = time.process_time() - began
        checked_rmse(new.source, result, keywords)
        row[f"{name}_codec"] = f"{report.codec}, {report.front_end}"
        row[f"{name}_bytes"] = report.uplink_bytes
        row[f"{name}_wire_bytes"] = report.wire_bytes
    return {**row, "saving": 1 - row["model_bytes"] / row["default_bytes"]}


def halves(pair: arrays.Pair) -> list[arrays.Pair]:
    """Along the first axis, unless that lists the columns of a table."""
    axis = record_axis(pair.source.shape) if pair.source.ndim == 2 else 0
    middle = [pair.source.shape[axis] // 2]
    parts = zip(*(np.split(each, middle, axis) for each in (pair.source, *pair.sides)), strict=True)
    return [arrays.Pair(pair.name, source, sides) for source, *sides in parts]


def real_pairs(folders: list[Path], fit_to_bound: bool) -> Iterator[Row]:
    for pair in arrays.pairs(folders, _VALUES):
        past, new = halves(pair)
        for share in _SHARES:
            row = compare(past, new, arrays.bound_of(pair.source, share), fit_to_bound)
            yield {"pair": pair.name, "share": share, **row}


def relations(fit_to_bound: bool) -> Iterator[Row]:
    random = np.random.default_rng(0)
    side = random.standard_normal(2 * _VALUES)
    # Equally likely means, and the deviation about them.
    for name, means, deviations in (
        ("two branches", np.stack((side, -side)), 0.1),
        ("variance from the side", np.zeros((1, side.size)), 0.3 * np.exp(1.5 * np.sin(3 * side))),
    ):
        branches = random.integers(len(means), size=side.size)
        source = np.choose(branches, means) + deviations * random.standard_normal(side.size)
        cells = 2 * _BOUND * np.rint(source / (2 * _BOUND))
        low, high = (ndtr((cells + edge - means) / deviations) for edge in (-_BOUND, _BOUND))
        entropy = float(-np.log2((high - low).mean(0))[_VALUES:].mean())
        past, new = halves(arrays.Pair(name, source.astype("f4"), [side.astype("f4")]))
        row = compare(past, new, _BOUND, fit_to_bound)
        over = {f"{it}_bits_over": 8 * row[f"{it}_bytes"] / _VALUES - entropy for it in _RIVALS}
        yield {"relation": name, "entropy_bits": entropy, **over, **row}


def _shown(rows: Iterator[Row]) -> list[Row]:
    kept = []
    for row in rows:
        kept.append({key: round(it, 4) if isinstance(it, float) else it for key, it in row.items()})
        print(json.dumps(kept[-1]), flush=True)
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="pairs; else synthetic ones")
    parser.add_argument("--no-target", action="store_true", help="fit without telling the bound")
    parser.add_argument("--output", type=Path, default=Path("benchmarks/results/models.json"))
    options = parser.parse_args()
    torch.set_num_threads(1)
    folders = (
        sorted(it.parent for it in options.folder.glob("*/source.npy")) if options.folder else []
    )
    pairs = _shown(real_pairs(folders, not options.no_target))
    invented = _shown(relations(not options.no_target))
    ratios = [row["model_bytes"] / row["default_bytes"] for row in pairs]
    framed = [row["model_wire_bytes"] / row["default_wire_bytes"] for row in pairs]
    summary = {
        "geometric_mean_saving": round(1 - statistics.geometric_mean(ratios), 4),
        "least_saving": round(1 - max(ratios), 4),
        "geometric_mean_saving_on_the_wire": round(1 - statistics.geometric_mean(framed), 4),
        "most_fit_cpu_seconds": math.ceil(max(row["fit_seconds"] for row in pairs + invented)),
        "most_bits_over_entropy": max(row["model_bits_over"] for row in invented),
    }
    print(json.dumps(summary))
    command = "python -m benchmarks.models FOLDER" + " --no-target" * options.no_target
    results = {"command": command, "summary": summary, "pairs": pairs, "relations": invented}
    options.output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
