"""A chunk of quantized rows: in one code, or in steps that the side rows make shorter."""

import math
from collections.abc import Generator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import gaps
from sidecode_core.errors import ProtocolError
from sidecode_core.joint.network import Floats
from sidecode_core.joint.side import SideModel
from sidecode_core.joint.tree import Walk
from sidecode_core.v1.joint_pb2 import JointDown
from sidecode_core.v1.transfer_pb2 import Down, Up
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning import CAREFUL, Unbinner
from sidecode_server.joint.model import JointModel, foreign
from sidecode_server.joint.outlook import look
from sidecode_server.slot import Decoded, Decoding, Slot

Exchange = Generator[Down, Up, None]

_BINNING_ROUNDS, _SPARE_ROUNDS = 10, 2
_BINNING_BITS = 6.0  # What binning a digit wastes, times the root of the number of rows.


def decode(slot: Slot, first: Up) -> Decoding:
    model = slot.model
    if not isinstance(model, JointModel) or first.joint.fingerprint != model.codebook.fingerprint:
        raise foreign(slot.header)
    if slot.gaps is not None:
        raise ProtocolError("a quantizer's rows have no gaps")
    codebook, side = model.codebook, _side(slot)
    walk = Walk(codebook.tree, np.zeros(slot.shape[0], np.int32))
    if not first.joint.in_steps:
        slot.outcome.uplink_bits += 8 * len(first.bits)
        walk.take_code(walk.tree.bottom, first.bits)
        slot.predictions = codebook.predict(walk.labels, side)
    elif codebook.side and side is not None and len(side):
        steps = _Steps(slot, walk, codebook.side, codebook.side.fill(side))
        slot.predictions = yield from steps.run(first.joint.min_gain)
    else:
        raise ProtocolError("only rows with side rows can go in steps")
    return Decoded(walk.reconstruct(codebook.reconstructions, slot.header.dtype))


def _side(slot: Slot) -> NDArray[Any] | None:
    flat = [rows.reshape(len(rows), math.prod(rows.shape[1:])) for rows in slot.side_rows]
    return np.hstack(flat) if flat else None


class _Steps:
    def __init__(self, slot: Slot, walk: Walk, model: SideModel, side: Floats) -> None:
        self._slot, self._walk, self._model, self._side = slot, walk, model, side
        self._unbinner = Unbinner(CAREFUL)

    def run(self, min_gain: float) -> Generator[Down, Up, NDArray[Any] | None]:
        """Returns the predictions."""
        walk, head, bottom = self._walk, self._model.head, self._walk.tree.bottom
        judge = head if min_gain > 0 else None
        means = np.empty((len(self._side), head.network.width if head else 0))
        while walk.level < bottom:
            outlook, order = look(walk, self._model, self._side, judge), JointDown()
            stopped = outlook.gains < min_gain if judge else np.zeros(len(walk.open), np.bool_)
            if stopped.any():
                means[walk.open[stopped]] = outlook.means[stopped]
                order.stopped = gaps.pack_mask(stopped)
                walk.stop(stopped)
            # One round is kept for each level below, or at least for the last.
            rounds = self._slot.rounds_left - (bottom - walk.level - 1 if judge else 1)
            pays = outlook.savings[~stopped].sum() > _BINNING_BITS * math.sqrt(len(walk.open))
            if pays and walk.level + 1 < bottom and rounds > _SPARE_ROUNDS:
                yield from self._bin(order, outlook.beliefs(np.flatnonzero(~stopped)), rounds)
            else:
                may_stop = judge and rounds > 0 and len(walk.open)
                yield from self._code(order, walk.level + 1 if may_stop else bottom)
        if head is None:
            return None
        means[walk.open] = head.means(walk.labels[walk.open], self._side[walk.open])
        return head.decide(means)

    def _code(self, order: JointDown, level: int) -> Exchange:
        order.level = level
        self._walk.take_code(level, (yield from self._ask(Down(joint=order))))

    def _bin(self, order: JointDown, beliefs: Beliefs, rounds: int) -> Exchange:
        order.level, order.binned = self._walk.level + 1, True
        planned = min(rounds - _SPARE_ROUNDS, _BINNING_ROUNDS)
        decoder = self._unbinner.decode(beliefs, planned, spare=_SPARE_ROUNDS)
        reply = Down(joint=order, bits=next(decoder))
        while True:
            answer = yield from self._ask(reply)
            try:
                reply = Down(bits=decoder.send(answer))
            except StopIteration as end:
                if end.value is None:
                    raise ProtocolError("the binned digits do not pass their check") from None
                self._walk.take_digits(end.value)
                break
        outcome = self._slot.outcome
        outcome.blocks, outcome.mismatches = (
            self._unbinner.frames,
            self._unbinner.first_try_failures,
        )

    def _ask(self, reply: Down) -> Generator[Down, Up, bytes]:
        message = yield reply
        self._slot.outcome.downlink_bits += 8 * (len(reply.bits) + len(reply.joint.stopped))
        self._slot.outcome.uplink_bits += 8 * len(message.bits)
        return message.bits
