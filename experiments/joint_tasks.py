"""What the joint quantizer's experiments share: classifiers of real data, and real messages."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from experiments import images
from experiments.study import Row, Study
from sidecode import JointQuantizer

Array = NDArray[Any]

_MNIST_ROWS, _COMPONENTS, _EPOCHS = 30_000, 40, 15


class Task(NamedTuple):
    """The rows are scaled so that a quantizer of one codeword has a squared error of 1."""

    train: Array
    test: Array
    predictor: Callable[[Array], Array]

    def measure(self, quantizer: JointQuantizer) -> Row:
        """On the test rows, by a decoder that has only the file and the message."""
        message = quantizer.encode(self.test)
        rebuilt, predictions = JointQuantizer.load(quantizer.to_bytes()).decode(message)
        assert predictions is not None
        posteriors = self.predictor(self.test)
        row = {
            "bits": 8 * len(message) / len(self.test),
            "distortion": float(np.square(rebuilt - self.test).sum(axis=1).mean()),
            "codewords": len(quantizer.lengths_),
        }
        if predictions.ndim > 1:
            logs = np.log(np.maximum(posteriors, 1e-300) / predictions)
            row["kl"] = float(np.vecdot(posteriors, logs).mean())
            predictions = predictions.argmax(axis=1)
        return row | {"agreement": float(np.mean(predictions == posteriors.argmax(axis=1)))}


def digits(split: int = 0) -> Task:
    rows, labels = datasets.load_digits(return_X_y=True)
    return _task(rows, labels, LogisticRegression(alpha=1 / 30), split)


def breast_cancer(split: int = 0) -> Task:
    rows, labels = datasets.load_breast_cancer(return_X_y=True)
    return _task(rows / rows.std(axis=0), labels, LogisticRegression(alpha=1 / 30), split)


def mnist(study: Study) -> Task:
    """Principal components, and a small network. A small run takes scikit-learn's digits."""
    if study.small:
        return digits()
    seen, labels, unseen, _ = images.load("mnist", study.data)
    pixels, test = (each.reshape(len(each), -1) / np.float32(255) for each in (seen, unseen))
    components = PCA(_COMPONENTS, random_state=0).fit(pixels[:_MNIST_ROWS])
    train, test = components.transform(pixels[:_MNIST_ROWS]), components.transform(test)
    model = MLPClassifier((128,), learning_rate_init=0.01, max_iter=_EPOCHS, random_state=0)
    return _trained(train, labels[:_MNIST_ROWS], test, model)


def _task(rows: Array, labels: Array, model: Any, split: int) -> Task:
    train, test, labels, _ = train_test_split(rows, labels, test_size=1 / 3, random_state=split)
    return _trained(train, labels, test, model)


def _trained(train: Array, labels: Array, test: Array, model: Any) -> Task:
    centre, scale = train.mean(axis=0), np.sqrt(train.var(axis=0).sum())
    train, test = (train - centre) / scale, (test - centre) / scale
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return Task(train, test, model.fit(train, labels).predict_proba)
