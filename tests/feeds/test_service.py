"""Feeds over real sockets, into a real store."""

import numpy as np
import pandas as pd
import pytest
from feeds.feeding import drifting, jumping, worst
from service.relay import Relay, message_bytes

import sidecode
from sidecode.call import Call
from sidecode_cli.main import app
from sidecode_server.feed import warmth


def test_frames_are_stored_as_they_come_and_counted_truly(server, admin, rng):
    frames, side = jumping(rng, 9)
    admin.put("forecast", side[:6])
    with Relay(server.address) as relay, sidecode.connect(relay.address) as link:
        with link.stream("buoy", side="forecast", max_error=0.01) as stream:
            reports = [stream.send(frame) for frame in frames[:6]]
            assert worst(frames[:6], admin.get("buoy")) <= 0.01
            admin.put("forecast", side, replace=True)
            reports += [stream.send(frame) for frame in frames[6:]]
        counted = stream.opening_bytes + sum(report.uplink_bytes for report in reports)
        assert message_bytes(relay.up) == counted
    assert worst(frames, admin.get("buoy")) <= 0.01
    assert {report.codec for report in reports[4:]} == {"polar"}


def test_a_restarted_program_resumes_after_the_last_frame(start_server, rng):
    frames = drifting(rng, 6)
    for stop in (2, 6):
        with start_server() as server, sidecode.connect(server.address) as link:
            with link.stream("buoy", max_error=0.01) as stream:
                for frame in frames[stream.stored : stop]:
                    stream.send(frame)
            with sidecode.Admin(server.url) as admin:
                assert worst(frames[:stop], admin.get("buoy")) <= 0.01


@pytest.fixture
def cuts(monkeypatch):
    """The numbers of the replies to lose, counted from now. Each loss cuts its stream."""
    doomed, read, count = set(), Call.read, iter(range(10**6))

    def lossy(call):
        reply = read(call)
        if next(count) in doomed:
            raise sidecode.UnavailableError("cut")
        return reply

    monkeypatch.setattr(Call, "read", lossy)
    return doomed


@pytest.mark.parametrize("keywords", [{}, {"front_end": "wavelet"}], ids=["small", "whole"])
def test_a_cut_at_any_reply_stores_each_frame_once(link, admin, rng, cuts, keywords):
    frames, side = jumping(rng, 14)
    admin.put("forecast", side)
    cuts.update([0, 2, 7, 8, 14, 21, 29])
    with link.stream("buoy", "forecast", max_error=0.01, **keywords) as stream:
        for frame in frames:
            stream.send(frame)
    assert worst(frames, admin.get("buoy")) <= 0.01


@pytest.mark.parametrize("again", [True, False])
def test_after_giving_up_the_same_frame_or_the_next_may_follow(server, admin, rng, cuts, again):
    frames = drifting(rng, 3, (5,))
    cuts.update([2, 3])  # The second frame's outcome, then the answer to the new opening.
    with sidecode.connect(server.address, retry_seconds=0) as link:
        stream = link.stream("buoy", lossless=True)
        stream.send(frames[0])
        with pytest.raises(sidecode.UnavailableError):
            stream.send(frames[1])
        if again:
            stream.send(frames[1], retry=True)
        stream.send(frames[2])
    assert stream.stored == 3
    np.testing.assert_array_equal(admin.get("buoy"), frames)


def test_the_same_values_at_another_moment_are_no_repeat(server, admin, cuts):
    cuts.update([1, 2])
    with sidecode.connect(server.address, retry_seconds=0) as link:
        stream = link.stream("buoy", lossless=True)
        with pytest.raises(sidecode.UnavailableError):
            stream.send(np.ones(3), at=5)
        stream.send(np.ones(3), at=6)
    assert len(admin.get("buoy")) == 2


def test_feeds_that_rest_give_up_their_memory(link, admin, rng, monkeypatch):
    monkeypatch.setattr(warmth, "MOST_BYTES", 1)
    frames = drifting(rng, 5)
    with link.stream("a", max_error=0.01) as one, link.stream("b", max_error=0.01) as other:
        trips = [it.send(frame).round_trips for frame in frames for it in (one, other)]
    assert trips[:4] == [1, 1, 2, 1]  # The second took the room of the first.
    assert max(worst(frames, admin.get(name)) for name in "ab") <= 0.01


