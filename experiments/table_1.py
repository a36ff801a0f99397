"""Table 1: rate and distortion at each printed setting."""

import math

from matplotlib.figure import Figure

import sidecode
from experiments import gaussian, grid, plots, printed
from experiments.study import Row, Study, decibels, select


def measure(study: Study) -> Row:
    rows = []
    for block, bins, retransmit, noise, bits, level in printed.TABLE_1:
        size = grid.candidates(study, block)
        its_race = select(study.results("grid")["rows"], block=block, candidates=size, noise=noise)
        (ours,) = select(its_race, bins=bins, feedback="msb", retransmit=retransmit)
        (forgetful,) = select(its_race, bins=bins * retransmit, feedback="none")
        affordable = [
            row for row in grid.searched(study, block, "msb") if row["paper_bits"][0] <= bits
        ]
        row = ours | {
            "printed_bits": bits,
            "printed_decibels": level,
            # The mismatch rate that the printed rate stands for, by the paper's own count.
            "implied_refused": (block * bits - math.log2(bins) - 1) / (math.log2(retransmit) - 1),
            "floor_decibels": -10 * math.log10(1 / noise + 1 / gaussian.POSTERIOR_VARIANCE),
            "forgetful_decibels": forgetful["decibels"],
            "grid_best_within_printed_bits": grid.frontier(affordable, "decibels")[-1:],
        }
        if block == 1:
            row["trial"] = _through_trial(study.count(10_000, 100), bins, retransmit, noise)
        rows.append(row)
    return {"rows": rows}


def _through_trial(count: int, bins: int, retransmit: int, noise: float) -> Row:
    """The same row from the whole product, on other values."""
    source, side = gaussian.pair((count, 1), seed=100)
    try:
        result, report = gaussian.as_published(source, side, noise, bins, retransmit)
    except sidecode.InputError as refusal:
        return {"refusal": str(refusal)}
    return {"bits": report.uplink_bits / count, "decibels": decibels((result - source) ** 2)}


def draw(results: Row, figure: Figure) -> None:
    for axes, block in zip(figure.subplots(1, 2), grid.FEEDBACKS, strict=True):
        rows = select(results["rows"], block=block)
        plots.table_1(axes, block, color="C3")
        plots.trade_off(axes, rows, linestyle="", marker="o", label="Ours, counted as the paper's")
        forgetful = [row | {"decibels": row["forgetful_decibels"]} for row in rows]
        plots.trade_off(axes, forgetful, linestyle="", label="Ours, with a forgetful decoder")
        for row in rows:
            bits = row["printed_bits"], row["paper_bits"][0]
            axes.plot(bits, (row["printed_decibels"], row["decibels"][0]), ":", color="grey")
        plots.finish_rate_distortion(axes, f"Table 1: {block} a block")
