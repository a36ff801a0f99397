"""The polar decoder's heavy stages, each alone: a full GPU against one core, for each value."""

import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import transfers
from numba import cuda

from sidecode_core.binning import frames
from sidecode_core.binning.cancellation import ListDecoder
from sidecode_core.binning.order import bit_order
from sidecode_core.device import Device
from sidecode_core.gpu.runtime import download, empty, kernel, upload
from sidecode_server.beliefs import Beliefs
from sidecode_server.binning import WIDE
from sidecode_server.binning.front import Front
from sidecode_server.gpu.advance import PLANE, advance
from sidecode_server.gpu.cancellation import cancel
from sidecode_server.gpu.model import DeviceModel
from sidecode_server.gpu.planes import weigh
from sidecode_server.polar.model import Model

FRAMES = 384  # 100 million values.
SIZE = 1 << WIDE.block_depth
CHUNK_LENGTH = 2048

_WORDS = SIZE // 64
_OUTLIERS = 1e-6
_MARGIN = 1.25  # The bits known of the index, over the ideal length.


def measure() -> dict[str, float]:
    random = np.random.default_rng(0)
    means, scales = random.normal(0, 3, SIZE), random.uniform(0.05, 0.2, SIZE)
    fields = np.array([np.full((2, SIZE), 0.5), [means, means], [scales, scales]], np.float32)
    integers = np.rint(random.logistic(means, scales)).astype(np.int32)
    frame = frames.pack((integers & 1).astype(np.uint8))
    sent, low = np.zeros(SIZE, np.uint8), np.zeros(SIZE, np.int32)

    def front() -> Front:
        return Front(Beliefs(*fields), _OUTLIERS, WIDE.sample, low)

    sent[bit_order(SIZE, 1)[: int(_MARGIN * front().outlook.length)]] = 1
    known = frames.pack(sent)
    index = frames.index_of(frame) & known
    ratios, decoder = front().ratios, ListDecoder(SIZE, WIDE.search)
    assert (decoder.decode(ratios, 1, known, index).frames[0] == frame).all()
    cpu_likelihood = _seconds(lambda: front().outlook)
    cpu_cancellation = _seconds(lambda: decoder.decode(ratios, 1, known, index))

    threads, trees = FRAMES * advance.block_threads, empty((FRAMES, 2 * SIZE), np.float32)
    mixtures = upload(np.tile(fields.transpose(2, 0, 1), (FRAMES, 1, 1, 1)))
    order, reports = upload(random.permutation(SIZE).astype(np.uint32)), empty(FRAMES, PLANE)
    given = mixtures, order, upload(low), trees, reports
    likelihood = _seconds(lambda: (_weigh.launch(threads, *given), download(reports, 1)))
    trees = upload(np.tile(ratios, (FRAMES, 2)))
    found = empty((FRAMES, _WORDS), np.int64)
    given = trees, upload(known), upload(index), found
    cancellation = _seconds(lambda: (_cancel.launch(threads, *given), download(found, 1)))
    assert (download(found) == frame).all()
    alone = _seconds(lambda: (_cancel.launch(1, *given), download(found, 1)))
    cpu_prediction = _prediction(Model, Device.CPU)
    return {
        "prediction_speedup": cpu_prediction / _prediction(DeviceModel, Device.CUDA),
        "likelihood_speedup": FRAMES * cpu_likelihood / likelihood,
        "cancellation_speedup": FRAMES * cpu_cancellation / cancellation,
        "cancellation_speedup_for_one_frame": cpu_cancellation / alone,
    }


def _prediction(kind: type[Model], device: Device) -> float:
    """The seconds that the largest step of a chunk takes, with the host's share."""
    predict, timings = kind.predict, []

    def timed(model: Model, *step: Any) -> Any:
        places, _ = predict(model, *step)
        timings.append((places.size, _seconds(lambda: (predict(model, *step), cuda.synchronize()))))
        return predict(model, *step)

    with mock.patch.object(kind, "predict", timed):
        transfers.record(*transfers.field_pair(CHUNK_LENGTH), device)
    return max(timings)[1]


def _seconds(work: Callable[[], object]) -> float:
    """The best of three."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


@kernel(block_threads=advance.block_threads, loose=True)
def _weigh(mixtures, order, low, trees, reports):
    at = cuda.blockIdx.x
    weigh(mixtures[at], order, low, 0, np.float32(_OUTLIERS), trees[at, SIZE:], reports[at])


@kernel(block_threads=advance.block_threads, loose=True)
def _cancel(trees, known, index, found):
    frame = cuda.shared.array(_WORDS, np.int64)
    cancel(trees[cuda.blockIdx.x], SIZE, known, index, frame)
    for at in range(cuda.threadIdx.x, _WORDS, cuda.blockDim.x):
        found[cuda.blockIdx.x, at] = frame[at]
