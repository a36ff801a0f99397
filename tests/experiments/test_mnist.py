"""The MNIST experiment, tiny, on made-up strokes."""

import itertools
import json

import numpy as np
import pytest
import torch

from experiments.__main__ import main
from experiments.mnist.codebook import scatter
from experiments.mnist.digits import Digits, hold_back
from experiments.mnist.polar import DigitOdds
from experiments.mnist.trellis import Trellis


def strokes(count):
    """Bright bars at random angles through the middle."""
    angles = np.random.default_rng(count).uniform(0, np.pi, (count, 1, 1))
    rows, columns = np.mgrid[-14:14, -14:14]
    return (255 * (np.abs(rows * np.cos(angles) + columns * np.sin(angles)) < 3)).astype(np.uint8)


def test_the_sender_has_nothing_of_the_side_quadrant():
    images = torch.zeros(1, 28, 28)
    images[:, 14:, :14] = 1
    digits = Digits.of(images)
    assert digits.sides.all()
    assert not digits.sources.any()
    assert torch.equal(digits.images(), images)
    assert digits.errors(digits.sources + 1) == 0.75


def test_held_back_images_are_not_learnt():
    learnt, held = hold_back(torch.arange(120))
    assert len(held) == 10
    assert sorted(learnt.tolist() + held.tolist()) == list(range(120))


@pytest.mark.parametrize(("bits", "images"), [(1, 9), (2, 5), (3, 3)])
def test_no_path_is_cheaper_than_the_one_found(bits, images):
    trellis = Trellis(bits, memory=4)
    costs = torch.rand(images, 4 << bits, generator=torch.Generator().manual_seed(0))

    def total(path):
        return costs.gather(1, trellis.colours(path)[:, None]).sum()

    paths = torch.tensor(list(itertools.product(range(1 << bits), repeat=images)))
    assert total(trellis.cheapest(costs)) == min(map(total, paths))


def test_near_items_get_different_labels():
    clusters = torch.arange(16) % 4
    labels = scatter((clusters[:, None] == clusters).float(), bits=2)
    assert all(sorted(labels[clusters == each].tolist()) == [0, 1, 2, 3] for each in range(4))


def test_two_digits_are_as_likely_as_their_label():
    odds = torch.linspace(0, 3, 64).softmax(0)
    label, low, high = 29, 5, 3
    rows = torch.cat([torch.tensor([[0, 0, 0, 0], [low, 0, 1, 0]]), odds.expand(2, -1)], 1)
    first, second = DigitOdds()(rows).view(2, 2, 8, 3)[..., 0].softmax(2)
    assert torch.isclose(first[0, low] * second[1, high], odds[label], rtol=1e-4)


def test_every_method_learns_and_sends(tmp_path):
    x_train, x_test = strokes(200), strokes(100)
    np.savez(tmp_path / "mnist.npz", x_train=x_train, y_train=[], x_test=x_test, y_test=[])
    main(["mnist", "--small", "--out", str(tmp_path), "--data", str(tmp_path)])
    rows = json.loads((tmp_path / "mnist.json").read_text())["results"]["rows"]
    assert [row["method"] for row in rows] == ["paper", "race", "entropy coder", "polar"]
    guessing_the_mean = Digits.of(torch.tensor(x_test) / 127.5 - 1).sources.var(0).sum() / 784
    assert all(row["bits"] > 0 and row["mse"][0] < 0.9 * guessing_the_mean for row in rows)
    assert rows[0]["mse"] == rows[1]["mse"]  # Both end with the sender's winners.
    assert (tmp_path / "mnist.png").stat().st_size
