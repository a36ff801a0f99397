from pathlib import Path

import numpy as np
import pytest
from race.ends import gaussian_pair

import sidecode
from sidecode_core.errors import InputError, LimitError

SOURCE, SIDE = gaussian_pair(3000)
KINDS = [{"bins": 2}, {"candidates": 5000, "bins": 3}, {}, {"candidates": 5000}]


def send(**keywords):
    return sidecode.trial(SOURCE, SIDE, **{"noise": 0.1, "block": 1, "seed": 3} | keywords)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize(
    "mode", [{}, {"retransmit": "all"}, {"feedback": "hash:40"}, {"max_rounds": 3}], ids=str
)
def test_exact_modes_end_with_the_senders_winners(kind, mode):
    result, report = send(**kind, **mode)
    assert (report.codec, report.verified) == ("race", True)
    assert np.array_equal(result, send(**kind)[0])


@pytest.mark.parametrize("kind", KINDS[:2], ids=str)
def test_modes_that_can_mismatch_say_so_and_miss_as_often_as_they_should(kind):
    exact, report = send(**kind, model="gaussian:1,0.01")

    def missed(**mode):
        result, outcome = send(**kind, model="gaussian:1,0.01", **mode)
        assert (outcome.codec, outcome.verified) == ("race", False)
        assert outcome.distortion_basis == "estimated"
        return np.mean(result != exact)

    assert missed(feedback="none") == report.mismatch_rate > 0.05
    halved = missed(feedback="hash:1", retransmit="all")
    assert halved == pytest.approx(report.mismatch_rate / 2, rel=0.2)
    assert missed(retransmit=2) < report.mismatch_rate / 2


def test_the_papers_protocol_costs_what_the_paper_counts():
    _, report = send(paper=True, bins=4, model="gaussian:1,0.01")
    wrong = report.mismatch_rate
    acknowledgement = -wrong * np.log2(wrong) - (1 - wrong) * np.log2(1 - wrong)
    assert report.uplink_bits / 3000 == pytest.approx(2 + acknowledgement + 13 * wrong, abs=0.02)
    assert report.downlink_bits / 3000 == pytest.approx(13, abs=0.01)
    assert report.distortion_basis == "estimated"


def test_the_trace_shows_the_three_steps():
    lines = []
    sidecode.trial(SOURCE[:200], SIDE[:200], noise=0.05, paper=True, seed=0, trace=lines.append)
    steps = [line.split(",")[0].split(" (")[0].strip() for line in lines if line.startswith(" ")]
    assert steps == [
        "sender's whole index",
        "sender's LSBs",
        "server's MSBs",
        "acknowledgement",
        "sender's resent MSBs",
    ]


def test_independent_candidates_meet_an_rmse():
    _, report = sidecode.trial(SOURCE, SIDE, rmse=0.2, candidates=10_000, block=2, seed=0)
    assert (report.codec, report.distortion_basis) == ("race", "measured")
    assert report.rmse <= 0.2


@pytest.mark.parametrize("option", [{"codec": "race"}, {"block": 2}, {"paper": True}, {"bins": 8}])
def test_what_chooses_the_race(option):
    assert sidecode.trial(SOURCE[:99], rmse=0.1, **option)[1].codec == "race"


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"noise": None, "max_error": 1}, "cannot promise max_error"),
        ({"noise": None, "lossless": True}, "cannot promise lossless"),
        ({"noise": None, "rmse": 1, "fuse": True}, "fuse goes with noise"),
        ({"codec": "polar", "noise": None, "rmse": 0.1}, "block needs the race"),
        ({"codec": "direct", "block": None}, "noise needs the race"),
        ({"block": 0}, "block must be a positive"),
        ({"block": 9}, "block must be from 1 to 8"),
        ({"block": 2.5}, "whole number"),
        ({"block": 2**40}, "as large as"),
        ({"candidates": 1}, "candidates must be from 2"),
        ({"candidates": 2**41}, "candidates must be from 2"),
        ({"candidates": 100, "bins": 101}, "bins must be from 1 to 100"),
        ({"bins": 6}, "power of two"),
        ({"retransmit": 6}, "power of two"),
        ({"retransmit": "some"}, "retransmit must be"),
        ({"retransmit": 0}, "positive"),
        ({"feedback": "hash"}, "feedback must be"),
        ({"feedback": "hash:0"}, "positive"),
        ({"feedback": "hash:61"}, "from 1 to 60"),
        ({"feedback": "none", "retransmit": "all"}, "nothing is retransmitted"),
        ({"feedback": "none", "retransmit": "more"}, "nothing is retransmitted"),
        ({"noise": 1e-4, "candidates": 256}, "too fine for 256 candidates"),
        ({"noise": None, "rmse": 1e-4, "candidates": 256}, "too fine for 256 candidates"),
        ({"noise": 0.03, "candidates": 256}, "too fine for 256 candidates"),
        ({"noise": 1e-15}, "resolution of float64"),
        ({"model": "gaussian:1"}, "SOURCE_VARIANCE,SIDE_VARIANCE"),
        ({"model": "gaussian:1,-1"}, "both positive"),
    ],
    ids=str,
)
def test_refusals_name_their_cause(keywords, cause):
    with pytest.raises(InputError, match=cause):
        send(**keywords)


@pytest.mark.parametrize(
    ("source", "noise", "cause"),
    [
        (np.arange(9), 1, "floats"),
        (np.full(9, 300, np.float32), 1e-4, "resolution of float32"),
        (np.full(9, 65_000, np.float16), 500, "overflow float16"),
    ],
)
def test_noise_that_the_dtype_cannot_hold_is_refused(source, noise, cause):
    with pytest.raises(InputError, match=cause):
        sidecode.trial(source, noise=noise)


@pytest.mark.parametrize("target", ["noise", "rmse"])
def test_an_outlier_that_no_candidate_reaches_is_refused(target):
    outliers = np.linspace(5, 50, 12)  # An isolated one would be sent exactly, as a sentinel.
    with pytest.raises(InputError, match="too fine"):
        sidecode.trial(np.append(SOURCE, outliers), candidates=4096, **{target: 0.2})


def test_models_that_cannot_be_used():
    with pytest.raises(InputError, match="cannot read the model 'oracle'"):
        send(model="oracle")
    with pytest.raises(InputError, match="one side array, not 0"):
        sidecode.trial(SOURCE, noise=0.1, model="gaussian:1,1")


def test_too_much_work_is_refused_before_any_is_done():
    with pytest.raises(LimitError, match="use more bins"):
        send(candidates=2**40, bins=2)


def test_the_example_in_the_docs_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "race.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    assert "sender's LSBs" in capsys.readouterr().out
