"""The model on CUDA believes what the CPU's does, and whole transfers decode."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu.simulation import out_of_memory, sized

import sidecode
from sidecode_server.gpu import model
from sidecode_server.polar import effort, stages
from sidecode_server.polar.model import Model

SHAPE = sized((9, 11), (700, 900))
TARGETS = {
    "rounding": {"max_error": 0.02, "front_end": "rounding"},
    "wavelet": {"rmse": 0.02, "front_end": "wavelet"},
    "shaped": {"rmse": 0.02, "front_end": "rounding"},
    "lossless": {"lossless": True},
}


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    monkeypatch.setattr(effort, "MOST_CAREFUL_VALUES", 0)
    few = dataclasses.replace(stages.WIDE, sample=sized(8, stages.WIDE.sample))
    monkeypatch.setattr(stages, "WIDE", few)


def pair(shape=SHAPE, gaps=False, seed=0):
    steps, noise = np.random.default_rng(seed).normal(size=(2, *shape))
    # Summed twice, a long series would leave float32 no bits to compare the devices by.
    side = (steps.cumsum(axis=0) if len(shape) > 1 else steps).cumsum(axis=-1) / 10
    source = side + 0.05 * noise
    if gaps:
        source[steps > 1] = np.nan
    return source.astype(np.float32), side.astype(np.float32)


def trial(source, side, device, **target):
    result, report = sidecode.trial(source, side, codec="polar", seed=0, device=device, **target)
    assert (report.codec, report.verified) == ("polar", True)
    return result, report


@pytest.mark.parametrize(
    ("shape", "gaps", "target"),
    [
        (SHAPE, True, "rounding"),
        (sized((70,), (60, 70, 80)), False, "wavelet"),
        *sized([], [((100_000, 3), True, "rounding"), ((300_000,), False, "rounding")]),
    ],
)
def test_beliefs_and_results_are_the_cpus(gpu, launches, monkeypatch, shape, gaps, target):
    noted = {Model: [], model.DeviceModel: []}
    for kind in noted:

        def noting(self, *arguments, predict=kind.predict):
            places, beliefs = predict(self, *arguments)
            noted[type(self)].append((places, beliefs.weights, beliefs.means, beliefs.scales))
            return places, beliefs

        monkeypatch.setattr(kind, "predict", noting)
    source, side = pair(shape, gaps)
    ours, theirs = (trial(source, side, device, **TARGETS[target]) for device in ("cpu", "cuda"))

    np.testing.assert_equal(theirs[0], ours[0])
    assert theirs[1].uplink_bytes < 1.1 * ours[1].uplink_bytes + 150
    assert {"predict", "record", "advance"} <= set(launches)
    for (places, *cpu), (same_places, *cuda) in zip(*noted.values(), strict=True):
        np.testing.assert_equal(same_places, places)
        misses = np.abs(np.subtract(cuda, cpu)) / [np.ones_like(cpu[0]), cpu[2], cpu[2]]
        assert not misses.size or np.mean(misses) < 0.05


@pytest.mark.parametrize("target", TARGETS)
def test_a_large_array_meets_its_target(real_gpu, launches, target):
    _, report = trial(*pair((1500, 1500)), "cuda", **TARGETS[target])
    assert report.max_error <= TARGETS[target].get("max_error", np.inf)
    assert report.rmse <= 1.02 * TARGETS[target].get("rmse", np.inf)
    assert "advance" in launches


def test_a_plateau_is_predicted_on_the_host_and_unbinned_on_the_gpu(gpu, launches):
    source, side = pair(sized((16, 17), SHAPE))
    rain = np.maximum(source - np.quantile(source, 0.7), 0)
    ours, theirs = (trial(rain, side, device, max_error=0.002) for device in ("cpu", "cuda"))
    np.testing.assert_equal(theirs[0], ours[0])
    assert theirs[1].uplink_bytes < 1.3 * ours[1].uplink_bytes + 150
    assert set(launches[len(launches) * 3 // 4 :]) == {"advance"}


def test_a_chunk_that_does_not_fit_is_decoded_on_the_cpu(gpu, launches, monkeypatch):
    monkeypatch.setattr(model, "empty", out_of_memory)
    assert trial(*pair(), "cuda", max_error=0.02)[1].max_error <= 0.02
    assert not launches


def test_a_server_decodes_concurrent_transfers_of_both_codecs(real_gpu, launches, start_server):
    with start_server(device=real_gpu, workers=6) as server, sidecode.Admin(server.url) as admin:

        def error(seed):
            source, side = pair((500, 600), seed=seed)
            admin.put(f"side{seed}", side)
            with sidecode.connect(server.address) as link:
                options = {"codec": ("polar", "race")[seed % 2], "rmse": 0.02, "device": "cpu"}
                report = link.send(source, [f"side{seed}"], **options)
            assert (report.codec, report.verified) == (options["codec"], True)
            return np.sqrt(np.mean(np.square(admin.get(report.name) - source)))

        with ThreadPoolExecutor(6) as pool:
            assert max(pool.map(error, range(6))) <= 0.02 * 1.02
        assert admin.stats()["device"].startswith("cuda: ")
    assert {"advance", "_search_cells"} <= set(launches)
