"""Tokens, TLS, and who may reach what."""

import logging

import httpx
import numpy as np
import pytest
import torch
from service.by_hand import Transfer

import sidecode
from sidecode_core import errors
from sidecode_core.network import Address
from sidecode_server.models.rows import RowModel
from sidecode_server.service.certificates import write_certificates
from sidecode_server.service.settings import Settings
from sidecode_server.storage.settings import StorageSettings

VALUES = np.linspace(0, 1, 50)
TWO_CHUNKS = np.arange(2 * 4096, dtype=np.int16)
OPEN_ROUTES = {"/healthz", "/readyz"}


@pytest.fixture
def boss(server):
    """From here on, the server needs tokens."""
    with sidecode.Admin(server.url, token=server.token()) as admin:
        yield admin


def send(server, token, side=None, **keywords):
    with sidecode.connect(server.address, token=token) as link:
        return link.send(VALUES, side, **{"name": "buoy-1", "rmse": 0.01, **keywords})


def test_the_first_token_closes_the_server_and_the_last_does_not_reopen_it(server, admin):
    admin.put("x", VALUES)
    token = server.token()
    for wrong, words in [(None, "needs a token"), (token[:-1], "does not know")]:
        with pytest.raises(errors.AccessError, match=words):
            send(server, wrong)
        with (
            sidecode.Admin(server.url, token=wrong) as stranger,
            pytest.raises(errors.AccessError, match=words),
        ):
            stranger.get("x")
    send(server, token)
    server.server.store.tokens.remove("admin")
    with pytest.raises(errors.AccessError):
        admin.get("x")


def test_a_secret_is_neither_stored_nor_logged(server, web, caplog):
    caplog.set_level(logging.DEBUG, "sidecode_server")
    token = server.token()
    send(server, token)
    web.post(f"/login?token={token}", headers={"Authorization": f"Bearer {token}"})
    assert web.get("/v1/stats").status_code == 200
    assert any(getattr(record, "sender", None) == "admin" for record in caplog.records)
    assert token not in str([vars(record) for record in caplog.records])
    files = [path for path in server.data.rglob("*") if path.is_file()]
    assert not any(token[-20:].encode() in path.read_bytes() for path in files)


def test_a_pasted_token_may_end_with_a_space(server):
    token = f"{server.token()} "
    send(server, token)
    with sidecode.Admin(server.url, token=token) as admin:
        assert admin.stats()["transfers"] == 1


def test_a_sender_does_what_its_token_allows(server, boss):
    boss.put("forecast-a", VALUES)
    token = server.token("buoy", writes=["buoy-?"], sides=["forecast-*"], race=True)
    send(server, token, "forecast-a", codec="race", model="gaussian:1,0.1")
    assert [record["sender"] for record in boss.transfers()] == ["buoy"]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"name": "secret"}, "write 'secret', only 'buoy-?'"),
        ({"name": "BUOY-1"}, "write"),
        ({"name": "buoy-12"}, "write"),
        ({"side": "secret"}, "side array 'secret'"),
        ({"optional_side": "secret"}, "side array 'secret'"),
        ({"side": "buoy-2"}, "side array"),
        ({"codec": "race"}, "race"),
        ({"model": "secret"}, "model 'secret'"),
        ({"model": "public", "predict": True}, "predictions"),
    ],
)
def test_a_refusal_is_the_same_whatever_the_server_holds(server, boss, keywords, words):
    token = server.token("buoy", writes=["buoy-?"], sides=["forecast-*"], models=["public"])
    refusals = []
    for name in ("secret", "other"):
        with pytest.raises(errors.ForbiddenError) as refusal:
            send(server, token, **keywords)
        refusals.append(str(refusal.value))
        boss.put(name, VALUES)
    assert refusals[0] == refusals[1]
    assert words in refusals[0]
    assert boss.transfers() == []


def test_a_feed_may_race_only_if_its_frames_may_be_side_data(server, boss):
    token = server.token("buoy", writes=["*"], sides=["open"], race=True)
    with sidecode.connect(server.address, token=token) as link:
        with pytest.raises(errors.ForbiddenError, match="earlier frames"):
            link.stream("closed", noise=0.1)
        for name, target in [("open", {"noise": 0.1}), ("closed", {"max_error": 0.1})]:
            with link.stream(name, **target) as stream:
                stream.send(VALUES)
                stream.send(VALUES)
            assert boss.get(name).shape == (2, 50)


def test_the_operators_own_model_goes_by_its_name(start_server):
    model = RowModel(1, [], head=torch.nn.Identity())
    with start_server(models={"own": model}) as server:
        token = server.token("buoy", writes=["*"], models=["own"], predict=True)
        report = send(server, token, model="own", predict=True)
    assert report.predictions.ravel() == pytest.approx(VALUES, abs=0.05)


