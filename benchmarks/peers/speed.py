"""The polar codec's time with each front end on one core, beside the peers' for the same array."""

from benchmarks.peers import rivals
from benchmarks.peers.arrays import KINDS, bound_of, synthetic
from benchmarks.peers.ours import Row, Section, course, transfer

SHARE = 0.001  # Of the range, as the error bound.
_REPEATS = 2


def measure(values: int) -> Section:
    """A time is the best of two, and `x_over_y` is one time over another: less is better."""
    rows: list[Row] = []
    for kind in KINDS:
        _, source, sides = synthetic(kind, values)
        bound = bound_of(source, SHARE)
        found = rivals.measure_peers(source, bound, ("SZ3", "SPERR"), _REPEATS)
        sz3, sperr = found["SZ3"], found.get("SPERR")
        for front_end in ("rounding", "wavelet"):
            runs = [
                transfer(source, sides, max_error=bound, front_end=front_end, codec="polar")
                for _ in range(_REPEATS)
            ]
            sender = min(run.sender_seconds for run in runs)
            both = min(run.seconds for run in runs)
            rows.append(
                {
                    "field": kind,
                    **course(runs[0].report),
                    "sz3_ratio": sz3.compressed.byte_count / runs[0].size,
                    "sender_seconds": sender,
                    "both_seconds": both,
                    "sender_over_sz3": sender / sz3.seconds,
                    "sender_over_sperr": sperr and sender / sperr.seconds,
                    "both_over_sz3": both / sz3.seconds,
                    "peers": rivals.describe_costs(found),
                }
            )
    rounding, wavelet = rows[::2], rows[1::2]
    return Section(
        rows,
        {
            "values": values,
            "most_rounding_sender_over_sz3": max(row["sender_over_sz3"] for row in rounding),
            "most_wavelet_sender_over_sperr": max(row["sender_over_sperr"] or 0 for row in wavelet),
            "most_both_over_sz3": max(row["both_over_sz3"] for row in rows),
        },
    )
