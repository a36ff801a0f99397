"""The mixture kind's model file. Variable n's tensors are named `n.*`."""

import json
import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from sidecode_core import limits
from sidecode_core.device import Device
from sidecode_core.model_file import ModelFile, malformed
from sidecode_server.models.layers import torch_device
from sidecode_server.models.mixture.frame import Frame
from sidecode_server.models.mixture.model import MixtureModel, Rung, Variable
from sidecode_server.models.mixture.networks import ContextNetwork, SideNetwork
from sidecode_server.models.mixture.watching import widths
from sidecode_server.polar.advice import Forecast

_FRONT_ENDS = {False: "rounding", True: "wavelet"}
_MOST_SIDES, _MOST_RUNGS, _MOST_LEVELS = 1024, 64, 64


def pack(model: MixtureModel) -> bytes:
    entries, tensors = [], dict[str, NDArray[Any]]()
    for at, variable in enumerate(model.variables):
        contexts = {_FRONT_ENDS[key]: network for key, network in variable.contexts.items()}
        shape = variable.frame.shape
        entries.append({"shape": shape, "blends": variable.blends, "front_ends": [*contexts]})
        rungs = [(bound, it.wavelet, it.share, it.weave) for bound, it in variable.rungs]
        for rung, (_, forecast) in enumerate(variable.rungs):
            order = np.array(forecast.order, np.int64).reshape(-1, len(shape))
            tensors[f"{at}.order{rung}"] = order
        tensors[f"{at}.rungs"] = np.array(rungs, np.float64).reshape(-1, 4)
        tensors[f"{at}.moments"] = variable.frame.moments
        for name, network in {"side": variable.side_network, **contexts}.items():
            for key, tensor in network.state_dict().items():
                tensors[f"{at}.{name}.{key}"] = tensor.cpu().numpy()
    return ModelFile("mixture", {"variables": entries}, tensors).pack()


def load(file: ModelFile, device: Device) -> MixtureModel:
    entries = file.fields.get("variables")
    if not isinstance(entries, list) or not 0 < len(entries) <= limits.MAX_VARIABLES:
        raise malformed(f"it must list 1 to {limits.MAX_VARIABLES} variables")
    return MixtureModel([_variable(file, *each, device) for each in enumerate(entries)])


def _variable(file: ModelFile, at: int, entry: object, device: Device) -> Variable:
    match entry:
        case {"shape": [*shape], "blends": bool(blends), "front_ends": [*front_ends]} if (
            0 < len(shape) <= limits.MAX_DIMENSIONS
            and all(type(length) is int and length > 0 for length in shape)
            and 1 < math.prod(shape) <= limits.MAX_VALUES
            and all(name in _FRONT_ENDS.values() for name in front_ends)
        ):
            frame = Frame(tuple(shape), file.tensor(f"{at}.moments", None, 2, dtype=np.float64))
        case _:
            raise malformed(f"variable {at} is described as {json.dumps(entry):.100}")
    if not 0 < frame.sides <= _MOST_SIDES or frame.moments[:, 1].min() <= 0:
        raise malformed(f"variable {at} needs 1 to {_MOST_SIDES} sides, and positive deviations")

    def restored[Network: nn.Module](name: str, network: Network) -> Network:
        state = {
            key: torch.tensor(file.tensor(f"{at}.{name}.{key}", *like.shape))
            for key, like in network.state_dict().items()
        }
        network.load_state_dict(state, assign=True)
        return network.to(torch_device(device))

    with torch.device("meta"):  # Nothing is allocated but what the file holds.
        side = SideNetwork(frame.sides)
        contexts = {
            wavelet: ContextNetwork(*widths(frame, wavelet), frame.positions)
            for wavelet, name in _FRONT_ENDS.items()
            if name in front_ends
        }
    return Variable(
        frame,
        restored("side", side),
        blends,
        {key: restored(_FRONT_ENDS[key], network) for key, network in contexts.items()},
        _rungs(file, at, len(shape)),
    )


def _rungs(file: ModelFile, at: int, axes: int) -> list[Rung]:
    table = file.tensor(f"{at}.rungs", None, 4, dtype=np.float64)
    if len(table) > _MOST_RUNGS:
        raise malformed(f"variable {at} has over {_MOST_RUNGS} rungs")
    rungs = []
    for rung, (bound, wavelet, share, weave) in enumerate(table.tolist()):
        strides = file.tensor(f"{at}.order{rung}", None, axes, dtype=np.int64)
        if len(strides) > _MOST_LEVELS:
            raise malformed(f"variable {at} has an order of over {_MOST_LEVELS} levels")
        order = tuple(map(tuple, strides.tolist()))
        rungs.append(Rung(bound, Forecast(bool(wavelet), share, order, max(int(weave), 0))))
    return rungs
