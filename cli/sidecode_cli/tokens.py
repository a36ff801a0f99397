"""The commands that guard a server: token and certificates. They need none to be running."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sidecode_cli.flags import Json, flag
from sidecode_cli.output import moment, print_json, print_table
from sidecode_cli.serve import DATA, Data, Database
from sidecode_core.errors import InputError
from sidecode_core.extras import needing
from sidecode_server.storage.settings import StorageSettings

if TYPE_CHECKING:
    from sidecode_server.storage.tokens import Tokens

commands = Typer(help="Make, list and remove a server's tokens, in its catalogue.")

Name = Annotated[str, Argument(help="The token's name, which records and logs show.")]


@commands.command("create")
def create(
    name: Name,
    admin: Annotated[bool, Option("--admin", help="It may do anything, and read.")] = False,
    writes: Annotated[list[str] | None, flag("PATTERN", "Names it may write.", "--write")] = None,
    sides: Annotated[list[str] | None, flag("PATTERN", "Side arrays it may use.", "--side")] = None,
    models: Annotated[list[str] | None, flag("PATTERN", "Models it may use.", "--model")] = None,
    race: Annotated[bool, Option("--race", help="It may race, which reveals side data.")] = False,
    predict: Annotated[bool, Option("--predict", help="It may ask for predictions.")] = False,
    data: Data = DATA,
    database: Database = None,
    as_json: Json = False,
) -> None:
    """Make a token, and print it this once. Patterns take * and ?, and may be repeated."""
    with needing("server"):
        from sidecode_server.service.access import issue
        from sidecode_server.storage.tokens import Token

    if admin and (writes or sides or models or race or predict):
        raise InputError("an admin token may do anything: leave out --admin, or the other rights")
    if not (admin or writes):
        raise InputError("a token needs --write PATTERN, for a sender, or --admin")
    token = Token(name, admin, sides or [], writes or [], models or [], race, predict)
    is_new = not _has_catalogue(data, database)
    with _tokens(data, database) as tokens:
        secret = issue(tokens, token)
    if is_new:  # A server that runs on another folder is as open as it was.
        print(
            f"Made a catalogue in {data.resolve()}: the token guards only a server on it.",
            file=sys.stderr,
        )
    if as_json:
        print_json({**dataclasses.asdict(token), "token": secret})
    else:
        print(secret)


@commands.command("ls")
def list_tokens(data: Data = DATA, database: Database = None, as_json: Json = False) -> None:
    """List the tokens' names and rights."""
    with _tokens(data, database, must_exist=True) as tokens:
        found = tokens.all()
    if as_json:
        print_json(list(map(dataclasses.asdict, found)))
        return
    rows = [["name", "write", "side", "model", "rights", "created"]]
    for token in found:
        rights = [right for right in ("admin", "race", "predict") if getattr(token, right)]
        lists = (" ".join(it) or "-" for it in (token.writes, token.sides, token.models, rights))
        rows.append([token.name, *lists, moment(token.created)])
    print_table(rows, "<<<<<<")


@commands.command("rm")
def remove(name: Name, data: Data = DATA, database: Database = None, as_json: Json = False) -> None:
    """Remove a token. Its open streams end within about a second."""
    with _tokens(data, database, must_exist=True) as tokens:
        tokens.remove(name)
    if as_json:
        print_json({"removed": name})


def certificates(
    folder: Annotated[Path, Argument(help="Gets ca.pem, server.pem and server.key.")],
    hosts: Annotated[
        list[str] | None, flag("NAME", "A name or address beside loopback; repeat.", "--host")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a private certificate authority, and a certificate for the server."""
    with needing("server"):
        from sidecode_server.service.certificates import write_certificates

    paths = write_certificates(folder, hosts or ())
    if as_json:
        print_json({part: str(path) for part, path in paths.items()})
    else:
        print(f"Serve with --tls-cert {paths['cert']} --tls-key {paths['key']}")
        print(f"Connect with --ca {paths['ca']}")


def _has_catalogue(data: Path, database: str | None) -> bool:
    from sidecode_server.storage.faults import preparing

    with preparing(data):
        return bool(database) or StorageSettings(data).sqlite.exists()


@contextlib.contextmanager
def _tokens(data: Path, database: str | None, must_exist: bool = False) -> Iterator["Tokens"]:
    with needing("server"):
        from sidecode_server.storage.catalogue import Catalogue
        from sidecode_server.storage.tokens import Tokens

    if must_exist and not _has_catalogue(data, database):
        raise InputError(f"there is no catalogue in {data}: give the server's --data or --database")
    with contextlib.closing(Catalogue(StorageSettings(data, database))) as catalogue:
        yield Tokens(catalogue)
