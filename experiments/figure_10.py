"""Figure 10: the chance of a match when the side information is off by exactly Δ."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from experiments import gaussian, plots
from experiments.study import Row, Study, select

_NOISES = (0.01, 0.005, 0.002)
_BINS = (2, 8)
_DISTANCES = (0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)


def measure(study: Study) -> Row:
    source, side = gaussian.pair((study.count(2000, 50), 1), seed=0)
    signs = np.sign(side - source)
    rows = [
        {
            "noise": noise,
            "bins": bins,
            "distance": distance,
            "match": gaussian.matches(source, source + signs * distance, noise, bins),
        }
        for noise, bins, distance in product(_NOISES, _BINS, _DISTANCES)
    ]
    return {"blocks": len(source), "rows": rows}


def draw(results: Row, figure: Figure) -> None:
    for axes, bins in zip(figure.subplots(1, 2, sharey=True), _BINS, strict=True):
        for noise in _NOISES:
            rows = plots.columns(select(results["rows"], noise=noise, bins=bins))
            plots.intervals(axes, rows["distance"], rows["match"], label=f"noise {noise}")
        plots.finish(axes, f"Figure 10: L = {bins}", "Δ = |t − v|", "Matching probability")
