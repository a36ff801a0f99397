"""Random batches, restarts and lost replies against a real server, compared with concatenation."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sidecode
from sidecode.call import Call

BATCH_COUNT = 12


def make_array(rng, _start, row_count):
    """Most batches are constant, so that consecutive ones are often equal."""
    return rng.normal(size=(row_count, 3)) * (rng.random() < 0.3)


def make_table(rng, start, row_count):
    def draw_integers():
        dtype = rng.choice(["int8", "int32", "int64", "uint16", "Int8", "Int32", "UInt16"])
        column = pd.Series(rng.integers(0, np.iinfo(dtype.lower()).max // 2**11 + 99, row_count))
        column = column.astype(dtype)
        return column.mask(rng.random(row_count) < 0.3) if dtype[0].isupper() else column

    words = ["", "ok", "été", "x" * int(rng.integers(1, 3000)), None]
    times = pd.Timestamp("2024-03-30", tz="UTC") + pd.to_timedelta(
        start + np.arange(row_count), "h"
    )
    table = pd.DataFrame(
        {
            "level": rng.normal(size=row_count).astype(rng.choice(["f4", "f8"])),
            "count": draw_integers(),
            "id": draw_integers(),
            "note": pd.Series([words[i] for i in rng.integers(0, 5, row_count)], dtype="str"),
        }
    )
    table.index = times.tz_convert("Europe/Rome").as_unit(str(rng.choice(["s", "us", "ns"])))
    return table[rng.permutation(table.columns)].rename_axis("time")


def make_field(rng, start, row_count):
    times = np.datetime64("2024-01-01", "ns") + np.arange(start, start + row_count).astype("m8[h]")
    air = rng.normal(280, 5, (4, row_count)).astype("f4")
    air[rng.random(air.shape) < 0.1] = np.nan
    variables = {
        "air": (("x", "time"), air, {"units": "K"}),
        "note": ("time", np.array(["n" * int(rng.integers(1, 50))] * row_count)),
    }
    return xr.Dataset(variables, {"time": times, "x": np.arange(4) / 3})


def compare_arrays(actual, batches, tolerance):
    np.testing.assert_allclose(actual, np.concatenate(batches), rtol=0, atol=tolerance, strict=True)


def compare_tables(actual, batches, tolerance):
    expected = pd.concat(batches)
    compare_arrays(actual.pop("level").to_numpy(), [expected.pop("level")], tolerance)
    pd.testing.assert_index_equal(actual.index, expected.index)
    pd.testing.assert_frame_equal(
        actual.convert_dtypes(), expected.convert_dtypes(), check_dtype=False, check_exact=True
    )
    for name in ("count", "id"):
        assert actual[name].dtype.kind == expected[name].dtype.kind


def compare_fields(actual, batches, tolerance):
    expected = xr.concat(batches, "time")
    compare_arrays(actual["air"].values, [expected["air"].values], tolerance)
    xr.testing.assert_identical(actual.assign(air=expected["air"]), expected)


@contextlib.contextmanager
def fail_connection(monkeypatch, is_stored):
    """Fail each attempt to send a frame, either after the server has stored it or before."""
    read, write = Call.read, Call.write

    def lose_outcome(call):
        reply = read(call)
        if reply.HasField("outcome"):
            call.end_writing()
            while read(call):  # A frame of several chunks is stored only with its last outcome.
                pass
            raise sidecode.UnavailableError("the reply was lost")
        return reply

    def lose_frame(call, messages):
        messages = list(messages)
        if any(message.HasField("frame") for message in messages):
            raise sidecode.UnavailableError("the frame was lost")
        write(call, messages)

    with monkeypatch.context() as patch:
        patch.setattr(Call, *(("read", lose_outcome) if is_stored else ("write", lose_frame)))
        yield


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("make_batch", "compare"),
    [(make_array, compare_arrays), (make_table, compare_tables), (make_field, compare_fields)],
)
def test_feed_equals_concatenation(start_server, monkeypatch, make_batch, compare, seed):
    rng, tolerance = np.random.default_rng(seed), 0.01 * (seed % 2)
    target = {"max_error": tolerance} if tolerance else {"lossless": True}
    batches, start = [], 0
    for _ in range(2):
        with (
            start_server() as server,
            sidecode.connect(server.address, retry_seconds=0) as link,
            sidecode.Admin(server.url) as admin,
        ):
            stream = link.stream("feed", codec="direct", **target)
            for _ in range(BATCH_COUNT):
                row_count = int(rng.choice([1, 1, 1, 2, 9]))
                batch, start = make_batch(rng, start, row_count), start + row_count
                event = rng.choice(["none", "restart", "retry", "skip"])
                if event == "restart":
                    stream.close()
                    stream = link.stream("feed", codec="direct", **target)
                if event in ("none", "restart"):
                    stream.extend(batch, retry=False)
                    batches.append(batch)
                    continue
                is_stored = rng.random() < 0.5
                with (
                    fail_connection(monkeypatch, is_stored),
                    pytest.raises(sidecode.UnavailableError),
                ):
                    stream.extend(batch, retry=False)
                if event == "retry":
                    stream.extend(batch, retry=True)
                if event == "retry" or is_stored:
                    batches.append(batch)
            stream.close()
            compare(admin.get("feed"), batches, tolerance)


@pytest.mark.parametrize("is_stored", [True, False])
def test_equal_frame_after_an_error_needs_a_decision(server, admin, monkeypatch, is_stored):
    def fail(frame, **keywords):
        with fail_connection(monkeypatch, is_stored), pytest.raises(sidecode.UnavailableError):
            stream.send(frame, **keywords)

    with sidecode.connect(server.address, retry_seconds=0) as link:
        stream = link.stream("rain", lossless=True)
        fail([0.0])
        with pytest.raises(sidecode.InputError, match=r"retry=True.*retry=False"):
            stream.send([0.0])
        with pytest.raises(sidecode.InputError, match="differs"):
            stream.send([9.0], retry=True)
        stream.send([0.0], retry=False)
        fail([1.0], at=7)
        stream.send([1.0], at=7)
        assert admin.get("rain").ravel().tolist() == [0.0] * (1 + is_stored) + [1.0]

        stream = link.stream("log", lossless=True)
        row = pd.DataFrame({"rain": [0.0]}, pd.to_datetime(["2024-01-01"]))
        fail(row)
        stream.send(row)
        pd.testing.assert_frame_equal(admin.get("log"), row)


@pytest.mark.parametrize("replays", [False, True])
def test_frame_committed_after_the_reconnect_is_stored_once(server, admin, monkeypatch, replays):
    """The failed call's messages reach the server only after the stream has reconnected."""
    read, write, delayed_messages = Call.read, Call.write, []

    def delay_frame(call, messages):
        messages = list(messages)
        if messages[0].open.HasField("feed"):
            delayed_messages[:] = messages
            return write(call, messages)
        delayed_messages.extend(messages)
        raise sidecode.UnavailableError("the frame was delayed")

    def deliver_after_reconnect(call):
        reply = read(call)
        if delayed_messages:
            with link._dial.call() as old_call:
                for message in delayed_messages:
                    write(old_call, [message])
                    last_reply = read(old_call)
            assert last_reply.HasField("outcome")
            delayed_messages.clear()
        return reply

    with sidecode.connect(server.address, retry_seconds=0) as link:
        stream = link.stream("rain", lossless=True)
        stream.send([1.0])
        with monkeypatch.context() as patch:
            patch.setattr(Call, "write", delay_frame)
            with pytest.raises(sidecode.UnavailableError):
                stream.send([2.0])
        monkeypatch.setattr(Call, "read", deliver_after_reconnect)
        stream.send([3.0])
        if replays:
            stream.send([2.0], retry=True)
        assert stream.stored == 3
    assert admin.get("rain").ravel().tolist() == [1.0, 2.0, 3.0]
