"""Feed schemas, the time range of each segment, and the dtype of each appended chunk."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_Text = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "feed_schemas",
        sa.Column(
            "version", _Text, sa.ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.add_column("chunks", sa.Column("dtype", sa.String))
    for name, default in (("min_time", 1 - 2**63), ("max_time", 2**63 - 1)):
        column = sa.Column(name, sa.BigInteger, nullable=False, server_default=str(default))
        op.add_column("segments", column)
    op.create_index("segments_by_start", "segments", ["version", "start", "min_time"])
    op.create_index("segments_by_max_time", "segments", ["version", "max_time", "start"])
