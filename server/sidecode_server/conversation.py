"""The part of a chunk's conversation that is the same for every codec."""

import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import chunks, fills, gaps
from sidecode_core.dataset import Array
from sidecode_core.errors import ProtocolError
from sidecode_core.lattice.grid import float_type
from sidecode_core.target import Promise
from sidecode_core.v1.transfer_pb2 import Codec, Down, Gaps, Up
from sidecode_server import direct
from sidecode_server.joint import decoder as joint
from sidecode_server.polar import decoder as polar
from sidecode_server.race import decoder as race
from sidecode_server.slot import Decoded, Slot

_DECODERS = {Codec.RACE: race.decode, Codec.POLAR: polar.decode, Codec.JOINT: joint.decode}


def converse(slot: Slot, sides: Sequence[Array], first: Up) -> Generator[Down, Up, NDArray[Any]]:
    """Returns the values to store, once they match the sender's seal."""
    _read_sides(slot, sides, first)
    gap_values = None
    if first.HasField("gaps"):
        slot.gaps = yield from _find_mask(slot, first.gaps)
        gap_values = gaps.unpack_values(first.gaps, int(slot.gaps.sum()), slot.header.dtype)

    def accept(decoded: Decoded) -> NDArray[Any] | None:
        seal = slot.seal
        if gap_values is not None:
            decoded.agreed[slot.gaps] = gap_values
        matches = slot.header.digest(slot.index, decoded.agreed) == seal.digest
        if not matches and not decoded.may_differ:
            return None
        if not 0 <= seal.error < math.inf:
            raise ProtocolError(f"the seal gives an error of {seal.error}")
        slot.outcome.present = slot.present
        slot.outcome.unverified = not matches
        slot.outcome.estimated = decoded.fused is not None or not matches
        slot.outcome.error = seal.error if decoded.fused is None else decoded.fused_error
        if not slot.outcome.estimated:
            return decoded.agreed
        # The sender has not seen these values, so it could not keep them from looking missing.
        stored = slot.marks.avoided_by(decoded.agreed if decoded.fused is None else decoded.fused)
        if gap_values is not None:
            stored[slot.gaps] = gap_values
        return stored

    message = first
    if not message.HasField("direct"):
        result = yield from _run_codec(slot, first)
        if isinstance(result, Decoded) and (stored := accept(result)) is not None:
            return stored
        if _codec(slot) == Codec.JOINT and not isinstance(result, Up):
            raise ProtocolError("the quantizer's rows do not match their digest")
        message = result if isinstance(result, Up) else (yield Down(send_direct=True))

    if _codec(slot) == Codec.JOINT:
        raise ProtocolError("a quantizer's rows cannot go by the direct coder")
    slot.outcome.codec = Codec.DIRECT
    slot.outcome.front_end = message.direct.lattice.front_end
    slot.outcome.uplink_bits += 8 * message.direct.ByteSize()
    slot.seal = message.seal
    stored = accept(direct.decode(slot, message.direct))
    if stored is None:
        raise ProtocolError(f"chunk {slot.index} does not match its digest; nothing was stored")
    return stored


def _read_sides(slot: Slot, sides: Sequence[Array], first: Up) -> None:
    box = slot.header.boxes[slot.index]
    if slot.model and slot.model.by_row:
        slot.side_rows = [side[(box[0], *chunks.whole(side.shape[1:]))] for side in sides]
    elif not first.HasField("direct") or first.gaps.HasField("mask_hash"):
        slot.sides = [with_nan_gaps(np.atleast_1d(side[box])) for side in sides]


def _codec(slot: Slot) -> Codec.ValueType:
    if slot.header.target.promise is Promise.JOINT:
        return Codec.JOINT
    return Codec.RACE if slot.header.races else Codec.POLAR


def _run_codec(slot: Slot, first: Up) -> Generator[Down, Up, Decoded | Up | None]:
    """The decoder's result, or the message in which the sender turned to the direct coder."""
    slot.outcome.codec = _codec(slot)
    decoder = _DECODERS[slot.outcome.codec](slot, first)
    slot.seal = first.seal
    try:
        reply = next(decoder)
        while slot.rounds_left > 0:
            message = yield reply
            if message.HasField("direct"):
                return message
            if message.HasField("seal"):
                slot.seal = message.seal
            reply = decoder.send(message)
    except StopIteration as end:
        decoded: Decoded | None = end.value
        return decoded
    return None


def _find_mask(slot: Slot, offer: Gaps) -> Generator[Down, Up, gaps.Mask]:
    slot.outcome.uplink_bits += 8 * offer.ByteSize()
    if offer.HasField("mask_hash"):
        for mask in _side_masks(slot):
            if gaps.mask_hash(mask) == offer.mask_hash:
                return mask
        offer = (yield Down(send_mask=True)).gaps
        slot.outcome.uplink_bits += 8 * offer.ByteSize()
    return gaps.unpack_mask(offer.mask, slot.shape)


def _side_masks(slot: Slot) -> Iterator[gaps.Mask]:
    masks = [np.isnan(side) for side in slot.sides]
    yield from masks
    if len(masks) > 1:
        yield np.logical_or.reduce(masks)
        yield np.logical_and.reduce(masks)


def with_nan_gaps(side: NDArray[Any]) -> NDArray[np.floating[Any]]:
    """In C order, and in the narrowest of float32 and float64 that holds it."""
    side = np.ascontiguousarray(side, side.dtype.newbyteorder("="))
    mask, detected_fills = gaps.find(side)
    if mask is not None and detected_fills:
        # In doubt, a source's value is masked. A side's is kept, because it may predict well.
        for value in fills.select_possible_measurements(detected_fills, side[~mask]):
            mask &= side != value
    floats = side.astype(float_type(side.dtype), copy=mask is not None)
    if mask is not None:
        floats[mask] = np.nan
    return floats
