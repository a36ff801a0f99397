"""Measuring how noisy a plane is from the first bits of its index, without decoding it.

Those bits are parities of many values. The beliefs barely predict them, so nearly all are needed
for decoding anyway; but how well they are predicted depends steeply on the noise. A probe, which
wastes some tens of bits, tells a plane's length to a few percent.
"""

import math
from collections.abc import Callable

import numpy as np

from sidecode_core.binning.order import bit_order
from sidecode_server.binning.calibration import Guess
from sidecode_server.binning.pacing import masses

_FIRST_TRIALS = (-2.5, -1.0, 0.0, 1.0, 3.0, 10.0)  # In deviations of the prior.
_SCORES = 2 * np.sinh(np.linspace(-1.4, 3, 300))
_PRIOR = masses(_SCORES)
# Beliefs are wrong in more ways than one, so the evidence is discounted and some doubt remains.
_DISCOUNT, _LEAST_DOUBT, _RELATIVE_DOUBT = 0.75, 0.03, 0.1


def probe_for(size: int, design: int, prefix: int) -> int:
    """A probe that takes in the first few positions that `prefix` bits of the order leave out."""
    left_out = bit_order(size, design)[prefix:]
    few = round(10 + 0.4 * math.sqrt(prefix))
    return int(np.partition(left_out, few)[few]) if few < left_out.size else size


def expected_of_probe(slope: float) -> tuple[float, float]:
    """The bits that a probe will waste, and the variance that it will leave: fits to trials."""
    root = math.sqrt(slope) + 1
    return 10 + 0.6 * root, (0.02 + 2.2 / root) ** 2


def sound(surprise: Callable[[float], float], prior: Guess) -> Guess:
    """The plane's excess, given what the start of its index would cost at each excess."""
    deviation = math.sqrt(prior.variance)
    costs: dict[float, float] = {}
    trials: tuple[float, ...] = _FIRST_TRIALS
    for _ in range(3):
        costs |= {score: surprise(prior.mean + deviation * score) for score in trials}
        scores = sorted(costs)
        cost = np.interp(_SCORES, scores, [costs[score] for score in scores])
        weights = _PRIOR * np.exp(_DISCOUNT * (cost.min() - cost))
        weights /= weights.sum()
        mean = float(weights @ _SCORES)
        spread = math.sqrt(weights @ (_SCORES - mean) ** 2)
        trials = round(mean - spread - 0.05, 3), round(mean + spread + 0.05, 3)
    excess = prior.mean + deviation * mean
    return Guess(
        excess, prior.variance * spread**2 + _LEAST_DOUBT**2 + (_RELATIVE_DOUBT * excess) ** 2
    )
