"""The importance-matching paper's bounds. Numbers in brackets are its equations.

Logarithms are to base 2, and arguments broadcast. A ratio is a density over the proposal's, and
`omega` is the largest that any ratio can be (9).
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_LOG_E_OVER_E = math.log2(math.e) / math.e


def total_variation(margin: ArrayLike, omega: float) -> Floats:
    """Section 7: from the samples' law to the target, with 2^(divergence + margin) candidates."""
    t = _floats(margin)
    tail = math.sqrt(2) * np.exp(-(((t / 2 - _LOG_E_OVER_E) / (2 * math.log2(omega))) ** 2))
    return _floats(np.where(t >= 2 * _LOG_E_OVER_E, 4 * (2 ** (-t / 8) + tail), np.inf))


def shortfall(ratio: ArrayLike, candidates: ArrayLike) -> Floats:
    """The largest share of its due that a point can lose to having finitely many rivals (98).

    Its mean under the target bounds the total variation, far more tightly than section 7 does.
    """
    return _floats(_floats(ratio) / (_floats(ratio) + _floats(candidates)))


def log_rank(divergence: ArrayLike) -> Floats:
    """Theorem 1 (10): E[log K], given the mean divergence of the weights from uniform."""
    return _floats(divergence) + 1 + _LOG_E_OVER_E


def rank_entropy(information: ArrayLike, candidates: float = math.inf, delta: float = 0) -> Floats:
    """Theorem 1 (11): H[K]. `delta` is the mean of `penalty` over the source."""
    raised = _floats(information) + delta / candidates
    return _floats(raised + np.log2(raised + 1) + 4)


def rank_entropy_by_factor(
    information: ArrayLike, candidates: int, omega: float, epsilon: float
) -> Floats:
    """Section 9 (50): H[K] again, for any `epsilon` between 0 and 1, with no moments."""
    factor = candidates / ((candidates - 1) * (1 - epsilon))
    chance = math.exp(-2 * (candidates - 1) * (epsilon / omega) ** 2)
    offset = factor * math.log2(factor) + candidates * math.log2(candidates) * chance
    return rank_entropy(factor * _floats(information) + offset)


def moment(order: int, target: ArrayLike, proposal: ArrayLike) -> Floats:
    """d_order (34), for probabilities along the last axis."""
    masses = _floats(proposal)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = masses * (masses / _floats(target)) ** (order - 1)
    return _floats(np.where(masses > 0, terms, 0).sum(axis=-1))


def penalty(omega: float, d2: ArrayLike, d3: ArrayLike) -> Floats:
    """One source value's Δ (32, 33)."""
    alpha = 2 * (omega - 1) + 2 * _spread(omega, d2, d3) + 4 * omega * _floats(d2)
    return _floats(6 * (omega - 1) * math.log2(omega) + alpha)


def mismatch(information: ArrayLike, correction: ArrayLike = 1) -> Floats:
    """The lemma (15), and its conditional form (20): the chance that two races part.

    `information` is log(p / q) at the first one's winner; in the conditional form q is the
    decoder's density given its side information. `correction` is μ, which is 1 in the limit.
    """
    odds = _floats(information) + np.log2(_floats(correction))
    return _floats(np.exp2(-np.logaddexp2(0, -odds)))


def mismatch_given_candidates(p_ratios: ArrayLike, q_ratios: ArrayLike) -> Floats:
    """Proposition 1 (14), and (19): the same for each possible winner along the last axis."""
    p, q = _floats(p_ratios), _floats(q_ratios)
    p, q = p / p.sum(axis=-1, keepdims=True), q / q.sum(axis=-1, keepdims=True)
    return _floats(p / (p + q))


def correction(
    p_ratio: ArrayLike,
    q_ratio: ArrayLike,
    candidates: int,
    omega: float,
    d3: ArrayLike,
    d5: ArrayLike,
) -> Floats:
    """Theorems 2 and 3's μ (80 to 82, 110 to 112), given the two ratios at the winner."""
    others = candidates - 1
    p, q = _floats(p_ratio) / others, _floats(q_ratio) / others
    reach = 1 + (candidates + 1) / others * omega
    root = np.sqrt(2 + 4 * ((1 + q) / (1 + 2 * p)) ** 2 * (reach**2 + (omega - 1) / others))
    k_term = 4 * (omega - 1) / (1 + p) ** 2 * reach * root
    l_term = _spread(omega, d3, d5) + (omega - 1) * _floats(d3)
    return _floats((1 + q) / (1 + p) + (1 + p) * (k_term + 2 * omega * l_term) / others)


def correction_by_factor(
    p_ratio: ArrayLike, q_ratio: ArrayLike, candidates: int, omega: float, epsilon: float
) -> Floats:
    """Section 13's μ′ (105), for any `epsilon` between 0 and 1, with no moments."""
    p, q, others = _floats(p_ratio), _floats(q_ratio), candidates - 1
    usual = (q + others * (1 + epsilon)) / (p + others * (1 - epsilon)) ** 2
    rare = candidates * omega / p**2 * 2 * math.exp(-others * (epsilon / omega) ** 2)
    return _floats((others + p) * (usual + rare))


def binned_mismatch(information: ArrayLike, bins: int, epsilon: float = 0) -> float:
    """Proposition 2 (26), given draws of log(p(W|V) / p(W|T)), each summed over its block."""
    return excess_distortion(information, True, bins, epsilon)


def excess_distortion(
    information: ArrayLike, within: ArrayLike, bins: int, epsilon: float = 0
) -> float:
    """Proposition 3 (27). `within` says which draws would meet the distortion if W got through."""
    matched = 1 - mismatch(_floats(information) - math.log2(bins), 1 + epsilon)
    return float(np.mean(1 - _floats(within) * matched))


def _spread(omega: float, moment: ArrayLike, moment_of_square: ArrayLike) -> Floats:
    with np.errstate(invalid="ignore"):  # Where both are infinite, so is the variance.
        variance = _floats(moment_of_square) - _floats(moment) ** 2
    return _floats(np.sqrt((omega - 1) * np.where(np.isinf(moment), np.inf, variance.clip(0))))


def _floats(numbers: ArrayLike) -> Floats:
    return np.asarray(numbers, np.float64)
