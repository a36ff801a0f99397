"""The REST API, and its client."""

import http.client
import io
import logging
import re
import select

import httpx
import numpy as np
import pandas as pd
import pytest
from service.npy_files import SOUND, UNSOUND, claiming, saved

import sidecode
from sidecode_core import limits


@pytest.fixture
def server(start_server):
    with start_server(lease_seconds=1) as running:  # So that space comes back soon.
        yield running


def connection_to(server):
    return http.client.HTTPConnection(*server.server.http_address)


def begin_upload(server, name, values):
    """All but the last byte."""
    body, connection = saved(values), connection_to(server)
    connection.request("PUT", f"/v1/arrays/{name}", body[:-1], {"Content-Length": len(body)})
    return connection


@pytest.mark.usefixtures("small_chunks")
def test_every_layout_comes_back_with_its_values(web):
    for name, body in SOUND.items():
        assert web.put(f"/v1/arrays/{name}", content=body).status_code == 201
        expected = np.load(io.BytesIO(body))
        plain = expected.copy(order="C")
        result = np.load(io.BytesIO(web.get(f"/v1/arrays/{name}").content))
        assert (result.shape, result.dtype) == (plain.shape, plain.dtype), name
        assert result.tobytes() == plain.tobytes(), name


def test_an_unsound_upload_is_refused_and_replaces_nothing(web, admin):
    admin.put("x", [7])
    whole = saved([1.0, 2.0])
    truncations = [(whole[:length], "") for length in range(0, len(whole), 7)]
    for body, words in [*UNSOUND.values(), *truncations]:
        response = web.put("/v1/arrays/x?replace=true", content=body)
        assert response.status_code in (413, 422), body[:99]
        assert words in response.json()["detail"]
    assert admin.get("x").tolist() == [7]


def test_a_large_array_is_put_refused_and_fetched(admin):
    values = np.random.default_rng(5).random((3, 1000, 1000), np.float32)
    assert admin.put("x", values)["bytes"] == values.nbytes
    with pytest.raises(sidecode.NameTakenError):  # While the body is still being written.
        admin.put("x", values + 1)
    assert np.array_equal(admin.get("x"), values)


@pytest.mark.usefixtures("small_chunks")
def test_a_dropped_upload_leaves_nothing(server, admin, eventually):
    connection = begin_upload(server, "x", np.zeros(3 * 4096))
    eventually(lambda: len(server.objects()) == 2)
    assert admin.arrays() == []
    connection.close()
    eventually(lambda: not server.objects())


def test_a_stalled_upload_is_dropped(start_server):
    with start_server(idle_seconds=0.1) as server:
        response = begin_upload(server, "x", [1.0]).getresponse()
        assert (response.status, b"stopped" in response.read()) == (422, True)


@pytest.mark.usefixtures("small_chunks")
def test_removing_a_token_ends_its_upload(server, eventually):
    def trickle():
        yield claiming((1 << 20,)) + bytes(8 * 4096)
        eventually(server.objects)
        server.server.store.tokens.remove("admin")
        while not select.select([connection.sock], [], [], 0.05)[0]:
            yield bytes(1)

    connection, headers = connection_to(server), {"Authorization": f"Bearer {server.token()}"}
    connection.request("PUT", "/v1/arrays/x", trickle(), headers)
    assert b"has been removed" in connection.getresponse().read()


def test_stalled_requests_do_not_hold_up_a_stop(start_server, caplog, eventually):
    with start_server(drain_seconds=0.1) as server, sidecode.Admin(server.url) as admin:
        admin.put("kept", np.arange(4_000_000))
        kept = server.objects()
        download = connection_to(server)
        download.request("GET", "/v1/arrays/kept")
        upload = begin_upload(server, "cut", np.zeros(limits.CHUNK_VALUES + 9, np.int8))
        eventually(lambda: server.objects() != kept)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    download.close()
    upload.close()


def test_only_so_many_pass_at_once_and_a_stalled_reader_loses_its_place(
    start_server, monkeypatch, eventually
):
    monkeypatch.setattr("sidecode_server.service.rest.bodies.MOST_AT_ONCE", 1)
    with start_server(idle_seconds=2) as server, sidecode.Admin(server.url) as admin:
        admin.put(
            "x", np.zeros(2 * limits.CHUNK_VALUES, np.int32)
        )  # More than the sockets can buffer.
        stalled = connection_to(server)
        stalled.request("GET", "/v1/arrays/x")
        with stalled.getresponse():
            with pytest.raises(sidecode.BusyError):
                admin.put("y", [1])
            url = f"{server.url}/v1/arrays/y"
            eventually(lambda: httpx.put(url, content=saved([1]), trust_env=False).is_success)


@pytest.mark.parametrize("finishes", [True, False])
def test_a_download_outlives_removal_and_then_frees_the_space(server, admin, eventually, finishes):
    values = np.arange(8_000_000)  # More than the sockets can buffer.
    admin.put("x", values)
    connection = connection_to(server)
    connection.request("GET", "/v1/arrays/x")
    with connection.getresponse() as response:
        admin.remove("x")
        assert server.objects()
        if finishes:
            assert np.array_equal(np.load(io.BytesIO(response.read())), values)
    connection.close()
    eventually(lambda: not server.objects())


