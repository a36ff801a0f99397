"""The small version of `make paper`, and the rig that its tables rest on."""

import json

import numpy as np
import pytest
from matplotlib.image import imread

from experiments import gaussian, printed
from experiments.__main__ import NAMES, main
from experiments.published import Race, Setting
from experiments.study import Study, decibels, select, share


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    main(["--small", "--out", str(folder)])
    return Study(folder, small=True)


@pytest.mark.parametrize("name", NAMES)
def test_each_writes_a_record_and_a_plot(study, name):
    text = (study.folder / f"{name}.json").read_text()
    assert json.loads(text)["command"] == f"python -m experiments {name} --small"
    assert "NaN" not in text
    assert imread(study.folder / f"{name}.png").std() > 0.05


def test_mismatch_lies_between_its_bounds(study):
    for row in study.results("figure_1")["curve"]:
        _, low, high = row["mismatch"]
        assert row["total_variation"] - 0.02 <= high
        assert low <= row["lemma"][2]
    for row in study.results("figure_3")["by_candidates"]:
        assert row["match"][2] >= row["proposition_2"]


def test_worse_side_information_matches_less(study):
    rows = study.results("figure_10")["rows"]
    for near, far in zip(select(rows, distance=0), select(rows, distance=0.5), strict=True):
        assert near["match"][1] > far["match"][2]


def test_ordered_random_coding_fails_where_the_race_does_not(study):
    results = study.results("mixture")
    ours, ordered = select(results["by_size"], candidates=4)
    assert ours["wrong_mode"][0] == 0
    assert ordered["wrong_mode"][0] == pytest.approx(2**-4, rel=0.25)
    ours, ordered = select(results["shapes"], source=-511.23)
    assert ordered["ks_p_value"] < 0.001 < ours["ks_p_value"]


def test_the_tables_have_every_printed_row(study):
    assert len(study.results("table_1")["rows"]) == len(printed.TABLE_1)
    rows = study.results("table_2")["rows"]
    assert len(rows) == len(printed.TABLE_2)
    for row in select(rows, block=1):
        assert row["counted"][0] == pytest.approx(row["derived"][0], rel=0.2)


def test_our_codecs_lie_between_the_bound_and_the_paper(study):
    rows = study.results("overview")["rows"]
    assert [row["codec"] for row in rows] == ["race", "race", "polar"]
    for row, paper_bits in zip(rows, (3.425, 1.88, 1.88), strict=True):
        assert 0 < row["bits_over_bound"] < row["bits"] < paper_bits
        assert row["decibels"] < row["target_decibels"] + 0.18  # An RMSE within 2%.


def test_the_rig_measures_what_a_whole_transfer_does():
    race = Race(6000, 1, 2**15, 0.01, seed=0)
    row = race.measure(Setting(2, "msb", 3))
    result, report = gaussian.as_published(race.source, race.side, 0.01, 2, 3)
    assert report.mismatch_rate == pytest.approx(row["refused"][0], abs=0.02)
    assert report.uplink_bits / 6000 == pytest.approx(row["bits"], abs=0.05)
    assert decibels((result - race.source) ** 2)[0] == pytest.approx(row["decibels"][0], abs=0.3)
    whole = race.measure(Setting(2**15))
    assert whole["wrong"][0] == 0
    assert whole["decibels"][1] < -10 * np.log10(100 + 101) < whole["decibels"][2]


def test_intervals_cover_the_truth_95_times_in_100():
    generator = np.random.default_rng(0)
    shares = [share(int(hits), 800) for hits in generator.binomial(800, 0.03, 400)]
    levels = [decibels(each) for each in generator.normal(size=(400, 800)) ** 2]
    for intervals, truth in (shares, 0.03), (levels, 0):
        assert 0.92 < np.mean([low < truth < high for _, low, high in intervals]) < 0.98


def test_a_small_run_cannot_overwrite_the_full_results(capsys):
    with pytest.raises(SystemExit):
        main(["--small"])
    assert "--out" in capsys.readouterr().err
