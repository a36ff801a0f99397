"""Compiles the sender's kernels without a server. numba otherwise compiles each on first use."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecode.chunk import Chunk
from sidecode.feed.encoder import Encoder
from sidecode.options import Keywords, make_request
from sidecode.polar.binning import Binner
from sidecode.polar.shaping import shape
from sidecode.sender import Sender
from sidecode_core import cosets, shaped
from sidecode_core.binning import blocks, messages
from sidecode_core.race.range_coder import Reader, Writer
from sidecode_core.v1.feed_pb2 import FrameUp
from sidecode_core.v1.lattice_pb2 import Lattice

_DTYPES = (np.float32, np.float64)
_OPTIONS: tuple[Keywords, ...] = (
    {"max_error": 0.01, "front_end": "rounding"},
    {"max_error": 0.01, "front_end": "wavelet"},
    {"rmse": 0.01},
    {"lossless": True},
    {"noise": 0.01},
)
_SYNDROME_SYMBOLS = 1024


def list_sample_transfers() -> Iterator[tuple[NDArray[Any], NDArray[Any], Keywords]]:
    """Yield (source, side, options) of small transfers that cover every target and front end."""
    noise = np.random.default_rng(0).normal(0, 0.02, (2, 130, 130))
    side = noise[0].cumsum(axis=0).cumsum(axis=1)
    source = side + noise[1]
    source[:9, :9] = side[-9:, :9] = np.nan
    for dtype, options in itertools.product(_DTYPES, _OPTIONS):
        yield source.astype(dtype), side.astype(dtype), options | {"device": "cpu"}


def compile_sender_kernels() -> None:
    """Encode the messages of sample transfers, and discard them."""
    for source, _, options in list_sample_transfers():
        for side_names in ([], ["side"]):
            list(Sender(source, make_request(source, side_names, **options)).start())
        if "noise" not in options:
            frame = source[:1]
            chunks = [Chunk(make_request(frame, [], **options), 0, frame)]
            next(Encoder(chunks).encode(chunks, None, 0, FrameUp(), 0), None)
    _answer_sample_requests()


def _answer_sample_requests() -> None:
    """Run the kernels that only a server's reply would reach."""
    indices = cosets.Coset((0,), (1,)).places((_SYNDROME_SYMBOLS,))
    symbols = shape(indices.astype(np.float32), seed=0)
    for dtype in _DTYPES:
        shaped.values_of(Lattice(), np.zeros(1), np.dtype(dtype))
    blocks.gather(indices, indices.view(np.uint32), np.empty_like(indices))

    request = messages.BitWriter()
    request.number(blocks.BLOCK_DEPTHS[0], messages.LENGTH_BITS)
    messages.write_block_request(
        request, messages.BlockRequest(planes={0: messages.Ask(bits=8, probe=8)})
    )
    Binner(symbols).answer(request.finish())

    counts, radices, feedback = np.ones(8, np.int64), np.full((8, 1), 3), Writer()
    feedback.counts(counts, 1)
    feedback.digits(radices - 1, radices)
    reader = Reader(feedback.finish())
    reader.counts(counts.size, 1)
    reader.digits(radices)
