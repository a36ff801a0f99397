"""The Lagrangian on training and test rows, against the sample's size. Theorem 1 says 1 / √n."""

import numpy as np
from matplotlib.figure import Figure

from experiments import joint_tasks, plots
from experiments.study import Row, Study, mean
from sidecode import JointQuantizer

_SIZES = (100, 200, 400, 800, 1600, 3200, 6400)


def measure(study: Study) -> Row:
    task, generator, rows = joint_tasks.mnist(study), np.random.default_rng(0), []
    # The classifier is surer of the rows that it was trained on, so the quantizer gets others.
    pool = task.test
    for size in (each for each in _SIZES if each <= len(pool) * 0.7):
        scores = []
        for seed in range(study.count(12, 2)):
            train, test = np.split(generator.permutation(pool), [size])
            quantizer = JointQuantizer(0.05, 0.3, loss="hellinger", max_codewords=64, stand_in=0)
            quantizer.set_params(random_state=seed).fit(train, predictor=task.predictor)
            scores.append([-quantizer.score(train), -quantizer.score(test)])
        seen, unseen = np.transpose(scores)
        rows.append(
            {"rows": size, "train": mean(seen), "test": mean(unseen), "gap": mean(unseen - seen)}
        )
    return {"rows": rows}


def draw(results: Row, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    rows = plots.columns(results["rows"])
    sizes = np.array(rows["rows"])
    for key in "train", "test":
        plots.intervals(left, sizes, rows[key], label=f"On {key} rows")
    plots.intervals(right, sizes, rows["gap"], label="Test − train")
    right.plot(sizes, rows["gap"][0][0] * np.sqrt(sizes[0] / sizes), "k:", label="1 / √n")
    left.set_xscale("log")
    right.set(xscale="log", yscale="log")
    plots.finish(left, "MNIST, 64 codewords at most", "Training rows", "Lagrangian")
    plots.finish(right, "The gap", "Training rows", "Lagrangian")
