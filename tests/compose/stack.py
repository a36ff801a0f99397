"""docker-compose.yml without an engine: each service is a plain process in namespaces of its own.

It has its command, variables, user, volumes and health check from that file, and an address on a
bridge that leads nowhere else. Its programs are this machine's, in place of its image's.
"""

import contextlib
import json
import os
import pwd
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from programs import find, unavailable

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text().replace("\\\n", "")
(IMAGE_USER,) = re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE)
(IMAGE_ENTRYPOINT,) = map(json.loads, re.findall(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE))
IMAGE_VARIABLES = dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE, re.MULTILINE))
IMAGE_FOLDERS = re.search(r"install --directory .*", DOCKERFILE)[0].split()

_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")
_PATIENCE_SECONDS = 300
# What the entry point of PostgreSQL's image does.
_POSTGRES = """
cd /var/lib/postgresql/data
initdb -D . -N -E UTF8 -U "$POSTGRES_USER" --pwfile "$POSTGRES_PASSWORD_FILE" -A scram-sha-256
echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -D . postgres
echo "host all all all scram-sha-256" >> pg_hba.conf
exec postgres -D . -h '*' -k ''
"""


def configuration(*profiles):
    flags = [f"--profile={profile}" for profile in profiles]
    command = [find("docker-compose"), *flags, "config", "--format=json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class Stack(contextlib.ExitStack):
    def __init__(self, folder, *profiles):
        super().__init__()
        self.folder, self.services, self.processes = folder, configuration(*profiles), {}
        self._addresses = {name: f"10.0.0.{at}" for at, name in enumerate(self.services, 2)}
        self._spaces = {}
        self._path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        if subprocess.run([find("unshare"), "--net", "--mount", "true"]).returncode:
            unavailable("making a network namespace needs root")

    def __enter__(self):
        self._outside = self._hold(f"{find('ip')} link add name hub up type bridge")
        self._ip(self._outside, "address add 10.0.0.1/24 dev hub")
        return self

    def up(self, *names):
        """As `docker compose up --detach`. Services that have been started are left alone."""
        for name in names:
            if name not in self.processes:
                needs = self.services[name].get("depends_on", {})
                self.up(*needs)
                for other, need in needs.items():
                    is_healthy = need["condition"] == "service_healthy"
                    (self.wait_for_health if is_healthy else self.finish)(other)
                self.start(name)

    def start(self, name):
        service, stop = self.services[name], signal.SIGKILL
        if service.get("image", "").startswith("postgres:"):
            command, stop = ["sh", "-ec", _POSTGRES], signal.SIGQUIT  # It frees its shared memory.
        else:
            command = (service["entrypoint"] or IMAGE_ENTRYPOINT) + (service["command"] or [])
        command = self.inside(name, command)
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = self._spawn(command, stop, stdout=log, stderr=log)

    def finish(self, name):
        """Waits for it to succeed, and returns what it printed."""
        assert self.processes[name].wait(_PATIENCE_SECONDS) == 0, self.log(name)
        return self.log(name)

    def wait_for_health(self, name):
        _, *check = self.services[name]["healthcheck"]["test"]
        command = self.inside(name, check)
        self.wait(name, lambda: not subprocess.run(command, capture_output=True).returncode)

    def wait(self, name, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert self.processes[name].poll() is None, self.log(name)
            assert time.monotonic() < deadline, self.log(name)
            time.sleep(0.5)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def volume(self, name):
        return self.folder / "volumes" / name

    def curl(self, *arguments):
        """From the host, which reaches only the published ports."""
        routes = []
        for name, service in self.services.items():
            for port in service.get("ports", ()):
                route = f":{port['published']}:{self._addresses[name]}:{port['target']}"
                routes += ["--connect-to", route]
        curl = [find("curl"), "-fsS", "--noproxy", "*", "--cacert", self.volume("tls") / "ca.pem"]
        command = ["nsenter", "-t", self._outside, "--net", *curl, *routes, *arguments]
        return subprocess.check_output(command, text=True)

    def inside(self, name, command):
        """The command line that runs `command` as `docker compose exec` would."""
        service, path = self.services[name], [self._path]
        variables = dict(service.get("environment", {}))
        powers = []
        if "build" in service:
            # The kernels are those that the other tests compiled, in a folder that is not its own.
            variables = IMAGE_VARIABLES | variables
            del variables["NUMBA_CACHE_DIR"]
            passed = ("PYTHONPATH", "NUMBA_CACHE_DIR", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
            variables |= {key: os.environ[key] for key in passed if key in os.environ}
            powers = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        else:
            path.append(str(_program(service).parent))
        variables["PATH"] = os.pathsep.join(path)
        user, group = _owner(service)
        root = self.folder / "roots" / name
        return [
            *("nsenter", "-t", self._space(name), "--net", "--mount"),
            *("unshare", f"--root={root}", "--wd=/"),
            *("setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", *powers),
            *("env", "-i", *(f"{key}={value}" for key, value in variables.items()), *command),
        ]

    def _space(self, name):
        """The id of a process in the service's namespaces, which are made on first use."""
        if name in self._spaces:
            return self._spaces[name]
        root = self.folder / "roots" / name
        root.mkdir(parents=True)
        # A file system in memory: no mount point is left behind, and no removal can follow one.
        lines = [f"mount -t tmpfs -o mode=755 none {shlex.quote(str(root))}"]
        lines += [f"cd {shlex.quote(str(root))}", "mkdir -m 1777 tmp"]
        for source, target, is_read_only in self._mounts(name):
            make = 'mkdir -p ".$2"' if Path(source).is_dir() else 'test -e ".$2" || touch ".$2"'
            lines += [shlex.join(["set", "--", str(source), str(target)]), make]
            lines += [f'mount --rbind {"-o ro" * is_read_only} "$1" ".$2"']
        space = self._spaces[name] = self._hold("\n".join(lines))
        self._ip(space, "link set lo up")
        if self.services[name].get("network_mode") != "none":
            link = f"link add name to{space} up master hub type veth peer name eth0 netns {space}"
            self._ip(self._outside, link)
            self._ip(space, f"address add {self._addresses[name]}/24 dev eth0", "link set eth0 up")
        return space

    def _mounts(self, name):
        service = self.services[name]
        if "build" in service:
            kernels = os.getenv("NUMBA_CACHE_DIR", ROOT)
            programs = [sys.base_prefix, sys.prefix, ROOT, kernels]
            yield ROOT / "docker", "/opt/docker", True
        else:
            programs = [_program(service).parents[1]]
        yield from ((it, it, False) for it in (*_SYSTEM, *programs) if Path(it).exists())

        networks = service.get("networks", {}).keys()
        peers = [it for it, other in self.services.items() if networks & other.get("networks", {})]
        hosts = self.folder / f"{name}.hosts"
        lines = ["127.0.0.1 localhost", *(f"{self._addresses[it]} {it}" for it in peers)]
        hosts.write_text("\n".join(lines) + "\n")
        yield hosts, "/etc/hosts", True

        for mount in service["volumes"]:
            source, target = mount["source"], mount["target"]
            if mount["type"] == "volume" and not (source := self.volume(source)).exists():
                source.mkdir(parents=True)
                if target in IMAGE_FOLDERS or target == "/var/lib/postgresql/data":
                    shutil.chown(source, *_owner(service))
            yield source, target, mount.get("read_only", False)

    def _hold(self, script):
        """New namespaces, set up by the script. They last until the stack or this process ends."""
        command = ["unshare", "--net", "--mount", "sh", "-ec", f"{script}\necho ready\nexec cat"]
        holder = self._spawn(command, signal.SIGKILL, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout.readline() == b"ready\n"
        return str(holder.pid)

    def _ip(self, space, *commands):
        command = ["nsenter", "-t", space, "--net", find("ip"), "-batch", "-"]
        subprocess.run(command, input="\n".join(commands), text=True, check=True)

    def _spawn(self, command, stop, **keywords):
        process = self.enter_context(subprocess.Popen(command, process_group=0, **keywords))
        self.callback(_end, process, stop)
        return process


def _end(process, stop):
    if process.poll() is None:
        os.killpg(process.pid, stop)


def _program(service):
    return Path(find((service["entrypoint"] or ["initdb"])[0])).resolve()


def _owner(service):
    user = service.get("user", IMAGE_USER)
    if user == "postgres":  # It must be in /etc/passwd.
        return pwd.getpwnam("nobody")[2:4]
    return tuple(map(int, user.split(":")))
