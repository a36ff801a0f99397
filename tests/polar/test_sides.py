"""What side data is worth: found wherever it hides, and harmless where it is worth nothing."""

import numpy as np
import pytest
from polar.ends import BOUND, rough_pair, send, smooth

SHAPE = (100, 120)


def share(source, sides, **keywords):
    """Of the bytes that the source needs alone."""
    alone = send(source, [], **keywords | {"codec": "direct"})
    return send(source, sides, **keywords).uplink_bytes / alone.uplink_bytes


@pytest.mark.parametrize("front_end", ["rounding", "wavelet"])
def test_either_front_end_comes_near_the_conditional_entropy(either_effort, front_end):
    source, side = rough_pair((200, 200))
    report = send(source, [side], front_end=front_end)
    assert (report.codec, report.front_end) == ("polar", front_end)
    entropy = np.log2(np.sqrt(2 * np.pi * np.e * (0.05**2 + BOUND**2 / 3)) / (2 * BOUND))
    allowed = 0.8 if front_end == "rounding" else 1.5  # The wavelet's outliers go unbinned.
    assert 0 < 8 * report.wire_bytes / source.size - entropy < allowed
    assert report.downlink_bytes < 0.1 * report.uplink_bytes + 1000


@pytest.mark.parametrize("shape", [(10_000,), (100, 100), (21, 21, 22), (4000,)], ids=str)
def test_a_small_array_does_not_spend_its_saving_on_messages(shape):
    source, side = rough_pair(shape)
    report = send(source, [side])
    assert report.round_trips <= 13
    assert 8 * report.wire_bytes < 3.25 * source.size + 5000  # It needs 2.4 bits a value.


def test_a_smooth_field_at_a_low_rate_takes_the_wavelet_and_noise_takes_rounding():
    field = smooth((256, 256), width=0.04)
    report = send(field, [field + 0.2 * smooth(field.shape, 1, 0.04)], max_error=0.1)
    assert (report.codec, report.front_end) == ("polar", "wavelet")
    assert report.uplink_bytes < 0.8 * send(field, [], max_error=0.1).uplink_bytes
    source, side = rough_pair(SHAPE)
    assert send(source, [side]).front_end == "rounding"


@pytest.mark.parametrize("target", [{"max_error": BOUND}, {"rmse": BOUND}, {"lossless": True}])
def test_a_useless_side_costs_no_more_than_a_pilot(target):
    source = rough_pair(SHAPE)[0] + 9 * smooth(SHAPE)
    alone = send(source, [], **target)
    assert (alone.codec, alone.round_trips) == ("direct", 1)
    others = [rough_pair(SHAPE, seed)[0] for seed in range(1, 9)]
    constant, absent = np.full(SHAPE, 7), np.full(SHAPE, np.nan)
    for sides in (others[:1], others, [constant], [absent], [constant, absent]):
        report = send(source, sides, **target)
        assert (report.codec, report.round_trips) == ("direct", 2)
        assert report.uplink_bytes < 1.02 * alone.uplink_bytes + 10 * len(sides)


def test_a_side_that_turns_wrong_half_way_helps_until_then():
    source, side = rough_pair((20_000,))
    side[10_000:] = rough_pair((10_000,), seed=1)[0]
    assert share(source, [side], codec="polar") < 0.85


def test_the_sides_that_matter_are_found_among_many(either_effort):
    sides = [rough_pair(SHAPE, seed)[0] for seed in range(32)]
    source = sides[5] - 2 * sides[30] + 0.05 * rough_pair(SHAPE, 32)[0]
    assert share(source, sides) < 0.45


def test_units_signs_and_dtypes_of_a_side_make_no_difference(fast):
    source, side = rough_pair(SHAPE)
    usual, wide = send(source, [side]).uplink_bytes, side.astype(float)
    for other in (
        -1.8 * side + 32,
        wide + 1e9,
        wide * 1e300,
        wide * 1e-200,
        side * 1e-36,
        side.astype(">f2"),
        (side * -5000).astype("i2"),
        (wide * 1e6 + 2.0**63).astype("u8"),
    ):
        assert send(source, [other]).uplink_bytes < 1.03 * usual, other.dtype


@pytest.mark.parametrize(
    ("shape", "lag"),
    [((12_000,), (1,)), ((12_000,), (-300,)), (SHAPE, (3, -5)), (SHAPE, (0, 30))],
)
def test_a_lag_is_found(shape, lag):
    source, side = rough_pair(shape)
    wrapped = 1 - np.prod(1 - np.abs(lag) / shape)  # What rolls round the edge is not used.
    assert share(source, [np.roll(side, lag, range(len(shape)))]) < 0.55 + wrapped


def test_a_filter_is_found():
    filtered, side = rough_pair((12_000,))
    assert share(np.convolve(filtered, [0.4, -0.6, 1, 0.5, 0.3], "same"), [side]) < 0.5
    filtered, side = rough_pair(SHAPE)
    source = filtered + 0.6 * np.roll(filtered, 1, 0) - 0.5 * np.roll(filtered, -1, 1)
    assert share(source, [side]) < 0.55


def test_lossless_gains_from_a_side(either_effort):
    source, side = rough_pair(SHAPE)
    assert share((source * 100).astype("i2"), [side], lossless=True) < 0.61
    assert share(np.round(source.astype(float), 2), [side], lossless=True) < 0.63
    assert share(source + 1000, [side], lossless=True) < 0.8


def test_a_plateau_is_predicted_as_well_as_the_rest(either_effort):
    values, noise = rough_pair((40_000,))[0], rough_pair((40_000,), seed=1)[0]
    events = np.where(np.random.default_rng(2).random(values.size) < 0.05, 5 * values, 0)
    assert share(events, [events + 0.05 * noise], codec="polar") < 0.85


def test_a_lossless_grid_that_misses_most_values_is_not_binned():
    field = smooth((256, 256), width=0.03) + 0.2 * smooth((256, 256), 1, 0.2)
    rain, forecast = (np.maximum(each - 0.8, 0) ** 2 for each in (field, 0.9 * field + 0.1))
    assert share(rain, [forecast], lossless=True) < 1.02


def predictable(kind):
    """Arrays of which the direct coder sees more than a model of neighbours can."""
    random = np.random.default_rng(3)
    if kind == "odd levels":
        return random.choice([3, 77, 1000, -50_000, 123_456], 30_000).astype("i4")
    if kind == "repeats":
        return np.tile(random.normal(size=5000), 6).astype("f4")
    return np.sin(np.arange(30_000) ** 2 / 2e5).astype("f4")


@pytest.mark.parametrize("kind", ["odd levels", "repeats", "a chirp"])
def test_a_rough_side_does_not_displace_a_direct_coder_that_is_far_ahead(kind):
    source = predictable(kind)
    side = source + 0.3 * source.std() * rough_pair(source.shape)[0]
    assert share(source, [side], lossless=True) < 1.03


def test_an_exact_side_does():
    source = predictable("odd levels")
    assert share(source, [source], lossless=True) < 0.2


@pytest.mark.parametrize("shape", [(4,) * 8, (8,) * 5, (8, 70, 70)])
def test_the_downlink_stays_short_with_many_axes(shape):
    source = smooth(shape, width=0.3)
    report = send(source, [source + 0.002 * rough_pair(shape)[0]], rmse=0.1)
    assert report.codec == "polar"
    assert report.downlink_bytes < 0.1 * report.uplink_bytes + 1000
