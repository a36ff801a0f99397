"""Torch modules as a model of rows: a density, the paper's classifier, a prediction head."""

import math
import os
from collections.abc import Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from torch import nn

from sidecode_core import limits
from sidecode_core.chunks import Shape
from sidecode_core.dataset import Array
from sidecode_core.device import Device
from sidecode_core.errors import InputError, LimitError
from sidecode_core.header import Header
from sidecode_core.model_file import ModelFile, malformed
from sidecode_core.race.cells import Floats, Integers
from sidecode_server.models import layers
from sidecode_server.models.density import Mixture
from sidecode_server.models.network import Network
from sidecode_server.models.paired import PairedModel, RowDensity, Scorer
from sidecode_server.slot import Slot

_MOST_ROW_VALUES = 1 << 18
_MOST_COMPONENTS = 16
_MOST_HELD = 1 << 28  # Values in a chunk's side rows, or in what a module makes of them.
_MOST_PRODUCTS = 1 << 43  # For a chunk: minutes of a core.
_MOST_RATIO_PRODUCTS = 1 << 20  # For a candidate. A round may score millions.
_SCORED_AT_ONCE = 1 << 22  # Values.
_PARTS = ("density", "ratio", "head")


class RowModel(PairedModel):
    """A source row has `row` values, and a row of each side array has its shape in `sides`.

    Every module takes float32 rows. The `encoders`, one for each side, give the context: their
    outputs, flattened and joined. Without them it is the side rows themselves.

    - `density`: context -> for each value, K times a logit, a mean and a log scale of a logistic.
      If `chained`, it takes [row, 1 where a value is decoded and else 0, context].
    - `ratio`: [noisy row, context] -> the logit that the row goes with this side, against having
      been drawn from the normal `reference` (means, deviations).
    - `head`: [decoded row, context] -> the predictions.

    Modules that are not `trusted` are measured against the limits before they are run.
    """

    def __init__(
        self,
        row: int,
        sides: Sequence[Shape],
        *,
        encoders: Sequence[nn.Module] | None = None,
        density: nn.Module | None = None,
        chained: bool = False,
        ratio: nn.Module | None = None,
        reference: tuple[ArrayLike, ArrayLike] = (0.0, 1.0),
        head: nn.Module | None = None,
        trusted: bool = True,
    ) -> None:
        self.row, self.sides, self.chained = row, _checked_shapes(row, sides), chained
        self._means, self._deviations = _checked_reference(reference, row)
        encoders = [nn.Identity() for _ in sides] if encoders is None else encoders
        check_encoders(encoders, sides)
        self._encoders = [
            Network(f"encoder {at}", encoder, shape, trusted)
            for at, (encoder, shape) in enumerate(zip(encoders, self.sides, strict=True))
        ]
        context = sum(math.prod(encoder.gives) for encoder in self._encoders)
        takes = (context + 2 * row * chained, context + row, context + row)
        self._parts = {
            name: Network(name, module, (width,), trusted)
            for name, module, width in zip(_PARTS, (density, ratio, head), takes, strict=True)
            if module is not None
        }
        gives = {name: math.prod(part.gives) for name, part in self._parts.items()}
        widest = max(takes[0], sum(map(math.prod, self.sides)), row, *gives.values())
        products = sum(each.products for each in (*self._encoders, *self._parts.values()))
        self._most_rows = min(_MOST_HELD // widest, _MOST_PRODUCTS // max(products, 1))
        if not gives:
            raise InputError("a model of rows needs a density, a ratio or a head")
        if gives.get("ratio", 1) != 1:
            raise InputError(f"ratio must give one logit for a row, not {gives['ratio']}")
        if "ratio" in gives and self._parts["ratio"].products > _MOST_RATIO_PRODUCTS:
            raise InputError(
                f"ratio is past the limit of {_MOST_RATIO_PRODUCTS:,} products for a candidate:"
                " move its work on the side rows to an encoder"
            )
        if gives.get("density", 3 * row) / (3 * row) not in range(1, _MOST_COMPONENTS + 1):
            raise InputError(
                f"density must give {row} values × up to {_MOST_COMPONENTS} components × 3 numbers"
                f" for a row, not {gives['density']}"
            )

    def check(self, header: Header, sides: Sequence[Array]) -> None:
        if (row := math.prod(header.shape[1:])) != self.row:
            raise InputError(f"the model is for rows of {self.row} values, not {row}")
        if (shapes := [tuple(side.shape[1:]) for side in sides]) != self.sides:
            raise InputError(f"the model is for side rows of shapes {self.sides}, not {shapes}")
        if header.message.predict and "head" not in self._parts:
            raise InputError("the model has no head, so it cannot predict")
        if header.boxes[0][0].stop > (most := self._most_rows):
            raise LimitError(f"this model takes up to {most:,} rows at once: send fewer")

    def density(self, slot: Slot) -> RowDensity | None:
        if "density" not in self._parts:
            return None
        context = self._context(slot)

        def expect(decoded: Floats) -> Mixture:
            rows, inputs = decoded.reshape(-1, self.row), context
            if self.chained:
                known = np.isfinite(rows)
                inputs = np.hstack([np.where(known, rows, self._means), known, context])
            outputs = self._parts["density"](inputs).reshape(*slot.shape, -1, 3).astype(np.float64)
            logits, means, log_scales = np.moveaxis(outputs, (-1, -2), (0, 1))
            with np.errstate(over="ignore", invalid="ignore"):
                return Mixture(special.softmax(logits, axis=0), means, np.exp(log_scales))

        return RowDensity(expect, self.chained)

    def scorer(self, slot: Slot) -> Scorer | None:
        if "ratio" not in self._parts:
            return None
        context = self._context(slot)

        def log_density(rows: Integers, points: Floats) -> Floats:
            count = len(rows) * context.shape[1] // _SCORED_AT_ONCE + 1
            slabs = zip(np.array_split(points, count), np.array_split(rows, count), strict=True)
            inputs = (np.hstack([some, context[at]], dtype=np.float32) for some, at in slabs)
            logits = np.concatenate([self._parts["ratio"](each) for each in inputs])
            misfits = (((points - self._means) / self._deviations) ** 2).sum(axis=1)
            return np.asarray(logits.ravel() - misfits / 2)

        return Scorer(log_density, self._means, self._deviations)

    def predictions(self, slot: Slot, decoded: NDArray[Any]) -> NDArray[Any] | None:
        if "head" not in self._parts:
            return None
        return self._parts["head"](np.hstack([decoded.reshape(-1, self.row), self._context(slot)]))

    def pack(self) -> bytes:
        """A model file, if all its layers are of the types that `layers` knows."""
        encoders = {f"encoder{at}": encoder for at, encoder in enumerate(self._encoders)}
        fields: dict[str, Any] = {"row": self.row, "sides": self.sides, "chained": self.chained}
        tensors: dict[str, NDArray[Any]] = {"reference": np.stack([self._means, self._deviations])}
        for name, network in (encoders | self._parts).items():
            fields[name], own = layers.store(name, network.module)
            tensors |= own
        return ModelFile("ratio" if "ratio" in fields else "rows", fields, tensors).pack()

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.pack())

    def _context(self, slot: Slot) -> NDArray[np.float32]:
        pairs = zip(self._encoders, slot.side_rows, strict=True)
        parts = [net(rows).reshape(len(rows), math.prod(net.gives)) for net, rows in pairs]
        return np.hstack([np.zeros((slot.shape[0], 0), np.float32), *parts])


