"""How many of a classifier's decisions survive, against k-means, on rows held back.

Each k-means cell answers with the classifier's commonest decision among its training rows, and its
bits are the ideal code length, with no overhead. Ours are the size of the whole message.
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import KMeans

from experiments import joint_tasks, plots
from experiments.joint_tasks import Task
from experiments.study import Row, Study
from sidecode import JointQuantizer

_MOST_BITS = 11
_SENDERS = {"predictor": "Joint quantizer", "stand_in": "The same, by its stand-in"}


def measure(study: Study) -> Row:
    splits = range(study.count(10, 1))
    sets = {
        "Breast cancer": [joint_tasks.breast_cancer(split) for split in splits],
        "Digits": [joint_tasks.digits(split) for split in splits],
    } | ({} if study.small else {"MNIST": [joint_tasks.mnist(study)]})
    return {"sets": [{"name": name} | _compare(tasks) for name, tasks in sets.items()]}


def _compare(tasks: list[Task]) -> Row:
    sizes = [1 << bits for bits in range(1, _MOST_BITS + 1) if 1 << bits <= len(tasks[0].train)]
    curve = [_averaged([_k_means(task, size) for task in tasks]) for size in sizes]
    ours, alone = [], []
    for task in tasks:
        quantizer = JointQuantizer(0.3, 30, loss="zero_one", random_state=0)
        ours.append(task.measure(quantizer.fit(task.train, predictor=task.predictor)))
        alone.append(task.measure(JointQuantizer.load(quantizer.to_bytes())))
    row: Row = {"predictor": _averaged(ours), "stand_in": _averaged(alone)}
    # Rounded up to the next size, so that k-means has at least three times the bits.
    enough = [each for each in curve if each["bits"] >= 3 * row["predictor"]["bits"]]
    allowed = curve[: curve.index(enough[0]) + 1] if enough else curve
    return row | {"rival": max(allowed, key=lambda each: each["agreement"]), "k_means": curve}


def _k_means(task: Task, size: int) -> Row:
    model = KMeans(size, n_init=1 if size > 64 else 3, max_iter=30, random_state=0).fit(task.train)
    posteriors = task.predictor(task.train)
    votes = np.zeros((size, posteriors.shape[1]))
    np.add.at(votes, (model.labels_, posteriors.argmax(axis=1)), 1)
    cells = model.predict(task.test)
    kept = votes.argmax(axis=1)[cells] == task.predictor(task.test).argmax(axis=1)
    bits = -np.log2(votes.sum(axis=1)[cells] / len(task.train)).mean()
    return {"codewords": size, "bits": bits, "agreement": kept.mean()}


def _averaged(rows: list[Row]) -> Row:
    return {key: float(np.mean(values)) for key, values in plots.columns(rows).items()}


def draw(results: Row, figure: Figure) -> None:
    for axes, row in zip(figure.subplots(1, len(results["sets"])), results["sets"], strict=True):
        curve = plots.columns(row["k_means"])
        axes.plot(curve["bits"], 100 * np.array(curve["agreement"]), ".-", label="k-means")
        for (key, label), marker in zip(_SENDERS.items(), "*o", strict=True):
            axes.plot(row[key]["bits"], 100 * row[key]["agreement"], marker, label=label)
        axes.axvline(3 * row["predictor"]["bits"], color="k", ls=":", label="Three times the bits")
        axes.set_ylim(70, 100.8)
        plots.finish(axes, row["name"], "Bits a row", "Decisions kept (%)", loc="lower right")
