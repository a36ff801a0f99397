"""`Link.send` against a real server."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from service.relay import Relay, message_bytes

import sidecode
from sidecode_core import limits

CONNECTION_BYTES = 600  # HTTP/2's preface and settings, the health check, and request headers.


def noise(count, dtype=np.uint32):
    return np.random.default_rng(2).integers(0, 1 << 32, count).astype(dtype)


def rmse(result, source):
    return np.sqrt(np.mean((result.astype(float) - source) ** 2))


def test_the_stored_array_meets_each_target(link, admin, field_pair):
    source, side = field_pair
    admin.put("side", side)
    link.send(source, "side", name="bounded", max_error=0.01)
    link.send(source, ["side"], name="raced", rmse=0.01, codec="race")
    link.send(source, name="exact", lossless=True)
    assert abs(admin.get("bounded").astype(float) - source).max() <= 0.01
    assert rmse(admin.get("raced"), source) <= 0.0102
    assert admin.get("exact").tobytes() == source.tobytes()


@pytest.mark.usefixtures("small_chunks")
def test_the_network_gives_what_a_trial_gives(link, admin, field_pair):
    source, side = field_pair
    admin.put("side0", np.asfortranarray(side))  # Stored in other boxes than the transfer reads.
    keywords = {"name": "x", "max_error": 0.01, "transfer_id": "key"}
    report = link.send(source, "side0", **keywords)
    decoded, tried = sidecode.trial(source, side, **keywords)
    assert np.array_equal(admin.get("x"), decoded)
    assert (report.uplink_bytes, report.round_trips) == (tried.uplink_bytes, tried.round_trips)


@pytest.mark.parametrize("target", [{"max_error": 0.005}, {"rmse": 0.005, "codec": "race"}])
def test_the_report_agrees_with_the_bytes_at_a_relay(server, admin, field_pair, target):
    source, side = field_pair
    admin.put("side", side)
    with Relay(server.address) as relay, sidecode.connect(relay.address) as link:
        report = link.send(source, "side", **target)
        up, down = bytes(relay.up), bytes(relay.down)
    assert report.uplink_bytes == message_bytes(up)
    assert report.downlink_bytes == message_bytes(down)
    assert abs(len(up) - report.wire_bytes) <= CONNECTION_BYTES + 0.01 * len(up)
    (record,) = admin.transfers()
    for field in ("uplink_bytes", "downlink_bytes", "round_trips", "distortion", "mismatch_rate"):
        assert record[field] == getattr(report, field)


def test_incompressible_chunks_over_four_mebibytes(link, admin):
    source = noise(limits.CHUNK_VALUES + 300_000)
    assert link.send(source, name="x", lossless=True).uplink_bytes > source.nbytes
    assert np.array_equal(admin.get("x"), source)


@pytest.mark.usefixtures("small_chunks")
def test_many_more_chunks_than_any_queue_holds(link, admin):
    source = noise(100 * 4096)
    link.send(source, name="x", lossless=True, max_rounds=1)
    assert np.array_equal(admin.get("x"), source)


@pytest.mark.parametrize(
    "source",
    [np.float32(2.5), np.zeros((0, 3)), np.arange(6, dtype=">i2").reshape(2, 3).T, [np.nan, -0.0]],
    ids=["no axes", "empty", "big-endian view", "list"],
)
def test_odd_arrays_are_stored_and_serve_as_side_data(link, admin, source):
    link.send(source, name="first", lossless=True)
    link.send(source, "first", name="second", lossless=True)
    expected = np.asarray(source)
    result = admin.get("second")
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert result.tobytes() == expected.tobytes()


def test_a_feed_replaces_its_own_side_data(link, admin, field_pair):
    source, side = field_pair
    admin.put("feed", side)
    link.send(source, "feed", name="feed", replace=True, max_error=0.01)
    assert abs(admin.get("feed").astype(float) - source).max() <= 0.01


def test_threads_share_a_link(link, admin):
    def send(number):
        return link.send(np.arange(2000) * number, name=str(number), lossless=True)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(16)))
    for number in range(16):
        assert np.array_equal(admin.get(str(number)), np.arange(2000) * number)


@pytest.mark.parametrize(
    ("source", "keywords", "error", "words"),
    [
        (np.ones(5), {"side": "held"}, sidecode.InputError, r"shape is \(4,\)"),
        (np.ones(4), {"side": "absent"}, sidecode.UnknownNameError, "'absent'"),
        (np.ones(4), {"name": "held"}, sidecode.NameTakenError, "'held' exists"),
        (np.ones(4), {"side": np.ones(4)}, sidecode.InputError, "names of arrays"),
        (np.ones(4), {"side": ["held"] * 33}, sidecode.LimitError, "33 side arrays"),
        (np.ma.masked_equal([1, 2], 2), {}, sidecode.InputError, "masked"),
        ([[1], [1, 2]], {}, sidecode.InputError, "rectangular"),
        (["text"], {}, sidecode.InputError, "dtype"),
    ],
)
def test_a_refusal_keeps_its_class_and_stores_nothing(link, admin, source, keywords, error, words):
    held = admin.put("held", np.zeros(4))
    with pytest.raises(error, match=words):
        link.send(source, lossless=True, **keywords)
    assert admin.arrays() == [held]
    assert admin.transfers() == []


def test_a_proxy_in_the_environment_is_not_used(server, monkeypatch):
    with Relay(server.address) as proxy:
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        for variable in ("grpc_proxy", "https_proxy", "http_proxy"):
            monkeypatch.setenv(variable, f"http://{proxy.address}")
        with sidecode.connect(server.address) as link, sidecode.Admin(server.url) as admin:
            link.send([1, 2], name="x", lossless=True)
            assert admin.get("x").tolist() == [1, 2]
    assert not proxy.up


def test_the_example_on_the_bare_stubs(server, admin, field_pair, tmp_path):
    source, _ = field_pair
    np.save(tmp_path / "source.npy", source)
    example = Path(__file__).parents[2] / "examples" / "raw_grpc.py"
    command = [sys.executable, example, server.address, tmp_path / "source.npy", "bare"]
    subprocess.run(command, check=True)
    assert np.array_equal(admin.get("bare"), source)


def test_importing_the_package_and_its_command_loads_nothing_slow():
    code = "import json, sys, sidecode_cli.main; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert "sidecode" in loaded
    assert not {"numpy", "numba", "grpc", "httpx", "fastapi", "sqlalchemy"} & set(loaded)
