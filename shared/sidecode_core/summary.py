"""The figures of a whole transfer, from the outcomes of its chunks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sidecode_core.errors import ProtocolError
from sidecode_core.manifest import Manifest
from sidecode_core.v1.lattice_pb2 import FrontEnd
from sidecode_core.v1.transfer_pb2 import Codec, Outcome


@dataclass(frozen=True)
class Summary:
    name: str
    values: int
    codec: str  # Where chunks differ, their codecs joined by "+".
    front_end: str | None
    uplink_bytes: int
    downlink_bytes: int
    uplink_bits: int
    downlink_bits: int
    round_trips: int
    mismatch_rate: float
    distortion: float
    distortion_basis: str
    verified: bool  # False where a mode that may mismatch by design did.
    decode_seconds: float


class Round(NamedTuple):
    """One message and its reply."""

    chunk: int
    uplink_bytes: int
    downlink_bytes: int
    seconds: float  # The server's work between them.


def summarise(manifest: Manifest, outcomes: Sequence[Outcome]) -> Summary:
    """`outcomes` has one entry for each chunk, in order."""

    def total(field: str) -> int:
        return sum(getattr(outcome, field) for outcome in outcomes)

    for outcome in outcomes:  # Protobuf lets an enum hold any number.
        if outcome.codec not in Codec.values() or outcome.front_end not in FrontEnd.values():
            raise ProtocolError("a chunk names a codec or a front end that does not exist")
    quantised = [it for it in outcomes if it.codec in (Codec.DIRECT, Codec.POLAR)]
    lanes = [outcomes[lane :: manifest.lanes] for lane in range(manifest.lanes)]
    figures = (
        manifest.headers[at].target.figure * manifest.scales[at] for at, _ in manifest.chunks
    )
    errors = [(it.error * figure, it.present) for it, figure in zip(outcomes, figures, strict=True)]
    return Summary(
        name=manifest.name,
        values=manifest.size,
        codec=_joined(Codec.Name(outcome.codec) for outcome in outcomes),
        front_end=_joined(FrontEnd.Name(outcome.front_end) for outcome in quantised) or None,
        uplink_bytes=total("uplink_bytes"),
        downlink_bytes=total("downlink_bytes"),
        uplink_bits=total("uplink_bits"),
        downlink_bits=total("downlink_bits"),
        round_trips=max(sum(outcome.rounds for outcome in lane) for lane in lanes),
        mismatch_rate=total("mismatches") / max(total("blocks"), 1),
        distortion=pooled(errors),
        distortion_basis="estimated" if total("estimated") else "measured",
        verified=not total("unverified"),
        decode_seconds=sum(outcome.seconds for outcome in outcomes),
    )


def pooled(errors: Sequence[tuple[float, int]]) -> float:
    """The RMSE of a whole, from the RMSE and the size of each part. No square can overflow."""
    count = max(sum(size for _, size in errors), 1)
    return math.hypot(*(rmse * math.sqrt(size / count) for rmse, size in errors))


def _joined(names: Iterable[str]) -> str:
    return "+".join(sorted(set(names))).lower()
