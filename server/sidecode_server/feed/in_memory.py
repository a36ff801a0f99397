"""A server for one feed, in the caller's process: what `sidecode.trial_stream` talks to."""

import itertools
from collections.abc import Sequence
from typing import NoReturn, Self

import numpy as np

from sidecode_core.chunks import whole
from sidecode_core.dataset import Dataset, history
from sidecode_core.dataset.byte_order import restore_array_order, restore_label_order
from sidecode_core.dataset.promotion import cast_numbers
from sidecode_core.device import Device
from sidecode_core.errors import InputError, NameTakenError, UnknownNameError
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, Summary
from sidecode_core.v1.transfer_pb2 import Up
from sidecode_server.feed_schema import FeedSchema
from sidecode_server.reception import Endpoint, answer_now, receive


class InMemoryFeed:
    """It takes and returns serialized messages, so it can learn nothing else of the source."""

    def __init__(self, sides: dict[str, Dataset], device: Device = Device.CPU) -> None:
        self.sides = sides
        self._device = device
        self._endpoint: Endpoint | None = None
        self._frames: dict[str, Dataset] = {}  # By key, in order.
        self._length = 0
        self._big_endian_flags: list[bool] = []  # Of the first frame.
        self._schema: FeedSchema | None = None

    def answer(self, serialized: bytes) -> bytes | None:
        message = Up.FromString(serialized)
        self._endpoint = self._endpoint or receive(message, self, self._device)
        return answer_now(self._endpoint, message)

    def hang_up(self) -> None:
        self._endpoint = None

    def stored(self) -> Dataset:
        if not self._frames:
            raise InputError("no frame has been sent yet")
        joined = _joined(list(self._frames.values()))
        arrays = restore_array_order(joined.arrays, self._big_endian_flags)
        return restore_label_order(Dataset(arrays, joined.labels))

    def dataset(self, name: str) -> Dataset:
        if name not in self.sides:
            raise UnknownNameError(f"no array is named {name!r}")
        return self.sides[name]

    def model(self, name: str) -> NoReturn:
        raise InputError("a trial of a stream has no models")

    def destination(self, manifest: Manifest) -> NoReturn:
        raise InputError("this server takes only a feed")

    def tail(self, name: str) -> Self:
        return self

    def latest(self, rows: int) -> tuple[int, Dataset] | None:
        last = list(itertools.islice(reversed(self._frames.values()), max(rows, 1)))[::-1]
        return (self._length, _joined(last)) if last else None

    def append(
        self,
        frames: Dataset,
        after: int,
        manifest: Manifest,
        summary: Summary,
        rounds: Sequence[Round],
        key: str,
    ) -> None:
        if key in self._frames:
            return
        if after != self._length:
            raise NameTakenError(f"{manifest.name!r} has {self._length:,} rows, not {after:,}")
        if self._frames:
            _check_fit(next(reversed(self._frames.values())), frames)
        else:
            self._big_endian_flags = manifest.big_endian_flags
        if frames.labels and self._schema:
            self._schema = self._schema.extend(frames, frames.labels, manifest.name)
        elif frames.labels:
            self._schema = FeedSchema.from_rows(frames, frames.labels)
        self._frames[key] = frames
        self._length += frames.arrays[0].shape[0]


def _check_fit(last: Dataset, new: Dataset) -> None:
    is_table = new.labels is not None and new.labels.table  # Its dtypes may be promoted.
    layouts = {
        (not part.labels, *((is_table or array.dtype, array.shape[1:]) for array in part.arrays))
        for part in (last, new)
    }
    if len(layouts) > 1:
        raise InputError("cannot append a frame that differs in its dtype or its shape")


def _joined(parts: Sequence[Dataset]) -> Dataset:
    """The last part has the widest dtypes."""
    arrays = [
        np.concatenate([cast_numbers(it[whole(it.shape)], column[-1].dtype) for it in column])
        for column in zip(*(part.arrays for part in parts), strict=True)
    ]
    if not (batches := [part.labels for part in parts if part.labels]):
        return Dataset(arrays)
    starts = [0, *itertools.accumulate(part.arrays[0].shape[0] for part in parts[:-1])]
    return Dataset(arrays, history.join_batches(batches, starts, [it.dtype for it in arrays]))
