"""The work of an append or a preview does not grow with the feed, or with its side array."""

import contextlib
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from sidecode_server.storage import stored

START = pd.Timestamp("2024-01-01")


def make_table(start, row_count):
    rows = np.arange(start, start + row_count)
    return pd.DataFrame({"level": np.sin(rows)}, START + pd.to_timedelta(rows, "s"))


def make_field(start, row_count):
    y, x = np.mgrid[:60, :60]
    coords = {"time": make_table(start, row_count).index.values, "lat": (("y", "x"), y + x / 7)}
    return xr.Dataset({"air": (("time", "y", "x"), np.ones((row_count, 60, 60)))}, coords)


@pytest.mark.parametrize("use_at", [False, True])
def test_frame_reads_a_bounded_part_of_a_growing_side(link, monkeypatch, use_at):
    unpack_labels, unpacked_rows, row_count = stored.unpack_labels, [], 9000

    def count_rows(name, segment):
        unpacked_rows[-1] += segment.shapes[0][0] * (name == "side")
        return unpack_labels(name, segment)

    monkeypatch.setattr(stored, "unpack_labels", count_rows)
    with (
        link.stream("side", lossless=True, codec="direct") as side,
        link.stream("feed", side="side", max_error=0.1, codec="direct") as feed,
    ):
        for start in range(0, 12 * row_count, row_count):
            unpacked_rows.append(0)
            side.extend(batch := make_table(start, row_count))
            report = feed.extend(batch[:3], at=batch.index[0] if use_at else None)
            assert not report.unused_sides
    assert 0 < unpacked_rows[-1] <= max(unpacked_rows[:4])


def test_time_range_selects_the_rows_that_cover_it(server, link, monkeypatch):
    monkeypatch.setattr("sidecode_server.storage.chunks.INLINE_BYTES", 0)  # No segments merge.
    with link.stream("side", lossless=True, codec="direct") as side:
        for start in (0, 100, 200, 1000, 300, 1100):  # One batch is late.
            side.extend(make_table(start, 100))
    with contextlib.ExitStack() as pins:
        side = server.server.store.read("side", pins)
        for second, row in [(0, 0), (199, 199), (350, 450), (1000, 300), (1199, 599)]:
            time = (START + pd.Timedelta(seconds=second)).to_datetime64().astype("M8[us]")
            first, rows = side.select_time_range(*[int(time.astype(np.int64))] * 2)
            assert rows.labels.times[row - first] == time
            assert rows.arrays[0][(slice(row - first, row - first + 1),)] == np.sin(second)
            assert rows.arrays[0].shape[0] < 250


@pytest.mark.parametrize(
    ("make_batch", "row_count", "path"),
    [
        (make_field, 5, "/v1/arrays/feed/preview"),
        (make_field, 5, "/dashboard/side?name=feed&side=feed&variable=0&size=8&appended=true"),
        (make_table, 30_000, "/v1/arrays/feed/preview"),
    ],
)
def test_preview_memory_does_not_grow(link, web, make_batch, row_count, path):
    peaks = []
    with link.stream("feed", max_error=1, codec="direct") as stream:
        for batch_count in (4, 16):
            while stream.stored < batch_count * row_count:
                stream.extend(make_batch(stream.stored, row_count))
            web.get(path).raise_for_status()  # The first request imports and caches.
            tracemalloc.start()
            web.get(path).raise_for_status()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
