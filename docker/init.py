"""Makes the secrets that docker-compose.yml needs, and leaves alone those that exist.

Each folder of /volumes is a volume. A service mounts only its own, as /secrets.
"""

import contextlib
import json
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from sidecode_server.service.access import issue
from sidecode_server.service.certificates import write_certificates
from sidecode_server.storage.catalogue import Catalogue
from sidecode_server.storage.settings import StorageSettings
from sidecode_server.storage.tokens import Token, Tokens

VOLUMES = Path("/volumes")
AUTHORITY = VOLUMES / "tls" / "ca.pem"
TOKENS = (
    Token("operator", admin=True),
    Token("feed", writes=["scenario-a1b"], sides=["scenario-e1"]),
    Token("paper", writes=["gaussian-0.*"], sides=["gaussian-side"], race=True),
)

app = typer.Typer(pretty_exceptions_enable=False)


@app.command()
def passwords() -> None:
    """For PostgreSQL and the object store, and both for the replicas."""
    password = _kept(VOLUMES / "postgres" / "password", secrets.token_hex(16))
    keys = {"accessKey": secrets.token_hex(8), "secretKey": secrets.token_hex(16)}
    made = {"identities": [{"name": "sidecode", "credentials": [keys], "actions": ["Admin"]}]}
    kept = json.loads(_kept(VOLUMES / "s3" / "s3.json", json.dumps(made)))
    (keys,) = kept["identities"][0]["credentials"]
    variables = {
        "PGPASSWORD": password,
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
    }
    _write(VOLUMES / "replica" / "environment", _assignments(variables))


@app.command()
def access(
    url: str,
    data: Annotated[Path, typer.Option(envvar="SIDECODE_DATA")],
    database: Annotated[str | None, typer.Option(envvar="SIDECODE_DATABASE")] = None,
    hosts: Annotated[list[str] | None, typer.Option("--host")] = None,
) -> None:
    """A certificate, and a token for each volume that is named after one. Prints the login."""
    if not AUTHORITY.exists():
        _certify(hosts or [])
    with contextlib.closing(Catalogue(StorageSettings(data, database))) as catalogue:
        held = {
            token.name: _secret(Tokens(catalogue), token)
            for token in TOKENS
            if (VOLUMES / token.name).is_mount()
        }
    print(f"The dashboard: {url}/login#{held['operator']}")


def _certify(hosts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        made = write_certificates(Path(folder), hosts)
        for part in ("key", "cert", "ca"):  # The last says that the others are there.
            shutil.copy(made[part], AUTHORITY.parent)


def _secret(accepted: Tokens, token: Token) -> str:
    """A token that the catalogue or its volume has lost is made anew, never brought back."""
    file = VOLUMES / token.name / "environment"
    _write(file.with_name(AUTHORITY.name), AUTHORITY.read_text())
    is_known = any(each.name == token.name for each in accepted.all())
    if not (is_known and file.exists()):
        file.unlink(missing_ok=True)
        if is_known:
            accepted.remove(token.name)
        _write(file, _assignments({"SIDECODE_TOKEN": issue(accepted, token)}))
    return file.read_text().strip().removeprefix("SIDECODE_TOKEN=")


def _assignments(variables: Mapping[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in variables.items())


def _kept(file: Path, text: str) -> str:
    """What the file holds, which is `text` if it is new."""
    if not file.exists():
        _write(file, text)
    return file.read_text()


def _write(file: Path, text: str) -> None:
    """Any user may read it, as other images' users must. The volume is what keeps it secret."""
    if not (file.exists() and file.read_text() == text):
        draft = file.with_suffix(".partial")
        draft.write_text(text)
        draft.replace(file)


if __name__ == "__main__":
    app()
