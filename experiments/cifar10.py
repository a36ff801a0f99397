"""Section 5.4: two parties each see a quadrant of an image, and one must compress its embedding."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from experiments import plots, printed
from experiments.federated import retraining, tasks
from experiments.federated.methods import Methods, Result
from experiments.federated.quantisers import lattice, scalar
from experiments.study import Row, Study, mean, select

_ALLOWED = 0.3  # Points of accuracy.
# The variance, N and L. Table 7's suit the scale of its own embedding, where ours has deviation 1.
_PUBLISHED = ((0.16, 2**9, 2**5), (0.04, 2**13, 2**8), (0.025, 2**14, 2**9), (0.015, 2**16, 2**11))
_FARTHEST = 2.75  # Few candidates lie farther out, and the head is already sure there.
_STYLES = {
    "scalar": "C0s:",
    "lattice": "C9h:",
    "scalar, entropy-coded": "C0s--",
    "lattice, entropy-coded": "C9h--",
    "as published": "C3o-",
    "cells": "C1o-",
    "polar": "C2o-",
    "on demand": "C4o-",
}

Point = tuple[str, object, Result]  # A method, its setting, and what came of it.


def measure(study: Study) -> Row:
    task = tasks.cifar10(study)
    methods = Methods(task, study.count(500, 5), study.count(1000, 5))
    exact = methods.uncompressed()
    points = [(False, *each) for each in _as_it_is(methods, study)]
    points += [(True, *each) for each in _retrained(methods, study)]
    rows = [
        {
            "retrained": retrained,
            "method": method,
            "setting": setting,
            **result.costs,
            "expected_loss": 100 * (exact.expected - result.expected),
            "accuracy": 100 * result.hits.mean().item(),
            "loss": mean(100 * (exact.hits - result.hits)),
        }
        for retrained, method, setting, result in points
    ]
    curves = dict.fromkeys((row["retrained"], row["method"]) for row in rows)
    opinions = tasks.cifar10_opinions(study)[1]
    return {
        "width": study.width,
        "epochs": study.epochs,
        "accuracy": {
            "uncompressed": mean(100 * exact.hits),
            "before_the_embeddings": mean(100 * opinions.hits(opinions.source + opinions.side)),
            "side_alone": mean(100 * opinions.hits(opinions.side)),
        },
        "chosen": [_choose(select(rows, retrained=r, method=method)) for r, method in curves],
        "rows": rows,
    }


def _as_it_is(methods: Methods, study: Study) -> Iterator[Point]:
    """Every method sends the same embedding."""
    for levels in study.sweep(3, 4, 5, 6, 7, 8, 10, 12):
        for shape, count in (scalar, levels), (lattice, levels**2):
            yield shape.__name__, count, methods.fixed_length(methods.best_range(shape, count))
    for step in study.sweep(1.2, 0.8, 0.6, 0.5, 0.4, 0.3):
        levels = 2 * round(4 / step) + 1
        for shape, count in (scalar, levels), (lattice, levels**2):
            result = methods.entropy_coded(shape(count, levels * step / 2))
            yield f"{shape.__name__}, entropy-coded", step, result
    train, test = (it._replace(source=it.source.renorm(2, 0, _FARTHEST)) for it in methods.task[:2])
    drawn_in = _on(methods.task._replace(train=train, test=test), methods)
    for setting in study.sweep(*_PUBLISHED):
        yield "as published", setting, drawn_in.published(*setting)
    for noise in study.sweep(0.3, 0.17, 0.13):
        yield "cells", noise, methods.cells(noise)
    for step in study.sweep(1.0, 0.6, 0.45):
        yield "polar", step, methods.polar(step)
    yield from _on_demand(methods, 2.0, study)


def _retrained(methods: Methods, study: Study) -> Iterator[Point]:
    """Each method has an embedding trained for it."""
    task, steps = methods.task, study.count(2000, 5)
    for levels in study.sweep(3, 4, 5, 6):
        tuned = _on(retraining.for_levels(task, levels, steps), methods)
        yield "scalar", levels, tuned.fixed_length(scalar(levels, levels / 2))
    for price in study.sweep(0.005, 0.012, 0.03):
        alone = _on(retraining.for_rate(task, price, steps, given_side=False), methods)
        yield "scalar, entropy-coded", price, alone.entropy_coded(scalar(41, 41 / 2))
        tuned = _on(retraining.for_rate(task, price, steps, given_side=True), methods)
        yield "polar", price, tuned.polar(1)
        if price == 0.005:
            yield from _on_demand(tuned, 3.2, study)


def _on(task: tasks.Task, methods: Methods) -> Methods:
    return dataclasses.replace(methods, task=task)


def _on_demand(methods: Methods, step: float, study: Study) -> Iterator[Point]:
    prices = (0.024, 0.008, 0.006, 0.004, 0.003, 0.001)[study.count(0, -1) :]
    for price, result in zip(prices, methods.on_demand(step, prices), strict=True):
        yield "on demand", price, result


def _choose(curve: list[Row]) -> Row:
    """The cheapest setting that the held-back images allow, or else the most accurate.

    Some methods have few settings, so `bits_needed` interpolates to the loss allowed.
    """
    best_first = sorted(curve, key=lambda row: row["expected_loss"])
    allowed = [row for row in curve if row["expected_loss"] <= _ALLOWED]
    if not allowed:
        return best_first[0] | {"bits_needed": None}
    losses = np.log([max(row["expected_loss"], 0.01) for row in best_first])
    needed = np.interp(np.log(_ALLOWED), losses, [row["bits"] for row in best_first])
    return min(allowed, key=lambda row: row["bits"]) | {"bits_needed": float(needed)}


def draw(results: Row, figure: Figure) -> None:
    exact = results["accuracy"]["uncompressed"][0]
    titles = "The same embedding for all", "An embedding retrained for each"
    for retrained, axes in enumerate(figure.subplots(1, 2, sharex=True, sharey=True)):
        axes.axhspan(exact - _ALLOWED, exact, color="0.85", label="Within 0.3 of uncompressed")
        for method, style in _STYLES.items():
            if rows := select(results["rows"], retrained=retrained, method=method):
                curve = plots.columns(sorted(rows, key=lambda row: row["bits"]))
                axes.plot(curve["bits"], curve["accuracy"], style, markersize=3, label=method)
        if not retrained:
            bits, accuracies = np.transpose(printed.TABLE_7)
            shifted = accuracies + exact - printed.CIFAR_BEST
            axes.plot(bits, shifted, "kx", label="Table 7, raised to our network")
        axes.set_ylim(exact - 2.6, exact + 0.3)
        across, up = "Uplink bits an image", "Test accuracy (%)"
        plots.finish(axes, titles[retrained], across, up, loc="lower right")
