"""Sending the test digits by the paper's method, and by an entropy coder."""

import contextlib
from typing import Any

import constriction
import numpy as np
import torch

import sidecode
from experiments.mnist.digits import Digits
from experiments.mnist.latents import Normal, Rounded, divergence
from experiments.mnist.networks import Trunk
from experiments.mnist.transfers import Sent, costs
from experiments.study import Study
from sidecode_server.models.row_fitting import fit_ratio

PAPER, RACE, NDIC = "paper", "race", "entropy coder"
_SPARE_BITS = 6  # Of the candidates' number, past the mean divergence.
_LARGEST_LATENT = 32
_STEPS = 2500  # Of fitting the server's classifier.


def by_race(trunk: Trunk, head: Normal, train: Digits, test: Digits, study: Study) -> list[Sent]:
    """The paper's: the encoder's noise through the race, and a classifier as the density ratio."""
    means, deviations = head(trunk.encoder(train.sources))
    source, noise = head(trunk.encoder(test.sources))
    steps, encoders = study.count(_STEPS, 10), [trunk.side_encoder]
    ratio = fit_ratio(means, [train.sides], deviations, encoders=encoders, steps=steps)
    least = round(float(divergence(source, noise).mean())) + _SPARE_BITS

    def send(method: str, retransmit: str, candidates: int) -> Sent:
        options: dict[str, Any] = {"candidates": candidates, "retransmit": retransmit, "seed": 0}
        found, report = sidecode.trial(source, test.sides, model=ratio, noise=noise, **options)
        spent = costs(len(source), report) | {"candidates": candidates}
        return Sent(method, head.hint(found), spent)

    # A miss costs more with more candidates, so take the fewest that the sender does not refuse.
    for bits in range(least, least + _SPARE_BITS):
        with contextlib.suppress(sidecode.InputError):
            return [send(PAPER, "all", 1 << bits), send(RACE, "more", 1 << bits)]
    raise sidecode.InputError(f"the encoder's noise is too fine for 2^{bits} candidates")


def by_entropy_coder(trunk: Trunk, head: Rounded, train: Digits, test: Digits) -> Sent:
    """As in NDIC: the side helps to decode the image, but not the message. It has no header."""
    seen, symbols = (
        (head(trunk.encoder(each.sources)) + _LARGEST_LATENT).int().numpy().T
        for each in (train, test)
    )
    counts = [np.bincount(each, minlength=2 * _LARGEST_LATENT + 1) + 1e-3 for each in seen]
    tables = [constriction.stream.model.Categorical(each, perfect=False) for each in counts]
    encoder = constriction.stream.queue.RangeEncoder()
    for column, table in zip(symbols, tables, strict=True):
        encoder.encode(np.ascontiguousarray(column), table)
    message, count = encoder.get_compressed(), len(test.sources)
    decoder = constriction.stream.queue.RangeDecoder(message)
    found = np.column_stack([decoder.decode(table, count) for table in tables]) - _LARGEST_LATENT
    hints = head.hint(torch.from_numpy(found).float())
    return Sent(NDIC, hints, {"bits": 8 * message.nbytes / count})
