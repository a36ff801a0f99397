"""The breast-cancer task through a joint quantizer, over repeated splits.

86 rows are too few to bin, so they go in one entropy-coded message, and the side rows serve only
the prediction. Bits are the payload, as the paper counts.
"""

import numpy as np
from matplotlib.figure import Figure

from experiments import joint_federated as federated
from experiments import plots, printed
from experiments.federated import tasks
from experiments.study import Row, Study, mean

_CODEWORDS = (2, 4, 8, 16)


def measure(study: Study) -> Row:
    splits = [tasks.breast_cancer(split) for split in range(study.count(30, 2))]
    whole = 100 * np.array([federated.uncompressed(it.test, it.head).mean() for it in splits])
    rows = []
    for codewords in _CODEWORDS[:: study.count(1, 3)]:
        sent = [
            federated.send(federated.fit(it.train, it.head, 0, codewords), it.test) for it in splits
        ]
        accuracy = 100 * np.array([hits.mean() for _, hits in sent])
        rows.append(
            {
                "codewords": codewords,
                "bits": np.mean([report.uplink_bits / len(hits) for report, hits in sent]),
                "accuracy": mean(accuracy),
                "points_lost": mean(whole - accuracy),
            }
        )
    return {"splits": len(splits), "uncompressed": mean(whole), "rows": rows}


def draw(results: Row, figure: Figure) -> None:
    axes, curve = figure.subplots(), plots.columns(results["rows"])
    plots.intervals(axes, curve["bits"], curve["accuracy"], label="Joint quantizer")
    axes.axhline(results["uncompressed"][0], color="k", linestyle=":", label="Uncompressed")
    axes.plot(*printed.CANCER[0], "x", label="The first paper, on one split")
    title = f"Breast cancer, {results['splits']} splits"
    plots.finish(axes, title, "Payload bits a row", "Accuracy (%)")
