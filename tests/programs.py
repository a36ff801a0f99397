"""The real programs that a server can stand on, each started on loopback in a folder of its own."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest
from obstore.exceptions import GenericError
from obstore.store import S3Store

HOST = "127.0.0.1"
NGINX_CONFIGURATION = Path(__file__).parents[1] / "docker" / "nginx.conf"

_NOBODY = 65534
_PATIENCE_SECONDS = 120


def unavailable(reason):
    (pytest.fail if os.getenv("CI") else pytest.skip)(reason)


def find(program):
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *debian])
    return shutil.which(program, path=path) or unavailable(f"{program} is not installed")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Program:
    """A context manager. Within it, the program can be stopped and started again on its ports."""

    stop_signal = signal.SIGKILL
    user = None
    variables = None  # Its whole environment.

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sidecode-"))
        self._process = None
        try:
            if self.user:
                os.chown(self.folder, self.user, self.user)
            self.command = self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._process = self.spawn()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(
                OSError, GenericError, httpx.HTTPError, psycopg.OperationalError
            ):
                return self.probe()
            time.sleep(0.05)
        raise RuntimeError(f"{self.command[0]} did not start:\n{self.log()[-3000:]}")

    def spawn(self):
        with (self.folder / "log").open("a") as output:
            return self.run(self.command, stdout=output, stderr=output)

    def log(self):
        return (self.folder / "log").read_text()

    def stop(self):
        if self._process:
            self._process.send_signal(self.stop_signal)
            self._process.wait()

    def run(self, command, **keywords):
        arguments = list(map(str, command))
        return subprocess.Popen(
            arguments, cwd=self.folder, user=self.user, env=self.variables, **keywords
        )


class PostgreSQL(Program):
    stop_signal = signal.SIGQUIT  # As a crash: it recovers from its log when it next starts.
    user = _NOBODY if os.getuid() == 0 else None  # It refuses to run as root.

    def prepare(self):
        (port,) = free_ports(1)
        self.url = f"postgresql://sidecode@{HOST}:{port}/postgres"
        # A locale's order of text is not Python's, and the catalogue must not mind.
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        command = [find("initdb"), "-D", "data", "-U", "sidecode", "-A", "trust", "-N", *locale]
        assert self.run(command, stdout=subprocess.DEVNULL).wait() == 0
        return [find("postgres"), "-D", "data", "-h", HOST, "-p", port, "-k", ""]

    def probe(self):
        psycopg.connect(self.url).close()

    def empty(self):
        with psycopg.connect(self.url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")


class PgBouncer(Program):
    """It pools by transaction, over fewer connections than the server opens."""

    user = PostgreSQL.user

    def __init__(self, database_url):
        self._database_port = urlsplit(database_url).port

    def prepare(self):
        (port,) = free_ports(1)
        self.url = f"postgresql://sidecode@{HOST}:{port}/postgres"
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={HOST} port={self._database_port} user=sidecode\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        return [find("pgbouncer"), "pgbouncer.ini"]

    def probe(self):
        psycopg.connect(self.url).close()


class SeaweedFS(Program):
    _sockets = ()

    def prepare(self):
        key, secret = secrets.token_hex(8), secrets.token_hex(16)
        credentials = [{"accessKey": key, "secretKey": secret}]
        identity = {"name": "sidecode", "credentials": credentials, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self._sockets = [
            f"seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock" for part in parts
        ]
        self.environment = {
            "AWS_ENDPOINT": f"http://{HOST}:{ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
        }
        return [
            *(find("weed"), "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *(f"-{part}.localSocket={self.folder / part}.sock" for part in ("filer", "s3")),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]

    def probe(self):
        """Its ports open before it can store. An admin's first write makes the bucket."""
        httpx.get(f"{self.environment['AWS_ENDPOINT']}/healthz", trust_env=False)
        self.client("s3://sidecode").put("probe", b"probe")

    def stop(self):
        super().stop()
        for name in self._sockets:  # No flag moves these.
            Path("/tmp", name).unlink(missing_ok=True)

    def new_bucket(self):
        return f"s3://sidecode/{secrets.token_hex(4)}"

    def client(self, url):
        keys = {name.lower(): value for name, value in self.environment.items()}
        options = {"allow_http": keys.pop("aws_allow_http")}
        return S3Store.from_url(url, config=keys, client_options=options)


class Nginx(Program):
    """docker/nginx.conf, with only its paths and addresses changed."""

    stop_signal = signal.SIGTERM

    def __init__(self, replicas, certificate, key):
        """`replicas` has the gRPC and the HTTP port of each."""
        self._grpc_port, http_port = free_ports(2)
        self.address, self.url = f"localhost:{self._grpc_port}", f"https://localhost:{http_port}"
        self._changes = {
            "/secrets/server.pem": certificate,
            "/secrets/server.key": key,
            "listen 50051": f"listen {HOST}:{self._grpc_port}",
            "listen 8000": f"listen {HOST}:{http_port}",
        }
        for number, ports in enumerate(replicas, 1):
            for usual, port in zip((50051, 8000), ports, strict=True):
                self._changes[f"replica-{number}:{usual}"] = f"{HOST}:{port}"

    def prepare(self):
        text = NGINX_CONFIGURATION.read_text().replace("/tmp/", f"{self.folder}/")
        for old, new in self._changes.items():
            assert old in text
            text = text.replace(old, str(new))
        configuration = self.folder / "nginx.conf"
        configuration.write_text(text)
        # Started by root, it needs an account for its workers, and its default may not exist.
        directives = "daemon off; user root;" if os.getuid() == 0 else "daemon off;"
        return [find("nginx"), "-e", "stderr", "-c", configuration, "-g", directives]

    def probe(self):
        socket.create_connection((HOST, self._grpc_port)).close()
