"""Retries of unacknowledged frames after other calls, and new readings that resemble them."""

import numpy as np
import pandas as pd
import pytest

import sidecode
from sidecode.call import Call


@pytest.fixture
def stream(server):
    with (
        sidecode.connect(server.address, retry_seconds=0) as link,
        link.stream("feed", lossless=True) as stream,
    ):
        yield stream


@pytest.fixture
def send_unacknowledged(stream, monkeypatch):
    """Send while each reply is lost. The first such call stores its frame, and later ones fail."""
    read = Call.read

    def lose_reply(call):
        read(call)
        raise sidecode.UnavailableError("the reply was lost")

    def send(frame, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr(Call, "read", lose_reply)
            with pytest.raises(sidecode.UnavailableError):
                stream.send(frame, **keywords)

    return send


def make_rows(*hours):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    return pd.DataFrame({"time": times, "v": np.array(hours, float)})


@pytest.mark.parametrize("evidence", ["timestamps", "at", "retry"])
def test_replayed_backlog_is_stored_once(stream, send_unacknowledged, admin, evidence):
    def make_arguments(hour):
        frame = make_rows(hour) if evidence == "timestamps" else [float(hour)]
        return {"frame": frame, "at": hour if evidence == "at" else None}

    stream.send(**make_arguments(1))
    for hour in (2, 3, 4):
        send_unacknowledged(**make_arguments(hour))
    for hour in (2, 3, 4):
        stream.send(**make_arguments(hour), retry=True if evidence == "retry" else None)
    stream.send(**make_arguments(5))
    result = admin.get("feed")
    assert np.ravel(result["v"] if evidence == "timestamps" else result).tolist() == [1, 2, 3, 4, 5]
    assert stream.stored == 5


def test_retry_may_follow_refused_and_stored_frames(stream, send_unacknowledged, admin):
    stream.send([1.0])
    send_unacknowledged([2.0])
    with pytest.raises(sidecode.InputError, match="cannot append"):
        stream.send([3.0, 3.0])
    stream.send([3.0])
    with pytest.raises(sidecode.InputError, match="retry=True if"):
        stream.send([2.0])
    stream.send([2.0], retry=True)
    with pytest.raises(sidecode.InputError, match="differs from every"):
        stream.send([2.0], retry=True)
    stream.send([2.0])
    assert admin.get("feed").ravel().tolist() == [1, 2, 3, 2]


def test_retry_false_decides_for_later_equal_readings(stream, send_unacknowledged, admin):
    stream.send([1.0])
    send_unacknowledged([0.0])
    send_unacknowledged([0.0], retry=False)
    stream.send([0.0], retry=True)
    stream.send([0.0])
    assert admin.get("feed").ravel().tolist() == [1, 0, 0, 0]


def test_retry_that_could_reorder_rows_is_refused(stream, send_unacknowledged, admin):
    stream.send([1.0])
    for value in (0.0, 5.0, 0.0):
        send_unacknowledged([value], retry=False)
    with pytest.raises(sidecode.InputError, match="several"):
        stream.send([0.0], retry=True)
    assert admin.get("feed").ravel().tolist() == [1, 0]


@pytest.mark.parametrize("columns", [["time", "v"], ["v"]])
def test_grown_buffer_is_refused(stream, send_unacknowledged, admin, columns):
    stream.send(make_rows(1)[columns])
    send_unacknowledged(make_rows(2)[columns])
    with pytest.raises(sidecode.InputError, match="stored as rows 1 to 1"):
        stream.send(make_rows(2, 3)[columns])
    stream.send(make_rows(3)[columns])
    assert admin.get("feed")["v"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("days", [[1, 1], [1, 1, 2]])
@pytest.mark.parametrize("key", ["column", "at"])
def test_repeating_timestamps_do_not_decide(stream, send_unacknowledged, admin, days, key):
    def make_arguments(day, value):
        date = pd.Timestamp(2024, 1, day)
        if key == "at":
            return {"frame": pd.DataFrame({"v": [value]}), "at": date}
        return {"frame": pd.DataFrame({"date": [date], "v": [value]})}

    for day in days[:-1]:
        stream.send(**make_arguments(day, 1.0))
    send_unacknowledged(**make_arguments(days[-1], 0.0))
    with pytest.raises(sidecode.InputError, match="retry=True if"):
        stream.send(**make_arguments(days[-1], 0.0))
    stream.send(**make_arguments(days[-1], 0.0), retry=False)
    assert admin.get("feed")["v"].tolist() == [1] * (len(days) - 1) + [0, 0]
