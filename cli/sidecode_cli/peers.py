"""The compressors that a user would pick instead, at an absolute error bound.

Each peer takes a floating-point array without missing values, and returns its compressed size and
a function that decompresses the result. A library is imported only when its peer is called.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type Int32Array = NDArray[np.int32]

_SERIES_IMAGE_WIDTH = 256
_MIN_IMAGE_SIDE = 5  # A shorter axis holds variables or channels, and is not differenced.
_RANKING_EFFORT = 3
# Each JPEG XL effort, with the number of the best layouts so far that it encodes.
_REFINING_EFFORTS = ((7, 4), (9, 2))


class Compressed(NamedTuple):
    byte_count: int
    decompress: Callable[[], FloatArray]


def compress_sz3(values: FloatArray, bound: float) -> Compressed:
    import pysz

    config = pysz.szConfig()
    config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, bound
    data, _ratio = pysz.sz.compress(np.ascontiguousarray(values, np.float32), config)
    return Compressed(len(data), lambda: pysz.sz.decompress(data, np.float32, values.shape)[0])


def compress_sperr(values: FloatArray, bound: float) -> Compressed:
    """`values` has at least two axes."""
    import imagecodecs

    volume = np.ascontiguousarray(merge_leading_axes(values), np.float32)
    data = imagecodecs.sperr_encode(volume, level=bound, mode="pwe")
    return Compressed(len(data), lambda: imagecodecs.sperr_decode(data).reshape(values.shape))


def compress_jpeg_xl(values: FloatArray, bound: float) -> Compressed:
    """Uniform quantization, then lossless JPEG XL on the image layout that compresses best."""
    import imagecodecs

    def encode_images(images: list[Image], effort: int) -> list[tuple[bytes, Image]]:
        options: Any = {"lossless": True, "effort": effort, "numthreads": 1}
        encoded = [(bytes(imagecodecs.jpegxl_encode(it.pixels, **options)), it) for it in images]
        return sorted(encoded, key=lambda pair: len(pair[0]))

    quantized = Quantized.from_values(values, bound)
    images = list(list_images(quantized.indices))
    ranked = encode_images([it for it in images if it.pixels.ndim == 2], _RANKING_EFFORT)
    # The colour transforms, which only the higher efforts search, can change the ranking.
    colour_images, results = [it for it in images if it.pixels.ndim == 3], []
    for effort, image_count in _REFINING_EFFORTS:
        ranked = encode_images([it for _, it in ranked[:image_count]] + colour_images, effort)
        colour_images = []
        results.append(ranked[0])
    data, image = min(results, key=lambda pair: len(pair[0]))
    return quantized.as_result(data, lambda: image.restore(imagecodecs.jpegxl_decode(data)))


class Quantized(NamedTuple):
    """`values` is about `(indices + offset) * step`. Peers are not charged for these numbers."""

    indices: Int32Array  # Non-negative.
    offset: float
    step: float

    @classmethod
    def from_values(cls, values: FloatArray, bound: float) -> "Quantized":
        step = 2 * bound
        if step % 2 != 1 or (values % 1).any():  # Else the reconstruction is exact in integers.
            step -= float(np.spacing(np.float32(np.abs(values).max())))
        indices = np.rint(np.divide(values, step, dtype=np.float64))
        return cls((indices - indices.min()).astype(np.int32), indices.min(), step)

    def as_result(self, data: bytes, decode_indices: Callable[[], NDArray[Any]]) -> Compressed:
        def decompress() -> FloatArray:
            indices = decode_indices().reshape(self.indices.shape)
            return np.asarray((indices + self.offset) * self.step, np.float32)

        return Compressed(len(data), decompress)


class Image(NamedTuple):
    pixels: NDArray[np.unsignedinteger[Any]]
    restore: Callable[[NDArray[Any]], NDArray[Any]]  # From pixels to indices, in C order.


def list_images(indices: Int32Array) -> Iterator[Image]:
    """Yield the ways to arrange `indices` as an image, which need a range of under 2^15."""
    volume = merge_leading_axes(indices)
    if volume.ndim == 1 or (volume.ndim == 2 and min(volume.shape) < _MIN_IMAGE_SIDE):
        padded = np.pad(volume.ravel(), (0, -volume.size % _SERIES_IMAGE_WIDTH), "edge")
        pixels = _to_pixels(padded.reshape(-1, _SERIES_IMAGE_WIDTH))
        yield Image(pixels, lambda decoded: decoded.ravel()[: volume.size])
    for axes in itertools.permutations(range(volume.ndim)) if volume.ndim > 1 else ():
        shape = volume.transpose(axes).shape
        yield _make_image(volume, axes, (-1, shape[-1]), differenced=False)
        if volume.ndim == 3:
            yield _make_image(volume, axes, (shape[0], -1), differenced=False)
            if min(shape[1:]) >= _MIN_IMAGE_SIDE:
                yield _make_image(volume, axes, (-1, shape[-1]), differenced=True)
    if volume.ndim == 3 and volume.shape[-1] == 3:
        for differenced in (False, True):
            yield _make_image(volume, (0, 1, 2), volume.shape, differenced)


def merge_leading_axes[Item: np.generic](values: NDArray[Item]) -> NDArray[Item]:
    """Return `values` with at most three axes."""
    return values.reshape(-1, *values.shape[-2:]) if values.ndim > 3 else values


def _make_image(
    volume: Int32Array, axes: tuple[int, ...], image_shape: tuple[int, ...], differenced: bool
) -> Image:
    """Transpose `volume` by `axes`, optionally difference its first axis, and reshape it."""
    arranged = volume.transpose(axes)
    if differenced:
        arranged = np.diff(arranged, axis=0, prepend=0)
    minimum = int(arranged.min())

    def restore(pixels: NDArray[Any]) -> NDArray[Any]:
        decoded = pixels.reshape(arranged.shape).astype(np.int32) + minimum
        return (decoded.cumsum(axis=0) if differenced else decoded).transpose(np.argsort(axes))

    return Image(_to_pixels((arranged - minimum).reshape(image_shape)), restore)


def _to_pixels(values: Int32Array) -> NDArray[np.unsignedinteger[Any]]:
    return np.ascontiguousarray(values, np.min_scalar_type(int(values.max())))
