"""What the server expects of integers that it has not received yet."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Beliefs:
    """A mixture of K logistic distributions for each of n values.

    Each field has shape (K, n). The units are the lattice's: integer q covers [q - ½, q + ½].
    """

    weights: NDArray[np.float32]
    means: NDArray[np.float32]
    scales: NDArray[np.float32]


def code_length(beliefs: Beliefs, integers: NDArray[Any]) -> float:
    """The bits that an ideal coder holding these beliefs would spend on the integers."""
    return float(-log_masses(beliefs, integers).sum() / np.log(2))


def log_masses(beliefs: Beliefs, integers: NDArray[Any]) -> NDArray[np.float64]:
    """The natural logarithm of each one's probability."""
    scales = beliefs.scales.astype(np.float64)
    distance = np.abs(integers - beliefs.means.astype(np.float64))
    near, far = (distance - 0.5) / scales, (distance + 0.5) / scales
    # The difference of two sigmoids, as a product that keeps its precision far out in the tails.
    log_mass = np.log(-np.expm1(-1 / scales)) - np.logaddexp(0, near) - np.logaddexp(0, -far)
    with np.errstate(divide="ignore"):
        log_mass += np.log(beliefs.weights)
    return np.asarray(np.logaddexp.reduce(log_mass, axis=0))
