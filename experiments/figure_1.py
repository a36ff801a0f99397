"""Figure 1: how often races for N(m, 1) and N(−m, 1) part, and the lemma's bound on it.

The paper names neither its proposal nor N. Here they are N(0, 2²) and 2,048.
"""

import math

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.distributions import Normal

from experiments import plots
from experiments.study import Row, Study, mean, share_of
from sidecode import bounds
from sidecode.simulation import Race

_DISTANCES = (0.1, 0.25, 0.5, 1, 1.5, 2, 3, 4, 5)
_DETAILED_DISTANCE, _GROUPS = 1, 8


def measure(study: Study) -> Row:
    count, candidates = study.count(8000, 200), study.count(2048, 256)
    curve, by_winner = [], []
    for seed, distance in enumerate(_DISTANCES):
        race = Race(Normal(0.0, 2.0), seed)
        laws = Normal(distance / 2, 1.0), Normal(-distance / 2, 1.0)
        first, second = (race.run(law, count=count, candidates=candidates) for law in laws)
        parted, winners = (first.indices != second.indices).numpy(), first.samples
        nats = torch.sub(*(law.log_prob(winners) for law in laws))
        lemma = bounds.mismatch(nats.numpy() / math.log(2))
        curve.append(
            {
                "distance": distance,
                "mismatch": share_of(parted),
                "lemma": mean(lemma),
                "total_variation": math.erf(distance / 2 / math.sqrt(2)),
            }
        )
        if distance == _DETAILED_DISTANCE:
            by_winner = [
                {
                    "winner": float(winners[group].mean()),
                    "mismatch": share_of(parted[group]),
                    "lemma": float(lemma[group].mean()),
                }
                for group in np.array_split(winners.argsort().numpy(), _GROUPS)
            ]
    return {"races": count, "candidates": candidates, "curve": curve, "by_winner": by_winner}


def draw(results: Row, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    curve, groups = plots.columns(results["curve"]), plots.columns(results["by_winner"])
    plots.intervals(left, curve["distance"], curve["mismatch"], label="Measured")
    plots.intervals(left, curve["distance"], curve["lemma"], linestyle="--", label="The lemma")
    left.plot(curve["distance"], curve["total_variation"], "k:", label="Least for any coupling")
    plots.finish(left, "Figure 1", "Wasserstein-2 distance", "Mismatch probability")
    plots.intervals(right, groups["winner"], groups["mismatch"], label="Measured")
    right.plot(groups["winner"], groups["lemma"], "--", label="The lemma")
    title = f"Given the first winner, at distance {_DETAILED_DISTANCE}"
    plots.finish(right, title, "The first race's winner", "Mismatch probability")
