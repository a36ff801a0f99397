"""The sender against docs/protocol-binning.md: its vectors, and a sender written from it."""

import dataclasses
import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from binning import oracle
from binning.steps import converse, step

from sidecode.polar.binning import Binner
from sidecode.polar.shaping import shape
from sidecode_core.binning import blocks, frames
from sidecode_core.binning.order import bit_order
from sidecode_server.binning import CAREFUL, Unbinner

PAGE = (Path(__file__).parents[2] / "docs" / "protocol-binning.md").read_text(encoding="utf-8")
VECTORS = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])


@pytest.mark.parametrize("sender", [Binner, oracle.Sender])
def test_the_printed_conversation(sender):
    answer = sender(np.arange(300, dtype=np.int32) ** 2 % 23 - 9).answer
    for turn in VECTORS["step"]:
        assert answer(bytes.fromhex(turn["request"])).hex() == turn["answer"]


def test_the_printed_shuffle_orders_and_seeded_bits():
    assert blocks.shuffle(10).tolist() == VECTORS["shuffle_of_10"]
    for each in VECTORS["orders"]:
        order = bit_order(each["size"], each["design"])
        assert zlib.crc32(order.astype("<u4").tobytes()) == each["digest"]
    seeded = VECTORS["seeded"]
    bits = blocks.seeded_bits(seeded["seed"], seeded["block"], len(seeded["bits"]))
    assert "".join(map(str, bits)) == seeded["bits"]


@pytest.mark.parametrize(("size", "design"), [(1, 0), (65, 1), (256, 2), (257, 3), (9001, 0)])
def test_orders_follow_the_page(size, design):
    assert bit_order(size, design).tolist() == oracle.order(size, design)


@pytest.mark.parametrize("size", [1, 63, 64, 65, 1000])
def test_the_first_bits_of_an_index_determine_its_frame(size):
    frame = frames.pack(np.random.default_rng(size).random(size) < 0.5)
    index = frames.pack(frames.unpack(frames.index_of(frame), size))
    np.testing.assert_array_equal(frames.frame_of(index, size), frame)


@pytest.mark.parametrize("seed", [None, 5])
def test_the_server_decodes_a_sender_written_from_the_page(seed):
    beliefs, integers = step(2100, 0.5, understated=1.5)
    if seed is None:
        integers[1024:2048] = 0
    else:
        integers = shape(integers + np.float32(0.2), seed)
    plain, real = oracle.Sender(integers, seed is not None), Binner(integers, seed)

    def answer(request):
        expected = plain.answer(request)
        assert real.answer(request) == expected
        return expected

    unbinner = Unbinner(dataclasses.replace(CAREFUL, block_depth=10))
    decoded, requests = converse(unbinner.decode(beliefs, 9, spare=9, shaped_seed=seed), answer)
    np.testing.assert_array_equal(decoded, integers)
    assert len(requests) > 2
