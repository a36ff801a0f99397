"""The sections about bytes. A ratio is the peer's wire bytes over ours, so more is better.

Wire bytes include the estimate of gRPC's framing on each message, of which a peer needs one.
"""

import math
from collections.abc import Iterable
from statistics import geometric_mean

import numpy as np

from benchmarks.peers import rivals
from benchmarks.peers.arrays import Pair, bound_of, filled
from benchmarks.peers.ours import Row, Section, course, transfer
from benchmarks.race import TABLE_1, gaussian_pair
from sidecode_core.limits import FRAMING_BYTES

_SHARES = (0.01, 0.001)  # Of a source's range, as the error bound.
_DECIBELS = (-22.33, -24.49, -27.04, -28.84, -32.0, -36.0, -40.0)
_VARIANCE_GIVEN_SIDE = 0.01 / 1.01  # Of the Gaussian pair.


def measure_pairs(pairs: Iterable[Pair]) -> Section:
    """Measure each pair with its side data, with none, and with the shuffled source as a side.

    `ratio_if_subtracted` is what the peers themselves would gain if their sender had the sides.
    """
    rows = []
    for name, source, sides in pairs:
        useless_side = np.random.default_rng(0).permutation(source.ravel()).reshape(source.shape)
        for share in _SHARES:
            bound = bound_of(source, share)
            peer, costs = rivals.find_best_peer(filled(source), bound)
            peer_bytes = costs[peer].compressed.byte_count + FRAMING_BYTES
            residual_bytes = rivals.count_residual_bytes(source, sides, bound) + FRAMING_BYTES
            ours, no_side, useless = (
                transfer(source, arrays, max_error=bound) for arrays in (sides, [], [useless_side])
            )
            rows.append(
                {
                    "pair": name,
                    "share": share,
                    **course(ours.report),
                    "peer": peer,
                    "peer_wire_bytes": peer_bytes,
                    "ratio": peer_bytes / ours.size,
                    "ratio_no_side": peer_bytes / no_side.size,
                    "ratio_useless_side": peer_bytes / useless.size,
                    "ratio_if_subtracted": peer_bytes / min(peer_bytes, residual_bytes),
                    "values_per_second": round(source.size / ours.seconds),
                    "seconds": {"sender": ours.sender_seconds, "both_ends": ours.seconds},
                    "peers": rivals.describe_costs(costs),
                }
            )
    summary = _overall(rows, "ratio", "ratio_no_side", "ratio_useless_side", "ratio_if_subtracted")
    return Section(rows, summary | {"most_round_trips": max(row["round_trips"] for row in rows)})


def lossless(pairs: Iterable[Pair]) -> Section:
    rows = []
    for name, source, sides in pairs:
        pcodec_bytes = len(rivals.compress_losslessly(source)) + FRAMING_BYTES
        row: Row = {"pair": name, "dtype": source.dtype.name, "pcodec_wire_bytes": pcodec_bytes}
        for case, given in (("no_side", []), ("with_side", sides)):
            size = transfer(source, given, lossless=True).size
            row |= {f"bytes_{case}": size, f"ratio_{case}": pcodec_bytes / size}
        rows.append(row)
    return Section(rows, _overall(rows, "ratio_no_side", "ratio_with_side"))


def gaussian(values: int) -> Section:
    """The Wyner-Ziv bound is taken at the error asked for, so a finer result earns nothing."""
    source, side = gaussian_pair(values)
    paper_bits = {decibels: bits for block, bits, decibels in TABLE_1 if block == 5}
    rows: list[Row] = []
    for decibels in _DECIBELS:
        target = 10 ** (decibels / 20)
        ours = transfer(source, [side], rmse=target)
        bits, paper = 8 * ours.size / values, paper_bits.get(decibels)
        rows.append(
            {
                "decibels": decibels,
                "decibels_finer": 20 * math.log10(target / ours.rmse),
                **course(ours.report),
                "bits": bits,
                "bits_over_bound": bits - math.log2(_VARIANCE_GIVEN_SIDE / target**2) / 2,
                "share_of_paper_bits": paper and bits / paper,
                "values_per_second": round(values / ours.seconds),
            }
        )
    maxima = {
        f"most_{key}": max(row[key] for row in rows)
        for key in ("bits_over_bound", "decibels_finer")
    }
    return Section(rows, {"values": values, **maxima})


def _overall(rows: list[Row], *ratios: str) -> Row:
    summary: Row = {}
    for key in ratios:
        summary[f"geometric_mean_{key}"] = geometric_mean(row[key] for row in rows)
        summary[f"worst_{key}"] = min(row[key] for row in rows)
    return summary