def load(file: ModelFile, device: Device) -> RowModel:
    def restore(name: str) -> nn.Module:
        return layers.restore(name, file.fields.get(name), file).to(layers.torch_device(device))

    row = file.whole("row", 1, _MOST_ROW_VALUES)
    means, deviations = file.tensor("reference", 2, row, dtype=np.float64)
    try:
        sides = _checked_shapes(row, file.fields.get("sides"))
        parts: dict[str, Any] = {name: restore(name) for name in _PARTS if name in file.fields}
        return RowModel(
            row,
            sides,
            encoders=[restore(f"encoder{at}") for at in range(len(sides))],
            chained=bool(file.fields.get("chained")),
            reference=(means, deviations),
            trusted=False,
            **parts,
        )
    except InputError as fault:
        raise malformed(str(fault).removeprefix(str(malformed("")))) from None


def check_encoders(encoders: object, sides: Sized) -> None:
    if not isinstance(encoders, Sized) or len(encoders) != len(sides):
        raise InputError(f"encoders must be a list of {len(sides)}: a module for each side array")


def _checked_shapes(row: int, sides: Any) -> list[Shape]:
    def is_shape(shape: Any) -> bool:
        return (
            isinstance(shape, list | tuple)
            and len(shape) < limits.MAX_DIMENSIONS
            and all((type(it) is int or isinstance(it, np.integer)) and it > 0 for it in shape)
            and math.prod(shape) <= _MOST_ROW_VALUES
        )

    listed = isinstance(sides, list | tuple) and len(sides) <= limits.MAX_SIDES
    if not (listed and all(map(is_shape, [(row,), *sides]))):
        raise InputError(
            f"row must be a count, and sides a list of up to {limits.MAX_SIDES} shapes, each of"
            f" 1 to {_MOST_ROW_VALUES:,} values"
        )
    return [tuple(shape) for shape in sides]


def _checked_reference(reference: tuple[ArrayLike, ArrayLike], row: int) -> tuple[Floats, Floats]:
    means, deviations = (np.asarray(each, np.float64).ravel() for each in reference)
    if {means.size, deviations.size} - {1, row} or not (deviations > 0).all():
        raise InputError(f"reference must be means and positive deviations, 1 or {row} of each")
    return np.resize(means, row), np.resize(deviations, row)
