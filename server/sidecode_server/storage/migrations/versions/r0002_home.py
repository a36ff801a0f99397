"""The object that marks the home of a catalogue's objects."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table("home", sa.Column("marker", sa.String, primary_key=True))
