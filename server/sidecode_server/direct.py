"""A whole chunk from one message, without side data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core import lattice, verbatim
from sidecode_core.direct import arrays, repeats
from sidecode_core.errors import ProtocolError
from sidecode_core.v1.lattice_pb2 import Direct
from sidecode_server.slot import Decoded, Slot


def decode(slot: Slot, message: Direct) -> Decoded:
    dtype, body = slot.header.dtype, message.WhichOneof("body")
    if body == "raw":
        if len(message.raw) != slot.present * dtype.itemsize:
            raise ProtocolError("the raw values do not fill the chunk")
        return Decoded(_among_gaps(slot, verbatim.unpack(message.raw, slot.present, dtype)))
    if body == "packed":
        return Decoded(_among_gaps(slot, verbatim.unpack(message.packed, slot.present, dtype)))

    lattice.check(message.lattice, slot.shape)
    if body == "modelled":
        integers = arrays.decode(message.lattice, message.modelled, slot.shape, slot.gaps)
    elif body == "listed":
        integers = _among_gaps(slot, verbatim.unpack(message.listed, slot.present, np.dtype("i4")))
    elif body == "repeating":
        integers = _among_gaps(slot, repeats.decode(message.repeating, slot.present))
    else:
        raise ProtocolError("the chunk's values are missing")
    return Decoded(lattice.reconstruct(message.lattice, integers, dtype, slot.gaps))


def _among_gaps(slot: Slot, present: NDArray[Any]) -> NDArray[Any]:
    if slot.gaps is None:
        return present.reshape(slot.shape)
    whole = np.zeros(slot.shape, present.dtype)
    whole[~slot.gaps] = present
    return whole
