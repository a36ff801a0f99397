"""What each codeword stands for, and how long it is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from sidecode_core import model_file
from sidecode_core.errors import InputError
from sidecode_core.joint.network import MOST_UNITS, Floats, Tensors
from sidecode_core.joint.side import SideModel
from sidecode_core.joint.table import TOTAL, CodeTable, Labels
from sidecode_core.joint.tree import Tree
from sidecode_core.model_file import ModelFile, malformed

KIND = "joint"
MOST_CODEWORDS = MOST_UNITS


@dataclass(frozen=True)
class Codebook:
    table: CodeTable
    reconstructions: Floats  # (codewords, features)
    predictions: NDArray[Any] | None = None  # One a codeword: a decision, a number or a vector.
    side: SideModel | None = None  # In their place, where they depend on the side data.

    @property
    def predicts(self) -> bool:
        return self.prediction_width > 0

    @property
    def prediction_width(self) -> int:
        if self.side and self.side.head:
            return self.side.head.network.width
        return 0 if self.predictions is None else int(self.predictions[0].size)

    @cached_property
    def fingerprint(self) -> int:
        """64 bits that tell this codebook from any other."""
        digest = xxhash.xxh3_64(f"{KIND} {model_file.VERSION}".encode())
        for name, tensor in sorted(self.tensors().items()):
            digest.update(f" {name} {' '.join(map(str, tensor.shape))}:".encode())
            digest.update(tensor.astype(tensor.dtype.newbyteorder("<")).tobytes())
        return digest.intdigest()

    @cached_property
    def tree(self) -> Tree:
        frequencies = self.table.frequencies
        no_digits = np.zeros((0, len(frequencies)), np.uint8)
        return Tree(frequencies, self.side.digits if self.side else no_digits)

    def predict(self, labels: Labels, side: NDArray[Any] | None) -> NDArray[Any] | None:
        self.check_side(side is not None)
        if side is not None and len(side) != len(labels):
            raise InputError(f"{len(side):,} side rows cannot go with {len(labels):,} rows")
        if side is not None and self.side and (head := self.side.head):
            return head.decide(head.means(labels, self.side.fill(side)))
        return None if self.predictions is None else self.predictions[labels]

    def check_side(self, given: bool) -> None:
        if given and self.side is None:
            raise InputError("the quantizer was fitted without side data, so it can use none")
        if not given and self.side and self.side.head:
            raise InputError("the quantizer was fitted with side data, and needs it to predict")

    def tensors(self) -> Tensors:
        tensors = {"frequencies": self.table.frequencies, "reconstructions": self.reconstructions}
        predictions = {} if self.predictions is None else {"predictions": self.predictions}
        return tensors | predictions | (self.side.tensors() if self.side else {})

    @classmethod
    def read(cls, file: ModelFile) -> Self:
        """Of an untrusted file."""
        if file.kind != KIND:
            raise InputError(f"the file holds a model of kind {file.kind!r:.40}, not a quantizer")
        size = file.whole("codewords", 1, MOST_CODEWORDS)
        frequencies = file.tensor("frequencies", size, dtype=np.int64)
        if frequencies.min() < 1 or frequencies.max() > TOTAL or frequencies.sum() != TOTAL:
            raise malformed(f"its frequencies must be positive, and add up to {TOTAL:,}")
        features = file.whole("features", 1, model_file.MOST_BYTES)
        reconstructions = file.tensor("reconstructions", size, features, dtype=np.float64)
        table = CodeTable(frequencies)
        if "side" in file.tensors:
            return cls(table, reconstructions, side=SideModel.read(file, size))
        if (found := file.tensors.get("predictions")) is None:
            return cls(table, reconstructions)
        shape = (size, None)[: max(found.ndim, 1)]
        dtype = np.int64 if found.dtype.kind == "i" else np.float64
        if not 0 < found.size <= size * MOST_UNITS:
            raise malformed(f"a prediction must have 1 to {MOST_UNITS} values")
        return cls(table, reconstructions, file.tensor("predictions", *shape, dtype=dtype))
