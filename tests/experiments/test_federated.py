"""Tiny versions of the two-party experiments, and the parts that their figures rest on."""

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from experiments.__main__ import main
from experiments.federated import on_demand, quantisers, tasks, trunk
from experiments.federated.methods import Methods
from experiments.study import Study, select


def made_up_images(count, seed):
    """Each party's quadrant is tinted by one half of the class."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(0, 4, count, np.uint8)
    pixels = generator.integers(0, 100, (count, 32, 32, 3), np.uint8)
    pixels[:, 16:, :16, 0] += 150 * (labels % 2)[:, None, None]
    pixels[:, :16, 16:, 1] += 150 * (labels // 2)[:, None, None]
    return pixels, labels


def run(name, folder, *flags):
    main([name, "--small", "--out", str(folder), "--data", str(folder), *flags])
    assert imread(folder / f"{name}.png").std() > 0.05
    assert "NaN" not in (folder / f"{name}.json").read_text()
    return Study(folder, small=True).results(name)


def test_cifar10_needs_both_parties_and_every_method_delivers(tmp_path):
    arrays = *made_up_images(600, 0), *made_up_images(200, 1)
    names = "x_train", "y_train", "x_test", "y_test"
    np.savez(tmp_path / "cifar10.npz", **dict(zip(names, arrays, strict=True)))
    results = run("cifar10", tmp_path, "--width", "4", "--epochs", "6")
    assert results["accuracy"]["side_alone"][0] < 65
    assert len(results["chosen"]) == 12
    for row in results["rows"]:
        assert row["accuracy"] > 65, row
        assert 0 < row["bits"] <= row.get("message_bits", 128)


def test_breast_cancer_sets_each_method_against_scalar_quantisation(tmp_path):
    rows = run("breast_cancer", tmp_path)["rows"]
    (scalar,) = select(rows, method="scalar")
    assert scalar["bits"] == 8
    for row in rows:
        lead = row["accuracy"][0] - scalar["accuracy"][0]
        assert row["over_tuned_scalar"][0] == pytest.approx(lead, abs=0.01)
        assert row["accuracy"][0] > 70


def test_training_resumes_to_the_same_network(tmp_path, monkeypatch):
    pixels, labels = map(torch.tensor, made_up_images(16, 0))
    arguments = pixels, labels.long(), 2, 2
    whole = trunk.train(*arguments, tmp_path / "whole.pt")
    monkeypatch.setattr(trunk, "print", lambda *_, **__: 1 / 0, raising=False)  # After an epoch.
    with pytest.raises(ZeroDivisionError):
        trunk.train(*arguments, tmp_path / "cut.pt")
    monkeypatch.undo()
    resumed = trunk.train(*arguments, tmp_path / "cut.pt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_a_party_sees_only_its_own_quadrant():
    pixels, network = torch.tensor(made_up_images(4, 0)[0]), trunk.Trunk(2).eval()
    masked = torch.zeros_like(pixels)
    masked[:, 16:, :16] = pixels[:, 16:, :16]
    sender, other = (network(masked) - network(pixels)).abs().amax((1, 2))
    assert sender == 0 < other


def test_the_lattice_beats_the_square_grid_on_a_disc():
    points = torch.rand(20_000, 2, generator=torch.Generator().manual_seed(0)) * 2 - 1
    points = points[points.norm(dim=1) < 1]
    errors = [
        (codebook.nearest(points) - points).square().mean()
        for codebook in (quantisers.lattice(256, 1), quantisers.scalar(16, 1))
    ]
    # A hexagon's second moment is 0.0802 of its area.
    assert errors[0] == pytest.approx(0.0802 * np.pi / 256, rel=0.1)
    assert errors[0] < 0.85 * errors[1]


def test_the_entropy_coder_finds_the_dependence_and_takes_unseen_rows():
    columns = np.random.default_rng(0).integers(0, 8, (6000, 2), np.int32)
    rows = columns[:, [0, 1, 0, 1]]
    rows[-1] = 8, 9, 0, 1
    coder = quantisers.EntropyCoder(rows[:5000], 10)
    message = coder.encode(rows[5000:])
    np.testing.assert_array_equal(coder.decode(message, 1000), rows[5000:])
    assert 8 * len(message) / 1000 == pytest.approx(6, abs=0.2)


def test_on_demand_messages_reach_what_was_rehearsed_and_cheap_bits_buy_accuracy():
    task = tasks.breast_cancer(0, 100)
    verdicts = task.head(task.train.source, task.train.side).argmax(1)
    rows = task.train._replace(truth=torch.eye(2)[verdicts]).take(torch.arange(483).repeat(10))
    methods = Methods(tasks.Task(rows, rows, task.head), head_steps=30, model_steps=20)
    dear, cheap = methods.on_demand(3.0, [10.0, 0.002])
    for result in dear, cheap:
        assert result.hits.mean() == pytest.approx(result.expected)
    assert dear.expected < cheap.expected - 0.02
    assert 0 < cheap.costs["bits"] - dear.costs["bits"] < 3


def test_each_halving_keeps_the_value_in_its_cell():
    rows, sent = tasks.breast_cancer(0, 1).test, []

    def always_ask(values, _):
        sent.append(values)
        return torch.full([len(values)], 0b0101)

    on_demand.converse(rows, 2.0, always_ask)
    centres, widths = on_demand._cells(sent, 2.0)
    assert widths.unique(dim=0).tolist() == [[0.125, 2, 0.125, 2]]
    assert ((rows.source - centres).abs() <= widths / 2).all()
