"""The sender's half of binning: it hands out as much of each plane's index as the server asks."""

from functools import cached_property

import numpy as np

from sidecode_core.binning import blocks, frames
from sidecode_core.binning.blocks import Integers
from sidecode_core.binning.frames import Words
from sidecode_core.binning.ledger import Ledger
from sidecode_core.binning.messages import (
    LENGTH_BITS,
    Ask,
    BitReader,
    BitWriter,
    BlockRequest,
    read_block_request,
)
from sidecode_core.errors import InputError, ProtocolError


class Binner:
    """Answers the requests of one step. With `shaped_seed`, the integers come from `shape`."""

    def __init__(self, integers: Integers, shaped_seed: int | None = None) -> None:
        self._integers = np.ascontiguousarray(integers, np.int32)
        self._shaped = shaped_seed is not None
        self._blocks: list[_Block] = []

    def answer(self, request: bytes) -> bytes:
        reader, writer = BitReader(request), BitWriter()
        first = not self._blocks
        if first:
            self._cut(reader.number(LENGTH_BITS))
        for block in self._blocks:
            if first:
                writer.number(block.width, LENGTH_BITS)
            block.answer(read_block_request(reader), writer)
        reader.finish()
        return writer.finish()

    def _cut(self, depth: int) -> None:
        if depth not in ([blocks.SHAPED_BLOCK_DEPTH] if self._shaped else blocks.BLOCK_DEPTHS):
            raise ProtocolError(f"the server asked for blocks of 2^{depth} values")
        parts = blocks.cut(self._integers.size, depth)
        self._blocks = [_Block(self._integers[part], self._shaped) for part in parts]


class _Check:
    """A hash, given out a few bits at a time."""

    def __init__(self, content: Words | Integers) -> None:
        self._value, self._sent = frames.check(content), 0

    def answer(self, count: int, writer: BitWriter) -> None:
        if self._sent + count > frames.CHECK_BITS:
            raise ProtocolError("the server asked for more bits than a check has")
        writer.number(self._value >> self._sent, count)
        self._sent += count


class _Plane:
    def __init__(self, frame: Words, size: int) -> None:
        self.ledger, self._frame, self._check = Ledger(size), frame, _Check(frame)

    @cached_property
    def _index(self) -> Words:
        return frames.index_of(self._frame)

    def answer(self, ask: Ask, writer: BitWriter) -> None:
        positions = self.ledger.enter(ask)
        if positions is None:
            writer.bits(frames.unpack(self._frame, ask.bits))
        elif positions.size:
            writer.bits(frames.read_bits(self._index, positions))
        self._check.answer(ask.checks, writer)


class _Block:
    def __init__(self, integers: Integers, shaped: bool) -> None:
        self.width = blocks.width_of(integers)
        if self.width > blocks.MAX_WIDTH:
            raise InputError(f"binning takes integers of {blocks.MAX_WIDTH} bits at most")
        self._integers = np.empty_like(integers)
        blocks.gather(integers, blocks.shuffle(integers.size), self._integers)
        self._shaped = shaped
        self._check = _Check(self._integers)
        self._planes: dict[int, _Plane] = {}

    def answer(self, request: BlockRequest, writer: BitWriter) -> None:
        if not self.width:
            return
        self._check.answer(request.checks, writer)
        for number, ask in request.planes.items():
            if number >= self.width:
                break
            if number not in self._planes:
                frame = blocks.plane_of(self._integers, number)
                self._planes[number] = _Plane(frame, self._integers.size)
                if self._shaped and not number:
                    self._planes[0].ledger.enter_seeded()
            self._planes[number].answer(ask, writer)
