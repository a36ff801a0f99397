"""A chunk through a joint quantizer: in one code, or in the steps that the server asks for."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.chunk import Chunk, Conversation
from sidecode.polar.binning import Binner
from sidecode_core import gaps
from sidecode_core.errors import InputError, ProtocolError
from sidecode_core.joint.columns import as_stored
from sidecode_core.joint.tree import Walk
from sidecode_core.v1.joint_pb2 import JointDown, JointUp
from sidecode_core.v1.transfer_pb2 import Down, Up

# With fewer, the round trips cost more than the side rows save.
_LEAST_ROWS, _LEAST_ROUNDS = 1000, 5


def encode(chunk: Chunk) -> Conversation:
    quantizer = chunk.request.quantizer
    assert quantizer is not None
    if _has_missing(chunk, as_stored(chunk.header, chunk.values)):
        raise InputError("a quantizer's rows must have no values that are declared missing")
    codebook = quantizer.codebook_
    walk = Walk(codebook.tree, quantizer.indices(chunk.values))
    opening = JointUp(fingerprint=codebook.fingerprint)
    has_room = len(walk.labels) >= _LEAST_ROWS and chunk.rounds_left >= _LEAST_ROUNDS
    if codebook.side and chunk.header.message.sides and has_room:
        opening.in_steps, opening.min_gain = True, quantizer.min_gain
        last = yield from _follow(chunk, walk, Up(joint=opening))
    else:
        last = Up(joint=opening, bits=walk.give_code(walk.tree.bottom))
    rows = walk.reconstruct(codebook.reconstructions, chunk.header.dtype)
    stored = as_stored(chunk.header, rows)
    if _has_missing(chunk, stored):
        raise InputError("a reconstruction is a declared fill, or outside the valid range")
    last.seal.CopyFrom(chunk.seal(rows))
    if chunk.header.columns:  # Each is then rounded to its own dtype.
        last.seal.error = chunk.error(np.stack(stored, axis=1, dtype=rows.dtype))
    yield last


def _has_missing(chunk: Chunk, arrays: Sequence[NDArray[Any]]) -> bool:
    pairs = zip(chunk.request.fills, arrays, strict=True)
    return any(fills.declared.among(array) is not None for fills, array in pairs)


def _follow(chunk: Chunk, walk: Walk, message: Up) -> Generator[Up, Down, Up]:
    """Returns the last message, which is yet to be sealed and sent."""
    binner = None
    while walk.level < walk.tree.bottom:
        reply = yield message
        if reply.HasField("joint"):
            _begin(chunk, walk, reply.joint)
            binner = Binner(walk.give_digits()) if reply.joint.binned else None
        elif binner is None:
            raise ProtocolError("the server asks for bits, and has begun no step")
        message = Up(
            bits=binner.answer(reply.bits) if binner else walk.give_code(reply.joint.level)
        )
    return message


def _begin(chunk: Chunk, walk: Walk, order: JointDown) -> None:
    deepest = min(walk.level + 1, walk.tree.bottom - 1) if order.binned else walk.tree.bottom
    if not walk.level < order.level <= deepest:
        raise ProtocolError(f"the server asks for level {order.level} after level {walk.level}")
    if order.stopped:
        if not (chunk.request.quantizer and chunk.request.quantizer.min_gain):
            raise ProtocolError("the server stops rows short, which the sender did not allow")
        walk.stop(gaps.unpack_mask(order.stopped, walk.open.shape))
    how = "binned" if order.binned else "entropy-coded"
    chunk.note(f"   {len(walk.open):,} rows to level {order.level} of the codebook, {how}")
