"""The benchmarks' peers decompress to within their bound, in every layout that they search."""

import numpy as np
import pytest

from benchmarks.peers import rivals
from sidecode_cli import peers

SHAPES = [(700,), (3, 300), (20, 30), (6, 7, 8), (9, 10, 3), (2, 3, 8, 9)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_peer_meets_the_bound(shape):
    values = np.random.default_rng(0).normal(size=shape).cumsum(axis=-1).astype(np.float32)
    costs = rivals.measure_peers(values, 0.01)
    assert {"SZ3", "JPEG XL", "JPEG-LS", "bzip3", "FLAC"} <= costs.keys()
    for name, (compressed, _) in costs.items():
        assert np.abs(compressed.decompress() - values).max() <= 0.01, name


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_image_layout_restores_the_indices(shape):
    indices = np.random.default_rng(0).integers(1000, size=shape, dtype=np.int32)
    images = list(peers.list_images(indices))
    assert images
    for image in images:
        np.testing.assert_array_equal(image.restore(image.pixels).reshape(shape), indices)
