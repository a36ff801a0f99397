"""The joint quantizer's experiments, in their small versions."""

import numpy as np
import pytest
import torch
from joint.tasks import CENTRES, both_see, draw
from matplotlib.image import imread

from experiments.__main__ import main
from experiments.federated import tasks
from experiments.federated.networks import Rows
from experiments.study import Study, select


@pytest.fixture
def run(tmp_path):
    def run(name):
        main([name, "--small", "--out", str(tmp_path)])
        assert imread(tmp_path / f"{name}.png").std() > 0.05
        return Study(tmp_path, small=True).results(name)

    return run


def test_it_keeps_decisions_as_k_means_does_with_three_times_the_bits(run):
    sets = run("joint_decisions")["sets"]
    assert len(sets) == 2
    for row in sets:
        assert row["predictor"]["agreement"] >= row["stand_in"]["agreement"]
        assert row["stand_in"]["agreement"] >= row["rival"]["agreement"] > 0.9


def test_task_weight_buys_loss_with_distortion(run):
    plain, _, weighted = select(run("joint_trade_off")["rows"], rate_weight=0)
    assert weighted["kl"] < plain["kl"] / 2
    assert weighted["distortion"] > 0.95 * plain["distortion"]


def test_the_bottleneck_is_as_good_as_embos(run):
    assert run("joint_bottleneck")["lead_in_bits"]["least"] > -0.02


def test_the_gap_closes(run):
    gaps = [row["gap"][0] for row in run("joint_gap")["rows"]]
    assert gaps[0] > 2 * gaps[-1] > 0


def test_breast_cancer_keeps_its_accuracy(run):
    row = run("joint_breast_cancer")["rows"][-1]
    assert row["bits"] < 4.5
    assert row["points_lost"][0] < 2


class Head(torch.nn.Module):
    def forward(self, source, side):
        return (source + side) @ torch.tensor(CENTRES).float().T


def test_two_parties_stop_short_for_fewer_bits(run, monkeypatch):
    pairs = draw(1600, seed=5), draw(1000, seed=6)
    rows = [Rows(*torch.tensor(pair).float(), torch.tensor(both_see(*pair))) for pair in pairs]
    monkeypatch.setattr(tasks, "cifar10", lambda _: tasks.Task(*rows, Head()))
    whole, stopping = (row["test"] for row in run("joint_cifar10")["rows"][-2:])
    assert stopping["bits"] < 0.7 * whole["bits"]
    assert np.max([whole["points_lost"][0], stopping["points_lost"][0]]) < 1.5
