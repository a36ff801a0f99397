"""What the API tells of transfers and arrays: records, totals, previews and metrics."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from prometheus_client.parser import text_string_to_metric_families

import sidecode


def test_stats_total_the_reports(link, admin, field_pair):
    source, side = field_pair
    assert (admin.stats()["transfers"], admin.stats()["rate"]) == (0, None)
    admin.put("side", side)
    reports = [
        link.send(source, "side", max_error=0.01),
        link.send(source[:50], rmse=0.1, codec="race"),
    ]
    values = source.size + source[:50].size
    uplink_bytes = sum(report.uplink_bytes for report in reports)
    means = ("distortion", "mismatch_rate", "round_trips")
    assert admin.stats() == pytest.approx(
        {
            "device": "cpu",
            "arrays": 3,
            "stored_bytes": side.nbytes + 4 * values,
            "transfers": 2,
            "values": values,
            "raw_bytes": 4 * values,
            "uplink_bytes": uplink_bytes,
            "downlink_bytes": sum(report.downlink_bytes for report in reports),
            "rate": 8 * uplink_bytes / values,
            **{name: np.mean([getattr(report, name) for report in reports]) for name in means},
        }
    )
    (newest,) = admin.transfers(limit=1)
    assert (newest["name"], newest["promise"], newest["figure"]) == (reports[1].name, "rmse", 0.1)


def test_records_are_filtered_and_paged(link, admin, web):
    for name in "abab":
        link.send([1.0, 2.0], name=name, replace=True, lossless=True)
    records = admin.transfers()
    assert admin.transfers(name="a") == records[1::2]
    assert admin.transfers(1, before=records[1]["number"]) == records[2:3]
    assert admin.transfers(promise="rmse") == admin.transfers(until=1) == []
    with pytest.raises(sidecode.InputError, match="no filter is named 'feed'"):
        admin.transfers(feed="a")
    assert web.get(f"/v1/transfers/{records[0]['number']}").json() == records[0]
    lines = web.get("/v1/series?by=feed").json()["lines"]
    assert {name: sum(it["transfers"] for it in lines[name]) for name in lines} == {"a": 2, "b": 2}


def test_rounds_and_metrics_add_up_to_the_report(link, admin, web, field_pair, eventually):
    admin.put("side", field_pair[1])
    report = link.send(field_pair[0], "side", max_error=0.01)
    rounds = admin.rounds(admin.transfers()[0]["number"])
    assert len(rounds) == report.round_trips > 1
    assert sum(it["uplink_bytes"] for it in rounds) == report.uplink_bytes

    eventually(lambda: 'sidecode_streams_total{status="OK"} 1' in web.get("/metrics").text)
    families = text_string_to_metric_families(web.get("/metrics").text)
    values = {it.name: it.value for family in families for it in family.samples}
    assert values["sidecode_uplink_bytes_total"] == report.uplink_bytes
    assert values["sidecode_downlink_bytes_total"] == report.downlink_bytes
    assert values["sidecode_job_seconds_count"] == len(rounds)


@pytest.mark.usefixtures("small_chunks")
def test_a_source_gives_the_measured_distortion(link, admin, field_pair):
    source = field_pair[0].copy()
    source[:9, :9] = np.nan
    link.send(source, name="x", max_error=0.05)
    errors = admin.get("x").astype(float) - source
    assert admin.transfers()[0]["measured_distortion"] is None
    record = admin.measure("x", np.asfortranarray(source))
    assert record["measured_distortion"] == pytest.approx(np.sqrt(np.nanmean(errors**2)))
    assert record["measured_max_error"] == np.nanmax(abs(errors))

    for wrong, words in [(source.T, "shapes"), (field_pair[0], "not the array's source")]:
        with pytest.raises(sidecode.InputError, match=words):
            admin.measure("x", wrong)
    admin.put("x", source, replace=True)
    with pytest.raises(sidecode.InputError, match="replaced"):
        admin.measure("x", source)
    assert admin.transfers() == [record]


def test_a_source_is_measured_only_against_the_same_variables(link, admin):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 3)), columns=[*"abc"])
    link.send(table, name="x", columns=["a", "c"], lossless=True)
    assert admin.measure("x", table)["measured_max_error"] == 0
    with pytest.raises(sidecode.InputError, match=r"measures \['c', 'a'\]"):
        admin.measure("x", table[["c", "a"]])

    packed = xr.Dataset({"t": ("x", np.int16([2, 8]), {"scale_factor": 0.5})})
    link.send(packed, name="packed", lossless=True)
    with pytest.raises(sidecode.InputError, match="not packed as"):
        admin.measure("packed", np.array([1.0, 4.0]))


def test_long_integers_are_measured_exactly(link, admin):
    source = 2**62 + np.arange(100)
    link.send(source, name="x", lossless=True)
    assert admin.measure("x", source + 1)["measured_distortion"] == pytest.approx(1)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("values", "window", "sample"),
    [
        (np.array(7), [], [[7]]),
        (np.zeros((0, 3, 2)), [[0, 0], [0, 3], [0, 2]], []),
        (np.array([1, np.inf, np.nan]), [[0, 3]], [[1, None, None]]),
        (np.arange(5000), [[904, 5000]], [[904, 2951, 4999]]),
        (np.arange(20).reshape(2, 2, 5), [[1, 2], [0, 2], [0, 5]], [[10, 12, 14], [15, 17, 19]]),
        (
            xr.Dataset({"t": ("x", np.int16([2, -1]), {"scale_factor": 0.5, "_FillValue": -1})}),
            [[0, 2]],
            [[1, None]],
        ),
    ],
)
def test_a_preview_samples_the_last_plane(admin, web, values, window, sample):
    admin.put("x", values)
    preview = web.get("/v1/arrays/x/preview?size=3").json()
    assert (preview["window"], preview["values"]) == (window, sample)
    assert web.get("/v1/arrays/x/preview?variable=1").status_code == 422
