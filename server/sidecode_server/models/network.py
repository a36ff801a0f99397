"""A torch module that maps rows to rows, checked once and then run in bounded memory."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sidecode_core.chunks import Shape
from sidecode_core.errors import InputError
from sidecode_server.models.layers import first_line

_MOST_ROWS, _MOST_VALUES = 8192, 1 << 22  # In one call, and in any layer's output in one call.
_MOST_PRODUCTS = 1 << 32  # For a row.
_ASSUMED_GROWTH = 32  # From the input of the caller's own module to its widest layer.


class Network:
    def __init__(self, name: str, module: nn.Module, takes: Shape, trusted: bool) -> None:
        """`takes` is the shape of a row. A module from a file is measured before it is run."""
        if not isinstance(module, nn.Module):
            raise InputError(f"{name} must be a torch module, not a {type(module).__name__}")
        self.module, self._name = module.eval(), name
        self._device = next((each.device for each in module.state_dict().values()), None)
        try:
            costs = [_Cost((_ASSUMED_GROWTH, *takes), 0)] if trusted else _costs(module, takes)
        except Exception as fault:  # torch refuses a shape with errors of every type.
            raise self._failure(takes, fault) from fault
        widest = max(math.prod(each.gives) for each in costs)
        self._rows = min(max(_MOST_VALUES // max(widest, 1), 1), _MOST_ROWS)
        count = min(self._rows, 3)
        result = self._run(np.zeros((count, *takes)))
        if result.shape[:1] != (count,) or not result.size:
            raise InputError(f"{name} must give a row for each row, not {result.shape} for {count}")
        self.products = sum(each.products for each in costs)  # For a row. Not counted if trusted.
        self.gives: Shape = result.shape[1:]
        self._nothing: NDArray[Any] = result[:0]

    def __call__(self, rows: NDArray[Any]) -> NDArray[Any]:
        self.module.eval()  # Its owner may have trained it since.
        slabs = (rows[at : at + self._rows] for at in range(0, len(rows), self._rows))
        results = [self._run(slab, (len(slab), *self.gives)) for slab in slabs]
        return np.concatenate(results) if results else self._nothing

    def _run(self, rows: NDArray[Any], shape: Shape | None = None) -> NDArray[Any]:
        """`shape` gives a lone row back the axis that a `squeeze` takes from it."""
        try:
            with torch.inference_mode(), np.errstate(over="ignore"):
                output = self.module(torch.from_numpy(np.array(rows, np.float32)).to(self._device))
                return _to_numpy(output).reshape(shape)
        except Exception as fault:  # A user's code may raise anything.
            raise self._failure(rows.shape[1:], fault) from fault

    def _failure(self, takes: Shape, fault: Exception) -> InputError:
        return InputError(f"{self._name} fails on rows of shape {takes}: {first_line(fault)}")


def _to_numpy(rows: Tensor) -> NDArray[Any]:
    """Integers stay as they are, so that a class can go back in one byte."""
    if not isinstance(rows, Tensor):
        raise TypeError(f"it must give one tensor, not a {type(rows).__name__}")
    rows = rows.float() if rows.is_floating_point() else rows
    return (rows.byte() if rows.dtype is torch.bool else rows).cpu().numpy()


class _Cost(NamedTuple):
    """Of one layer, for a row."""

    gives: Shape
    products: int


def _costs(module: nn.Module, takes: Shape) -> list[_Cost]:
    """A layer that mixed rows could cost anything at a count of rows that was not tried."""
    costs = _trace(module, takes, 1)
    if costs != _trace(module, takes, _MOST_ROWS):
        raise InputError("each of its layers must give a row for each row")
    return costs


def _trace(module: nn.Module, takes: Shape, rows: int) -> list[_Cost]:
    """On the meta device, where nothing is computed."""
    costs = [_Cost(takes, 0)]

    def measure(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if output.shape[:1] != (rows,):
            raise InputError(f"a {type(layer).__name__} must give a row for each row")
        gives = tuple(output.shape[1:])
        costs.append(_Cost(gives, _products(layer, tuple(inputs[0].shape[1:]), gives)))
        if math.prod(gives) > _MOST_VALUES or sum(it.products for it in costs) > _MOST_PRODUCTS:
            raise InputError(
                f"a {type(layer).__name__} is past the limit of {_MOST_VALUES:,} values or"
                f" {_MOST_PRODUCTS:,} products for a row"
            )

    shadow = copy.deepcopy(module).to("meta")
    for layer in shadow.modules():
        layer.register_forward_hook(measure)
    shadow(torch.empty(rows, *takes, device="meta"))
    return costs


def _products(layer: nn.Module, takes: Shape, gives: Shape) -> int:
    if isinstance(layer, nn.ConvTranspose2d):  # Its padding crops what it has worked out.
        return max(math.prod(takes[1:]), math.prod(gives[1:])) * layer.weight.numel()
    if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
        return math.prod(gives) * math.prod(layer.weight.shape[1:])
    if hasattr(layer, "output_size"):  # An adaptive pool may shrink one axis as it grows another.
        return math.prod(map(max, takes, gives))
    axes = 2 if isinstance(layer, nn.MaxPool2d | nn.AvgPool2d) else 1
    return math.prod(gives) * int(np.broadcast_to(getattr(layer, "kernel_size", 1), axes).prod())
