"""Small networks that stand in for code which a file cannot hold. No bit's meaning rests on one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sidecode_core.model_file import ModelFile, malformed

Floats = NDArray[np.float64]
Tensors = dict[str, NDArray[Any]]

MOST_UNITS = 4096
LAYERS = 3
_LEAST_LOGIT = -40.0
_BATCH_VALUES = 1 << 19


def batches(rows: int, width: int) -> list[slice]:
    """Runs of rows, short enough to keep a temporary array of that width to a few megabytes."""
    length = max(_BATCH_VALUES // max(width, 1), 1)
    return [slice(start, start + length) for start in range(0, max(rows, 1), length)]


@dataclass(frozen=True)
class Network:
    """Affine layers with a ReLU between each and the next."""

    weights: list[Floats]  # (inputs + 1, outputs): the last row is the bias.
    gives_probabilities: bool

    @property
    def width(self) -> int:
        return int(self.weights[-1].shape[1])

    @property
    def widest(self) -> int:
        return int(max(max(layer.shape) for layer in self.weights))

    def __call__(self, *inputs: NDArray[Any]) -> Floats:
        """Of arrays whose rows go side by side. It is finite, whatever the weights."""
        flow = np.concatenate(inputs, axis=1, dtype=np.float64)
        with np.errstate(all="ignore"):
            for depth, layer in enumerate(self.weights):
                flow = (np.maximum(flow, 0) if depth else flow) @ layer[:-1] + layer[-1]
            flow = np.nan_to_num(flow, copy=False)
            return softmax(flow) if self.gives_probabilities else flow

    def tensors(self, name: str) -> Tensors:
        layers: Tensors = {f"{name}.{depth}": each for depth, each in enumerate(self.weights)}
        return layers | {f"{name}.softmax": np.array(self.gives_probabilities)}

    @classmethod
    def read(cls, file: ModelFile, name: str, inputs: int, outputs: int | None = None) -> Self:
        weights = []
        for depth in range(LAYERS):
            wanted = outputs if depth == LAYERS - 1 else None
            weights.append(file.tensor(f"{name}.{depth}", inputs + 1, wanted, dtype=np.float64))
            inputs = weights[-1].shape[1]
            if not 1 <= inputs <= MOST_UNITS:
                raise malformed(f"a layer of {name!r} has {inputs} units, not 1 to {MOST_UNITS}")
        return cls(weights, bool(file.tensor(f"{name}.softmax", dtype=np.bool_)))


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Of each row. No probability is zero."""
    odds: NDArray[Any] = logits - logits.max(axis=1, keepdims=True)
    np.exp(np.maximum(odds, _LEAST_LOGIT, out=odds), out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
