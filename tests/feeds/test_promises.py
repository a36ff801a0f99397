"""Every promise holds frame by frame, however the frames change as they come."""

import numpy as np
import pytest
from feeds.feeding import drifting, fed, jumping, mean_bytes, worst

import sidecode
from sidecode_core import limits
from sidecode_core.feed import frames as format_of_frames
from sidecode_core.header import DTYPES


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_every_dtype_meets_every_target(rng, dtype):
    frames, side = jumping(rng, 5)
    frames = (60 + 12 * frames).astype(dtype)
    result, reports = fed(frames, side, max_error=1)
    assert worst(frames, result) <= 1
    assert reports[-1].codec == "polar"
    assert fed(frames, side, lossless=True)[0].tobytes() == frames.tobytes()
    errors = fed(frames, side, rmse=1.5)[0].astype(float) - frames
    assert np.sqrt((errors**2).mean(axis=(1, 2))).max() <= 1.5


@pytest.mark.parametrize(("row", "least"), [((), 0.4), ((3,), 0.5), ((30, 40), 0.9)])
def test_an_rmse_holds_for_each_frame_and_is_measured(rng, row, least):
    frames = drifting(rng, 25, row).astype(np.float64)
    frames[0], frames[1] = frames.min(), frames.max()  # A new extreme would be exact.
    result, reports = fed(frames, rmse=0.01)
    errors = np.sqrt(((result - frames) ** 2).reshape(25, -1).mean(axis=1))
    assert errors.max() <= 0.01
    assert errors[2:].mean() > least * 0.01
    np.testing.assert_allclose([report.distortion for report in reports], errors, rtol=1e-5)


def test_each_frame_has_noise_of_its_own_even_under_one_seed():
    frames = np.zeros((3, 1500))
    result, reports = fed(frames, noise=0.5, seed=1)
    assert {report.codec for report in reports} == {"race"}
    np.testing.assert_allclose(result.std(axis=1), 0.5, rtol=0.08)
    assert np.abs(np.triu(np.corrcoef(result), 1)).max() < 0.1


def test_a_share_is_of_each_frames_own_range(rng):
    frames = rng.normal(size=(6, 50)) * np.array([1, 1.05, 0.5, 0, 100, 1e-3])[:, None]
    result, _ = fed(frames, max_error="1%")
    assert (np.abs(result - frames).max(axis=1) <= 0.01 * np.ptp(frames, axis=1)).all()


@pytest.mark.parametrize("binned", [False, True])
def test_gaps_come_back_in_place_as_they_move(rng, binned):
    frames, side = jumping(rng, 12)
    frames[rng.random(frames.shape) < 0.05] = side[rng.random(side.shape) < 0.01] = np.nan
    frames[0], frames[7], side[9] = np.nan, np.nan, np.nan
    frames[5, 2, 3:6] = np.inf, -np.inf, -9999
    result, reports = fed(frames, side if binned else None, max_error=0.01, fill=-9999)
    gaps = ~np.isfinite(frames) | (frames == -9999)
    assert result[gaps].tobytes() == frames[gaps].tobytes()
    assert worst(frames[~gaps], result[~gaps]) <= 0.01
    assert binned == any(report.codec == "polar" for report in reports)


def test_a_mask_that_stays_is_sent_once(rng):
    frames = drifting(rng, 6)
    frames[-1] = frames[:-1].mean(axis=0)  # A new extreme would be sent as well.
    sea = np.where(rng.random(frames.shape[1:]) < 0.5, np.float32(1e20), frames)
    result, reports = fed(sea, max_error=1e3)
    assert (result == 1e20).tolist() == (sea == 1e20).tolist()
    assert reports[-1].detected_fills == (np.float32(1e20),)
    assert reports[-1].uplink_bytes < 30


