"""The services of docker-compose.yml, run as plain processes."""

import json
import re
import subprocess

import pytest
from compose.stack import Stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("compose"), "replicas") as stack:
        yield stack


def log_in(stack, init):
    """As a browser does with the address that `init` printed. Returns a reader of the API."""
    url, token = re.search(r"(https://\S+)/login#(\S+)", stack.finish(init)).groups()
    jar = stack.folder / f"{init}.cookies"
    headers = ["-H", f"Authorization: Bearer {token}", "-H", f"Origin: {url}"]
    stack.curl(f"{url}/login", "-X", "POST", *headers, "--cookie-jar", jar)
    assert "/dashboard/static/main.js" in stack.curl(url)
    return lambda path: json.loads(stack.curl(url + path, "--cookie", jar))


def secrets(stack):
    stored = ("data", "catalogue", "objects")
    files = (it for it in stack.volume("").glob("*/*") if it.parent.name not in stored)
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def run_again(stack, name):
    stack.up(name)
    stack.finish(name)
    before = secrets(stack)
    stack.start(name)
    stack.finish(name)
    return [file for file, after in secrets(stack).items() if after != before.get(file)]


def test_up_needs_no_preparation_and_both_senders_deliver(stack):
    stack.up("feed", "paper")
    get = log_in(stack, "init")
    assert "ack" in stack.finish("paper").lower()  # The trace.
    records = get("/v1/transfers?sender=paper")
    assert [it["figure"] for it in records] == [0.05, 0.1, 0.2]
    for record in records:
        assert (record["codec"], record["distortion_basis"]) == ("race", "estimated")
        fused = (1 + 1 / 0.01 + record["figure"] ** -2) ** -0.5  # The three precisions add.
        assert record["measured_distortion"] == pytest.approx(fused, rel=0.1)

    stack.wait("feed", lambda: len(get("/v1/transfers?sender=feed")) >= 2)
    frame = get("/v1/transfers?sender=feed")[0]
    assert frame["appended"]
    assert frame["uplink_bytes"] < frame["raw_bytes"] / 4
    stack.processes["feed"].kill()
    stack.processes["server"].terminate()
    assert "Draining." in stack.finish("server")


def test_replicas_serve_through_nginx_and_survive_the_loss_of_one(stack):
    stack.up("replicas-feed")
    stack.wait_for_health("nginx")
    get = log_in(stack, "replicas-init")
    stack.wait("replicas-feed", lambda: get("/v1/stats")["transfers"])
    in_bucket = sum(file.stat().st_size for file in stack.volume("objects").glob("*.dat"))
    assert in_bucket > get("/v1/arrays/scenario-e1/entry")["bytes"]

    stack.processes["replica-1"].kill()
    sent = get("/v1/stats")["transfers"]
    stack.wait("replicas-feed", lambda: get("/v1/stats")["transfers"] > sent)
    assert get("/v1/arrays/scenario-a1b/preview")["shape"][1:] == [37, 49]


@pytest.mark.parametrize("name", ["init", "passwords"])
def test_a_second_run_changes_no_secret(stack, name):
    assert run_again(stack, name) == []


def test_a_removed_token_is_replaced_and_never_brought_back(stack):
    stack.up("init")
    stack.finish("init")
    subprocess.run(stack.inside("init", ["sidecode", "token", "rm", "feed"]), check=True)
    assert run_again(stack, "init") == [stack.volume("feed") / "environment"]
