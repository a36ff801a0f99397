"""Where a server keeps things, and for how long."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from sidecode_core.errors import InputError


@dataclass(frozen=True)
class StorageSettings:
    data: Path  # The folder for whichever of the next two is not given.
    database: str | None = field(default=None, repr=False)  # postgresql://USER:PASSWORD@HOST/NAME
    bucket: str | None = None  # s3://BUCKET/PREFIX
    staging_seconds: float = 3600  # How long the chunks of a cut transfer wait for its retry.
    retention_days: float | None = None  # How long a transfer's record is kept. None: for ever.
    lease_seconds: float = 20  # How long a version outlives its name, and its last reader.

    def __post_init__(self) -> None:
        check_positive(self, "staging_seconds", "retention_days")
        if self.database and not self.database.startswith(("postgresql://", "postgres://")):
            raise InputError("give the database as postgresql://USER:PASSWORD@HOST/NAME")
        if self.bucket and not self.bucket.startswith("s3://"):
            raise InputError("give the bucket as s3://BUCKET or s3://BUCKET/PREFIX")

    @property
    def sqlite(self) -> Path:
        return self.data / "catalogue.sqlite"


def check_positive(settings: object, *names: str) -> None:
    """The operator knows each field by its flag."""
    for name in names:
        if (number := getattr(settings, name)) is not None and not 0 < number < math.inf:
            raise InputError(f"--{name.replace('_', '-')} must be a positive number, not {number}")
