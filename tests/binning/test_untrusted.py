"""Messages that are cut, altered or absurd end in ProtocolError or in a verdict, never a crash."""

import contextlib

import numpy as np
import pytest
from binning.steps import converse, step

from sidecode.polar.binning import Binner
from sidecode_core.binning.messages import Ask, BitWriter, BlockRequest, write_block_request
from sidecode_core.errors import ProtocolError
from sidecode_server.binning import FAST, Unbinner

BELIEFS, INTEGERS = step(200, 0.6)


def request(planes, depth=None, checks=0):
    writer = BitWriter()
    if depth is not None:
        writer.number(depth, 5)
    write_block_request(writer, BlockRequest(checks, planes))
    return writer.finish()


def with_bit_flipped(message, bit):
    return (int.from_bytes(message, "little") ^ 1 << bit).to_bytes(len(message), "little")


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ([b""], "ends early"),
        ([request({}, 10) + b"\0"], "past its end"),
        ([request({}, 9)], "blocks of"),
        ([request({}, 21)], "blocks of"),
        ([request({24: Ask(1)}, 10)], "out of range"),
        ([request({}, 10, checks=36)], "out of range"),
        ([request({0: Ask(2**31 - 1)}, 10)], "than a plane has"),
        ([request({0: Ask(probe=201)}, 10)], "than a plane has"),
        ([request({0: Ask(200)}, 10), request({0: Ask(1)})], "than a plane has"),
        ([request({0: Ask(5)}, 10), request({0: Ask(5, design=1)})], "order"),
        ([request({0: Ask(probe=5)}, 10), request({0: Ask(probe=9)})], "twice"),
        ([request({0: Ask(checks=32)}, 10), request({0: Ask(checks=4)})], "than a check has"),
        ([request({}, 10, checks=20), request({}, checks=20)], "than a check has"),
    ],
)
def test_the_sender_refuses_an_illegal_request(requests, cause):
    binner = Binner(INTEGERS)
    for legal in requests[:-1]:
        binner.answer(legal)
    with pytest.raises(ProtocolError, match=cause):
        binner.answer(requests[-1])


def test_a_shaped_step_has_its_own_block_size():
    with pytest.raises(ProtocolError, match="blocks of"):
        Binner(INTEGERS, shaped_seed=1).answer(request({}, 17))


def test_the_sender_survives_any_change_to_a_request():
    first = next(Unbinner(FAST).decode(BELIEFS, 2))
    for bit in range(8 * len(first)):
        with contextlib.suppress(ProtocolError):
            assert len(Binner(INTEGERS).answer(with_bit_flipped(first, bit))) < INTEGERS.nbytes
    for length in range(len(first)):
        with pytest.raises(ProtocolError):
            Binner(INTEGERS).answer(first[:length])


def decode_with_first_answer(change):
    binner, changes = Binner(INTEGERS), iter([change])
    requests = Unbinner(FAST).decode(BELIEFS, 2, spare=6)
    return converse(requests, lambda asked: next(changes, bytes)(binner.answer(asked)))[0]


def test_the_server_refuses_an_answer_of_the_wrong_length_or_width():
    length = len(Binner(INTEGERS).answer(next(Unbinner(FAST).decode(BELIEFS, 2, spare=6))))
    changes = [lambda answer, end=end: answer[:end] for end in range(length)]
    changes += [lambda answer: answer + b"\0", lambda answer: bytes([answer[0] | 31]) + answer[1:]]
    for change in changes:
        with pytest.raises(ProtocolError):
            decode_with_first_answer(change)


def test_an_altered_answer_never_yields_other_integers():
    refused = 0
    for bit in range(5, 300, 3):  # Past the width, which only the chunk's digest guards.
        try:
            decoded = decode_with_first_answer(lambda sent, bit=bit: with_bit_flipped(sent, bit))
        except ProtocolError:
            refused += 1
        else:
            np.testing.assert_array_equal(decoded, INTEGERS)
    assert refused > 50