def test_a_refusal_after_a_cut_does_not_cost_the_next_frame(link, admin, rng, monkeypatch):
    def cut_and_take_the_side(call):
        monkeypatch.undo()
        call.read()
        admin.remove("forecast")
        raise sidecode.UnavailableError("cut")

    frames, side = jumping(rng, 2, (5,))
    admin.put("forecast", side)
    with link.stream("buoy", "forecast", lossless=True) as stream:
        monkeypatch.setattr(Call, "read", cut_and_take_the_side)
        with pytest.raises(sidecode.UnknownNameError):
            stream.send(frames[0])
        admin.put("forecast", side)
        stream.send(frames[1])
    np.testing.assert_array_equal(admin.get("buoy"), frames)


def test_a_stream_that_the_server_closed_as_idle_reconnects(start_server, rng, eventually):
    frames = drifting(rng, 2)
    with (
        start_server(idle_seconds=0.5) as server,
        sidecode.connect(server.address) as link,
        link.stream("buoy", lossless=True) as stream,
        sidecode.Admin(server.url) as admin,
    ):
        stream.send(frames[0])
        eventually(stream._line[0]._call.done)
        assert stream.send(frames[1]).round_trips > 1
        np.testing.assert_array_equal(admin.get("buoy"), frames)


def test_the_second_of_two_writers_is_told(link, admin, rng):
    frames = drifting(rng, 3)
    with link.stream("buoy", lossless=True) as one, link.stream("buoy", lossless=True) as other:
        one.send(frames[0])
        for _ in range(2):
            with pytest.raises(sidecode.NameTakenError, match="another writer"):
                other.send(frames[2])
        one.send(frames[1])
    np.testing.assert_array_equal(admin.get("buoy"), frames[:2])


def test_a_refused_frame_does_not_hide_another_writer(link, admin, rng):
    frames = drifting(rng, 3)
    with link.stream("buoy", "absent", lossless=True) as stream:
        with pytest.raises(sidecode.UnknownNameError):
            stream.send(frames[0])
        admin.put("absent", frames)
        admin.put("buoy", frames[:2])
        with pytest.raises(sidecode.NameTakenError):
            stream.send(frames[2])
    np.testing.assert_array_equal(admin.get("buoy"), frames[:2])


def test_a_token_for_the_name_serves_large_frames_too(start_server, rng):
    frames = drifting(rng, 3)
    with start_server() as server:
        token = server.token("buoy", writes=["buoy"])
        with sidecode.connect(server.address, token=token) as link:
            with link.stream("buoy", max_error=0.01, front_end="wavelet") as stream:
                assert [stream.send(frame).unused_sides for frame in frames] == [()] * 3
            with pytest.raises(sidecode.ForbiddenError):
                link.stream("buoy", noise=0.1)


def test_files_are_appended_by_the_command(server, admin, rng, tmp_path):
    def append(path, name, *flags):
        words = ["send", str(path), "--append", "--as", name, "--max-error", "0.01", *flags]
        app([*words, "--server", server.address], standalone_mode=False)

    frames = drifting(rng, 5)
    for part in (frames[0], frames[1], frames[2:]):
        np.save(tmp_path / "part.npy", part)
        append(tmp_path / "part.npy", "frames", "--at", "3")
    assert worst(frames, admin.get("frames")) <= 0.01

    for text in ("2024-03-01 10:00,3\n", "2024-03-01 11:00,4.5\n2024-03-01 12:00,\n"):
        (tmp_path / "log.csv").write_text("time,wind\n" + text)
        append(tmp_path / "log.csv", "log")
    log = admin.get("log").reset_index()
    np.testing.assert_allclose(log["wind"], [3, 4.5, np.nan], atol=0.01)
    assert pd.DatetimeIndex(log["time"]).hour.tolist() == [10, 11, 12]
