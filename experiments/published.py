"""The published protocol on the Gaussian pair: one race, then any number of exchanges over it.

This joins the codec's own two halves, one layer under `sidecode.trial`, for two reasons. The race
is nearly all of the cost, and `trial` would repeat it for each setting. And the paper's figures
include blocks that no candidate came near, which `trial` refuses to send.
"""

import math
from typing import NamedTuple

import numpy as np

from experiments import gaussian
from experiments.study import Row, decibels, share, share_of
from sidecode.chunk import Chunk
from sidecode.options import make_request
from sidecode.race.exchange import send_indices
from sidecode_core.philox import derive
from sidecode_core.race.candidates import Independent, Indices
from sidecode_core.race.prefix import Prefix
from sidecode_core.v1.race_pb2 import RacePlan
from sidecode_core.v1.transfer_pb2 import Down, Outcome, Up
from sidecode_server.race.density import Density
from sidecode_server.race.exchange import receive_indices


class Setting(NamedTuple):
    """As `sidecode.trial` takes them."""

    bins: int
    feedback: str = "none"
    retransmit: int | None = None


class Race:
    def __init__(self, blocks: int, block: int, candidates: int, noise: float, seed: int) -> None:
        self.source, self.side = gaussian.pair((blocks, block), seed)
        self.noise = noise
        numbers = np.arange(blocks, dtype=np.uint64)
        keys = derive(np.full_like(numbers, seed), numbers, 0, 0)
        self._candidates = Independent(keys, block, math.sqrt(noise), 1.0, candidates)
        self._winners = self._candidates.race(self.source)

    def measure(self, setting: Setting) -> Row:
        """Rates are in bits a value."""
        found, outcome = self._exchange(setting)
        received, sent = self._candidates.locate(found), self._candidates.locate(self._winners)
        fused = gaussian.fuse(received, self.side, self.noise)
        blocks, block = self.source.shape
        refused = share(outcome.mismatches, blocks)
        return {
            "block": block,
            "candidates": self._candidates.size,
            "noise": self.noise,
            **setting._asdict(),
            "blocks": blocks,
            "refused": refused,
            "wrong": share_of((found.coordinates != self._winners.coordinates).any(axis=1)),
            "bits": outcome.uplink_bits / self.source.size,
            "downlink_bits": outcome.downlink_bits / self.source.size,
            "paper_bits": [paper_bits(setting, each) / block for each in refused],
            "decibels": decibels(np.mean((fused - self.source) ** 2, axis=1)),
            "unfused_decibels": decibels(np.mean((received - self.source) ** 2, axis=1)),
            "noise_reached": float(np.mean((sent - self.source) ** 2)),
        }

    def _exchange(self, setting: Setting) -> tuple[Indices, Outcome]:
        request = make_request(
            self.source,
            ["side"],
            noise=math.sqrt(self.noise),
            block=self._candidates.block,
            candidates=self._candidates.size,
            **setting._asdict(),
        )
        plan, outcome = RacePlan(), Outcome()
        chunk = Chunk(request, 0, self.source)
        sender = send_indices(chunk, self._candidates, self._winners, Down(race_plan=plan), Up())
        prefix = Prefix(
            request.manifest.message.race, self._candidates, plan, np.zeros(0, np.int64)
        )
        variances = np.full_like(self.side, gaussian.POSTERIOR_VARIANCE)
        density = Density(gaussian.SHRINK * self.side, variances)
        server = receive_indices(self._candidates, prefix, density, next(sender), outcome)
        try:
            reply = next(server)
            while True:
                reply = server.send(sender.send(reply))
        except StopIteration as finished:
            return finished.value, outcome


def paper_bits(setting: Setting, refused: float) -> float:
    """A block's bits as section 5.1 counts them: the LSBs, then one bit or the retransmission.

    No real code is this short, since nothing tells the decoder which of the two has come.
    """
    if setting.retransmit is None:
        return math.log2(setting.bins)
    return math.log2(setting.bins) + 1 - refused + refused * math.log2(setting.retransmit)
