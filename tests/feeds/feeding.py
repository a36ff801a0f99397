"""Feeds to test with, and ways to run them."""

import numpy as np

import sidecode


def drifting(rng, count, row=(12, 14)):
    """Smooth in space and time, so that the frames before say most of each."""
    walk = rng.normal(size=(count, *row))
    for axis in range(walk.ndim):
        walk = walk.cumsum(axis)
    return (280 + walk / 10).astype(np.float32)


def jumping(rng, count, row=(20, 25)):
    """Frames that their past says nothing of, and side data that is close to them."""
    side = rng.normal(size=(count, *row))
    return (side + 0.01 * rng.normal(size=side.shape)).astype(np.float32), side


def fed(frames, side=None, **keywords):
    """What a server ends with, and each frame's report."""
    with sidecode.trial_stream(side, **keywords) as stream:
        reports = [stream.send(frame) for frame in frames]
        return stream.result, reports


def mean_bytes(reports):
    return np.mean([report.uplink_bytes for report in reports])


def worst(frames, result):
    assert (result.shape, result.dtype) == (frames.shape, frames.dtype)
    np.testing.assert_array_equal(np.isnan(frames), np.isnan(result))
    if frames.dtype.kind != "f":
        return (np.maximum(frames, result) - np.minimum(frames, result)).max()
    return np.nanmax(np.abs(frames.astype(np.float64) - result))
