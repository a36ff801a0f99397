"""Figure 9: the grid's best trade-offs before and after fusing W with the side information."""

from itertools import product

from matplotlib.figure import Figure

from experiments import gaussian, grid, plots
from experiments.study import Row, Study, select

_FEEDBACKS = {"none": "No feedback", "msb": "Feedback"}


def measure(study: Study) -> Row:
    return {
        "rows": [
            row | {"fused": fused}
            for block, feedback, fused in product(grid.FEEDBACKS, _FEEDBACKS, (False, True))
            for row in grid.frontier(
                grid.searched(study, block, feedback), "decibels" if fused else "unfused_decibels"
            )
        ]
    }


def draw(results: Row, figure: Figure) -> None:
    for axes, block in zip(figure.subplots(1, 2), grid.FEEDBACKS, strict=True):
        for (colour, feedback), fused in product(enumerate(_FEEDBACKS), (False, True)):
            plots.trade_off(
                axes,
                select(results["rows"], block=block, feedback=feedback, fused=fused),
                label=f"{_FEEDBACKS[feedback]}, {'fused' if fused else 'W alone'}",
                color=f"C{colour}",
                linestyle="-" if fused else "--",
            )
        axes.axhline(gaussian.SIDE_DECIBELS, color="grey", linestyle=":", label="The side alone")
        plots.finish_rate_distortion(axes, f"Figure 9: {block} a block")
