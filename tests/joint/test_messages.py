"""The code, the message and the file."""

import dataclasses
import zlib

import numpy as np
import pytest
from joint.tasks import agreement, both_see, posterior

from sidecode import InputError, JointQuantizer, ProtocolError, SidecodeError
from sidecode_core.joint import message, table
from sidecode_core.joint.codebook import Codebook
from sidecode_core.joint.table import TOTAL, CodeTable
from sidecode_core.joint.tree import Tree, Walk
from sidecode_core.model_file import ModelFile
from sidecode_server import models

FROZEN = Codebook(CodeTable.from_counts(np.array([5, 1, 3])), np.array([[0.0], [0.5], [-2.0]]))


def plain_decode(code, frequencies, count):
    """docs/joint.md's range decoder."""
    ends = np.cumsum(frequencies).tolist()
    code, labels = code.ljust(len(code) + 8, b"\0"), []
    point, span, at = int.from_bytes(code[:8]), 2**64 - 1, 8
    for _ in range(count):
        share = span >> 24
        labels.append(label := sum(end <= point // share for end in ends))
        point -= share * (ends[label] - int(frequencies[label]))
        span = share * int(frequencies[label])
        if span < 2**32:
            point, span, at = point << 32 | int.from_bytes(code[at : at + 4]), span << 32, at + 4
    return labels


def test_frozen_vectors():
    assert FROZEN.table.frequencies.tolist() == [9320676, 1864135, 5592405]
    assert f"{FROZEN.fingerprint:016x}" == "22b04fac2874d7a0"
    assert (
        message.pack(FROZEN, np.array([0, 2, 1, 0, 0, 2], np.int32)).hex() == "067a3c7230065e6a23"
    )
    tree = Tree(FROZEN.table.frequencies, np.array([[1, 0, 1]], np.uint8))
    walk = Walk(tree, np.array([2, 1, 0, 2], np.int32))
    assert walk.give_digits().tolist() == [-3, -4, -3, -3]
    walk.stop(np.array([True, False, False, False]))
    assert walk.give_code(2).hex() == "64000140"
    rows = walk.reconstruct(FROZEN.reconstructions, np.dtype(np.float64))
    assert rows[:, 0].tolist() == [-2 * 5592405 / (9320676 + 5592405), 0.5, 0, -2]


@pytest.mark.parametrize("size", [2, 300, 4096])
def test_the_library_codes_with_exactly_the_stored_table(size, generator):
    code_table = CodeTable.from_counts(1 + generator.zipf(1.3, size).clip(max=10**9))
    assert code_table.frequencies.sum() == TOTAL
    labels = generator.integers(size, size=200, dtype=np.int32)
    code = table.encode([(code_table, labels)])
    assert plain_decode(code, code_table.frequencies, 200) == labels.tolist()


@pytest.mark.parametrize("count", [0, 1, 10, 3000])
def test_a_message_is_as_long_as_its_lengths_say(plain, fresh, count):
    assert np.exp2(-plain.lengths_).sum() == pytest.approx(1, abs=1e-12)
    rows = fresh[0][:count]
    labels, sent = plain.indices(rows), plain.encode(rows)
    assert 0 < len(sent) - plain.lengths_[labels].sum() / 8 <= 11
    reconstructions, predictions = plain.decode(sent)
    assert np.array_equal(reconstructions, plain.reconstructions_[labels])
    assert np.array_equal(predictions, plain.predictions_[labels])


def test_any_damage_is_an_error(plain, fresh):
    sent = plain.encode(fresh[0][:40])
    flips = [
        sent[:at] + bytes([sent[at] ^ 1 << bit]) + sent[at + 1 :]
        for at in range(len(sent))
        for bit in range(8)
    ]
    for damaged in *flips, *(sent[:at] for at in range(len(sent))), sent + b"\0", sent * 2:
        with pytest.raises(ProtocolError, match="damaged"):
            plain.decode(damaged)
    with pytest.raises(InputError, match="bytes, not str"):
        plain.decode(sent.hex())


def test_a_foreign_message_is_an_error_even_under_the_same_table():
    other = dataclasses.replace(FROZEN, reconstructions=FROZEN.reconstructions + 1e-9)
    with pytest.raises(ProtocolError, match="another quantizer"):
        message.unpack(other, message.pack(FROZEN, np.zeros(9, np.int32)))


@pytest.mark.parametrize(
    "body", ["", "80", "ffffffff0f00000000", "ff" * 9 + "01", "01", "01ff", "01" + "ff" * 8]
)
def test_a_good_check_does_not_excuse_a_bad_body(body):
    body = bytes.fromhex(body)
    check = zlib.crc32(FROZEN.fingerprint.to_bytes(8, "little") + body).to_bytes(4, "little")
    with pytest.raises(SidecodeError):
        message.unpack(FROZEN, body + check)


def test_a_file_gives_the_same_messages(plain, sided, fresh, tmp_path):
    rows, side = fresh
    for quantizer, predictor, given in (plain, posterior, None), (sided, both_see, side):
        quantizer.save(tmp_path / "q.safetensors")
        loaded = JointQuantizer.load(tmp_path / "q.safetensors", predictor=predictor)
        assert loaded.get_params() == quantizer.get_params()
        assert loaded.encode(rows) == (sent := quantizer.encode(rows))
        assert np.array_equal(loaded.decode(sent, given)[1], quantizer.decode(sent, given)[1])


def test_the_stand_in_encodes_nearly_as_the_predictor_does(plain, sided, fresh):
    rows, side = fresh
    alone = JointQuantizer.load(plain.to_bytes())
    assert np.mean(alone.indices(rows) == plain.indices(rows)) > 0.98
    alone = JointQuantizer.load(sided.to_bytes())
    assert agreement(alone.predict(rows, side), both_see(rows, side)) > 0.97


def test_code_that_was_not_saved_is_asked_for_only_to_encode(rows):
    def distortion(values, entries):
        return np.abs(values - entries).max(axis=-1)

    quantizer = JointQuantizer(0, 1, distortion=distortion, max_codewords=5, stand_in=0)
    data, sent = quantizer.fit(rows, predictor=posterior).to_bytes(), quantizer.encode(rows)
    assert np.array_equal(JointQuantizer.load(data).decode(sent)[0], quantizer.transform(rows))
    with pytest.raises(InputError, match="predictor="):
        JointQuantizer.load(data).encode(rows)
    with pytest.raises(InputError, match="distortion="):
        JointQuantizer.load(data, predictor=posterior).encode(rows)
    assert (
        JointQuantizer.load(data, predictor=posterior, distortion=distortion).encode(rows) == sent
    )


def _spoiled(file):
    for name, tensor in file.tensors.items():
        others = {key: each for key, each in file.tensors.items() if key != name}
        changes = [tensor[..., None], tensor.astype(np.float16).clip(-9, 9)]
        changes += [tensor[:0], tensor[..., 1:], 0 * tensor, 9 - tensor] if tensor.ndim else []
        for change in [{}, *({name: each} for each in changes)]:
            yield dataclasses.replace(file, tensors=others | change)
    for name in file.fields:
        for value in None, -1, 7, "own", "costs", [{}], {"a": 1}:
            yield dataclasses.replace(file, fields={**file.fields, name: value})


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value", "ignore:divide")
def test_a_spoiled_file_is_refused_or_works(plain, sided, fresh):
    rows, side = fresh[:, :5]
    for quantizer, given in (plain, None), (sided, side):
        refused = 0
        for file in _spoiled(ModelFile.unpack(quantizer.to_bytes())):
            try:
                models.load(file.pack())
                loaded = JointQuantizer.load(file.pack())
                assert loaded.decode(loaded.encode(rows), given)[0].shape == rows.shape
            except InputError:
                refused += 1
        assert refused > 80
    with pytest.raises(InputError, match="not a quantizer"):
        JointQuantizer.load(ModelFile("mixture", {}, {}).pack())
