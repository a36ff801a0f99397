"""The tokens that the server accepts. Only their digests are kept."""

import dataclasses
import time
from dataclasses import dataclass, field

import sqlalchemy as sa

from sidecode_core.errors import NameTakenError, UnknownNameError
from sidecode_core.header import check_name
from sidecode_server.storage.catalogue import Catalogue, select_fields
from sidecode_server.storage.schema import tokens


@dataclass(frozen=True)
class Token:
    name: str
    admin: bool = False
    sides: list[str] = field(default_factory=list)  # Patterns of the names it may use as side data.
    writes: list[str] = field(default_factory=list)  # And of those it may write.
    models: list[str] = field(default_factory=list)  # And of the models it may use.
    race: bool = False
    predict: bool = False
    created: float = field(default_factory=time.time)


_TOKENS = select_fields(Token, tokens)
_BY_DIGEST = _TOKENS.where(tokens.c.digest == sa.bindparam("digest"))


class Tokens:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def add(self, token: Token, digest: str) -> None:
        check_name(token.name)
        with self._catalogue.writing("/tokens") as database:
            if database.execute(_TOKENS.where(tokens.c.name == token.name)).first():
                raise NameTakenError(f"there is a token named {token.name!r} already")
            database.execute(tokens.insert(), {"digest": digest, **dataclasses.asdict(token)})

    def find(self, digest: str) -> Token | None:
        with self._catalogue.reading() as database:
            row = database.execute(_BY_DIGEST, {"digest": digest}).first()
        return Token(*row) if row else None

    def all(self) -> list[Token]:
        with self._catalogue.reading() as database:
            return [Token(*row) for row in database.execute(_TOKENS.order_by(tokens.c.name))]

    def any(self) -> bool:
        with self._catalogue.reading() as database:
            return database.execute(_TOKENS.limit(1)).first() is not None

    def remove(self, name: str) -> None:
        with self._catalogue.writing("/tokens") as database:
            if not database.execute(tokens.delete().where(tokens.c.name == name)).rowcount:
                raise UnknownNameError(f"there is no token named {name!r}")
