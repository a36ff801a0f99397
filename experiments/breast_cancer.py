"""Section 23.4: four measurements of a tumour are sent, and the server holds four more."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from matplotlib.figure import Figure

from experiments import plots, printed
from experiments.federated import tasks
from experiments.federated.methods import Methods, Result
from experiments.federated.quantisers import lattice, scalar
from experiments.study import Row, Study, mean, select

_PUBLISHED = (0.25, 2**11, 2**6)  # The variance, N and L.
_PLAIN = "scalar, least to greatest"


def measure(study: Study) -> Row:
    """Intervals are over the splits, which all draw on the same 569 rows."""
    results: dict[tuple[str, object], list[Result]] = defaultdict(list)
    splits = study.count(30, 2)
    for split in range(splits):
        task = tasks.breast_cancer(split, study.count(300, 30))
        methods = Methods(task, study.count(100, 2), study.count(150, 2), seed=split)
        for method, setting, result in _points(methods, study):
            results[method, setting].append(result)
    accuracies = {
        key: np.array([100 * each.hits.mean().item() for each in repeats])
        for key, repeats in results.items()
    }
    rows = []
    for key, repeats in results.items():
        costs = {name: np.mean([each.costs[name] for each in repeats]) for name in repeats[0].costs}
        over_plain = accuracies[key] - accuracies[_PLAIN, 4]
        over_tuned = accuracies[key] - accuracies["scalar", 4]
        rows.append(
            {
                "method": key[0],
                "setting": key[1],
                **costs,
                "accuracy": mean(accuracies[key]),
                "over_plain_scalar": mean(over_plain),
                "over_tuned_scalar": mean(over_tuned),
                "splits_with_printed_lead": int((over_plain > printed.CANCER_LEAD - 0.01).sum()),
            }
        )
    return {"splits": splits, "rows": rows}


def _points(methods: Methods, study: Study) -> Iterator[tuple[str, object, Result]]:
    yield "uncompressed", None, methods.uncompressed()
    for levels in study.sweep(4, 2, 3, 6):
        yield _PLAIN, levels, _plain(methods.task, levels)
        for shape, count in (scalar, levels), (lattice, levels**2):
            yield shape.__name__, count, methods.fixed_length(methods.best_range(shape, count))
    for step in study.sweep(1.0, 1.6, 0.6):
        yield "scalar, entropy-coded", step, methods.entropy_coded(scalar(15, 15 * step / 2))
    yield "as published", _PUBLISHED, methods.published(*_PUBLISHED)
    for noise in study.sweep(0.5, 0.3):
        yield "cells", noise, methods.cells(noise)
    yield "polar", 1.0, methods.polar(1.0)


def _plain(task: tasks.Task, levels: int) -> Result:
    """Equal cells that span each feature's training values, and the head as it was."""
    least, greatest = task.train.source.aminmax(dim=0)
    middle, reach, codebook = (greatest + least) / 2, (greatest - least) / 2, scalar(levels, 1)
    with torch.no_grad():
        train, test = (
            rows.hits(
                task.head(
                    middle + reach * codebook.nearest((rows.source - middle) / reach), rows.side
                )
            )
            for rows in task[:2]
        )
    return Result(test, train.mean().item(), {"bits": codebook.fixed_bits(tasks.VALUES)})


def draw(results: Row, figure: Figure) -> None:
    axes, (exact, *rows) = figure.subplots(), results["rows"]
    axes.axhspan(*exact["accuracy"][1:], color="0.85", label="Uncompressed")
    for method in dict.fromkeys(row["method"] for row in rows):
        curve = plots.columns(sorted(select(rows, method=method), key=lambda row: row["bits"]))
        plots.intervals(axes, curve["bits"], curve["accuracy"], marker="o", label=method)
    axes.plot(*np.transpose(printed.CANCER), "kx", label="As printed: the race, and scalar")
    title = f"Breast cancer, over {results['splits']} splits"
    plots.finish(axes, title, "Uplink bits a row", "Test accuracy (%)", loc="lower right")
