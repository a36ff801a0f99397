"""A server for one transfer, in the caller's process: what `sidecode.trial` talks to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode_core.dataset import Dataset
from sidecode_core.dataset.byte_order import restore_array_order, restore_label_order
from sidecode_core.device import Device
from sidecode_core.errors import UnknownNameError
from sidecode_core.manifest import Manifest
from sidecode_core.summary import Round, Summary
from sidecode_core.v1.transfer_pb2 import Outcome, Up
from sidecode_server.holdings import Tail
from sidecode_server.models.base import DecoderModel
from sidecode_server.reception import Endpoint, answer_now, receive


class InMemoryServer:
    """It takes and returns serialized messages, so it can learn nothing else of the source.

    Its sides and its model answer to whatever names the transfer gives them.
    """

    def __init__(
        self,
        sides: Sequence[NDArray[Any] | Dataset],
        device: Device = Device.CPU,
        model: DecoderModel | None = None,
    ) -> None:
        self._sides = [it if isinstance(it, Dataset) else Dataset([it], None) for it in sides]
        self._device = device
        self._model = model
        self._endpoint: Endpoint | None = None
        self.staged: dict[int, Outcome] = {}
        self.arrays: list[NDArray[Any]] = []  # Whole once `summary` is set.
        self.summary: Summary | None = None

    @property
    def array(self) -> NDArray[Any]:
        return self.arrays[0]

    @property
    def result(self) -> Dataset:
        arrays = restore_array_order(self.arrays, self._manifest.big_endian_flags)
        return restore_label_order(Dataset(arrays, self._manifest.unpacked_labels))

    def answer(self, serialized: bytes) -> bytes | None:
        message = Up.FromString(serialized)
        if self._endpoint is None:
            self._named_sides = dict(zip(message.open.sides, self._sides, strict=False))
            self._endpoint = receive(message, self, self._device)
        return answer_now(self._endpoint, message)

    def dataset(self, name: str) -> Dataset:
        if name not in self._named_sides:
            raise UnknownNameError(f"no array is named {name!r}")
        return self._named_sides[name]

    def model(self, name: str) -> DecoderModel:
        if self._model is None:
            raise UnknownNameError(f"no model is named {name[:80]!r}")
        return self._model

    def tail(self, name: str) -> Tail:
        raise UnknownNameError("this server holds no feeds")

    def destination(self, manifest: Manifest) -> "InMemoryServer":
        self._manifest = manifest
        self.arrays = [np.empty(header.shape, header.dtype) for header in manifest.headers]
        return self

    def stage(self, number: int, values: NDArray[Any], outcome: Outcome) -> None:
        variable, index = self._manifest.chunks[number]
        self.arrays[variable][self._manifest.headers[variable].boxes[index]] = values

    def publish(self, summary: Summary, rounds: Sequence[Round]) -> None:
        self.summary = summary
