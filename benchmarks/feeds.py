"""Feeds beside the best peer run on each frame or batch, over real serialized messages.

    python -m benchmarks.feeds FOLDER[:AXIS[:ROWS,...]] ...

FOLDER holds source.npy and side*.npy. AXIS is time, by default the first, and each of ROWS is a
size of batch, by default 1. Bytes are wire bytes. Every result is checked against its bound.
"Anew" opens a stream for each frame, as `send --append` does, and counts the opening. Times are
CPU time for both ends.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cpuinfo
import numpy as np
from numpy.typing import NDArray

import sidecode
from benchmarks.peers import arrays, rivals
from sidecode.arrays import as_dataset
from sidecode.feed.trials import TrialStream
from sidecode_cli.output import figure, print_table
from sidecode_core.limits import FRAMING_BYTES

_RESULTS = Path(__file__).parent / "results" / "feeds.json"
_SHARES = (1e-2, 1e-3)
_ANEW = 12  # The last few batches are sent so too.

Batches = list[NDArray[Any]]


def _peer_bytes(batch: NDArray[Any], bound: float) -> int:
    """A batch may lie with time first or last, whichever suits the peer."""
    values = arrays.filled(batch)
    layouts = [values[0]] if len(values) == 1 else [values, np.moveaxis(values, 0, -1)]
    return FRAMING_BYTES + min(
        rivals.count_best_bytes(np.atleast_1d(it).copy(), bound) for it in layouts
    )


def _streamed(batches: Batches, sides: Batches, bound: float) -> list[sidecode.Report]:
    with sidecode.trial_stream(sides, max_error=bound) as stream:
        reports = [stream.extend(batch) for batch in batches]
    _check(batches, stream.result, bound)
    return reports


def _anew(batches: Batches, sides: Batches, bound: float) -> list[sidecode.Report]:
    reports = []
    with sidecode.trial_stream(sides, max_error=bound, codec="direct") as stream:
        for batch in batches[:-_ANEW]:
            stream.extend(batch)
    for batch in batches[-_ANEW:]:
        with TrialStream(stream.server, list(stream.server.sides), {"max_error": bound}) as new:
            reports.append(new.append(as_dataset(batch), batch=True))
    _check(batches, stream.result, bound)
    return reports


def _check(batches: Batches, result: NDArray[Any], bound: float) -> None:
    np.testing.assert_allclose(result.astype(float), np.concatenate(batches), rtol=0, atol=bound)


def _measure(batches: Batches, sides: Batches, bound: float) -> dict[str, Any]:
    theirs = np.array([_peer_bytes(batch, bound) for batch in batches])
    began = time.process_time()
    reports = _streamed(batches, sides, bound)
    seconds = time.process_time() - began
    ours, trips = np.array([(it.wire_bytes, it.round_trips) for it in reports]).T
    anew = _anew(batches[: 4 * _ANEW], sides, bound)
    return {
        "batches": len(batches),
        "peer_bytes": theirs.mean(),
        "bytes": ours.mean(),
        "share": ours.sum() / theirs.sum(),
        "most_over": int((ours - theirs).max()),
        "round_trips": trips.mean(),
        "down_bytes": np.mean([it.downlink_bytes for it in reports]),
        "binned": np.mean([it.codec == "polar" for it in reports]),
        "anew_share": sum(it.wire_bytes for it in anew) / theirs[: 4 * _ANEW][-_ANEW:].sum(),
        "anew_trips": np.mean([it.round_trips for it in anew]),
        "ms": 1000 * seconds / len(batches),
    }


def _rows(feed: str, max_batches: int) -> Iterator[dict[str, Any]]:
    directory, axis, sizes = (*feed.split(":"), "", "")[:3]
    (pair,) = arrays.pairs([Path(directory)], 0)
    source, *sides = (np.moveaxis(it, int(axis or 0), 0) for it in (pair.source, *pair.sides))
    for rows in map(int, (sizes or "1").split(",")):
        batches = [source[start : start + rows] for start in range(0, len(source), rows)][
            :max_batches
        ]
        for share in _SHARES:
            bound = arrays.bound_of(source, share)
            yield {"pair": pair.name, "rows": rows, "bound": bound} | _measure(
                batches, sides, bound
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("feeds", nargs="+", metavar="FOLDER[:AXIS[:ROWS,...]]")
    parser.add_argument(
        "--most-batches", dest="max_batches", type=int, default=400, help="of each feed"
    )
    parser.add_argument("--results", type=Path, default=_RESULTS, help="the JSON file to write")
    given = parser.parse_args()

    noise = np.random.default_rng(0).normal(size=(5, 1, 500))
    _streamed(list(noise), [noise[:, 0]], 0.01)  # Loads the kernels.
    rows = [row for feed in given.feeds for row in _rows(feed, given.max_batches)]
    cells = ([row["pair"], *map(figure, list(row.values())[1:])] for row in rows)
    print_table([list(rows[0]), *cells], "<" + ">" * (len(rows[0]) - 1))
    results = {
        "feeds": [Path(feed).name for feed in given.feeds],
        "most_batches": given.max_batches,
        "processor": cpuinfo.get_cpu_info().get("brand_raw"),
        "rows": json.loads(json.dumps(rows), parse_float=lambda text: float(f"{float(text):.4g}")),
    }
    given.results.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
