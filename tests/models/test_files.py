"""The model file: what goes in comes out, and what is malformed is refused with its cause."""

import json
import pickle
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import prune

import sidecode
from sidecode_core import model_file
from sidecode_core.device import Device
from sidecode_core.model_file import ModelFile
from sidecode_server import models
from sidecode_server.models import layers
from sidecode_server.models.layers import Affine, Residual
from sidecode_server.models.rows import RowModel

ENCODER = nn.Sequential(nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), nn.Flatten())
MODEL = RowModel(2, [(1, 4, 4)], encoders=[ENCODER], ratio=nn.Linear(4, 1))
GOOD = MODEL.pack()


def test_every_layer_comes_back_as_it_was():
    twice = nn.LeakyReLU(0.3)
    network = nn.Sequential(
        Affine((2, 1, 1), 2.0, 0.5),
        nn.Conv2d(2, 4, 3, padding="same", dilation=2, groups=2, padding_mode="reflect"),
        twice,
        nn.BatchNorm2d(4, eps=0.1),
        Residual(nn.Conv2d(4, 3, 3, 2, 1, bias=False), nn.Conv2d(4, 3, 1, 2)),
        Residual(twice),
        nn.ConvTranspose2d(3, 3, 3, 2, 1, 1),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Sequential(nn.AdaptiveAvgPool2d((3, None)), nn.AdaptiveMaxPool2d(3), nn.Flatten(2)),
        nn.Sequential(
            nn.Conv1d(3, 2, 2), nn.BatchNorm1d(2), nn.MaxPool1d(2), nn.AdaptiveAvgPool1d(3)
        ),
        nn.Sequential(nn.Flatten(), nn.Dropout(0.9), nn.LayerNorm(6), nn.Linear(6, 6), nn.SiLU()),
        nn.Sequential(nn.GELU("tanh"), nn.Softplus(2), nn.Tanh(), nn.ReLU(), nn.Sigmoid()),
        nn.Sequential(nn.Unflatten(1, (2, 3)), nn.Softmax(2), nn.LogSoftmax(1)),
    )
    images = torch.randn(5, 2, 8, 8)
    network(images)  # For the running statistics.
    layer, tensors = layers.store("net", network.eval())
    file = ModelFile.unpack(ModelFile("rows", {"net": layer}, tensors).pack())
    assert torch.equal(layers.restore("net", file.fields["net"], file)(images), network(images))


def test_pruned_layers_keep_each_tensor_under_its_name():
    network = nn.Sequential(OrderedDict(norm=nn.LayerNorm(4), out=nn.Linear(4, 3)))
    for each in network:
        prune.remove(prune.random_unstructured(each, "weight", 0.5), "weight")
    layer, tensors = layers.store("net", network)
    rows, file = torch.randn(5, 4), ModelFile("rows", {}, tensors)
    assert torch.equal(layers.restore("net", layer, file)(rows), network(rows))


def test_what_a_file_would_lose_is_refused():
    hooked, patched = nn.Linear(4, 3), nn.Linear(4, 3)
    hooked.register_forward_hook(lambda _, __, scores: scores.softmax(1))
    patched.forward = torch.tanh
    for each in hooked, patched, nn.BatchNorm1d(4, track_running_stats=False):
        with pytest.raises(sidecode.InputError, match="cannot go in a model file"):
            layers.store("net", nn.Sequential(each))


def test_sizes_may_be_numpy_integers():
    row, width = np.prod([2]), np.prod([4, 4])
    data = RowModel(row, [(width,)], head=nn.Linear(row + width, 3)).pack()
    assert models.describe(data)["head"]["in_features"] == 18


def test_a_tensor_is_stored_by_value_whatever_its_strides():
    tensor = np.arange(6, dtype=np.float32).reshape(2, 3).T
    file = ModelFile.unpack(ModelFile("rows", {}, {"t": tensor}).pack())
    assert np.array_equal(file.tensor("t", 3, None), tensor)


def test_a_model_is_found_by_path_bytes_or_import(tmp_path, monkeypatch):
    MODEL.save(tmp_path / "m.safetensors")
    (tmp_path / "own_model.py").write_text(f"model = {GOOD!r}")
    monkeypatch.syspath_prepend(tmp_path)
    found = [models.adopt(each) for each in (tmp_path / "m.safetensors", GOOD, MODEL)]
    found.append(models.imported("own_model:model", Device.CPU))
    assert {each.pack() for each in found} == {GOOD}
    description = models.describe(GOOD)
    assert (description["kind"], description["parameters"]) == ("ratio", 20 + 5 + 4)
    with pytest.raises(sidecode.InputError, match="cannot read the model"):
        models.adopt(tmp_path / "absent")
    with pytest.raises(sidecode.InputError, match="cannot import the model"):
        models.imported("own_model:absent", Device.CPU)
    with pytest.raises(sidecode.InputError, match="a dict is not a model"):
        models.adopt({})


def altered(tensors=(), **fields):
    file = ModelFile.unpack(GOOD)
    kept = {name: each for name, each in (file.tensors | dict(tensors)).items() if each is not None}
    return safetensors.numpy.save(kept, {"sidecode": json.dumps(file.description | fields)})


def encoder_with(at, **arguments):
    encoder = ModelFile.unpack(GOOD).fields["encoder0"]
    encoder["layers"][at] |= arguments
    return altered(encoder0=encoder)