@pytest.mark.usefixtures("small_chunks")
def test_damage_late_in_a_download_is_named_in_the_log(server, admin, caplog, eventually):
    admin.put("x", np.arange(6000))
    min(server.objects(), key=lambda file: file.stat().st_size).write_bytes(b"other")
    with pytest.raises(sidecode.UnavailableError, match=r"download .* the server's log"):
        admin.get("x")
    eventually(lambda: any("checksum" in vars(it).get("error", "") for it in caplog.records))
    assert not any(it.exc_info for it in caplog.records)


def test_names_stay_text(admin):
    names = ["a b", "50%", "%2F", "a?b#c", "..a", "é雪", "[bold]", "'; --", "\\", "A", "a", " "]
    for number, name in enumerate(names):
        admin.put(name, [number])
    assert [entry["name"] for entry in admin.arrays()] == sorted(names)
    for number, name in enumerate(names):
        assert admin.get(name).tolist() == [number]
        admin.remove(name)
    assert admin.arrays() == []


def test_arrays_are_listed_by_prefix_a_page_at_a_time(admin, web, monkeypatch):
    monkeypatch.setattr("sidecode.admin._PAGE", 2)
    names = ["a", "b%1", "b%2", "b%3", "b%4", "b5"]
    for name in names:
        admin.put(name, [1])
    assert [entry["name"] for entry in admin.arrays()] == names
    assert [entry["name"] for entry in admin.arrays("b%")] == names[1:5]
    assert [entry["name"] for entry in web.get("/v1/arrays?after=a&limit=1").json()] == ["b%1"]


def test_a_table_comes_back_with_its_labels(admin):
    hours = pd.date_range("2020-01-01", periods=3, freq="h", name="time")
    table = pd.DataFrame({"t": [1.5, np.nan, 3], "n": [1, 2, 3], "note": list("abc")}, hours)
    passed = []
    entry = admin.put("x", table, progress=lambda done, total: passed.append(done / total))
    assert [variable["name"] for variable in entry["variables"]] == ["t", "n"]
    assert passed[-1] == 1 > passed[0]
    pd.testing.assert_frame_equal(admin.get("x"), table, check_freq=False)


def test_models_are_checked_stored_listed_fetched_and_removed(admin, web):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    data = sidecode.JointQuantizer(max_codewords=4, task_weight=0).fit(rows).to_bytes()
    assert admin.put_model("q", data)["description"]["kind"] == "joint"
    with pytest.raises(sidecode.NameTakenError):
        admin.put_model("q", data)
    with pytest.raises(sidecode.InputError, match="malformed model file: it is truncated"):
        admin.put_model("q", data[:-1], replace=True)
    assert [entry["name"] for entry in admin.models()] == ["q"]
    assert admin.get_model("q") == data
    admin.remove_model("q")
    with pytest.raises(sidecode.UnknownNameError):
        admin.get_model("q")


def test_a_model_too_large_is_refused_unread(server):
    connection = connection_to(server)
    connection.request("PUT", "/v1/models/q", headers={"Content-Length": 1 << 40})
    assert connection.getresponse().status == 413


def test_the_docs_and_the_login_page_load_nothing_from_other_hosts(web):
    for page in map(web.get, ("/docs", "/login")):
        assert "://" not in page.text
        assert page.headers["content-security-policy"].startswith("default-src 'self'")
    parts = re.findall(r'(?:src|href)="(/[^"]*)', web.get("/docs").text)
    assert [web.get(part).status_code for part in parts] == [200] * 3


@pytest.mark.parametrize("name", ["a%0A", "%2E%2E", "a%2Fb", "a/", "a" * 201])
def test_what_cannot_be_a_name_is_refused(web, admin, name):
    assert web.put(f"/v1/arrays/{name}", content=saved([1])).status_code in (404, 422)
    assert admin.arrays() == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost"}, 204),
        ({"Host": "[::1]:80", "Origin": "http://[::1]:80", "Sec-Fetch-Site": "same-origin"}, 204),
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_this_site_reaches_the_api(web, admin, headers, status):
    admin.put("x", [1])
    assert web.delete("/v1/arrays/x", headers=headers).status_code == status
    assert len(admin.arrays()) == (status == 403)


def test_it_is_alive_before_it_is_ready(server, web):
    assert (web.get("/healthz").status_code, web.get("/readyz").status_code) == (200, 503)
    server.server.declare_ready()
    assert web.get("/readyz").status_code == 200
    assert "/v1/arrays/{name}" in web.get("/openapi.json").json()["paths"]


def test_a_wrong_query_gets_one_line(web):
    for response in (web.get("/v1/transfers?limit=0"), web.put("/v1/arrays/x?replace=maybe")):
        assert response.status_code == 422
        assert response.json()["detail"].startswith(("limit: ", "replace: "))
