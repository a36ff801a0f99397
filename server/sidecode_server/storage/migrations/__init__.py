"""The catalogue's history, as Alembic revisions. A revision also stands for the chunks' format."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from sidecode_core.errors import InputError


def upgrade(database: sa.Connection) -> None:
    """Within the caller's transaction, so that it happens wholly or not at all."""
    config = Config(attributes={"connection": database})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    found = MigrationContext.configure(database).get_current_revision()
    if found is not None and found not in known:
        raise InputError(
            f"the catalogue is at revision {found}, and this release knows only up to {known[0]}: "
            "upgrade sidecode"
        )
    if found != known[0]:
        command.upgrade(config, "head")
