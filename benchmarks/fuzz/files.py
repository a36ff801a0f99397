"""Uploads: .npy files, containers, packed labels and model files. And a quantizer's messages."""

import ast
import io
import json
from collections.abc import Callable
from functools import cache, partial
from random import Random
from typing import Any

import numpy as np

from benchmarks.fuzz import mutations, samples
from benchmarks.fuzz.cases import Case, Target
from sidecode.arrays import as_dataset
from sidecode_core.dataset import Labels, container, packing, wire
from sidecode_server import models
from sidecode_server.service.preview import preview


def npy(random: Random, case: Case) -> None:
    file = io.BytesIO()
    np.save(file, random.choice((samples.FIELD, samples.COUNTS.T, np.float64(1))))
    data = file.getvalue()
    if random.random() < 0.5:
        end = data.index(b"\n")
        fields = ast.literal_eval(data[10:end].decode())
        fields = mutations.document(random, {**fields, "shape": list(fields["shape"])})
        header = ascii(fields).replace("[", "(").replace("]", ",)").encode()[:60_000]
        data = data[:8] + len(header).to_bytes(2, "little") + header + data[end + 1 :]
    else:
        data = mutations.data(random, data)
    _upload(case.given(data))


def dataset(random: Random, case: Case) -> None:
    data = b"".join(container.pieces(random.choice(_labelled())))
    _upload(case.given(mutations.data(random, data)))


def labels(random: Random, case: Case) -> None:
    """Their description is deflated, so a changed byte would seldom get as far as its reader."""
    sound = random.choice(_labelled())
    packed, shapes = sound.labels.pack(), [array.shape for array in sound.arrays]
    reader = wire.Reader(packed[1:])
    description, values = json.loads(reader.inflated(1 << 20, packing._PHRASES)), bytes(reader.rest)
    if random.random() < 0.6:
        description = mutations.document(random, description)
    else:
        values = mutations.data(random, values)
    head = packed[:1] + wire.deflated(json.dumps(description).encode(), packing._PHRASES)
    taken = Labels.unpack(case.given(head + values), shapes)
    # What is accepted is stored, served and matched by.
    Labels.unpack(taken.pack(), shapes)
    _ = taken.times, taken.marks, taken.scales, "".join(taken.names).encode()


def model(sample: Callable[[], bytes], random: Random, case: Case) -> None:
    data, draw = sample(), random.random()
    end = 8 + int.from_bytes(data[:8], "little")
    header, tensors = json.loads(data[8:end]), data[end:]
    if draw < 0.6:
        description = mutations.document(random, json.loads(header["__metadata__"]["sidecode"]))
        header["__metadata__"]["sidecode"] = json.dumps(description)
    elif draw < 0.7:
        header = mutations.document(random, header)
    elif draw < 0.9:
        tensors = mutations.data(random, tensors).ljust(len(tensors))[: len(tensors)]
    spelled = json.dumps(header).encode()
    data = len(spelled).to_bytes(8, "little") + spelled + tensors
    described = models.describe(case.given(data if draw < 0.9 else mutations.data(random, data)))
    json.dumps(described, allow_nan=False)


def joint_message(random: Random, case: Case) -> None:
    quantizer = samples.quantizer(False)
    quantizer.decode(case.given(mutations.data(random, quantizer.encode(samples.ROWS[:50]))))


@cache
def _labelled() -> list[Any]:
    return [as_dataset(samples.table(samples.ROWS)), as_dataset(samples.fields(samples.FRAMES))]


def _upload(data: bytes) -> None:
    for _ in container.read(io.BytesIO(data)).slabs:
        pass
    preview(container.collect(io.BytesIO(data)), 0, 8)  # Now its size is known to be true.


TARGETS: dict[str, Target] = {
    "npy": npy,
    "container": dataset,
    "labels": labels,
    "joint-message": joint_message,
    "joint-file": partial(model, cache(lambda: samples.quantizer(False).to_bytes())),
    "joint-side-file": partial(model, cache(lambda: samples.quantizer(True).to_bytes())),
    "mixture-file": partial(model, samples.mixture_model),
    "rows-file": partial(model, samples.row_model),
    "ratio-file": partial(model, samples.ratio_model),
}
