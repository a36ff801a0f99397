"""A transfer's opening message, checked: its variables, and the order of their chunks."""

import hashlib
from collections.abc import Container
from functools import cached_property

import numpy as np
import xxhash
from numpy.typing import NDArray

from sidecode_core import limits, verbatim
from sidecode_core.dataset import Labels
from sidecode_core.errors import InputError, LimitError, ProtocolError
from sidecode_core.header import Header, check_name, pace
from sidecode_core.marks import NO_MARKS, Marks
from sidecode_core.target import Promise
from sidecode_core.v1.transfer_pb2 import Dtype, Open


class Manifest:
    """Making one takes no longer than reading the message did."""

    def __init__(self, message: Open, labels: bytes = b"") -> None:
        if message.version != limits.PROTOCOL_VERSION:
            older_end = "sender" if message.version < limits.PROTOCOL_VERSION else "server"
            raise ProtocolError(
                f"the sender has protocol version {message.version}, and the server version"
                f" {limits.PROTOCOL_VERSION}: upgrade sidecode on the {older_end}"
            )
        _limit(len(message.sides), limits.MAX_SIDES, "side arrays")
        _limit(1 + len(message.others), limits.MAX_VARIABLES, "variables")
        _limit(len(labels), limits.MAX_LABEL_BYTES, "bytes of coordinates, text and attributes")
        _limit(message.ByteSize(), limits.MAX_OPEN_BYTES, "bytes in the opening message")
        for name in (message.name, *message.sides):
            check_name(name)

        self.message = message
        self.labels = labels
        self.name = message.name
        self.sides = list(message.sides)
        self.optional_sides = self.sides_in(message.optional_sides)
        labels_hash = xxhash.xxh3_128_digest(labels) if labels else b""
        self._pace = pace(message)
        self.headers = [
            Header(message, index, labels_hash, self._pace)
            for index in range(1 + len(message.others))
        ]
        self.size = sum(header.size for header in self.headers)
        self.raw_bytes = sum(header.size * header.dtype.itemsize for header in self.headers)
        _limit(self.size, limits.MAX_VALUES, "values")
        self._check_model()

    def _check_model(self) -> None:
        message, first = self.message, self.headers[0]
        is_joint = any(it.target.promise is Promise.JOINT for it in self.headers)
        if is_joint and first.races:
            raise InputError("a quantizer cannot go by the race")
        if (message.predict or is_joint) and not message.model:
            raise InputError(f"{'a quantizer' if is_joint else 'predict'} needs a model's name")
        is_one = self._is_joint_table or not message.others
        if is_joint and not is_one:
            raise InputError("a quantizer needs one table or array, not several variables")
        if message.predict and not is_one:
            raise InputError("predict needs one array, not several variables or columns")
        if (message.predict or is_joint) and not first.has_whole_rows:
            raise InputError(
                f"this needs rows that are far smaller than a chunk, not {first.shape}"
            )

    @property
    def _is_joint_table(self) -> bool:
        column = Promise.JOINT, self.headers[0].shape[:1]
        return all(it.shape and (it.target.promise, it.shape) == column for it in self.headers)

    def as_carried(self) -> "Manifest":
        """What the chunks' conversations are about. A quantizer takes a table as one array."""
        if not self._is_joint_table:
            return self
        message = Open()
        message.CopyFrom(self.message)
        message.ClearField("others")
        message.dtype = Dtype.FLOAT64
        message.shape.append(len(self.headers))
        rows = Manifest(message, self.labels)
        rows.unpacked_labels, rows.headers[0].columns = None, [it.dtype for it in self.headers]
        return rows

    @cached_property
    def unpacked_labels(self) -> Labels | None:
        if self.labels:
            return Labels.unpack(self.labels, [header.shape for header in self.headers])
        if self.message.others:
            raise ProtocolError("several variables need labels that name them")
        return None

    @cached_property
    def scales(self) -> list[float]:
        """For each variable, what one stored unit is in the user's units."""
        return self.unpacked_labels.scales if self.unpacked_labels else [1.0]

    @property
    def big_endian_flags(self) -> list[bool]:
        return [header.big_endian for header in self.headers]

    def marks(self, variable: int) -> Marks:
        labels, message = self.unpacked_labels, self.message
        own = labels.measured[variable].marks if labels else NO_MARKS
        return own.with_fill(message.fill if message.HasField("fill") else None)

    def sides_in(self, bits: int) -> list[str]:
        return [name for at, name in enumerate(self.sides) if bits >> at & 1]

    @cached_property
    def key(self) -> str:
        """The same for a repeat of this transfer, and for no other."""
        opening = self.message.SerializeToString(deterministic=True)
        return hashlib.sha256(hashlib.sha256(self.labels).digest() + opening).hexdigest()

    @cached_property
    def chunks(self) -> list[tuple[int, int]]:
        """For each chunk's number, its variable and its index among that variable's boxes."""
        return [(it.variable, index) for it in self.headers for index in range(len(it.boxes))]

    @property
    def lanes(self) -> int:
        """Chunks in flight: chunk i + lanes starts when chunk i is stored."""
        waves = self._pace.waves if self._pace.rounds > 1 else 1
        return -(-len(self.chunks) // waves)

    def next_in_lane(self, number: int, finished: Container[int]) -> list[int]:
        """The first chunk from `number` on, in its lane, that is still to be sent; or none."""
        lane = range(number, len(self.chunks), self.lanes)
        return next(([at] for at in lane if at not in finished), [])

    @property
    def values_in_flight(self) -> int:
        """About the most that the server holds at once."""
        return -(-self.size // self._pace.waves)

    def side_rows(self) -> range | NDArray[np.int64] | None:
        """For each row of the source, the side row that it belongs to. None: all, in order."""
        if (pairing := self.message.WhichOneof("pairing")) is None:
            return None
        lengths = {header.shape[:1] for header in self.headers}
        if len(lengths) > 1 or () in lengths:
            raise InputError("rows needs variables that all have the same first axis")
        ((count,),) = lengths
        if pairing == "first_row":
            return range(self.message.first_row, self.message.first_row + count)
        _limit(count, limits.CHUNK_VALUES, "rows named one by one")
        return verbatim.unpack(self.message.rows, count, np.dtype(np.int64))


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise LimitError(f"{count:,} {what}: the limit is {most:,}")
