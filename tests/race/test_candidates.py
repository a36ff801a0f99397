import hashlib

import numpy as np
import pytest
from race import oracle
from scipy import special

from sidecode_core.philox import philox
from sidecode_core.race import draws
from sidecode_core.race.candidates import CELL_WIDTHS, Cells, Clues, Independent, Indices, names_of

KEYS = np.random.default_rng(0).integers(0, 2**64, 12, np.uint64)
ROWS = np.arange(len(KEYS))
NOTHING_REFUSED = np.empty((len(KEYS), 0), np.uint64)


@pytest.mark.parametrize(
    ("key", "counter", "words"),
    [  # The known answers that come with the Random123 library.
        (0, (0, 0, 0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        (2**64 - 1, (2**32 - 1,) * 4, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            0x299F31D0_A4093822,
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_philox_gives_the_published_answers(key, counter, words):
    assert philox(*map(np.uint64, (key, counter[0] | counter[1] << 32, *counter[2:]))) == words
    assert tuple(oracle.philox(key, *counter)) == words


def test_every_libm_gives_the_same_quantile_table():
    exact = special.ndtri(draws.QUANTILE_KNOTS) * draws.QUANTILE_ONE
    assert np.abs(exact - draws.QUANTILES).max() < 0.5 - 1e-5  # A thousand times a libm's error.
    digest = hashlib.sha256(draws.QUANTILES.astype("<i8").tobytes()).hexdigest()
    assert digest.startswith("c79033ff0b9469c1")


def test_normal_is_the_quantile_out_to_both_ends():
    lower = np.unique(np.geomspace(1, 2**31, 3000).astype(np.uint64)) - 1
    words = np.concatenate([lower, 2**32 - 1 - lower[::-1]])
    normals = np.array([draws.normal(word) for word in words])
    assert np.abs(normals - special.ndtri((words + 0.5) / 2**32)).max() < 1e-4
    assert np.array_equal(normals, -normals[::-1])


@pytest.mark.parametrize(
    ("block", "size", "bins", "noise"),
    [
        (1, 2**15, 2, 0.1),
        (1, 77, 6, 0.9),
        (2, 50_001, 10, 0.1),
        (5, 2**16, 256, 0.4),
        (8, 9999, 7, 1),
    ],
)
def test_independent_winners_are_the_papers_at_both_ends(block, size, bins, noise):
    source, miss = np.random.default_rng(1).normal(size=(2, len(KEYS), block))
    candidates, deviation = Independent(KEYS, block, noise, 1.0, size), np.hypot(1, noise)
    winners = candidates.race(source)
    residues = winners.coordinates % bins
    means, variances = source + 0.3 * miss, np.full(source.shape, noise**2 + 0.09)
    clues = Clues(winners.arrivals, residues, np.full_like(residues, bins), NOTHING_REFUSED)
    guesses = candidates.guess(ROWS, means, variances, clues)

    everyone = np.arange(size)
    for row, key in enumerate(KEYS):
        sent = oracle.paper_winner(key, everyone, deviation, source[row], noise**2)
        in_bin = everyone[sent % bins :: bins]
        guessed = oracle.paper_winner(key, in_bin, deviation, means[row], variances[row])
        assert (winners.coordinates[row, 0], guesses[row, 0]) == (sent, guessed)
        _, point = oracle.independent_points(key, [sent], block, deviation)
        assert candidates.locate(winners)[row] == pytest.approx(point[0], abs=2e-4)


@pytest.mark.parametrize(("block", "reach"), [(1, 6), (2, 5), (3, 4), (4, 2), (5, 2), (8, 1)])
def test_cell_winners_are_those_of_a_search_of_every_cell(block, reach):
    keys = KEYS[: 12 if block < 5 else 3]
    source = np.random.default_rng(2).uniform(-100, 100, (len(keys), block))
    candidates = Cells(keys, block, 1.5, 100.0)
    winners = candidates.race(source)
    width, half = 1.5 * CELL_WIDTHS[block - 1], candidates.size // 2
    for row, key in enumerate(keys):
        arrival, cell, point = oracle.cell_winner(key, source[row], 1.5, width, half, reach, 24)
        assert (winners.arrivals[row], *winners.coordinates[row]) == (arrival, *cell)
        assert np.array_equal(candidates.locate(winners)[row], point)


@pytest.mark.parametrize("size", [2**31 + 5, 2**32 + 5, 2**40])
def test_the_last_candidate_is_the_same_when_scored_and_when_made_again(size):
    candidates, stride = Independent(KEYS, 5, 0.01, 1.0, size), size // 1000
    last = np.full((len(KEYS), 1), size - 1)
    points = candidates.locate(Indices(ROWS * 0, last))
    _, expected = oracle.independent_points(KEYS[-1], [size - 1], 5, np.hypot(1, 0.01))
    assert points[-1] == pytest.approx(expected[0], abs=2e-4)
    clues = Clues(ROWS * 0, last % stride, np.full_like(last, stride), NOTHING_REFUSED)
    assert np.array_equal(candidates.guess(ROWS, points, np.full(points.shape, 1e-4), clues), last)


def test_cells_past_two_to_the_31_are_found_again():
    candidates = Cells(KEYS, 3, 1.0, 2.0**44)
    source = np.full((len(KEYS), 3), 2.0**44)
    winners = candidates.race(source)
    assert winners.coordinates.min() > 2**43
    assert np.abs(candidates.locate(winners) - source).max() < 5


@pytest.mark.parametrize(
    "candidates", [Cells(KEYS, 2, 1.0, 9.0), Independent(KEYS, 2, 1.0, 9.0, 999)]
)
def test_a_refused_guess_is_not_made_again(candidates):
    residues, density = np.zeros((len(KEYS), candidates.axes), np.int64), np.ones((2, len(KEYS), 2))
    clues = Clues(ROWS * 0, residues, residues + 1, NOTHING_REFUSED)
    first = candidates.guess(ROWS, *density, clues)
    second = candidates.guess(
        ROWS, *density, clues._replace(refused=names_of(first)[:, None].copy())
    )
    assert (first != second).any(axis=1).all()
