"""What a decoder makes of its side rows: the odds of each codeword, and then the predictions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sidecode_core.errors import InputError
from sidecode_core.joint.network import MOST_UNITS, Floats, Network, Tensors, batches
from sidecode_core.joint.table import Labels
from sidecode_core.joint.tree import LEVELS, RADIX
from sidecode_core.model_file import ModelFile, malformed


@dataclass(frozen=True)
class Head:
    tags: Floats  # (codewords, any): how the network knows a codeword.
    network: Network  # From a tag and a side row to the mean of the predictor's output.
    costs: Floats | None  # (classes, decisions), where the prediction is a decision.

    def means(self, labels: Labels, side: Floats) -> Floats:
        parts = batches(len(labels), self.network.widest)
        return np.concatenate([self.network(self.tags[labels[at]], side[at]) for at in parts])

    def decide(self, means: Floats) -> NDArray[Any]:
        if self.costs is None:
            return means[:, 0] if self.network.width == 1 else means
        parts = batches(len(means), self.costs.shape[1])
        decisions = [(means[at] @ self.costs).argmin(axis=1) for at in parts]
        return np.concatenate(decisions, dtype=np.int64)

    def tensors(self) -> Tensors:
        costs = {} if self.costs is None else {"head.costs": self.costs}
        return {"head.tags": self.tags} | costs | self.network.tensors("head")

    @classmethod
    def read(cls, file: ModelFile, codewords: int, side_width: int) -> Self:
        tags = file.tensor("head.tags", codewords, None, dtype=np.float64)
        network = Network.read(file, "head", tags.shape[1] + side_width)
        if "head.costs" not in file.tensors:
            return cls(tags, network, None)
        costs = file.tensor("head.costs", network.width, None, dtype=np.float64)
        if not 1 <= costs.shape[1] <= MOST_UNITS:
            raise malformed(f"its head has {costs.shape[1]} decisions, not 1 to {MOST_UNITS}")
        return cls(tags, network, costs)


@dataclass(frozen=True)
class SideModel:
    centre: Floats  # A typical side row, whose values fill any gaps.
    prior: Network  # From a side row to each codeword's probability.
    digits: NDArray[np.uint8]  # (levels, codewords): each codeword's path down the tree.
    head: Head | None

    def fill(self, side: NDArray[Any]) -> Floats:
        """Side rows as the networks take them."""
        self.check(side.shape[1])
        return np.where(np.isfinite(side), side, self.centre)

    def check(self, width: int) -> None:
        if width != len(self.centre):
            raise InputError(
                f"the side rows have {width} values, and the quantizer's had {len(self.centre)}"
            )

    def tensors(self) -> Tensors:
        own: Tensors = {"side": self.centre, "digits": self.digits}
        return own | self.prior.tensors("prior") | (self.head.tensors() if self.head else {})

    @classmethod
    def read(cls, file: ModelFile, codewords: int) -> Self:
        centre = file.tensor("side", None, dtype=np.float64)
        prior = Network.read(file, "prior", len(centre), codewords)
        if not prior.gives_probabilities:
            raise malformed("its prior gives no probabilities")
        digits = file.tensor("digits", LEVELS, codewords, dtype=np.uint8)
        if digits.max() >= RADIX:
            raise malformed(f"a digit of its tree is not under {RADIX}")
        head = Head.read(file, codewords, len(centre)) if "head.tags" in file.tensors else None
        return cls(centre, prior, digits, head)
