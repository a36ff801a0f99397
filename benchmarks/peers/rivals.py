"""The peers' bytes and times at an absolute error bound.

The best peer's output is decompressed and checked against the bound.
"""

import io
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import bz3
import imagecodecs
import numpy as np
import soundfile
import zfpy
import zstandard
from numpy.typing import NDArray
from pcodec import ChunkConfig, standalone

from benchmarks.peers.arrays import filled
from sidecode_cli import peers
from sidecode_cli.peers import Compressed, FloatArray, Int32Array, Quantized

_PCODEC_LEVEL, _ZSTD_LEVEL = 10, 15
_BZIP3_BLOCK_BYTES = 1 << 21
_BZIP3_ESCAPE = 255
_BZIP3_RANKED_COUNT = 6  # Of the difference schemes, by order-0 entropy.
_JPEG_LS_MAX_SIDE = 65_535


class Cost(NamedTuple):
    compressed: Compressed
    seconds: float  # CPU time to compress, with any search for the best layout.


def compress_losslessly(values: NDArray[Any]) -> bytes:
    config = ChunkConfig(compression_level=_PCODEC_LEVEL, enable_8_bit=True)
    return bytes(standalone.simple_compress(values.ravel(), config))


def _compress_zfp(values: FloatArray, bound: float) -> Compressed:
    data = zfpy.compress_numpy(np.ascontiguousarray(values, np.float32), tolerance=bound)
    return Compressed(len(data), lambda: zfpy.decompress_numpy(data))


def _compress_pcodec(values: FloatArray, bound: float) -> Compressed:
    quantized = Quantized.from_values(values, bound)
    data = compress_losslessly(quantized.indices)
    return quantized.as_result(data, lambda: standalone.simple_decompress(data))


def _compress_zstd(values: FloatArray, bound: float) -> Compressed:
    """The differences of the indices, with their bytes in planes."""
    quantized = Quantized.from_values(values, bound)
    differences = np.diff(quantized.indices.ravel(), prepend=np.int32(0))
    data = zstandard.compress(differences.view(np.uint8).reshape(-1, 4).tobytes("F"), _ZSTD_LEVEL)

    def decode_indices() -> NDArray[Any]:
        planes = np.frombuffer(zstandard.decompress(data), np.uint8).reshape(4, -1)
        return planes.T.copy().view(np.int32).cumsum()

    return quantized.as_result(data, decode_indices)


def _compress_jpeg_ls(values: FloatArray, bound: float) -> Compressed:
    quantized, results = Quantized.from_values(values, bound), []
    for image in peers.list_images(quantized.indices):
        if max(image.pixels.shape) <= _JPEG_LS_MAX_SIDE:
            options: Any = {"bitspersample": max(int(image.pixels.max()).bit_length(), 2)}
            data = bytes(imagecodecs.jpegls_encode(image.pixels, spiff=False, **options))
            results.append((data, image))
    data, image = min(results, key=lambda pair: len(pair[0]))
    return quantized.as_result(data, lambda: image.restore(imagecodecs.jpegls_decode(data)))


def _compress_flac(values: FloatArray, bound: float) -> Compressed:
    """At the highest level, along the last axis."""
    quantized, file = Quantized.from_values(values, bound), io.BytesIO()
    samples = quantized.indices.ravel().astype(np.int16)
    soundfile.write(file, samples, 44_100, "PCM_16", format="FLAC", compression_level=1.0)
    data = file.getvalue()
    return quantized.as_result(data, lambda: soundfile.read(io.BytesIO(data), dtype="int16")[0])


