"""The two tasks, each as four values a party and a head that was trained on them uncompressed."""

from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from torch.nn import functional

from experiments import images
from experiments.federated import trunk
from experiments.federated.networks import Head, Rows, minimise
from experiments.study import Study
from sidecode_server.models.layers import perceptron

VALUES = 4
_HELD_BACK = 0.1
VIEWS = 8
_SENDER = ("mean texture", "mean area", "mean smoothness", "mean concavity")
_SIDE = ("mean symmetry", "mean fractal dimension", "texture error", "area error")


class Task(NamedTuple):
    """Each column has mean 0 and deviation 1 over `train`."""

    train: Rows  # For every later stage, and every choice.
    test: Rows
    head: Head


def breast_cancer(split: int, steps: int = 300) -> Task:
    """Section 23.4's features and network. The paper's accuracies are shares of 86 rows."""
    table = load_breast_cancer()
    columns = [list(table.feature_names).index(name) for name in _SENDER + _SIDE]
    values, labels = torch.tensor(table.data[:, columns]).float(), torch.tensor(table.target)
    train, test = train_test_split(
        torch.arange(len(labels)), test_size=86, stratify=labels, random_state=split
    )
    values = (values - values[train].mean(0)) / values[train].std(0)
    rows = Rows(values[:, :VALUES], values[:, VALUES:], functional.one_hot(labels).float())
    torch.manual_seed(split)
    head = Head(
        nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
    )
    minimise(lambda rows: head.loss(rows.source, rows), head.parameters(), rows.take(train), steps)
    return Task(rows.take(train), rows.take(test), head)


def cifar10(study: Study) -> Task:
    """Each party's opinion, narrowed to the paper's embedding by a network trained for that."""
    train, test = cifar10_opinions(study)
    torch.manual_seed(0)
    sender, other = (
        perceptron(trunk.CLASSES, 64, VALUES).append(nn.BatchNorm1d(VALUES, affine=False))
        for _ in range(2)
    )
    head = Head(perceptron(2 * VALUES, 64, 64, trunk.CLASSES))
    whole = nn.ModuleList([sender, other, head])

    def embed(rows: Rows) -> Rows:
        return Rows(sender(rows.source), other(rows.side), rows.truth)

    def loss(rows: Rows) -> Tensor:
        embedded = embed(rows)
        return head.loss(embedded.source, embedded)

    minimise(loss, whole.parameters(), train, study.count(4000, 100))
    whole.eval()
    with torch.no_grad():
        return Task(embed(train), embed(test), head)


def cifar10_opinions(study: Study) -> tuple[Rows, Rows]:
    """Each party's own ten logits, on images that the trunk never saw: held back, and test.

    The held-back images are few, so each is seen several ways, and their truth is the calibrated
    verdict of both parties together. Unlike labels, that cannot be learned by heart, and it
    measures a small loss of accuracy with little noise.
    """
    path = study.cached(f"cifar10-opinions-{study.width}-{study.epochs}.safetensors")
    if not path.exists():
        save_file(_opinions(study), path)
    kept = load_file(path)
    held, test = (
        Rows(
            kept[name][0],
            kept[name][1],
            functional.one_hot(kept[f"{name}_labels"], trunk.CLASSES).float(),
        )
        for name in ("held", "test")
    )
    together = held.source + held.side
    sharpness = min(
        torch.linspace(0.2, 1.5, 66),
        key=lambda each: functional.cross_entropy(each * together, held.truth).item(),
    )
    return held._replace(truth=(sharpness * together).softmax(1)), test


def _opinions(study: Study) -> dict[str, Tensor]:
    arrays = images.load("cifar10", study.data)
    pixels, labels, test, test_labels = (torch.tensor(each, device=study.device) for each in arrays)
    seen = len(labels) - round(_HELD_BACK * len(labels))
    checkpoint = study.cached(f"cifar10-trunk-{study.width}-{study.epochs}.pt")
    network = trunk.train(
        pixels[:seen], labels[:seen].long(), study.width, study.epochs, checkpoint
    )

    @torch.no_grad()
    def opinions(pixels: Tensor) -> Tensor:
        logits = torch.cat([network.logits(network(batch)) for batch in pixels.split(250)], 1)
        return logits - logits.mean(2, keepdim=True)

    torch.manual_seed(0)
    views = [pixels[seen:], *(trunk.augment(pixels[seen:]) for _ in range(VIEWS - 1))]
    return {
        "held": opinions(torch.cat(views)),
        "held_labels": labels[seen:].long().repeat(VIEWS),
        "test": opinions(test),
        "test_labels": test_labels.long(),
    }
