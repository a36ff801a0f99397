"""Both ends in one process, through the same serialized messages: what would this save?"""

import dataclasses
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from sidecode.arrays import as_dataset, like
from sidecode.chunk import Chunk
from sidecode.options import Keywords, Request, apply_layout_options, make_request
from sidecode.report import Report
from sidecode.sender import Sender
from sidecode_core.dataset import Dataset
from sidecode_core.device import Device
from sidecode_core.extras import needing
from sidecode_core.summary import pooled
from sidecode_core.v1.transfer_pb2 import Down

if TYPE_CHECKING:
    from sidecode_server.models.base import DecoderModel


def trial(source: Any, side: Any = None, **keywords: Unpack[Keywords]) -> tuple[Any, Report]:
    """What a server holding `side` (an array, or a list of them) would end with, and the report."""
    with needing("server"):
        from sidecode_server.in_memory import InMemoryServer

    sides, model = side_datasets(side), keywords.get("model")
    if _needs_adopting(model) or keywords.get("quantizer") is not None:
        keywords["model"] = "model"
    dataset = apply_layout_options(as_dataset(source, keywords.get("columns")), keywords)
    request = make_request(dataset, [f"side{at}" for at in range(len(sides))], **keywords)
    if request.quantizer:
        model = request.quantizer.to_bytes()
    sender = Sender(dataset, request)
    server = InMemoryServer(sides, request.device, _adopt(model, request.device))

    outboxes = deque([sender.start()])
    while outboxes:
        for message in outboxes.popleft():
            if (reply := server.answer(message.SerializeToString())) is not None:
                outboxes.append(sender.receive(Down.FromString(reply)))

    result = server.result
    errors = list(_errors(request, dataset, result))
    return like(source, result), dataclasses.replace(
        sender.report(),
        max_error=max(worst for worst, _, _ in errors),
        rmse=pooled([(rmse, count) for _, rmse, count in errors]),
    )


def side_datasets(side: Any) -> list[Dataset]:
    listed = (side or ()) if isinstance(side, list | tuple) or side is None else [side]
    return [as_dataset(each) for each in listed]


def _needs_adopting(model: object) -> bool:
    from sidecode_server.models.base import is_closed_form

    if isinstance(model, str):  # An empty name is no model, as in `send`.
        return bool(model) and not is_closed_form(model)
    return model is not None


def _adopt(model: object, device: Device) -> "DecoderModel | None":
    from sidecode_server import models

    return models.adopt(model, device) if _needs_adopting(model) else None


def _errors(
    request: Request, source: Dataset, result: Dataset
) -> Iterator[tuple[float, float, int]]:
    """Each chunk's greatest error and RMSE, in the user's units, and the values that count."""
    for variable, index in request.manifest.chunks:
        chunk = Chunk(request, index, source.arrays[variable], variable)
        box = chunk.header.boxes[index]
        values = np.ascontiguousarray(result.arrays[variable][box], chunk.header.dtype)
        errors, scale = chunk.source.errors(values), request.manifest.scales[variable]
        yield errors.worst * scale, errors.rms * chunk.header.target.figure * scale, errors.count