def _compress_bzip3(values: FloatArray, bound: float) -> Compressed:
    """Zigzag-coded differences, a byte each, with the large ones as 16-bit words at the end."""
    quantized = Quantized.from_values(values, bound)
    volume = peers.merge_leading_axes(quantized.indices)
    schemes = sorted(
        _list_difference_schemes(volume.ndim),
        key=lambda scheme: _estimate_entropy(_take_differences(volume, scheme[1])),
    )
    results = []
    for rank, (inner_axis, axes) in enumerate(schemes):
        if (
            rank < _BZIP3_RANKED_COUNT or len(axes) <= 1
        ):  # Entropy misses what bzip3 finds in those.
            symbols = np.moveaxis(_take_differences(volume, axes), inner_axis, -1).ravel()
            if axes:
                symbols = 2 * np.abs(symbols) - (symbols < 0)
            escaped = symbols[symbols >= _BZIP3_ESCAPE].astype("<u2").tobytes()
            plain = symbols.clip(max=_BZIP3_ESCAPE).astype(np.uint8).tobytes() + escaped
            results.append((bz3.compress(plain, _BZIP3_BLOCK_BYTES), inner_axis, axes))
    data, inner_axis, axes = min(results, key=lambda result: len(result[0]))

    def decode_indices() -> NDArray[Any]:
        plain = bz3.decompress(data)
        symbols = np.frombuffer(plain, np.uint8, volume.size).astype(np.int64)
        symbols[symbols == _BZIP3_ESCAPE] = np.frombuffer(plain[volume.size :], "<u2")
        if axes:
            symbols = np.where(symbols % 2, -(symbols + 1) // 2, symbols // 2)
        indices = np.empty(volume.shape, np.int64)
        np.moveaxis(indices, inner_axis, -1).flat = symbols
        for axis in axes:
            indices = indices.cumsum(axis)
        return indices

    return quantized.as_result(data, decode_indices)


def _list_difference_schemes(axis_count: int) -> list[tuple[int, list[int]]]:
    """Return (innermost axis, axes to difference): the innermost up to twice, the others once."""
    return [
        (inner_axis, [axis for axis, order in enumerate(orders) for _ in range(order)])
        for inner_axis in range(axis_count)
        for orders in itertools.product(
            *(range(2 + (it == inner_axis)) for it in range(axis_count))
        )
    ]


def _take_differences(volume: Int32Array, axes: Sequence[int]) -> Int32Array:
    for axis in axes:
        volume = np.diff(volume, axis=axis, prepend=np.int32(0))
    return volume


def _estimate_entropy(symbols: Int32Array) -> float:
    probabilities = np.unique_counts(symbols).counts / symbols.size
    return float(-probabilities @ np.log2(probabilities))


_PEERS: dict[str, Callable[[FloatArray, float], Compressed]] = {
    "SZ3": peers.compress_sz3,
    "ZFP": _compress_zfp,
    "SPERR": peers.compress_sperr,
    "pcodec": _compress_pcodec,
    "zstd": _compress_zstd,
    "JPEG XL": peers.compress_jpeg_xl,
    "JPEG-LS": _compress_jpeg_ls,
    "bzip3": _compress_bzip3,
    "FLAC": _compress_flac,
}
_AXIS_COUNTS = {"SZ3": range(1, 5), "ZFP": range(1, 5), "SPERR": range(2, 9)}  # Others take any.


def measure_peers(
    values: FloatArray, bound: float, names: Sequence[str] = tuple(_PEERS), repeats: int = 1
) -> dict[str, Cost]:
    """Return the cost of each peer that takes `values.ndim` axes, with its shortest time."""
    costs = {}
    for name in names:
        if name not in _AXIS_COUNTS or values.ndim in _AXIS_COUNTS[name]:
            seconds = math.inf
            for _ in range(repeats):
                start_time = time.process_time()
                compressed = _PEERS[name](values, bound)
                seconds = min(seconds, time.process_time() - start_time)
            costs[name] = Cost(compressed, seconds)
    return costs


def find_best_peer(values: FloatArray, bound: float) -> tuple[str, dict[str, Cost]]:
    """Return the name of the peer with the fewest bytes, and the costs of all the peers."""
    costs = measure_peers(values, bound)
    name = min(costs, key=lambda name: costs[name].compressed.byte_count)
    error = np.abs(costs[name].compressed.decompress() - values).max()
    # The floating-point peers take float32, and so may err by its rounding of the input too.
    if error > bound + np.spacing(np.float32(np.abs(values).max())):
        raise SystemExit(f"{name} has an error of {error}, over the bound of {bound}")
    return name, costs


def count_best_bytes(values: FloatArray, bound: float) -> int:
    name, costs = find_best_peer(values, bound)
    return costs[name].compressed.byte_count


def count_residual_bytes(source: NDArray[Any], sides: Sequence[NDArray[Any]], bound: float) -> int:
    """Return the fewest bytes for a sender that subtracts the first side, or their best fit."""
    values, side_values = filled(source), [filled(side) for side in sides]
    columns = np.column_stack([np.ones(values.size), *(side.ravel() for side in side_values)])
    weights, *_ = np.linalg.lstsq(columns, values.ravel())
    predictions = [(columns @ weights).reshape(values.shape), *side_values[:1]]
    return min(count_best_bytes(values - prediction, bound) for prediction in predictions)


def describe_costs(costs: dict[str, Cost]) -> dict[str, dict[str, float]]:
    return {
        name: {"bytes": compressed.byte_count, "seconds": seconds}
        for name, (compressed, seconds) in costs.items()
    }
