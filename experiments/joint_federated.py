"""A two-party task's rows through a joint quantizer, and the protocol."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

import sidecode
from experiments.federated.networks import Head, Rows
from sidecode import JointQuantizer


class Posterior(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, source: Tensor, side: Tensor) -> Tensor:
        return torch.softmax(self.head(source, side), 1)


class Sent(NamedTuple):
    report: sidecode.Report
    hits: Tensor  # For each row, the chance that the prediction is right.


def fit(
    rows: Rows, head: Head, rate_weight: float, codewords: int, stand_in: int = 0
) -> JointQuantizer:
    quantizer = JointQuantizer(rate_weight, 1, distortion=None, max_codewords=codewords, tol=1e-3)
    quantizer.set_params(stand_in=stand_in, random_state=0)
    return quantizer.fit(rows.source, side=rows.side, predictor=Posterior(head))


def send(quantizer: JointQuantizer, rows: Rows) -> Sent:
    report = sidecode.trial(rows.source, rows.side, quantizer=quantizer)[1]
    return Sent(report, rows.hits(torch.tensor(report.predictions)))


@torch.no_grad()
def uncompressed(rows: Rows, head: Head) -> Tensor:
    return rows.hits(head(rows.source, rows.side))
