"""The bytes, and what is refused."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributions as d

from sidecode import InputError, LimitError, ProtocolError
from sidecode.simulation import Race, Sampler, messages, randomness, zipf

NORMAL = d.Normal(0.0, 1.0)
TARGET = d.Normal(torch.linspace(-1, 1, 12), 0.2)
RACE = Race(NORMAL, 7, limit=1 << 16)
SENT = RACE.run(TARGET, candidates=1000)
READERS = {None: RACE.decode, 5: lambda message: RACE.match(message, TARGET)}


def test_frozen_vectors():
    assert SENT.indices.tolist() == [934, 862, 57, 100, 85, 70, 988, 732, 228, 422, 7, 355]
    assert RACE.encode(SENT).hex() == "0c000000e8030000000000002b0200000020851ba8067c7af80081fc34ce"
    assert RACE.encode(SENT, bins=5).hex() == "0c000000e803000005000000e5633993dbb8d266"


@pytest.mark.parametrize("candidates", [2, 3, 700])
def test_ranks_are_places_in_the_sorted_times(candidates):
    keys = np.repeat(randomness.race_keys(1, 1), candidates)
    everyone = np.arange(candidates)
    order = randomness.uniforms(keys, everyone[None], 1)[0, :, 0].argsort(kind="stable")
    assert np.array_equal(randomness.indices_of(keys, everyone + 1, candidates), order)
    assert np.array_equal(randomness.ranks_of(keys, order, candidates), everyone + 1)


def test_equal_times_go_by_index():
    key, everyone = randomness.race_keys(1, 1), np.arange(1 << 18)
    times = randomness.uniforms(key, everyone[:, None], 1)[:, 0, 0]
    order = times.argsort(kind="stable")
    tie = np.flatnonzero(np.diff(times[order]) == 0)[0] + np.arange(2)
    assert np.array_equal(randomness.indices_of(key.repeat(2), tie + 1, 1 << 18), order[tie])


@pytest.mark.parametrize("candidates", [2, 15, 16, 17, 1000, 2**31])
def test_the_extreme_ranks_come_back(candidates):
    for ranks in [1], [candidates], [1, candidates, candidates - 1, 2]:
        coded = zipf.encode(np.array(ranks), candidates)
        assert zipf.decode(coded, len(ranks), candidates).tolist() == ranks


def test_the_code_is_as_long_as_the_zipf_law_says():
    ranks = np.random.default_rng(0).geometric(0.02, 20_000)
    masses = np.arange(1.0, 2**16 + 1) ** -(1 + 1 / np.log2(ranks).mean())
    ideal = -np.log2(masses[ranks - 1] / masses.sum()).sum()
    assert 8 * len(zipf.encode(ranks, 2**16)) == pytest.approx(ideal, rel=0.005)


def test_uneven_bins_stay_within_the_candidates():
    sent = RACE.run(TARGET, candidates=7)
    assert RACE.match(RACE.encode(sent, bins=5), d.Normal(9.0, 1.0)).indices.max() < 7
    assert torch.equal(RACE.match(RACE.encode(sent, bins=7), NORMAL).indices, sent.indices)
    assert torch.equal(RACE.match(RACE.encode(sent, bins=1), TARGET).indices, sent.indices)


@pytest.mark.parametrize("bins", READERS)
def test_damage_and_a_wrong_seed_are_refused(bins):
    good = RACE.encode(SENT, bins=bins)
    cut = [good[:at] for at in range(len(good))]
    altered = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    for bad in (*cut, *altered, good + b"\0", Race(NORMAL, 8).encode(SENT, bins=bins)):
        with pytest.raises(ProtocolError):
            READERS[bins](bad)


@pytest.mark.parametrize("bins", READERS)
def test_lies_under_a_true_checksum(bins):
    true = messages.unpack(RACE.encode(SENT, bins=bins), 7)
    lies = [{"races": 0}, {"races": 2**32 - 1}, {"candidates": 1}, {"candidates": 2**31}]
    for lie in [*lies, {"bins": 1001}, {"code": b""}, {"code": true.code + b"\0"}]:
        with pytest.raises(ProtocolError):
            READERS[bins](true._replace(**lie).pack(7))
    generator = np.random.default_rng(0)
    for kept in list(range(len(true.code))) * 20:
        code = true.code[:kept] + (
            generator.bytes(99) if generator.random() < 0.9 else b"\xff" * 99
        )
        with contextlib.suppress(ProtocolError):
            forged = true._replace(code=code[: len(true.code)]).pack(7)
            assert READERS[bins](forged).indices.max() < 1000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Race([], 0), "empty"),
        (lambda: Race(NORMAL, -1), "seed"),
        (lambda: Race(np.exp, 0), "Distribution or a Sampler"),
        (lambda: Race(d.Gamma(1.0, 1.0), 0), "no quantile function for Gamma"),
        (lambda: Sampler(torch.exp, torch.exp, dtype=torch.half), "float32 or float64"),
        (lambda: Race([NORMAL] * 3, 0).run(TARGET, candidates=8), "evenly"),
        (lambda: RACE.run(TARGET, count=5), "numbers of races differ"),
        (lambda: RACE.run(NORMAL, count=0), "count must"),
        (lambda: RACE.run(TARGET, candidates=2.5), "candidates must"),
        (lambda: RACE.run(TARGET, tolerance=0), "tolerance"),
        (lambda: RACE.run(d.Normal(torch.zeros(3, 2), 1.0)), "Independent"),
        (lambda: RACE.run(d.Independent(TARGET, 1)), "event shapes differ"),
        (lambda: RACE.run(torch.neg), "how many candidates"),
        (lambda: RACE.run(torch.log, candidates=64), "NaN"),
        (lambda: RACE.run(torch.sum, candidates=64), "has shape"),
        (lambda: RACE.run(d.Uniform(8.0, 9.0), candidates=64), "support"),
        (lambda: RACE.encode(SENT, bins=1001), "bins must"),
        (lambda: RACE.decode(RACE.encode(SENT, bins=2)), "give it to match"),
        (lambda: RACE.match(RACE.encode(SENT), TARGET), "give it to decode"),
        (lambda: RACE.match(RACE.encode(SENT, bins=2), NORMAL.expand([3])), "races differ"),
    ],
)
def test_refusals_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_targets_out_of_reach_are_refused_before_the_race():
    with pytest.raises(LimitError, match="raise `limit`"):
        RACE.run(d.Normal(0.0, 1e-4))
    with pytest.raises(LimitError, match="nearer"):
        Race(d.Exponential(1.0), 0).run(NORMAL)


def test_without_torch_the_import_says_what_to_install():
    script = "import sys; sys.modules['torch'] = None; import sidecode.bounds, sidecode.simulation"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "[torch] extra" in done.stderr.splitlines()[-1]


def test_the_examples_in_the_docs_run():
    page = (Path(__file__).parents[2] / "docs" / "simulation.md").read_text(encoding="utf-8")
    examples, names = page.split("```python")[1:], {}
    assert examples
    for example in examples:
        exec(example.split("```")[0], names)
