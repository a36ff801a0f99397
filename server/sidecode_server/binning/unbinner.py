"""The rounds of one step: requests out, answers in, for all of its blocks at once."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from sidecode_core.binning import blocks
from sidecode_core.binning.blocks import Integers
from sidecode_core.binning.cancellation import ListDecoder
from sidecode_core.binning.messages import (
    LENGTH_BITS,
    BitReader,
    BitWriter,
    BlockRequest,
    write_block_request,
)
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.transfer_pb2 import Outcome
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning.block import Block
from sidecode_server.binning.calibration import Calibration
from sidecode_server.binning.effort import Effort
from sidecode_server.binning.front import select
from sidecode_server.binning.host_block import HostBlock
from sidecode_server.binning.pacing import MESSAGE_BITS, PRICES, Pacer, allowed_failures


class Unbinner:
    """Decodes the steps of one chunk in turn, and learns from each how far to trust the beliefs."""

    def __init__(self, effort: Effort, framing_bytes: int = 0) -> None:
        """A round must save more than its message costs, with `framing_bytes` around it."""
        self._effort, self._calibration = effort, Calibration(effort.doubt)
        self._pacer = Pacer(MESSAGE_BITS + 8 * framing_bytes)
        self.rounds = self.uplink_bits = self.downlink_bits = 0
        self.frames = self.first_try_failures = 0

    def decode(
        self, beliefs: Beliefs, rounds: int, *, spare: int = 0, shaped_seed: int | None = None
    ) -> Generator[bytes, bytes, Integers | None]:
        """Yield requests, be sent their answers, and return the integers.

        It plans for `rounds` requests, and never makes more than `rounds + spare`. The last spare
        one asks for everything, so with any to spare it never returns None. With two or more it
        can afford to ask tightly, so lend it what later steps can do without.
        """
        depth = self._effort.block_depth if shaped_seed is None else blocks.SHAPED_BLOCK_DEPTH
        every = self._blocks(beliefs, depth)
        del beliefs  # The blocks have copies.
        if shaped_seed is not None:
            for number, block in enumerate(every):
                block.planes[0].seed(shaped_seed, number)
        for turn in range(rounds + spare):
            waiting = [block for block in every if block.integers is None]
            if not waiting:
                break
            left = rounds + spare - turn - 1
            if spare and not left:
                requests = {block: block.everything() for block in waiting}
            else:
                requests = self._requests(waiting, rounds - turn - 1, left - (spare > 0))
            request = _write(None if turn else depth, [requests.get(block) for block in every])
            answer = yield request
            self.rounds += 1
            self.downlink_bits += 8 * len(request)
            self.uplink_bits += 8 * len(answer)
            _read(answer, requests, first=not turn)
            self._advance(waiting)
        planes = [plane for block in every for plane in block.planes if plane.ledger.begun]
        self.frames += len(planes)
        self.first_try_failures += sum(plane.failures > 0 for plane in planes)
        decoded = [block.integers for block in every if block.integers is not None]
        if len(decoded) < len(every):
            return None
        return np.concatenate([np.zeros(0, np.int32), *decoded])

    def count_into(self, outcome: Outcome) -> None:
        outcome.uplink_bits += self.uplink_bits
        outcome.downlink_bits += self.downlink_bits
        outcome.blocks, outcome.mismatches = self.frames, self.first_try_failures

    def _requests(
        self, waiting: list[Block], planned: int, possible: int
    ) -> dict[Block, BlockRequest]:
        """For a round after which so many more are `planned`, and so many `possible`."""
        negligible = allowed_failures(possible) / len(waiting) / 4
        prospects = {block: block.prospects(min(negligible, 0.03)) for block in waiting}
        curves = [each.chance * each.failures for some in prospects.values() for each in some]
        failures = sum(curves, np.zeros(PRICES.size)) / len(waiting)
        price = self._pacer.price(failures, len(waiting), planned, possible)
        return {block: block.request(prospects[block], price) for block in waiting}

    def _blocks(self, beliefs: Beliefs, depth: int) -> Sequence[Block]:
        decoders: dict[int, ListDecoder] = {}
        made = []
        for part in blocks.cut(beliefs.means.shape[1], depth):
            size = part.stop - part.start
            if size not in decoders:
                decoders[size] = ListDecoder(size, self._effort.search)
            own = select(beliefs, blocks.shuffle(size), part.start)
            made.append(HostBlock(own, self._calibration, self._effort, decoders[size]))
        return made

    def _advance(self, waiting: Sequence[Any]) -> None:
        """Decode what can be, in blocks that `_blocks` made."""
        for block in waiting:
            block.advance()


def _write(depth: int | None, requests: list[BlockRequest | None]) -> bytes:
    writer = BitWriter()
    if depth is not None:
        writer.number(depth, LENGTH_BITS)
    for request in requests:
        write_block_request(writer, request or BlockRequest())
    return writer.finish()


def _read(answer: bytes, requests: dict[Block, BlockRequest], first: bool) -> None:
    reader = BitReader(answer)
    for block, request in requests.items():
        if first:
            block.width = reader.number(LENGTH_BITS)
            if block.width > blocks.MAX_WIDTH:
                raise ProtocolError(f"the sender claims integers of {block.width} bits")
        block.receive(request, reader)
    reader.finish()
