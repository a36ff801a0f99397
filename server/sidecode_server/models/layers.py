"""Torch networks as data: a tree of known layers in JSON, and their tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sidecode_core.device import Device
from sidecode_core.errors import InputError
from sidecode_core.model_file import ModelFile, malformed

Layer = dict[str, Any]  # Its "type" and its arguments; or, for a container, its "layers".

_MOST_LAYERS, _MOST_DEPTH = 512, 8
_WINDOWS, _WIDEST_WINDOW = {"kernel_size", "stride", "padding", "dilation"}, 64


class Residual(nn.Module):
    """The sum of two branches."""

    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body = body
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, rows: Tensor) -> Tensor:
        total: Tensor = self.body(rows) + self.shortcut(rows)
        return total


class Affine(nn.Module):
    """A fixed `rows * scale + shift`. Both have the shape `size`, and broadcast."""

    def __init__(self, size: Sequence[int] = (), scale: Any = 1.0, shift: Any = 0.0) -> None:
        super().__init__()
        self.size = list(size)
        self.scale = nn.Buffer(torch.as_tensor(scale, dtype=torch.float32).expand(size).clone())
        self.shift = nn.Buffer(torch.as_tensor(shift, dtype=torch.float32).expand(size).clone())

    def forward(self, rows: Tensor) -> Tensor:
        return rows * self.scale + self.shift


class Argmax(nn.Module):
    """The class with the highest score, in one byte where that is enough."""

    def forward(self, scores: Tensor) -> Tensor:
        return scores.argmax(1).to(torch.uint8 if scores.shape[1] <= 256 else torch.int32)


_CONVOLUTION = "in_channels out_channels kernel_size stride padding groups bias"
# For each type, the arguments that it keeps as attributes.
_ARGUMENTS: dict[type[nn.Module], str] = {
    nn.Linear: "in_features out_features bias",
    **dict.fromkeys((nn.Conv1d, nn.Conv2d), f"{_CONVOLUTION} dilation padding_mode"),
    nn.ConvTranspose2d: f"{_CONVOLUTION} dilation output_padding",
    **dict.fromkeys((nn.MaxPool1d, nn.MaxPool2d), "kernel_size stride padding dilation ceil_mode"),
    nn.AvgPool2d: "kernel_size stride padding ceil_mode count_include_pad divisor_override",
    **dict.fromkeys((nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d), "output_size"),
    nn.AdaptiveMaxPool2d: "output_size",
    **dict.fromkeys((nn.BatchNorm1d, nn.BatchNorm2d), "num_features eps affine"),
    nn.LayerNorm: "normalized_shape eps elementwise_affine bias",
    nn.LeakyReLU: "negative_slope",
    nn.GELU: "approximate",
    nn.Softplus: "beta threshold",
    **dict.fromkeys((nn.Softmax, nn.LogSoftmax), "dim"),
    **dict.fromkeys((nn.ReLU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Dropout, nn.Identity), ""),
    nn.Flatten: "start_dim end_dim",
    nn.Unflatten: "dim unflattened_size",
    Affine: "size",
    Argmax: "",
}
_TYPES = {each.__name__: each for each in _ARGUMENTS}
_CONTAINERS: dict[str, type[nn.Module]] = {"Sequential": nn.Sequential, "Residual": Residual}


def perceptron(*widths: int) -> nn.Sequential:
    layers = [(nn.Linear(*pair), nn.SiLU()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*[*itertools.chain(*layers)][:-1])


def torch_device(device: Device) -> torch.device:
    return torch.device("cuda" if device is not Device.CPU and torch.cuda.is_available() else "cpu")


def store(name: str, network: nn.Module) -> tuple[Layer, dict[str, NDArray[Any]]]:
    """Its description, and its tensors under `name`."""
    layer = _describe(network)
    tensors = {}
    # Layers pair by place, as a file drops their names. Their tensors pair by name, as pruning
    # changes their order.
    places = (each.named_modules(remove_duplicate=False) for each in (_skeleton(layer), network))
    for (place, usual), (_, own) in zip(*places, strict=True):
        wanted, held = _own_tensors(usual), _own_tensors(own)
        if wanted.keys() != held.keys():
            raise InputError(
                f"{name} cannot go in a model file: a {type(own).__name__} holds {[*held]}, not"
                f" {[*wanted]}"
            )
        for key, like in wanted.items():
            path = ".".join(filter(None, (name, place, key)))
            tensors[path] = held[key].detach().to("cpu", like.dtype).numpy()
    return layer, tensors


def restore(name: str, layer: object, file: ModelFile) -> nn.Module:
    """From an untrusted description. Nothing is allocated but what the file holds."""
    try:
        network = _skeleton(layer)
    except Exception as fault:  # torch refuses bad arguments with errors of every type.
        raise malformed(f"{name}: {first_line(fault)}") from None
    dtypes = {torch.float32: np.float32, torch.int64: np.int64}
    state = {
        key: torch.tensor(file.tensor(f"{name}.{key}", *like.shape, dtype=dtypes[like.dtype]))
        for key, like in network.state_dict().items()
    }
    network.load_state_dict(state, assign=True)
    return network.eval()


def first_line(fault: Exception) -> str:
    return str(fault).strip().partition("\n")[0][:200]


def _own_tensors(layer: nn.Module) -> dict[str, Tensor]:
    return {key: it for key, it in (layer._parameters | layer._buffers).items() if it is not None}


def _describe(module: nn.Module) -> Layer:
    kind = type(module)
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise InputError(
            f"a {kind.__name__} with hooks, or its own forward, cannot go in a model file: remove"
            " them, or have the server import the model"
        )
    if kind in _CONTAINERS.values():
        # Unlike `children`, this repeats a layer that is used twice.
        layers: Any = module._modules.values()
        return {"type": kind.__name__, "layers": [_describe(each) for each in layers]}
    if kind not in _ARGUMENTS:
        known = ", ".join([*_CONTAINERS, *_TYPES])
        raise InputError(
            f"a {kind.__name__} cannot go in a model file: use {known},"
            " or have the server import the model"
        )
    arguments = {key: getattr(module, key) for key in _ARGUMENTS[kind].split()}
    if "bias" in arguments:
        arguments["bias"] = arguments["bias"] is not None
    return {"type": kind.__name__, **arguments}


def _skeleton(root: Any) -> nn.Module:
    """The network on the meta device, where tensors have shapes but no memory."""
    count = 0

    def build(layer: Any, depth: int) -> nn.Module:
        nonlocal count
        count += 1
        if count > _MOST_LAYERS or depth > _MOST_DEPTH:
            raise InputError(f"a network has at most {_MOST_LAYERS} layers, {_MOST_DEPTH} deep")
        if not isinstance(layer, dict):
            raise InputError("a layer must be a JSON object")
        arguments = dict(layer)
        name = str(arguments.pop("type", None))
        if name in _CONTAINERS and isinstance(arguments.get("layers"), list):
            return _CONTAINERS[name](*(build(each, depth + 1) for each in arguments["layers"]))
        if name not in _TYPES:
            raise InputError(f"{name!r:.40} is not a known layer")
        if arguments.keys() != set(wanted := _ARGUMENTS[_TYPES[name]].split()):
            raise InputError(f"{name} takes the arguments {wanted}")
        for key in _WINDOWS & arguments.keys():
            if not isinstance(arguments[key], str) and np.max(arguments[key]) > _WIDEST_WINDOW:
                raise InputError(f"a {name}'s {key} is past the limit of {_WIDEST_WINDOW}")
        if arguments.get("padding_mode") == "replicate":  # The others cannot outgrow their input.
            raise InputError(f"a {name} cannot pad by replication: use zeros, reflect or circular")
        return _TYPES[name](**arguments)

    with torch.device("meta"):
        return build(root, 0)
