"""A quantizer's rows through the protocol, with side data and without."""

import contextlib

import numpy as np
import pytest
from joint.tasks import agreement, both_see, draw, posterior
from torch import nn

import sidecode
from sidecode import InputError, JointQuantizer, ProtocolError, SidecodeError
from sidecode.options import make_request
from sidecode.sender import Sender
from sidecode_core.dataset import Dataset, Labels, Variable
from sidecode_core.v1.transfer_pb2 import Down
from sidecode_server import models
from sidecode_server.in_memory import InMemoryServer
from sidecode_server.models.rows import RowModel


def test_on_the_service(plain, fresh, admin, link, small_chunks, tmp_path):
    rows = fresh[0].astype(np.float32)
    plain.save(path := tmp_path / "q.safetensors")
    admin.put_model("q", path)
    report = link.send(rows, quantizer=plain, model="q", name="rows")
    reconstructions, predictions = plain.decode(message := plain.encode(rows))
    assert np.array_equal(admin.get("rows"), reconstructions.astype(np.float32))
    assert np.array_equal(report.predictions, predictions)
    assert (report.codec, report.round_trips) == ("joint", 1)
    assert report.uplink_bits / 8 < len(message) + 12
    assert report.distortion == pytest.approx(np.sqrt(np.mean((reconstructions - rows) ** 2)))
    alone = link.send(rows, quantizer=path, model="q")
    assert agreement(alone.predictions, predictions) > 0.99


def test_a_declared_fill_is_not_taken_for_a_value(plain, fresh):
    rows = fresh[0].copy()
    sidecode.trial(rows, quantizer=plain, fill=-9999)
    rows[7, 2] = -9999
    with pytest.raises(InputError, match="declared missing"):
        sidecode.trial(rows, quantizer=plain, fill=-9999)


def test_a_reconstruction_may_not_pass_for_a_fill():
    rows = np.int8([[-1], [1]])
    with pytest.raises(InputError, match="is a declared fill"):
        sidecode.trial(rows, quantizer=JointQuantizer(max_codewords=1).fit(rows), fill=0)


def test_packed_integers_are_not_taken_for_values(plain):
    packed = Labels([Variable("x", ("", ""), attrs={"scale_factor": 0.01})])
    with pytest.raises(InputError, match="is packed"):
        sidecode.trial(Dataset([np.ones((5, 3), np.int16)], packed), quantizer=plain)


def test_a_stream_takes_no_quantizer(plain, link):
    with pytest.raises(InputError, match="takes no quantizer"):
        link.stream("rows", quantizer=plain, model="q")


def test_on_the_service_with_side_rows(sided, fresh, admin, link):
    rows, side = fresh
    admin.put_model("q", sided.to_bytes())
    admin.put("side", side)
    for part in slice(5, 6), slice(100, 2100):
        report = link.send(rows[part], "side", rows=part.start, quantizer=sided, model="q")
        assert np.array_equal(admin.get(report.name), sided.transform(rows[part]))
        assert report.predictions == pytest.approx(sided.predict(rows[part], side[part]))


def test_the_wrong_quantizer_or_side_stores_nothing(plain, sided, fresh, admin, link):
    rows, side = fresh
    admin.put_model("plain", plain.to_bytes())
    admin.put_model("sided", sided.to_bytes())
    admin.put_model("rows", RowModel(1, [], head=nn.Identity()).pack())
    admin.put("narrow", side[:, :2])
    other = JointQuantizer(max_codewords=4).fit(rows)
    for options, cause in [
        ({"quantizer": other, "model": "plain"}, "not the sender's quantizer"),
        ({"quantizer": plain, "model": "rows"}, "not the sender's quantizer"),
        ({"quantizer": sided, "model": "sided"}, "needs it to predict"),
        ({"quantizer": sided, "model": "sided", "side": "narrow"}, "have 2 values"),
        ({"quantizer": plain, "model": "plain", "side": "narrow"}, "without side data"),
        ({"max_error": 0.1, "model": "plain"}, "is a quantizer"),
    ]:
        with pytest.raises(InputError, match=cause):
            link.send(rows, name="rows", **options)
    with pytest.raises(InputError, match="NaN"):
        link.send(np.nan * rows, name="rows", quantizer=plain, model="plain")
    assert [entry["name"] for entry in admin.arrays()] == ["narrow"]


@pytest.mark.parametrize("shape", [(0, 3), (1, 3)])
@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_few_rows_keep_their_shape_and_dtype(shape, dtype, plain, sided):
    rows = np.ones(shape, dtype)
    for quantizer, side in (plain, None), (sided, rows):
        decoded, report = sidecode.trial(rows, side, quantizer=quantizer)
        assert (decoded.shape, decoded.dtype) == (shape, dtype)
        assert report.predictions.shape == (len(rows), 4)


def test_side_rows_save_bits_and_improve_predictions(sided, fresh):
    rows, side = fresh
    decoded, report = sidecode.trial(rows, side, quantizer=sided)
    assert np.array_equal(decoded, sided.transform(rows))
    assert report.uplink_bits < 8 * len(sided.encode(rows)) - 0.5 * len(rows)
    assert agreement(posterior(rows), both_see(rows, side)) < 0.9
    assert agreement(report.predictions, both_see(rows, side)) > 0.975


