"""The race itself, and the two ways of telling the other end who won."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sidecode.simulation import messages, randomness, targets, zipf
from sidecode.simulation.messages import Message
from sidecode.simulation.proposals import Law, Proposal
from sidecode.simulation.randomness import MOST_CANDIDATES, Integers
from sidecode.simulation.targets import Target
from sidecode_core.errors import InputError, LimitError, ProtocolError
from sidecode_core.race.range_coder import Reader, Writer

MOST_RACES = 1 << 22


@dataclass(frozen=True)
class Winners:
    samples: Tensor  # (races, *event)
    indices: Tensor  # (races,), each under `candidates`
    candidates: int


class Race:
    """What both ends share. A list of proposals is multiple importance sampling (section 2.3).

    `limit` caps races × candidates, and so the work that a call or a message can cause.
    """

    def __init__(self, proposal: Law | Sequence[Law], seed: int, *, limit: int = 1 << 30) -> None:
        self._proposal = Proposal(proposal)
        self._seed = _whole("seed", seed, 0, (1 << 64) - 1)
        self._limit = limit

    @torch.no_grad()
    def run(
        self,
        target: Target,
        *,
        count: int | None = None,
        candidates: int | None = None,
        tolerance: float = 0.01,
    ) -> Winners:
        """One race for each of the target's batch, or `count` races (equation 6).

        Unless told how many candidates, it takes enough to bring the total variation between each
        sample's law and its target under `tolerance`.
        """
        count = _whole("count", targets.count_races(target, self._proposal, count), 1, MOST_RACES)
        if candidates is None:
            candidates = targets.choose_candidates(target, self._proposal, count, tolerance)
        candidates = self._check_candidates(candidates, count)
        indices, scores = self._search(target, candidates, np.zeros(count, np.int64), 1)
        if (scores == torch.inf).any():
            raise InputError(f"none of {candidates:,} candidates lies in the target's support")
        return self._locate(indices, candidates)

    def ranks(self, winners: Winners) -> Tensor:
        """Each winner's place among its race's arrival times, from 1: the paper's K."""
        indices = winners.indices.cpu().numpy()
        keys = randomness.race_keys(self._seed, len(indices))
        return torch.from_numpy(randomness.ranks_of(keys, indices, winners.candidates))

    def encode(self, winners: Winners, *, bins: int | None = None) -> bytes:
        """The ranks, for `decode` (section 2.2); or each index modulo `bins`, for `match` (4.2)."""
        if bins is None:
            code = zipf.encode(self.ranks(winners).numpy(), winners.candidates)
        else:
            bins = _whole("bins", bins, 1, winners.candidates)
            labels, writer = winners.indices.cpu().numpy() % bins, Writer()
            writer.digits(labels, np.full_like(labels, bins))
            code = writer.finish()
        return Message(len(winners.indices), winners.candidates, bins or 0, code).pack(self._seed)

    @torch.no_grad()
    def decode(self, message: bytes) -> Winners:
        """The sender's winners."""
        races, candidates, bins, code = self._open(message)
        if bins:
            raise InputError("this message holds bins: give it to match, with a belief")
        keys, ranks = randomness.race_keys(self._seed, races), zipf.decode(code, races, candidates)
        return self._locate(randomness.indices_of(keys, ranks, candidates), candidates)

    @torch.no_grad()
    def match(self, message: bytes, belief: Target) -> Winners:
        """The winners for `belief` within the sender's bins, which may not be the sender's own."""
        races, candidates, bins, code = self._open(message)
        if not bins:
            raise InputError("this message holds ranks: give it to decode")
        targets.count_races(belief, self._proposal, races)
        reader = Reader(code)
        labels = reader.digits(np.full(races, bins))
        reader.finish()
        return self._locate(self._search(belief, candidates, labels, bins)[0], candidates)

    def _search(
        self, target: Target, candidates: int, firsts: Integers, stride: int
    ) -> tuple[Integers, Tensor]:
        """Each race's winner among candidates `firsts`, `firsts` + `stride`, …, and its score."""
        proposal, keys = self._proposal, randomness.race_keys(self._seed, len(firsts))
        best = torch.full(firsts.shape, torch.inf, dtype=proposal.dtype, device=proposal.device)
        offsets = torch.zeros_like(best, dtype=torch.int64)
        span = stride * proposal.rows_at_once(len(keys))
        for start in range(0, candidates, span):
            indices = np.arange(start, min(start + span, candidates), stride)[:, None] + firsts
            times, points = proposal.draw(keys, indices, candidates)
            ratios = targets.log_ratios(target, proposal, points)
            # Rounding can put a point just outside the proposal, where its ratio means nothing.
            entered = ratios.isfinite() & torch.from_numpy(indices < candidates).to(best.device)
            scores, rows = torch.where(entered, times - ratios, torch.inf).min(0)
            offsets = torch.where(scores < best, start + stride * rows, offsets)
            best = torch.minimum(best, scores)
        return firsts + offsets.cpu().numpy(), best

    def _locate(self, indices: Integers, candidates: int) -> Winners:
        keys = randomness.race_keys(self._seed, len(indices))
        _, points = self._proposal.draw(keys, indices[None], candidates)
        return Winners(points[0], torch.from_numpy(indices).to(points.device), candidates)

    def _open(self, packed: bytes) -> Message:
        message = messages.unpack(bytes(packed), self._seed)
        try:
            races = _whole("races", message.races, 1, MOST_RACES)
            _whole("bins", message.bins, 0, self._check_candidates(message.candidates, races))
            for law in self._proposal.distributions:
                targets.count_races(law, self._proposal, races)
        except InputError as fault:
            raise ProtocolError(f"the message cannot be followed: {fault}") from None
        return message

    def _check_candidates(self, candidates: int, races: int) -> int:
        candidates = _whole("candidates", candidates, 2, MOST_CANDIDATES)
        if candidates % (strata := len(self._proposal.strata)):
            raise InputError(f"{strata} proposals cannot share {candidates:,} candidates evenly")
        if races * candidates > self._limit:
            raise LimitError(
                f"{races:,} races of {candidates:,} candidates are past the limit of"
                f" {self._limit:,} in all: raise `limit` at both ends, or ask for less"
            )
        return candidates


def _whole(name: str, number: object, least: int, most: int) -> int:
    if not isinstance(number, int | np.integer) or not least <= number <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {number!r}")
    return int(number)
