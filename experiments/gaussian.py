"""The Gaussian pair of section 5.2: V ~ N(0, 1), T = V + N(0, 0.01), and W = V + N(0, noise).

`noise` is a variance throughout, as in the paper.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import norm

import sidecode
from experiments.study import Interval, complement, share

Floats = NDArray[np.float64]

SIDE_VARIANCE = 0.01
SHRINK = 1 / (1 + SIDE_VARIANCE)  # E[V | T] = SHRINK × T
POSTERIOR_VARIANCE = SHRINK * SIDE_VARIANCE  # Var[V | T]
SIDE_DECIBELS = 10 * math.log10(POSTERIOR_VARIANCE)


def pair(shape: tuple[int, ...], seed: int) -> tuple[Floats, Floats]:
    source, error = np.random.default_rng(seed).normal(size=(2, *shape))
    return source, source + SIDE_VARIANCE**0.5 * error


def fuse(received: Floats, side: Floats, noise: float) -> Floats:
    """Inverse-variance weighting, as in section 23.1."""
    trust = POSTERIOR_VARIANCE / (POSTERIOR_VARIANCE + noise)
    return trust * received + (1 - trust) * SHRINK * side


def wyner_ziv_bits(decibels: ArrayLike) -> Floats:
    """The least rate of any code at this distortion."""
    return np.asarray(np.log2(POSTERIOR_VARIANCE / 10 ** (np.asarray(decibels) / 10)) / 2)


def information(noise: float, count: int, seed: int) -> Floats:
    """Draws of log2(p(W|V) / p(W|T))."""
    source, side = pair((count,), seed)
    noisy = np.random.default_rng([seed, 1]).normal(source, math.sqrt(noise))
    nats = norm.logpdf(noisy, source, math.sqrt(noise))
    nats -= norm.logpdf(noisy, SHRINK * side, math.sqrt(POSTERIOR_VARIANCE + noise))
    return np.asarray(nats / math.log(2))


def as_published(
    source: Floats, side: Floats, noise: float, bins: int, retransmit: int | None = None
) -> tuple[Floats, sidecode.Report]:
    """A whole transfer under the published protocol, with a block in each row."""
    return sidecode.trial(
        source,
        side,
        noise=math.sqrt(noise),
        paper=True,
        block=source.shape[1],
        bins=bins,
        retransmit=retransmit,
        model=f"gaussian:1,{SIDE_VARIANCE}",
        seed=0,
    )


def matches(source: Floats, side: Floats, noise: float, bins: int) -> Interval:
    """The share of blocks whose first guess is right."""
    _, report = as_published(source, side, noise, bins)
    return complement(share(round(report.mismatch_rate * len(source)), len(source)))