def nested(depth):
    return {"type": "Sequential", "layers": [nested(depth - 1)] if depth else []}


BLOWN_UP = {"type": "AdaptiveAvgPool2d", "output_size": 100_000}
MALFORMED = {
    "not safetensors": pickle.dumps(MODEL.row),
    "header of up to": (1 << 40).to_bytes(8, "little") + GOOD[8:],
    "no sidecode description": safetensors.numpy.save({"a": np.zeros(1)}),
    "description is not strict JSON": altered(note=float("nan")),
    "not a JSON object": safetensors.numpy.save({}, {"sidecode": "[]"}),
    "not strict JSON .*while decoding a JSON array": safetensors.numpy.save(
        {}, {"sidecode": "[" * 100_000}
    ),
    "truncated or damaged": GOOD + b"\0",
    "is not of F16": safetensors.torch.save(
        {"a": torch.zeros(1, dtype=torch.bfloat16)}, {"sidecode": '{"version": 1, "kind": "rows"}'}
    ),
    "version 2": altered(version=2),
    "kind is 'os.system'": altered(kind="os.system"),
    "names no kind": altered(kind=[]),
    "'ratio.bias' is missing": altered({"ratio.bias": None}),
    r"has shape \(2,\), not \(1,\)": altered({"ratio.bias": np.zeros(2, np.float32)}),
    "is of int8, not float32": altered({"ratio.bias": np.zeros(1, np.int8)}),
    "NaN or infinity": altered({"ratio.bias": np.full(1, np.inf, np.float32)}),
    "positive deviations": altered({"reference": np.zeros((2, 2))}),
    "row must be from 1": altered(row=1 << 40),
    "up to 32 shapes": altered(sides=[[1 << 30, 4]]),
    "encoder1: a layer must be": altered(sides=[[1, 4, 4], [1]]),
    "ratio fails on rows": altered(sides=[[1, 8, 8]]),
    "'eval' is not a known layer": encoder_with(0, type="eval"),
    "takes the arguments": encoder_with(0, device="cuda"),
    r"not \(1000000000, 1, 3, 3\)": encoder_with(0, out_channels=10**9),
    "encoder0: ": encoder_with(0, out_channels="many"),
    "padding is past the limit": encoder_with(0, padding=10**6, stride=1, padding_mode="replicate"),
    "8 deep": altered(encoder0=nested(9)),
    "AdaptiveAvgPool2d is past the limit": altered(encoder0=BLOWN_UP),
    "cannot pad by replication": encoder_with(0, padding=1, padding_mode="replicate"),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_file_is_refused_with_its_cause(cause):
    with pytest.raises(sidecode.InputError, match=f"^malformed model file: (?!malformed).*{cause}"):
        models.describe(MALFORMED[cause])


with torch.device("meta"):
    COSTLY = {
        "rows joined": [nn.Flatten(0), nn.Unflatten(0, (1, -1)), nn.AdaptiveAvgPool1d(1 << 35)],
        "rows repeated": [Affine((8192, 1, 1, 1))],
        "rows against rows": [nn.Flatten(0), Residual(nn.Unflatten(0, (-1, 1)))],
        "a pool across": [nn.AdaptiveAvgPool2d((1, 1 << 18)), nn.AdaptiveAvgPool2d((1 << 22, 1))],
        "a square window": [nn.AdaptiveAvgPool2d(2048), nn.MaxPool2d(64, 1)],
        "cropped work": [nn.AdaptiveAvgPool2d(66), nn.ConvTranspose2d(1, 4096, 64, padding=64)],
    }


@pytest.mark.parametrize("name", COSTLY)
def test_hidden_work_is_refused_before_it_is_run(name):
    with pytest.raises(sidecode.InputError, match=r"a row for each row|past the limit"):
        RowModel(1, [(1, 1, 1)], encoders=[nn.Sequential(*COSTLY[name])], trusted=False)


def test_the_work_of_a_whole_transfer_is_bounded():
    def heavy(outputs):
        pools = nn.AdaptiveAvgPool1d(1 << 19), nn.MaxPool1d(64, 1), nn.AdaptiveAvgPool1d(outputs)
        return nn.Sequential(*pools)

    with pytest.raises(sidecode.InputError, match="products for a candidate"):
        RowModel(1, [], ratio=heavy(1), trusted=False)
    model = RowModel(1, [], head=heavy(2), trusted=False)
    with pytest.raises(sidecode.LimitError, match="rows at once"):
        sidecode.trial(np.zeros(1 << 18), model=model, lossless=True)


def test_a_file_that_would_never_be_used_is_not_stored(start_server):
    with start_server(models={"own": MODEL}) as server, sidecode.Admin(server.url) as admin:
        for name in "own", "gaussian":
            with pytest.raises(sidecode.NameTakenError, match="would hide it"):
                admin.put_model(name, GOOD, replace=True)
        with pytest.raises(sidecode.InputError, match="save it first"):
            admin.put_model("other", MODEL)
        assert admin.models() == []


def test_a_file_cut_anywhere_is_refused():
    for length in range(len(GOOD)):
        with pytest.raises(sidecode.InputError, match=r"truncated|not safetensors"):
            models.load(GOOD[:length])


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(model_file.MOST_BYTES + 1)
    with pytest.raises(sidecode.LimitError):
        models.adopt(tmp_path / "large")
