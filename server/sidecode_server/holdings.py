"""What a server holds, as one transfer sees it. The store and `in_memory` each provide this."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from sidecode_core.dataset import Dataset
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, Summary
from sidecode_core.v1.transfer_pb2 import Outcome
from sidecode_server.models.base import DecoderModel


class Destination(Protocol):
    """Where a transfer's chunks go."""

    @property
    def staged(self) -> Mapping[int, Outcome]:
        """The chunks that earlier attempts at this transfer left."""

    def stage(self, number: int, values: NDArray[Any], outcome: Outcome) -> None:
        """Keep a chunk, unseen as yet. It is called from several threads."""

    def publish(self, summary: Summary, rounds: Sequence[Round]) -> None:
        """Make the dataset durable and visible, unless an earlier attempt did."""


class Tail(Protocol):
    """The end of an array that grows along its first axis."""

    def latest(self, rows: int) -> tuple[int, Dataset] | None:
        """The array's length, and at least its last `rows` rows. None if it has none."""

    def append(
        self,
        frames: Dataset,
        after: int,
        manifest: Manifest,
        summary: Summary,
        rounds: Sequence[Round],
        key: str,
    ) -> None:
        """Durably, and once for each key. Raises `NameTakenError` unless its length is `after`."""


class Holdings(Protocol):
    """A name that it does not hold raises `UnknownNameError`."""

    def dataset(self, name: str) -> Dataset:
        """As it is now. It stays readable until the transfer ends."""

    def model(self, name: str) -> DecoderModel: ...

    def destination(self, manifest: Manifest) -> Destination: ...

    def tail(self, name: str) -> Tail: ...