@pytest.mark.parametrize("keywords", [{"max_error": 0.01}, {"rmse": 0.01}, {"lossless": True}])
def test_values_may_leap_to_any_size(rng, keywords):
    sizes = np.array([0, 1, 1, 1e6, 1e6, 1e300, 1e-300, 5e-324, -0.0, 1, 1])[:, None]
    frames = (2 + rng.random((len(sizes), 300))) * sizes
    result, reports = fed(frames, frames * 0.999, **keywords)
    assert worst(frames, result) <= keywords.get("max_error", 0.01 * 3**0.5)
    assert result.tobytes() == frames.tobytes() or "lossless" not in keywords
    assert max(report.wire_bytes for report in reports) < 2 * frames[0].nbytes
    assert mean_bytes(reports) < frames[0].nbytes


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_integers_do_not_wrap_around(rng, dtype):
    span = np.iinfo(dtype)
    frames = rng.choice(np.array([span.min, span.min + 1, 3, span.max], dtype), (6, 20))
    assert worst(frames, fed(frames, max_error=2)[0]) <= 2


def test_a_first_frame_that_misleads_does_not_fix_the_grid(rng):
    frames = drifting(rng, 20).astype(np.float64)
    _, plain = fed(frames, max_error=0.01)
    frames[0] = 1e9
    result, misled = fed(frames, max_error=0.01)
    assert worst(frames, result) <= 0.01
    assert mean_bytes(misled[10:]) < 1.25 * mean_bytes(plain[10:])


@pytest.mark.parametrize("row", [(), (1,), (0,), (2, 0), (7,), (1, 9), (3, 1, 5), (2,) * 7])
def test_frames_and_batches_of_any_shape_mix(rng, row):
    frames = rng.normal(size=(30, *row)).astype(">f4")
    with sidecode.trial_stream(frames, lossless=True) as stream:
        for count in (1, 3, 1, 17, 2, 2, 4):
            stream.extend(np.asfortranarray(frames[stream.stored :][:count]))
        stream.send(frames[0], at=0)
        assert stream.stored == 31
        np.testing.assert_array_equal(stream.result, frames[[*range(30), 0]])


def test_large_and_small_frames_take_turns(rng, monkeypatch):
    monkeypatch.setattr(format_of_frames, "MOST_VALUES", 2000)
    monkeypatch.setattr(limits, "CHUNK_VALUES", 2048)
    monkeypatch.setattr(limits, "PART_BYTES", 1500)
    monkeypatch.setattr("sidecode_server.feed.spool._MOST_BYTES_IN_MEMORY", 20_000)
    frames = rng.normal(size=(28, 20, 25)).astype(np.float32)
    with sidecode.trial_stream(max_error=0.001) as stream:
        for count in (2, 8, 1, 1, 15, 1):
            stream.extend(frames[stream.stored :][:count])
        assert worst(frames, stream.result) <= 0.001


@pytest.mark.parametrize("option", ["name", "replace", "transfer_id", "rows"])
def test_options_that_mean_nothing_for_a_feed_are_refused(option):
    with pytest.raises(sidecode.InputError, match=f"takes no {option}"):
        sidecode.trial_stream(lossless=True, **{option: True})


def test_a_bad_frame_is_refused_and_the_feed_goes_on(rng):
    frames = drifting(rng, 4)
    with pytest.raises(sidecode.InputError, match="exactly one target"):
        sidecode.trial_stream()
    with sidecode.trial_stream(max_error=0.01) as stream:
        stream.extend(frames[:2])
        for batch, cause in [
            (frames[2:3, :5], "its shape"),
            (frames[2:3].astype(float), "its dtype"),
            (frames[:0], "no rows"),
            (1.5, "no rows"),
            (["text"], "not supported"),
        ]:
            with pytest.raises(sidecode.InputError, match=cause):
                stream.extend(batch)
        for at in (-1, 1.5, True, "noon", np.datetime64("NaT", "s")):
            with pytest.raises(sidecode.InputError, match=r"^at"):
                stream.send(frames[2], at=at)
        stream.extend(frames[2:])
        assert worst(frames, stream.result) <= 0.01
    with pytest.raises(sidecode.InputError, match="closed"):
        stream.send(frames[0])
