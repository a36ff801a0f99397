"""Decoder models: from a file, which is never run, or from the caller's own code."""

import importlib
import os
import pkgutil
import sys
from typing import Any

from sidecode_core import model_file
from sidecode_core.device import Device
from sidecode_core.errors import InputError
from sidecode_core.extras import needing
from sidecode_core.model_file import ModelFile, malformed
from sidecode_server.models.base import DecoderModel

# Each module has `load(file: ModelFile, device: Device) -> DecoderModel`. Some need torch.
_KINDS = {
    "joint": "sidecode_server.joint.model",
    "mixture": "sidecode_server.models.mixture.files",
    "ratio": "sidecode_server.models.rows",
    "rows": "sidecode_server.models.rows",
}


def load(data: bytes, device: Device = Device.CPU) -> DecoderModel:
    """From untrusted bytes."""
    return _load(ModelFile.unpack(data), device)


def describe(data: bytes) -> dict[str, Any]:
    """The description of a file that `load` accepts."""
    file = ModelFile.unpack(data)
    _load(file, Device.CPU)
    return {**file.description, "parameters": sum(each.size for each in file.tensors.values())}


def adopt(model: object, device: Device = Device.CPU) -> DecoderModel:
    """A model file's path or bytes, a torch module as a density, or a model as it is."""
    if isinstance(model, str | os.PathLike):
        model = model_file.read(model)
    if isinstance(model, bytes):
        return load(model, device)
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        from sidecode_server.models.module_density import ModuleDensity

        return ModuleDensity(model)
    if not isinstance(model, DecoderModel):
        raise InputError(
            f"a {type(model).__name__} is not a model: give a model file, or wrap torch modules in"
            " sidecode_server.models.rows.RowModel"
        )
    return model


def imported(name: str, device: Device) -> DecoderModel:
    """What `package.module:attribute` holds. This runs code: only the operator may name it."""
    try:
        return adopt(pkgutil.resolve_name(name), device)
    except (ImportError, AttributeError, ValueError) as fault:
        raise InputError(f"cannot import the model {name!r}: {fault}") from None


def _load(file: ModelFile, device: Device) -> DecoderModel:
    if file.kind not in _KINDS:
        raise malformed(f"its kind is {file.kind!r:.40}, not one of {', '.join(_KINDS)}")
    with needing("torch"):
        model: DecoderModel = importlib.import_module(_KINDS[file.kind]).load(file, device)
    return model
