"""The least that a sender must do: a small float32 array, uncompressed, on the bare stubs.

python examples/raw_grpc.py HOST:PORT FILE.npy NAME
"""

import secrets
import struct
import sys

import grpc
import numpy as np
import xxhash

from sidecode_core.v1 import lattice_pb2, transfer_pb2, transfer_pb2_grpc

LOSSLESS = 3  # The targets are numbered in the order that `Open` lists them.
MOST_VALUES = 1 << 19  # More would have to be cut into parts.


def digest(name: str, values: np.ndarray) -> bytes:
    """What the server must arrive at before it stores anything."""
    figure, chunk = 0.0, 0
    fields = (transfer_pb2.FLOAT32, LOSSLESS, figure, chunk, values.ndim, *values.shape)
    header = struct.pack(f"<BBdIB{values.ndim}Q", *fields)
    return xxhash.xxh3_128_digest(header + name.encode() + values.tobytes())


def send(address: str, values: np.ndarray, name: str) -> transfer_pb2.Outcome:
    if values.dtype != "<f4" or values.size > MOST_VALUES:
        raise ValueError(f"this example sends up to {MOST_VALUES:,} float32 values")
    message = transfer_pb2.Up(
        open=transfer_pb2.Open(
            version=2,
            id=secrets.randbits(64),
            name=name,
            dtype=transfer_pb2.FLOAT32,
            shape=values.shape,
            lossless=True,
        ),
        direct=lattice_pb2.Direct(raw=values.tobytes()),
        seal=transfer_pb2.Seal(digest=digest(name, values)),
    )
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        (reply,) = transfer_pb2_grpc.DecoderStub(channel).Transfer(iter([message]))
    return reply.outcome


if __name__ == "__main__":
    address, path, name = sys.argv[1:]
    outcome = send(address, np.load(path), name)
    print(f"Stored {name} in {outcome.uplink_bytes:,} bytes")
