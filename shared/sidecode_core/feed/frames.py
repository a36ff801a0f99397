"""What both ends derive from a frame: its limits, its digest and its figures."""

from collections.abc import Sequence
from typing import Any

import xxhash
from numpy.typing import NDArray

from sidecode_core.header import Header
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Summary, summarise
from sidecode_core.v1.transfer_pb2 import Open, Outcome, Variable

# A frame past one of these is sent whole, as an ordinary transfer.
MOST_VALUES = 1 << 15
MOST_VARIABLES = 256
MOST_LABEL_BYTES = 1 << 20

# Of `Open`.
LAYOUT_FIELDS = ("dtype", "big_endian", "shape", "max_error", "rmse", "lossless", "others")
ERROR_UNITS = 100  # Of `FrameUp.error`, in the target's figure.
# The side arrays that such a transfer may name, for the last row and the row before it.
PAST_SIDES = ("(the last row)", "(the row before)")


def is_small(manifest: Manifest) -> bool:
    return (
        manifest.size <= MOST_VALUES
        and len(manifest.headers) <= MOST_VARIABLES
        and len(manifest.labels) <= MOST_LABEL_BYTES
        and all(header.size for header in manifest.headers)
    )


def variables(opening: Open) -> list[Open | Variable]:
    return [opening, *opening.others]


def digest(
    manifest: Manifest, position: int, labels: bytes, values: Sequence[NDArray[Any]]
) -> bytes:
    """`labels` are packed as they were sent. `position` counts the rows before the frame."""
    whole = xxhash.xxh3_128(position.to_bytes(8, "little"))
    for variable, own in enumerate(values):
        whole.update(Header(manifest.message, variable).digest(0, own))
    whole.update(labels)
    return whole.digest()


def summary(manifest: Manifest, outcome: Outcome, errors: Sequence[tuple[float, int]]) -> Summary:
    """`outcome` is the whole frame's. Each variable has an error as in `Seal`, over a count."""
    parts = [
        Outcome(codec=outcome.codec, front_end=outcome.front_end, error=error, present=count)
        for error, count in errors
    ]
    parts[0].MergeFrom(outcome)
    return summarise(manifest, parts)