def test_min_gain_spends_bits_only_on_open_decisions(sided, fresh):
    rows, side = fresh
    whole = sidecode.trial(rows, side, quantizer=sided)[1]
    decoded, report = sidecode.trial(rows, side, quantizer=sided.set_params(min_gain=0.002))
    assert report.uplink_bits < 0.6 * whole.uplink_bits
    assert agreement(report.predictions, whole.predictions) > 0.99
    assert report.distortion == pytest.approx(np.sqrt(np.mean((decoded - rows) ** 2)))
    assert JointQuantizer.load(sided.to_bytes()).min_gain == 0.002
    assert sidecode.trial(rows, side, quantizer=sided.set_params(min_gain=9))[1].uplink_bits == 0


@pytest.mark.parametrize("rounds", [1, 5, 6, 8])
@pytest.mark.parametrize("min_gain", [0, 0.002])
def test_it_keeps_to_max_rounds(rounds, min_gain, sided, fresh):
    rows, side = fresh[:, :1200]
    sided.set_params(min_gain=min_gain)
    report = sidecode.trial(rows, side, quantizer=sided, max_rounds=rounds)[1]
    assert report.round_trips <= rounds
    assert agreement(report.predictions, both_see(rows, side)) > 0.97


def test_misleading_side_rows_cost_only_bits(sided, fresh):
    rows, side = fresh
    for misleading in side[::-1], 1e300 * side, np.nan * side:
        decoded, report = sidecode.trial(rows, misleading, quantizer=sided)
        assert np.array_equal(decoded, sided.transform(rows))
        assert np.isfinite(report.predictions).all()
        assert report.uplink_bits < 1.3 * 8 * len(sided.encode(rows))


def test_side_rows_help_without_a_predictor(generator):
    rows = generator.normal(size=(1500, 1))
    side = rows + 0.2 * generator.normal(size=rows.shape)
    quantizer = JointQuantizer(max_codewords=8, random_state=0).fit(rows, side=side)
    decoded, report = sidecode.trial(rows, side, quantizer=quantizer)
    assert np.array_equal(decoded, quantizer.decode(message := quantizer.encode(rows))[0])
    assert report.predictions is None
    assert report.uplink_bits < 0.55 * 8 * len(message)


def _even(rows, side):
    """Its cells are symmetric, so their means say nothing of it."""
    return 50 + np.abs(rows[:, 0]) + side[:, 1]


@pytest.mark.parametrize(
    ("loss", "predictor", "wanted"),
    [
        ("zero_one", both_see, lambda x, t: both_see(x, t).argmax(axis=1)),
        ("squared", _even, _even),
    ],
)
def test_other_losses_with_side_rows(loss, predictor, wanted, fresh):
    rows, side = draw(800, seed=4)
    quantizer = JointQuantizer(0, 1, loss=loss, distortion=None, max_codewords=40, stand_in=0)
    quantizer.set_params(min_gain=0.002, random_state=0).fit(rows, side=side, predictor=predictor)
    loaded = JointQuantizer.load(quantizer.to_bytes(), predictor=predictor)
    report = sidecode.trial(*fresh, quantizer=loaded)[1]
    assert np.mean(np.abs(report.predictions - wanted(*fresh)) < 0.2) > 0.93


def _converse(quantizer, rows, side, spoil):
    """`spoil` may change any message, in either direction."""
    request = make_request(rows, ["side0"], quantizer=quantizer, model="q")
    sender = Sender(Dataset([rows]), request)
    server = InMemoryServer([Dataset([side])], request.device, models.load(quantizer.to_bytes()))
    outbox = list(sender.start())
    while outbox:
        spoil(message := outbox.pop(0))
        spoil(reply := Down.FromString(server.answer(message.SerializeToString())))
        outbox += sender.receive(reply)
    return server.result.arrays[0]


@pytest.mark.parametrize("change", [lambda bits: bits[:-1], lambda bits: bits[::-1] + b"\xff" * 4])
def test_spoiled_bits_never_store_other_rows(change, sided, fresh):
    rows, side = fresh[:, :1000]
    seen = []
    _converse(sided, rows, side, seen.append)
    for target in range(0, len(seen), 3):
        turns = iter(range(1000))

        def spoil(message, target=target, turns=turns):
            if next(turns) == target:
                message.bits = change(message.bits)

        with contextlib.suppress(SidecodeError):
            assert np.array_equal(_converse(sided, rows, side, spoil), sided.transform(rows))


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [("level", 0, "level 0"), ("level", 9, "level 9"), ("stopped", b"\1", "did not allow")],
)
def test_a_sender_refuses_a_bad_step(field, value, cause, sided, fresh):
    def spoil(message):
        if isinstance(message, Down):
            setattr(message.joint, field, value)

    with pytest.raises(ProtocolError, match=cause):
        _converse(sided, *fresh, spoil)
