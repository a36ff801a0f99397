"""A message that stands alone: the number of rows, their code, and a check."""

import zlib

from sidecode_core.dataset import wire
from sidecode_core.errors import ProtocolError
from sidecode_core.header import check_shape
from sidecode_core.joint import table
from sidecode_core.joint.codebook import Codebook
from sidecode_core.joint.table import Labels

_CHECK_BYTES = 4


def pack(codebook: Codebook, labels: Labels) -> bytes:
    body = wire.count(len(labels)) + table.encode([(codebook.table, labels)])
    return body + _check(codebook, body)


def unpack(codebook: Codebook, message: bytes) -> Labels:
    body = message[:-_CHECK_BYTES]
    if message[-_CHECK_BYTES:] != _check(codebook, body):
        raise ProtocolError("the message is damaged, or another quantizer made it")
    count = wire.Reader(body).count()
    check_shape((count, codebook.reconstructions.shape[1]))
    return table.decode(body[len(wire.count(count)) :], [codebook.table], [count])[0]


def _check(codebook: Codebook, body: bytes) -> bytes:
    named = codebook.fingerprint.to_bytes(8, "little") + body
    return zlib.crc32(named).to_bytes(_CHECK_BYTES, "little")
