"""What docker-compose.yml says, as Compose itself reads it."""

import pytest
from compose.stack import IMAGE_FOLDERS, IMAGE_USER, configuration

DEFAULT = {"init", "server", "sides", "feed", "paper"}


@pytest.fixture(scope="module")
def services():
    return configuration("gpu", "replicas")


def test_each_profile_is_valid_alone_and_adds_to_the_default():
    assert configuration().keys() == DEFAULT
    assert configuration("replicas").keys() > DEFAULT | {"postgres", "s3", "nginx", "replica-2"}
    assert configuration("gpu").keys() == DEFAULT | {"gpu"}


def test_the_gpu_server_is_the_usual_one_with_a_gpu(services):
    gpu, server = services["gpu"], services["server"]
    assert gpu["environment"] == server["environment"] | {"SIDECODE_DEVICE": "cuda"}
    assert (gpu["command"], gpu["volumes"]) == (server["command"], server["volumes"])
    assert "cuda" in gpu["build"]["args"]["EXTRAS"].split(",")
    assert gpu["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


def test_ports_are_on_loopback_and_all_differ(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)


def test_nothing_runs_as_root_and_no_secret_is_in_the_file(services):
    for service in services.values():
        user = IMAGE_USER if "build" in service else service["user"]
        assert user.partition(":")[0] not in ("0", "root")
        assert service["cap_drop"] == ["ALL"]
        for name, value in service.get("environment", {}).items():
            if any(word in name for word in ("TOKEN", "PASSWORD", "KEY")):
                assert value.startswith("/secrets/")


def test_the_image_owns_each_volume_that_it_writes(services):
    ours = (it for service in services.values() if "build" in service for it in service["volumes"])
    assert {it["target"] for it in ours if not it.get("read_only")} <= set(IMAGE_FOLDERS)


def test_what_keeps_running_is_checked_and_has_time_to_drain(services):
    for service in services.values():
        assert ("healthcheck" in service) == (service.get("restart") == "unless-stopped")
        if service["command"] == ["sidecode", "serve"]:
            grace = int(service["stop_grace_period"].removesuffix("s"))
            assert grace > int(service["environment"]["SIDECODE_DRAIN_SECONDS"])


def test_a_service_mounts_only_the_secrets_that_it_needs(services):
    def readers(volume):
        mounts = ((name, it) for name, service in services.items() for it in service["volumes"])
        return {name for name, it in mounts if it["source"] == volume and it.get("read_only")}

    assert readers("tls") == {"server", "gpu", "nginx", "replicas-init"}
    assert readers("operator") == {"sides", "paper"}
    assert readers("replica") == {"replica-1", "replica-2", "replicas-init"}
    assert [it["source"] for it in services["feed"]["volumes"]] == ["feed"]


def test_no_working_directory_is_a_volume(services):
    """Docker creates it as root, and copies that ownership onto an empty volume."""
    for service in services.values():
        assert service.get("working_dir") not in {mount["target"] for mount in service["volumes"]}
