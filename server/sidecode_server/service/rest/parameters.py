"""The parameters that several routes share."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Annotated

from fastapi import Depends, Query

from sidecode_core.header import check_name
from sidecode_core.limits import MAX_NAME_LENGTH


async def _checked(name: str) -> str:
    check_name(name)
    return name


async def _pins() -> AsyncIterator[ExitStack]:
    """Closed after the response has been sent, or has failed."""
    with ExitStack() as pins:
        yield pins


Name = Annotated[str, Depends(_checked)]
Pins = Annotated[ExitStack, Depends(_pins)]
Limit = Annotated[int, Query(ge=1, le=1000)]
# PostgreSQL takes no NUL.
Text = Annotated[str | None, Query(max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
Moment = Annotated[float | None, Query(ge=0, le=1 << 35, description="Seconds since 1970.")]
