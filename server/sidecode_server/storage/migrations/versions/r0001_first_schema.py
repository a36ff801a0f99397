"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_Text = sa.String().with_variant(sa.String(collation="C"), "postgresql")
_Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("name", _Text, nullable=False),
        sa.Column("digest", _Text, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        sa.Column("description", sa.JSON, nullable=False),
        sa.Column("modified", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "strays",
        sa.Column("object", _Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("object"),
    )
    op.create_table(
        "tokens",
        sa.Column("name", _Text, nullable=False),
        sa.Column("digest", _Text, nullable=False),
        sa.Column("admin", sa.Boolean, nullable=False),
        sa.Column("sides", sa.JSON, nullable=False),
        sa.Column("writes", sa.JSON, nullable=False),
        sa.Column("models", sa.JSON, nullable=False),
        sa.Column("race", sa.Boolean, nullable=False),
        sa.Column("predict", sa.Boolean, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "totals",
        sa.Column("facet", _Text, nullable=False),
        sa.Column("span", sa.Integer, nullable=False),
        sa.Column("member", _Text, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("transfers", sa.BigInteger, nullable=False),
        sa.Column("values", sa.BigInteger, nullable=False),
        sa.Column("raw_bytes", sa.BigInteger, nullable=False),
        sa.Column("uplink_bytes", sa.BigInteger, nullable=False),
        sa.Column("downlink_bytes", sa.BigInteger, nullable=False),
        sa.Column("distortion", sa.Double, nullable=False),
        sa.Column("mismatch_rate", sa.Double, nullable=False),
        sa.Column("round_trips", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("facet", "span", "member", "start"),
    )
    op.create_index("totals_by_time", "totals", ["facet", "span", "start"])
    op.create_table(
        "transfers",
        sa.Column("key", _Text, nullable=False),
        sa.Column("number", _Key, autoincrement=False, nullable=False),
        sa.Column("name", _Text, nullable=False),
        sa.Column("sender", _Text, nullable=False),
        sa.Column("codec", _Text, nullable=False),
        sa.Column("promise", _Text, nullable=False),
        sa.Column("id", _Text, nullable=False),
        sa.Column("finished", sa.Double, nullable=False),
        sa.Column("version", _Text, nullable=False),
        sa.Column("appended", sa.Boolean, nullable=False),
        sa.Column("sides", sa.JSON, nullable=False),
        sa.Column("figure", sa.Double, nullable=False),
        sa.Column("values", sa.BigInteger, nullable=False),
        sa.Column("raw_bytes", sa.BigInteger, nullable=False),
        sa.Column("front_end", _Text),
        sa.Column("uplink_bytes", sa.BigInteger, nullable=False),
        sa.Column("downlink_bytes", sa.BigInteger, nullable=False),
        sa.Column("uplink_bits", sa.BigInteger, nullable=False),
        sa.Column("downlink_bits", sa.BigInteger, nullable=False),
        sa.Column("round_trips", sa.Integer, nullable=False),
        sa.Column("mismatch_rate", sa.Double, nullable=False),
        sa.Column("distortion", sa.Double, nullable=False),
        sa.Column("distortion_basis", _Text, nullable=False),
        sa.Column("measured_distortion", sa.Double),
        sa.Column("measured_max_error", sa.Double),
        sa.Column("verified", sa.Boolean, nullable=False),
        sa.Column("decode_seconds", sa.Double, nullable=False),
        sa.Column("rounds", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("key"),
    )
    op.create_index("transfers_by_codec", "transfers", ["codec", "number", "promise"])
    op.create_index(
        "transfers_by_name", "transfers", ["name", "number", "sender", "codec", "promise"]
    )
    op.create_index("transfers_by_promise", "transfers", ["promise", "number", "codec"])
    op.create_index("transfers_by_sender", "transfers", ["sender", "number", "codec", "promise"])
    op.create_table(
        "versions",
        sa.Column("id", _Text, nullable=False),
        sa.Column("name", _Text, nullable=False),
        sa.Column("state", _Text, nullable=False),
        sa.Column("variables", sa.JSON, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        sa.Column("modified", sa.Double, nullable=False),
        sa.Column("expires", sa.Double),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "live_names",
        "versions",
        ["name"],
        unique=True,
        sqlite_where=sa.text("state = 'live'"),
        postgresql_where=sa.text("state = 'live'"),
    )
    op.create_index("versions_by_expiry", "versions", ["expires", "bytes"])
    op.create_table(
        "chunks",
        sa.Column("version", _Text, nullable=False),
        sa.Column("variable", sa.Integer, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("spans", sa.JSON, nullable=False),
        sa.Column("outcome", sa.LargeBinary, nullable=False),
        sa.Column("crc32", sa.BigInteger, nullable=False),
        sa.Column("object", _Text),
        sa.Column("data", sa.LargeBinary),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("version", "variable", "start", "number"),
    )
    op.create_table(
        "segments",
        sa.Column("version", _Text, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("shapes", sa.JSON, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        sa.Column("labels", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("version", "start"),
    )
