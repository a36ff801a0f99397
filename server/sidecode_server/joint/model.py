"""A joint quantizer's file, as a model that the server holds."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from numpy.typing import NDArray

from sidecode_core import predictions
from sidecode_core.dataset import Array, Dataset
from sidecode_core.dataset.physical import Physical
from sidecode_core.device import Device
from sidecode_core.errors import InputError
from sidecode_core.header import Header
from sidecode_core.joint.codebook import Codebook
from sidecode_core.model_file import ModelFile
from sidecode_core.target import Promise
from sidecode_server.models.base import DecoderModel
from sidecode_server.slot import Slot


class JointModel(DecoderModel):
    by_row = True

    def __init__(self, codebook: Codebook, side_columns: Sequence[str]) -> None:
        self.codebook = codebook
        self._side_columns = side_columns  # Those that it was fitted to, if they had names.

    def row_arrays(self, side: Dataset, earlier: Sequence[Array]) -> list[Array]:
        """A table's columns go by name."""
        wanted = self._side_columns[_width(earlier) :]
        if not ((labels := side.labels) and labels.table and wanted):
            return super().row_arrays(side, earlier)
        held = list(zip(labels.measured, side.arrays, strict=True))
        held += [(it, it.values) for it in labels.variables if it.values is not None]
        named = {it.name: (it, array) for it, array in held if array.dtype.kind in "iufb"}
        if wanted[0] not in named:
            raise InputError(
                f"it has no column {wanted[0]!r:.80}: the sides must hold"
                f" {self._side_columns!s:.200}, in that order"
            )
        return [Physical(*named[name]) for name in takewhile(named.__contains__, wanted)]

    def check(self, header: Header, sides: Sequence[Array]) -> None:
        codebook, name = self.codebook, header.message.model
        if header.target.promise is not Promise.JOINT:
            raise InputError(f"the model {name!r} is a quantizer: send with its file as the target")
        if header.shape[1:] != codebook.reconstructions.shape[1:]:
            raise foreign(header)
        codebook.check_side(bool(sides))
        if codebook.side and sides:
            codebook.side.check(_width(sides))
        predictions.check_size(8 * codebook.prediction_width * header.shape[0])

    def predictions(self, slot: Slot, decoded: NDArray[Any]) -> NDArray[Any] | None:
        return slot.predictions


def _width(sides: Sequence[Array]) -> int:
    return sum(math.prod(side.shape[1:]) for side in sides)


def load(file: ModelFile, device: Device) -> JointModel:
    match file.fields.get("forms"):
        case [_, {"columns": [*names]}]:
            return JointModel(Codebook.read(file), list(map(str, names)))
    return JointModel(Codebook.read(file), [])


def foreign(header: Header) -> InputError:
    return InputError(
        f"the server's model {header.message.model!r} is not the sender's quantizer: upload the"
        " file that the sender uses"
    )
