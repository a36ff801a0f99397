"""Two-party CIFAR-10: the sender's embedding through a joint quantizer, binned against the other's.

Quantizers are fitted on four fifths of the images that the trunk never saw. The rest choose
`min_gain`, and then the test rows are sent. Bits are all of the uplink's bytes.
"""

import torch
from matplotlib.figure import Figure

from experiments import joint_federated as federated
from experiments import plots
from experiments.federated import tasks
from experiments.federated.networks import Head, Rows
from experiments.study import Row, Study, mean, select
from sidecode import JointQuantizer

_BUDGET, _MARGIN = 5.7, 0.15  # Bits a row, and what the choice leaves for chance.
_COARSE = ((0.03, 64), (0.006, 256))  # Rate weights, and codewords.
_FINE = 0.0005, 4096
_GAINS = (0.0, 1e-4, 3e-3, 0.01, 0.03)
_WHOLE, _STOPPING = "Every row's whole codeword", "Stopping at min_gain"


def measure(study: Study) -> Row:
    task = tasks.cifar10(study)
    images = torch.arange(len(task.train.source)) % (len(task.train.source) // tasks.VIEWS)
    fitted, held = task.train.take(images % 5 > 0), task.train.take(images % 5 == 0)

    def point(quantizer: JointQuantizer) -> Row:
        return {"codewords": len(quantizer.lengths_), "min_gain": quantizer.min_gain} | {
            "held_back": _send(quantizer, held, task.head),
            "test": _send(quantizer, task.test, task.head),
        }

    rows: list[Row] = [
        {"method": _WHOLE} | point(federated.fit(fitted, task.head, *setting))
        for setting in _COARSE[: study.count(2, 0)]
    ]
    fine = federated.fit(fitted, task.head, _FINE[0], study.count(_FINE[1], 32), stand_in=128)
    for gain in _GAINS[:: study.count(1, 4)]:
        rows.append(
            {"method": _STOPPING if gain else _WHOLE} | point(fine.set_params(min_gain=gain))
        )
    within = [row for row in rows if row["held_back"]["bits"] <= _BUDGET - _MARGIN]
    chosen = min(select(within, method=_STOPPING) or rows[-1:], key=lambda row: row["min_gain"])
    alone = JointQuantizer.load(fine.set_params(min_gain=chosen["min_gain"]).to_bytes())
    return {
        "uncompressed": 100 * federated.uncompressed(task.test, task.head).mean().item(),
        "chosen": chosen,
        "by_stand_in": point(alone),
        "rows": rows,
    }


def _send(quantizer: JointQuantizer, rows: Rows, head: Head) -> Row:
    report, hits = federated.send(quantizer, rows)
    return {
        "bits": 8 * report.uplink_bytes / len(hits),
        "feedback_bits": report.downlink_bits / len(hits),
        "round_trips": report.round_trips,
        "accuracy": 100 * hits.mean().item(),
        "points_lost": mean(100 * (federated.uncompressed(rows, head) - hits)),
    }


def draw(results: Row, figure: Figure) -> None:
    titles = {
        "held_back": "Held back: expected accuracy",
        "test": f"Test: {results['uncompressed']:.2f}% uncompressed",
    }
    for axes, (split, title) in zip(
        figure.subplots(1, 2, sharey=True), titles.items(), strict=True
    ):
        for method in _WHOLE, _STOPPING:
            curve = plots.columns([row[split] for row in select(results["rows"], method=method)])
            plots.intervals(axes, curve["bits"], curve["points_lost"], label=method)
        axes.plot([0, _BUDGET, _BUDGET], [0.3, 0.3, -0.3], "k:", label="The aim")
        plots.finish(axes, title, "Uplink bits a row", "Points of accuracy lost")
