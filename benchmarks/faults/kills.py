"""`kill -9` during concurrent sends: of a lone server, and of a replica behind nginx."""

import contextlib
import random
import time
from typing import Any

import sidecode
from benchmarks.faults.fleet import Fleet
from benchmarks.faults.replica import Replica
from sidecode_server.service.access import issue
from sidecode_server.service.certificates import write_certificates
from sidecode_server.storage.catalogue import Catalogue
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.tokens import Token, Tokens
from tests.programs import Nginx, PostgreSQL, SeaweedFS

_SENDS = ["small", "table", "field", "latest", "feed"]


def lone_server(kills: int) -> dict[str, Any]:
    """Senders retry. An upload does not, so one fails at each kill and each try after it."""
    rng = random.Random(kills)
    with (
        Replica() as server,
        sidecode.connect(server.address, retry_seconds=600) as link,
        sidecode.Admin(server.url) as admin,
    ):
        fleet = Fleet(link, admin, [*_SENDS, "upload"])
        with fleet.sending():
            for _ in range(kills):
                fleet.wait_for_each()
                time.sleep(rng.uniform(0, 0.3))
                server.stop()
                server.start()
                fleet.audit()
            fleet.wait_for_each()
        return {"kills": kills, **fleet.result()}


def behind_nginx(kills: int, database: PostgreSQL, objects: SeaweedFS) -> dict[str, Any]:
    """Sends must go on while the killed replica is down. Senders have their usual patience."""
    database.empty()
    with contextlib.ExitStack() as stack:
        settings = StorageSettings(database.folder, database.url)
        catalogue = stack.enter_context(contextlib.closing(Catalogue(settings)))
        token = issue(Tokens(catalogue), Token("operator", admin=True))
        flags = ("--database", database.url, "--bucket", objects.new_bucket(), "--tls-proxy")
        replicas = [
            stack.enter_context(Replica(*flags, variables=objects.environment)) for _ in range(2)
        ]
        tls = write_certificates(replicas[0].folder, ())
        nginx = stack.enter_context(Nginx([it.ports for it in replicas], tls["cert"], tls["key"]))
        link = stack.enter_context(sidecode.connect(nginx.address, token=token, ca=tls["ca"]))
        admin = stack.enter_context(sidecode.Admin(nginx.url, token=token, ca=tls["ca"]))

        fleet = Fleet(link, admin, _SENDS)
        with fleet.sending():
            for kill in range(kills):
                if kill:
                    replicas[1 - kill % 2].start()
                for _ in range(2):
                    fleet.wait_for_each()
                replicas[kill % 2].stop()
                fleet.wait_for_each()
                fleet.audit()
        cut = [
            line
            for line in nginx.log().splitlines()
            if "Decoder/Transfer" in line and ("prematurely closed" in line or "reset by" in line)
        ]
        return {"kills": kills, "streams_cut": len(cut), **fleet.result()}
