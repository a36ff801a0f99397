"""Short runs of benchmarks/faults."""

import pytest

from benchmarks.faults import kills, outages


def harm(result):
    return [result[kind] for kind in ("lost", "partial_or_wrong", "stored_twice") if result[kind]]


def test_a_killed_server_keeps_what_it_acknowledged():
    result = kills.lone_server(2)
    assert not harm(result)
    assert result["failed"].keys() <= {"upload"}


def test_every_send_completes_when_a_replica_is_killed(postgresql, seaweedfs):
    result = kills.behind_nginx(1, postgresql, seaweedfs)
    assert not harm(result)
    assert not result["failed"]


def test_a_full_disk_is_named_and_removing_arrays_cures_it():
    result = outages.full_disk("small")
    assert result["error"] == "SidecodeError: the server's disk is full"
    assert (result["stored"] > 1, result["intact"], result["recovered"]) == (True, True, True)


@pytest.mark.parametrize(
    ("lost", "words"), [("postgresql", "database"), ("seaweedfs", "object store")]
)
def test_a_lost_program_is_named_and_the_server_recovers(
    request, postgresql, seaweedfs, lost, words
):
    result = outages.lost_program(request.getfixturevalue(lost), postgresql, seaweedfs)
    assert result["error"].startswith("UnavailableError")
    assert f"cannot use its {words}" in result["error"]
    assert (result["healthz"], result["readyz"], result["recovered"]) == (200, 503, True)
