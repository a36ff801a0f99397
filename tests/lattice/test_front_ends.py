import hashlib

import numpy as np
import pytest

from sidecode import frontends
from sidecode.chunk import Chunk
from sidecode.options import make_request
from sidecode_core.lattice import project, reconstruct, wavelet
from sidecode_core.lattice.bands import bands
from sidecode_core.v1.lattice_pb2 import FrontEnd, Lattice

LAYOUTS = [((2,), [1], 0), ((37,), [6], 0), ((16, 21), [2, 4], 0), ((9, 3, 20, 7), [3, 0, 2, 1], 1)]


def quantised(values, front_end=FrontEnd.ROUNDING, **keywords):
    return frontends.quantise(Chunk(make_request(values, [], **keywords), 0, values), front_end)


def hills(*shape):
    return np.random.default_rng(1).normal(size=shape).cumsum(0).cumsum(-1)


def plain_inverse(field, levels):
    """As docs/protocol-lattice.md has it."""
    for level in range(max(levels), 0, -1):
        low = field[tuple(slice(None, None, 1 << min(count, level - 1)) for count in levels)]
        for axis in reversed([axis for axis, count in enumerate(levels) if count >= level]):
            x = np.moveaxis(low, axis, 0)
            x[0::2] *= np.float32(0.86986446)
            x[1::2] *= np.float32(1.1496044)
            for first, weight in (0, 0.44350687), (1, 0.8829111), (0, -0.05298012), (1, -1.5861343):
                mirrored = np.concatenate([x[1:2], x, x[-2:-1]])
                x[first::2] -= np.float32(weight) * (mirrored[:-2] + mirrored[2:])[first::2]


@pytest.mark.parametrize(("shape", "levels", "alone"), LAYOUTS)
def test_the_wavelet_is_as_specified_and_inverts(shape, levels, alone):
    lattice = Lattice(front_end=FrontEnd.WAVELET, levels=levels, alone=alone)
    source = np.random.default_rng(2).normal(size=shape).astype("f4")
    field = project(lattice, source)
    expected = field.copy()
    for group in reversed(wavelet.groups(lattice)):
        plain_inverse(expected, group)
    wavelet.inverse(field, lattice)
    assert field.tobytes() == expected.tobytes()
    assert np.abs(field - source).max() < 1e-5


@pytest.mark.parametrize(("shape", "levels", "alone"), LAYOUTS)
def test_the_bands_cover_the_chunk_once(shape, levels, alone):
    visits = np.zeros(shape, int)
    for band in bands(Lattice(levels=levels, alone=alone)):
        assert visits[band.box].size
        visits[band.box] += 1
    assert (visits == 1).all()


def test_the_wavelet_keeps_energy_and_ignores_cubics():
    lattice = Lattice(front_end=FrontEnd.WAVELET, levels=[4, 4])
    noise = np.random.default_rng(3).normal(size=(200, 200))
    assert project(lattice, noise).std() == pytest.approx(1, rel=0.05)
    cubic = np.linspace(-1, 1, 200)[:, None] ** 3 * np.ones(200)
    assert np.abs(project(lattice, cubic)[9:-9:2]).max() < 1e-5


def test_reconstruction_is_frozen():
    integers = (np.arange(30 * 41 * 50, dtype=np.int64) ** 2 % 1009 - 504).astype(np.int32)
    lattice = Lattice(front_end=FrontEnd.WAVELET, step=0.1, origin=-7, levels=[3, 4, 5], alone=1)
    values = reconstruct(lattice, integers.reshape(30, 41, 50), np.dtype("f8"), None)
    assert hashlib.sha256(values.tobytes()).hexdigest()[:16] == "1d3d6bc2d5304291"


@pytest.mark.parametrize(
    "target", [{"max_error": 0.2}, {"max_error": 1e-9}, {"rmse": 0.2}, {"lossless": True}], ids=str
)
def test_a_side_equal_to_the_source_projects_onto_its_integers(target):
    values = hills(50, 60)
    values[values > 20] = np.nan
    lattice, integers, _ = quantised(values, **target)
    located = project(lattice, values)
    assert np.abs(integers).max() < 2**23
    assert (np.isnan(located) == np.isnan(values)).all()
    assert not integers[np.isnan(values)].any()
    assert np.nanquantile(np.abs(located - integers), 0.99) <= 0.5


def test_a_side_with_the_same_gaps_is_inpainted_as_the_source_is():
    values = hills(50, 60)
    values[values > 20] = np.nan
    lattice, integers, _ = quantised(values, FrontEnd.WAVELET, max_error=0.5)
    assert lattice.front_end == FrontEnd.WAVELET
    assert np.abs(project(lattice, values) - integers).max() < 0.6


@pytest.mark.parametrize(
    ("values", "target", "step"),
    [
        (hills(50, 60).astype("i4"), {"max_error": 2.9}, 5),
        (hills(50, 60).astype("i4") * 10, {"lossless": True}, 10),
        (hills(50, 60).round().astype("f4"), {"max_error": 1.07}, 3),
        (hills(50, 60).round(1).astype("f4"), {"max_error": 0.001}, 0.1),
        (hills(50, 60).round(2), {"lossless": True}, 0.01),
        ((hills(50, 60) * 4 + 999).round() / 4, {"rmse": 0.001}, 0.25),
    ],
)
def test_the_grid_that_values_lie_on_widens_the_step(values, target, step):
    lattice = quantised(values, **target).lattice
    assert (lattice.step or 1) / 10**lattice.decimals == step
    assert lattice.ByteSize() < 40


def test_a_plateau_on_a_coarse_grid_does_not_set_the_step():
    values = np.where(np.arange(3000) < 2800, 1024, hills(50, 60).ravel()).astype("f4")
    assert quantised(values, max_error=0.1).lattice.step < 0.2
    assert quantised(values, lossless=True).lattice.patches.count < 20


def test_a_few_far_values_do_not_cost_the_rest_their_low_bits():
    values = hills(50, 60)
    values[::5, 7] = np.linspace(1e12, 2e12, 10)  # Too many to be taken for sentinels.
    lattice = quantised(values, max_error=0.01).lattice
    assert (lattice.shift, lattice.patches.count) == (0, 10)


@pytest.mark.parametrize("bits", [24, 40, 61, 62, 63, 64, 70])
def test_a_grid_of_any_fineness_fits_the_integers(bits):
    values = np.random.default_rng(5).choice([-1, 1], 500) * np.linspace(0.9, 1, 500) * 2.0**bits
    _, integers, result = quantised(values, rmse=1.0)
    assert np.abs(integers).max() < 2**23
    assert np.sqrt(np.mean((result - values) ** 2)) <= 1


def test_float32_held_as_float64_sends_no_more_low_bits():
    values = hills(50, 60).astype("f4")
    narrow, wide = (
        quantised(each, lossless=True).lattice for each in (values, values.astype("f8"))
    )
    assert len(wide.low_bits) == len(narrow.low_bits) > 0


def test_the_wavelet_suits_itself_to_the_axes():
    rng = np.random.default_rng(4)
    unrelated_rows = rng.normal(size=(40, 500)).cumsum(1) * np.logspace(0, 2, 40)[:, None]
    rows, columns = quantised(unrelated_rows, FrontEnd.WAVELET, max_error=1).lattice.levels
    assert rows == 0 < columns
    fixed_pattern = 9 * hills(30, 40) + rng.normal(0, 0.1, (50, 30, 40))
    lattice = quantised(fixed_pattern, FrontEnd.WAVELET, max_error=1).lattice
    assert lattice.alone & 1
    assert lattice.levels[0]