def test_every_route_but_the_probes_needs_an_admin(server, web, boss):
    boss.put("1", VALUES)
    sender = {"Authorization": f"Bearer {server.token('buoy', writes=['*'], sides=['*'])}"}
    paths = web.get("/openapi.json").json()["paths"]
    assert {"/metrics", "/v1/arrays/{name}", *OPEN_ROUTES} < paths.keys()
    for path in paths.keys() - OPEN_ROUTES:
        for method in paths[path]:
            url = path.format(name="1", number=1)
            assert web.request(method, url).status_code == 401, url
            assert web.request(method, url, headers=sender).status_code == 403, url
    assert web.post("/login", headers=sender).status_code == 403
    assert web.get("/healthz").status_code == 200


@pytest.mark.usefixtures("small_chunks")
def test_removing_a_token_ends_its_open_stream_and_no_other(server, boss):
    gone, kept = (server.token(name, writes=["*"]) for name in ("gone", "kept"))
    with (
        Transfer(server.address, TWO_CHUNKS, token=gone, name="gone") as doomed,
        Transfer(server.address, TWO_CHUNKS, token=kept, name="kept") as spared,
    ):
        doomed.send([0])
        spared.send([0])
        server.server.store.tokens.remove("gone")
        server.token("gone", writes=["*"])  # The same name does not revive it.
        assert doomed.failure() == ("UNAUTHENTICATED", "the token has been removed")
        spared.send([1])
    assert [entry["name"] for entry in boss.arrays()] == ["kept"]


def test_logging_in_sets_a_cookie_that_scripts_and_other_sites_cannot_use(server, web):
    token = server.token()
    assert "location.hash" in web.get("/login").text
    assert web.post("/login", headers={"Authorization": "Bearer wrong"}).status_code == 401
    cookie = web.post("/login", headers={"Authorization": f"Bearer {token}"}).headers["set-cookie"]
    assert {"httponly", "samesite=strict"} < set(cookie.lower().split("; "))
    assert web.get("/v1/arrays").status_code == 200
    assert web.get("/v1/arrays", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    web.delete("/login")
    assert web.get("/v1/arrays").status_code == 401


def test_both_ports_speak_tls_and_only_to_those_who_trust_the_authority(start_server, tmp_path):
    ours, theirs = (write_certificates(tmp_path / name, ["server.example"]) for name in "ab")
    assert ours["key"].stat().st_mode & 0o077 == 0
    with start_server(tls_cert=ours["cert"], tls_key=ours["key"]) as server:
        access = {"token": server.token(), "ca": ours["ca"]}
        with sidecode.connect(server.address, **access) as link:
            link.send(VALUES, name="x", lossless=True)
        with sidecode.Admin(server.url, **access) as admin:
            assert np.array_equal(admin.get("x"), VALUES)

        for ca in (None, theirs["ca"]):
            with pytest.raises(sidecode.UnavailableError):
                sidecode.connect(server.address, ca=ca)
            with pytest.raises(sidecode.UnavailableError, match="TLS"):
                sidecode.Admin(server.url, ca=ca).stats()
        with pytest.raises(sidecode.UnavailableError, match="use https"):
            sidecode.Admin(server.url.replace("https", "http")).stats()

    for key, words in [(theirs["key"], "not a PEM"), (tmp_path / "absent", "cannot read")]:
        with (
            pytest.raises(sidecode.InputError, match=words),
            start_server(tls_cert=ours["cert"], tls_key=key),
        ):
            pass


def test_a_token_is_not_sent_unencrypted_beyond_loopback():
    with pytest.raises(sidecode.InputError, match="unencrypted"):
        sidecode.Admin("http://server.invalid:8000", token="secret")  # It connects to nothing.


@pytest.mark.parametrize("service", ["grpc", "http"])
@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "192.0.2.1:0", "host.invalid:0"])
def test_any_address_but_loopback_needs_tls(tmp_path, service, address):
    loopback = Address("127.0.0.1", 0)
    fields = {"grpc": loopback, "http": loopback, service: Address.parse(address)}
    with pytest.raises(sidecode.InputError, match="not a loopback address"):
        Settings(StorageSettings(tmp_path), **fields)
    settings = Settings(StorageSettings(tmp_path), **fields, tls_cert=tmp_path, tls_key=tmp_path)
    assert settings.is_exposed(fields[service])


def test_behind_a_proxy_it_needs_tokens_and_goes_by_any_name(start_server):
    with pytest.raises(sidecode.InputError, match="needs tokens"), start_server(tls_proxy=True):
        pass
    with start_server() as server:
        headers = {"Authorization": f"Bearer {server.token()}", "Host": "sidecode.example"}
    with start_server(tls_proxy=True) as server, httpx.Client(trust_env=False) as web:

        def log_in(origin):
            return web.post(f"{server.url}/login", headers={**headers, "Origin": origin})

        assert "Secure" in log_in("https://sidecode.example").headers["set-cookie"]
        assert log_in("http://sidecode.example").status_code == 403
        assert log_in("https://other.example").status_code == 403
