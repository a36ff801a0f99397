"""A model on disk: one safetensors file, whose metadata holds a JSON description."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from sidecode_core.errors import InputError, LimitError

VERSION = 1
MOST_BYTES = 1 << 28
_MOST_HEADER_BYTES = 1 << 20
_LENGTH_BYTES = 8  # A safetensors file opens with its header's length.
_KEY = "sidecode"
_DTYPES = ("F16", "F32", "F64", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL")


def malformed(cause: str) -> InputError:
    return InputError(f"malformed model file: {cause}")


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise LimitError(f"a model file of {size:,} bytes is past the limit of {MOST_BYTES:,}")


def read(path: str | os.PathLike[str]) -> bytes:
    try:
        check_size(Path(path).stat().st_size)
        return Path(path).read_bytes()
    except OSError as fault:
        raise InputError(f"cannot read the model {str(path)!r}: {fault.strerror}") from None


@dataclass(frozen=True)
class ModelFile:
    kind: str
    fields: Mapping[str, Any]  # The rest of the description, as the kind defines it.
    tensors: Mapping[str, NDArray[Any]]

    @property
    def description(self) -> dict[str, Any]:
        return {"version": VERSION, "kind": self.kind, **self.fields}

    def pack(self) -> bytes:
        # safetensors copies a tensor's memory as it lies, whatever its strides.
        tensors = {name: np.asarray(each, order="C") for name, each in self.tensors.items()}
        description = json.dumps(self.description, default=np.generic.item)
        return safetensors.numpy.save(tensors, {_KEY: description})

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """Of untrusted bytes. Every number is finite; the kind checks the rest."""
        check_size(len(data))
        header = _header(data)
        metadata = header.pop("__metadata__", None)
        if not isinstance(metadata, dict) or not isinstance(metadata.get(_KEY), str):
            raise malformed("it has no sidecode description")
        fields = _json_object(metadata[_KEY], "description")
        version, kind = fields.pop("version", None), fields.pop("kind", None)
        if version != VERSION:
            raise malformed(f"it has version {version!r:.20}, and this sidecode reads {VERSION}")
        if not isinstance(kind, str):
            raise malformed("its description names no kind")
        for name, entry in header.items():
            if not isinstance(entry, dict) or entry.get("dtype") not in _DTYPES:
                raise malformed(f"tensor {name!r:.80} is not of {', '.join(_DTYPES)}")
        try:
            tensors = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, ValueError) as fault:
            raise malformed(f"it is truncated or damaged ({fault!s:.200})") from None
        for name, tensor in tensors.items():
            if not np.isfinite(tensor).all():
                raise malformed(f"tensor {name!r:.80} holds NaN or infinity")
        return cls(kind, fields, tensors)

    def tensor(self, name: str, *shape: int | None, dtype: Any = np.float32) -> NDArray[Any]:
        """A length of None in `shape` may be any."""
        if (found := self.tensors.get(name)) is None:
            raise malformed(f"tensor {name!r} is missing")
        lengths = zip(shape, found.shape, strict=False)
        if found.ndim != len(shape) or any(wanted not in (None, has) for wanted, has in lengths):
            wanted = str(shape).replace("None", "any")
            raise malformed(f"tensor {name!r} has shape {found.shape}, not {wanted}")
        if found.dtype != dtype:
            raise malformed(f"tensor {name!r} is of {found.dtype}, not {np.dtype(dtype)}")
        return found

    def whole(self, field: str, least: int, most: int) -> int:
        number = self.fields.get(field)
        if type(number) is not int or not least <= number <= most:
            raise malformed(f"{field} must be from {least} to {most:,}, not {number!r:.40}")
        return number


def _header(data: bytes) -> dict[str, Any]:
    length = int.from_bytes(data[:_LENGTH_BYTES], "little")
    if data[_LENGTH_BYTES : _LENGTH_BYTES + 1] != b"{" or length > _MOST_HEADER_BYTES:
        raise malformed(
            f"it is not safetensors with a header of up to {_MOST_HEADER_BYTES:,} bytes"
        )
    if _LENGTH_BYTES + length > len(data):
        raise malformed("it is truncated")
    return _json_object(data[_LENGTH_BYTES : _LENGTH_BYTES + length], "header")


def _json_object(text: str | bytes, what: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
        json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()  # As REST will serve it.
    except (ValueError, RecursionError) as fault:
        raise malformed(f"its {what} is not strict JSON ({fault!s:.200})") from None
    if not isinstance(parsed, dict):
        raise malformed(f"its {what} is not a JSON object")
    return parsed
