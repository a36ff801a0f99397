"""Distributed image compression, as in section 5.3 and Table 5."""

import base64
import itertools
import zlib

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from experiments import images, plots, printed
from experiments.mnist import methods
from experiments.mnist.baselines import NDIC, PAPER, RACE
from experiments.mnist.digits import SIZE, Digits, hold_back, scaled
from experiments.mnist.polar import POLAR
from experiments.mnist.training import Trainer
from experiments.study import Row, Study, mean, select

_LABELS = {
    PAPER: "paper: β-VAE, all MSBs resent",
    RACE: "race: a few bits more at a time",
    NDIC: "entropy coder, as in NDIC",
    POLAR: "polar: codewords on a trellis",
}
_SHOWN = 10  # The first test digits.


def measure(study: Study) -> Row:
    data = images.load("mnist", study.data)
    learnt, held_back = hold_back(scaled(data.x_train))
    trainer = Trainer(learnt, study)
    validation, test = Digits.of(held_back), Digits.of(scaled(data.x_test))
    held_back_rows = [
        row | {"mse": mean(validation.errors(decoded))}
        for row, decoded in methods.polar(trainer, validation)
    ]
    rows: list[Row] = []
    for row, decoded in itertools.chain(
        methods.paper(trainer, test, study),
        methods.entropy_coder(trainer, test),
        methods.polar(trainer, test),
    ):
        row["mse"] = mean(test.errors(decoded))
        print(f"{row['method']}: {row['bits']:.2f} bits at {row['mse'][0]:.4f}", flush=True)
        # Pictures of all of ours, and of each baseline's second price.
        if row["method"] == POLAR or len(select(rows, method=row["method"])) == 1:
            row["digits"] = _pack(test._replace(sources=decoded))
        rows.append(row)
    table_5 = [
        {"images_a_block": block, "printed_bits": bits, "mse": error}
        | {method: _bits_at(select(rows, method=method), error) for method in _LABELS}
        for block, bits, error in printed.TABLE_5
    ]
    return {
        "training_seconds": trainer.seconds,
        "table_5": table_5,
        "rows": rows,
        "held_back": held_back_rows,
        "digits": _pack(test),
    }


def _bits_at(rows: list[Row], error: float) -> float | None:
    """Of sharing a batch between the heads on either side of this error.

    If every head errs less, it is the bits of the one that errs most. If none does, it is None.
    """
    errors, bits = np.transpose(sorted((row["mse"][0], row["bits"]) for row in rows))
    return float(np.interp(error, errors, bits)) if errors[0] <= error else None


def _pack(digits: Digits) -> str:
    """In sixteen greys, so that the results can hold them."""
    greys: Tensor = ((digits.images()[:_SHOWN] + 1) * 7.5).round().to(torch.uint8)
    return base64.b64encode(zlib.compress(greys.numpy().tobytes(), 9)).decode()


def draw(results: Row, figure: Figure) -> None:
    curves, pictures = figure.subplots(1, 2)
    for method, label in _LABELS.items():
        rows = plots.columns(select(results["rows"], method=method))
        plots.intervals(curves, rows["bits"], rows["mse"], label=label)
    for block, marker in ((1, "x"), (2, "+")):
        rows = plots.columns(select(results["table_5"], images_a_block=block))
        label = f"Table 5 as printed, {block} a block"
        curves.plot(rows["printed_bits"], rows["mse"], f"k{marker}", label=label)
    table = plots.columns(results["table_5"])
    curves.plot(np.divide(table["printed_bits"], 2), table["mse"], "k|", label="half of Table 5")
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.14), "ncols": 2, "frameon": False}
    across, up = "Uplink bits an image", "Mean squared error on [−1, 1]"
    plots.finish(curves, "MNIST test split", across, up, **below)

    shown = [row for row in results["rows"] if "digits" in row]
    names = ["Original", *(f"{row['method']}, {row['bits']:.1f} bits" for row in shown)]
    packed = (zlib.decompress(base64.b64decode(row["digits"])) for row in (results, *shown))
    strips = [
        np.hstack(list(np.frombuffer(each, np.uint8).reshape(-1, SIZE, SIZE))) for each in packed
    ]
    pictures.imshow(np.vstack(strips), cmap="gray_r")
    pictures.set_yticks(SIZE * (np.arange(len(names)) + 0.5), names, fontsize="small")
    pictures.set(xticks=[], title="The server has each bottom-left quadrant")
