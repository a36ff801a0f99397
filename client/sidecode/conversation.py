"""The part of a chunk's conversation that is the same for every codec."""

from sidecode import direct
from sidecode.chunk import Chunk, Conversation
from sidecode_core import gaps
from sidecode_core.errors import ProtocolError
from sidecode_core.target import Promise
from sidecode_core.v1.transfer_pb2 import Gaps, Up

# A mask this short costs less than the chance of a round trip to ask for it.
_SHORT_MASK_BYTES = 24


def converse(chunk: Chunk) -> Conversation:
    """Gaps first, then the codec's rounds, then the direct coder if the server asks for it."""
    encoder = _encode(chunk)
    first = next(encoder)
    mask = b""
    if chunk.gaps is not None:
        first.gaps.CopyFrom(gaps.pack_values(chunk.values[chunk.gaps]))
        mask = gaps.pack_mask(chunk.gaps)
        may_be_shared = chunk.header.message.sides and chunk.rounds_left > 2
        if may_be_shared and len(mask) > _SHORT_MASK_BYTES:
            first.gaps.mask_hash = gaps.mask_hash(chunk.gaps)
        else:
            first.gaps.mask = mask

    reply = yield first
    if reply.send_mask:
        reply = yield Up(gaps=Gaps(mask=mask))
    while not reply.send_direct:
        try:
            message = encoder.send(reply)
        except StopIteration:
            raise ProtocolError("the server asks for more than the chunk holds") from None
        reply = yield message
    encoder.close()
    yield direct.message(chunk)
    raise ProtocolError("the server did not store a chunk that was sent whole")


def _encode(chunk: Chunk) -> Conversation:
    """Each codec is imported on first use: a command should not wait for those that it leaves."""
    if chunk.header.target.promise is Promise.JOINT:
        from sidecode.joint.encoder import encode
    elif chunk.header.races:
        from sidecode.race.encoder import encode
    else:
        from sidecode.polar.encoder import encode
    return encode(chunk)
