"""Likelihoods and successive cancellation on CUDA, against the CPU's and against a real sender."""

import dataclasses

import numpy as np
import pytest
from gpu.simulation import sized

from sidecode.polar.binning import Binner
from sidecode_core.binning import blocks
from sidecode_core.errors import ProtocolError
from sidecode_core.gpu.runtime import download
from sidecode_server.beliefs import Beliefs, code_length
from sidecode_server.binning import asking
from sidecode_server.binning.calibration import Calibration
from sidecode_server.binning.effort import WIDE
from sidecode_server.binning.front import Front, select
from sidecode_server.binning.plane import Plane
from sidecode_server.gpu.unbinner import DeviceUnbinner

EFFORT = dataclasses.replace(WIDE, sample=sized(64, WIDE.sample))


def step(size, scale, seed=0):
    """Beliefs, and integers drawn from them."""
    random = np.random.default_rng(seed)
    means, scales = random.normal(0, 3, size), scale * random.uniform(0.5, 2, size)
    wide = random.random(size) < 0.05
    integers = np.rint(random.logistic(means, scales * (1 + 2 * wide))).astype(np.int32)
    fields = [[np.full(size, 0.95), np.full(size, 0.05)], [means, means], [scales, 3 * scales]]
    return Beliefs(*np.array(fields, np.float32)), integers


def transfer(beliefs, integers, rounds=6, spare=6, effort=EFFORT, alter=lambda answer: answer):
    unbinner, binner = DeviceUnbinner(effort, integers.size, 2), Binner(integers)
    requests = unbinner.decode(beliefs, rounds, spare=spare)
    request = next(requests)
    try:
        while True:
            request = requests.send(alter(binner.answer(request)))
    except StopIteration as end:
        np.testing.assert_equal(end.value, integers)
    return unbinner


def test_ratios_and_outlooks_are_the_cpus(gpu):
    size = sized(100, 100_000)
    beliefs, _ = step(size, 0.3)
    unbinner = DeviceUnbinner(dataclasses.replace(WIDE, sample=sized(400, WIDE.sample)), size, 2)
    (block,) = unbinner._blocks(beliefs, 17)
    shuffled, share = select(beliefs, blocks.shuffle(size)), Calibration().outlier_share(size)
    front = Front(shuffled, share, 1 << 15, np.zeros(size, np.int32))

    ratios = download(unbinner._trees)[1 << size.bit_length() :][:size]
    np.testing.assert_allclose(ratios, front.ratios, atol=2e-3)
    (ours, above, *_), (theirs, expected) = block._front.ahead, front.outlooks(2, 0)
    assert dataclasses.astuple(ours) == pytest.approx(dataclasses.astuple(theirs), rel=1e-3)
    assert above.length == pytest.approx(expected.length, rel=sized(0.3, 0.05))


@pytest.mark.parametrize("size", sized([1, 70, 1100], [1, 70, 1100, 1 << 18, 600_001]))
def test_a_senders_bits_decode_near_their_ideal_length(gpu, size):
    beliefs, integers = step(size, 0.2)
    ideal = code_length(beliefs, integers)
    assert transfer(beliefs, integers).uplink_bits < 1.15 * ideal + 12 * ideal**0.5 + 300


def test_no_frame_is_believed_on_a_short_check(gpu, monkeypatch):
    doubts, believe = [], Plane.believe

    def noting(plane, *arguments):
        believe(plane, *arguments)
        doubts.append(plane.doubt)

    monkeypatch.setattr(Plane, "believe", noting)
    transfer(*step(400, 0.2))
    assert 0 < max(doubts) < 1e-6


def test_blocks_of_a_step_are_decoded_together(gpu):
    beliefs, integers = step(sized(1030, 50_000), 0.05)
    transfer(beliefs, integers, effort=dataclasses.replace(EFFORT, block_depth=10))


@pytest.mark.parametrize("change", [np.zeros_like, np.negative, lambda each: each << 16])
def test_wrong_beliefs_only_cost_bits(gpu, change):
    beliefs, integers = step(sized(40, 20_000), 0.3)
    transfer(beliefs, change(integers), rounds=2, spare=2)


def test_a_frame_that_passes_its_check_by_chance_is_undone(gpu, monkeypatch):
    ask_up_to = asking._ask_up_to
    monkeypatch.setattr(asking, "_CHECKS", 4)
    monkeypatch.setattr("sidecode_server.gpu.unbinner._CHECKS", 4)
    monkeypatch.setattr(  # Too few bits, so that frames are often wrong.
        asking, "_ask_up_to", lambda plane, prefix, *rest: ask_up_to(plane, 0.7 * prefix, *rest)
    )
    for seed in range(sized(2, 60)):
        transfer(*step(sized(64, 3000), 0.3, seed), rounds=10, spare=10)


def test_altered_bits_are_refused(gpu):
    def alter(answer):
        return answer[:1] + bytes([answer[1] ^ 1]) + answer[2:]  # First, the block's check.

    with pytest.raises(ProtocolError):
        transfer(*step(sized(64, 3000), 0.3), rounds=1, spare=1, alter=alter)
