"""What the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from experiments import gaussian, printed
from experiments.study import Interval, Row


def columns(rows: list[Row]) -> dict[str, list[Any]]:
    return {key: [row[key] for row in rows] for key in rows[0]}


def intervals(axes: Axes, across: ArrayLike, ups: Sequence[Interval], **style: Any) -> None:
    centres, lows, highs = np.transpose(ups)
    reaches = np.maximum([centres - lows, highs - centres], 0)
    style.setdefault("marker", ".")
    axes.errorbar(across, centres, reaches, elinewidth=0.7, **style)


def trade_off(axes: Axes, rows: list[Row], **style: Any) -> None:
    """Rows of the grid, at their rate as the paper counts it."""
    if rows:
        bits = [row["paper_bits"][0] for row in rows]
        intervals(axes, bits, [row["decibels"] for row in rows], **style)


def table_1(axes: Axes, block: int, **style: Any) -> None:
    bits, decibels = np.transpose([row[-2:] for row in printed.TABLE_1 if row[0] == block])
    axes.plot(bits, decibels, "x", label=f"Table 1 as printed, {block} a block", **style)


def finish(axes: Axes, title: str, across: str, up: str, **legend: Any) -> None:
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small", **legend)


def finish_rate_distortion(axes: Axes, title: str) -> None:
    ends = np.array([gaussian.SIDE_DECIBELS, axes.get_ylim()[0]])
    axes.plot(gaussian.wyner_ziv_bits(ends), ends, "k-", linewidth=1, label="Wyner-Ziv bound")
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16), "ncols": 2, "frameon": False}
    finish(axes, title, "Uplink bits a value", "Mean squared error (dB)", **below)
