"""Figure 4: the grid's best trade-offs, with and without feedback, and with short hashes."""

from matplotlib.figure import Figure

from experiments import gaussian, grid, plots
from experiments.study import Row, Study, select

_LABELS = {
    "none": "no feedback",
    "hash:1": "1-bit hash",
    "hash:5": "5-bit hash",
    "msb": "full feedback",
}


def measure(study: Study) -> Row:
    rows = [
        row
        for block, feedbacks in grid.FEEDBACKS.items()
        for feedback in ("none", *feedbacks)
        for row in grid.frontier(grid.searched(study, block, feedback), "decibels")
    ]
    # Where a setting does worse than the side alone, the paper ignores what was sent.
    return {"rows": [row for row in rows if row["decibels"][0] < gaussian.SIDE_DECIBELS]}


def draw(results: Row, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    for colour, block in enumerate(grid.FEEDBACKS):
        for feedback, line in (("none", "--"), ("msb", "-")):
            rows = select(results["rows"], block=block, feedback=feedback)
            label = f"{block} a block, {_LABELS[feedback]}"
            plots.trade_off(left, rows, label=label, color=f"C{colour}", linestyle=line)
        plots.table_1(left, block, color=f"C{colour}")
    plots.finish_rate_distortion(left, "Figure 4a")
    for feedback, label in _LABELS.items():
        plots.trade_off(right, select(results["rows"], block=5, feedback=feedback), label=label)
    plots.finish_rate_distortion(right, "Figure 4b: five values a block")
