"""With no distortion the quantizer is an information bottleneck. Here it is beside embo's.

X is one of 64 k-means cells of MNIST, and Y is drawn from the classifier's posterior. Everything is
computed from their joint table, so lengths are entropies. A quantizer cannot pass embo's random
encoder, and solves the same problem as its deterministic one: the least H(T) − β I(T; Y).
"""

import math

import embo
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from experiments import joint_tasks, plots
from experiments.joint_tasks import Array
from experiments.study import Row, Study, select
from sidecode import JointQuantizer

_LEAST_BETA, _MOST_BETA = 1.0, 7.0
_RESTARTS = 3  # As embo has.
_OURS, _RANDOM, _DETERMINISTIC = "Joint quantizer", "embo, random", "embo, deterministic"


def measure(study: Study) -> Row:
    task = joint_tasks.mnist(study)
    coarse = JointQuantizer(max_codewords=study.count(64, 16), random_state=0).fit(task.train)
    cells = coarse.indices(task.train)
    posteriors = task.predictor(task.train)
    table = np.zeros((cells.max() + 1, posteriors.shape[1]))
    np.add.at(table, cells, posteriors)
    table /= table.sum()

    betas = np.linspace(_LEAST_BETA, _MOST_BETA, study.count(49, 4))
    rows = [_ours(table, cells, beta) for beta in betas.tolist()]
    np.random.seed(0)  # embo draws from the global generator.
    for method, alpha in (_RANDOM, 1), (_DETERMINISTIC, 0):
        bits, kept, entropies, _ = embo.InformationBottleneck(
            pxy=table.copy(),
            alpha=alpha,
            minbeta=_LEAST_BETA / 2,  # Its points lie further up the curve than ours of equal β.
            maxbeta=_MOST_BETA,
            numbeta=len(betas),
            rtol=1e-5,  # Its default stops short where β is small.
        ).get_bottleneck()
        points = zip((bits if alpha else entropies).tolist(), kept.tolist(), strict=True)
        rows += [{"method": method, "bits": x, "information": y} for x, y in points]
    lead = [_least_cost(rows, _DETERMINISTIC, it) - _least_cost(rows, _OURS, it) for it in betas]
    return {
        "all_information": _information(table),
        "lead_in_bits": {"least": min(lead), "mean": np.mean(lead), "most": max(lead)},
        "rows": rows,
    }


def _ours(table: Array, cells: Array, beta: float) -> Row:
    posteriors = table / table.sum(axis=1, keepdims=True)
    fits = [
        JointQuantizer(math.log(2), beta, distortion=None, stand_in=0, random_state=seed).fit(
            cells[:, None], predictor=lambda rows: posteriors[rows[:, 0]]
        )
        for seed in range(_RESTARTS)
    ]
    best = min(fits, key=lambda quantizer: quantizer.lagrangians_[-1])
    merged = np.zeros((len(best.lengths_), table.shape[1]))
    np.add.at(merged, best.indices(np.arange(len(table))[:, None]), table)
    bits = stats.entropy(merged.sum(axis=1), base=2)
    return {"method": _OURS, "bits": float(bits), "information": _information(merged)}


def _information(table: Array) -> float:
    parts = table.sum(axis=0), table.sum(axis=1), table.ravel()
    first, second, both = (float(stats.entropy(each, base=2)) for each in parts)
    return first + second - both


def _least_cost(rows: list[Row], method: str, beta: float) -> float:
    return float(
        min(row["bits"] - beta * row["information"] for row in select(rows, method=method))
    )


def draw(results: Row, figure: Figure) -> None:
    axes = figure.subplots()
    for method, style in (_RANDOM, "-"), (_DETERMINISTIC, "s"), (_OURS, "."):
        curve = plots.columns(select(results["rows"], method=method))
        axes.plot(curve["bits"], curve["information"], style, label=method, fillstyle="none")
    axes.axhline(results["all_information"], color="k", linestyle=":", label="I(X; Y)")
    plots.finish(axes, "The information bottleneck on MNIST", "I(X; T) (bits)", "I(T; Y) (bits)")
