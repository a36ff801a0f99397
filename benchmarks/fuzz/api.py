"""schemathesis on the REST API, of a server on loopback that holds something of each kind."""

import subprocess
import sys
from pathlib import Path

import sidecode
from benchmarks.fuzz import samples

# The others find fault with any refusal that the schema cannot foresee, as of a damaged file.
_CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)
# Or nearly every request would end at a 404. Removals are not told what exists.
_CONFIGURATION = """
dictionaries.names.values = ["x", "side"]
dictionaries.numbers.values = [{number}]
[[operations]]
exclude-method = "DELETE"
parameters."path.name" = {{dictionary = "names", probability = 0.7}}
parameters."path.number" = {{dictionary = "numbers", probability = 0.7}}
"""


def check(address: str, url: str, examples: int, seed: int, folder: Path) -> tuple[bool, str]:
    """Whether all went well, and schemathesis's report."""
    with sidecode.Admin(url) as admin, sidecode.connect(address) as link:
        admin.put("side", samples.fields(samples.SIDE_FRAMES))
        admin.put_model("x", samples.quantizer(False).to_bytes())
        link.send(samples.fields(samples.FRAMES), "side", name="x", max_error=0.01)
        number = admin.transfers()[0]["number"]
    (folder / "schemathesis.toml").write_text(_CONFIGURATION.format(number=number))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
    options = {"checks": ",".join(_CHECKS), "max-examples": examples, "seed": seed}
    options |= {"max-response-time": 30, "generation-database": "none"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    result = subprocess.run([*command, *flags], cwd=folder, capture_output=True, text=True)
    return result.returncode == 0, result.stdout + result.stderr
