"""The race on CUDA picks the CPU's winners."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu.simulation import out_of_memory, sized

import sidecode
from sidecode_core.device import Device
from sidecode_core.gpu import race, runtime
from sidecode_core.race.candidates import Cells, Clues, Independent, names_of

BLOCKS = sized(6, 500)
KEYS = np.random.default_rng(0).integers(0, 2**64, BLOCKS, np.uint64)
KINDS = {
    "cells": lambda block, device: Cells(KEYS, block, 1.0, 40.0, device),
    "independent": lambda block, device: Independent(
        KEYS, block, 1.0, 4.0, sized(1500, 300_001), device
    ),
}


def values_for(block):
    return np.random.default_rng(block).normal(0, 4, (BLOCKS, block))


@pytest.mark.parametrize("block", [1, 3, 5, 8])
@pytest.mark.parametrize("kind", KINDS)
def test_races_and_guesses_have_the_same_winners(gpu, launches, kind, block):
    here, there = KINDS[kind](block, Device.CPU), KINDS[kind](block, gpu)
    values, random = values_for(block), np.random.default_rng(1)
    winners = here.race(values)
    np.testing.assert_equal(there.race(values), winners)

    rows, means = np.arange(BLOCKS), values + random.normal(size=values.shape)
    variances = random.uniform(1, 3, values.shape)
    moduli = random.integers(1, 5, winners.coordinates.shape)
    refused = np.empty((BLOCKS, 0), np.uint64)
    for _ in range(3):
        clues = Clues(winners.arrivals, winners.coordinates % moduli, moduli, refused)
        guesses = here.guess(rows, means, variances, clues)
        np.testing.assert_equal(there.guess(rows, means, variances, clues), guesses)
        refused = np.column_stack([refused, names_of(guesses)])
    assert len(launches) >= 4


@pytest.mark.parametrize("kind", KINDS)
def test_batches_shrink_until_they_fit(gpu, monkeypatch, kind):
    def with_room_for(rows):
        def empty(shape, dtype):
            return out_of_memory() if shape[0] > rows else runtime.empty(shape, dtype)

        monkeypatch.setattr(race, "empty", empty)
        return KINDS[kind](2, gpu).race(values_for(2))

    np.testing.assert_equal(
        with_room_for(BLOCKS // 3), KINDS[kind](2, Device.CPU).race(values_for(2))
    )
    with pytest.raises(sidecode.UnavailableError, match="out of memory"):
        with_room_for(0)


def test_a_real_shortage_of_memory_shrinks_the_batch(real_gpu):
    def work(rows):
        runtime.empty(1 << 50 if rows.stop - rows.start > 2 else 1, np.uint8)
        return np.array([rows.start])

    assert runtime.in_batches(8, 8, work).tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("options", [{"block": 3}, {"block": 2, "candidates": 2000}])
def test_a_transfer_is_the_same_on_either_device(gpu, launches, options):
    source, noise = np.random.default_rng(2).normal(size=(2, sized(60, 20_000)))
    (ours, our_report), (theirs, their_report) = (
        sidecode.trial(source, source + 0.1 * noise, noise=0.3, seed=1, device=device, **options)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_equal(theirs, ours)
    assert their_report.uplink_bits == our_report.uplink_bits
    assert launches


def test_threads_share_the_gpu(real_gpu):
    jobs = [(kind, block) for kind in KINDS for block in (1, 2, 3, 4)]

    def winners(job, device=real_gpu):
        kind, block = job
        return KINDS[kind](block, device).race(values_for(block))

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(winners, jobs * 10))
    np.testing.assert_equal(found, [winners(job, Device.CPU) for job in jobs] * 10)


def test_a_stage_may_be_empty(gpu):
    for none in (Cells(KEYS[:0], 2, 1.0, 40.0, gpu), Independent(KEYS[:0], 2, 1.0, 4.0, 1500, gpu)):
        assert len(none.race(np.empty((0, 2))).coordinates) == 0
