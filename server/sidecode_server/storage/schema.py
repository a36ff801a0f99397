"""The catalogue's tables. A change here needs a revision in `migrations`.

Times are seconds since the Unix epoch.
"""

import enum
from typing import Any

import sqlalchemy as sa

Row = sa.Row[*tuple[Any, ...]]
Select = sa.Select[*tuple[Any, ...]]


class State(enum.StrEnum):
    STAGED = "staged"  # Still arriving.
    LIVE = "live"  # What its name stands for.
    RETIRED = "retired"  # Replaced or removed.


# Ordered by code point, as in SQLite and Python, whatever the database's locale.
_Text = sa.String().with_variant(sa.String(collation="C"), "postgresql")
# SQLite orders a table by its key only if the key's type is spelt INTEGER.
_Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

tables = sa.MetaData()

# One row for each version of an array.
versions = sa.Table(
    "versions",
    tables,
    sa.Column("id", _Text, primary_key=True),
    sa.Column("name", _Text, nullable=False),
    sa.Column("state", _Text, nullable=False),
    sa.Column("variables", sa.JSON, nullable=False),  # The name, dtype and shape of each.
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("modified", sa.Double, nullable=False),
    sa.Column("expires", sa.Double),  # When it may be deleted. Null while it is live.
    # Not by state: SQLite would then prefer it to `live_names`, and sort every name for a page.
    sa.Index("versions_by_expiry", "expires", "bytes"),
)
# Spelt out, because a bound parameter would hide from the planner that the index applies.
is_live = versions.c.state == sa.literal_column("'live'")
sa.Index("live_names", versions.c.name, unique=True, sqlite_where=is_live, postgresql_where=is_live)

# A run of a version's rows, with their labels. A version has one until it is appended to.
segments = sa.Table(
    "segments",
    tables,
    sa.Column("version", sa.ForeignKey(versions.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("shapes", sa.JSON, nullable=False),  # Of each variable's part.
    sa.Column("bytes", sa.BigInteger, nullable=False),  # Of its values and labels.
    sa.Column("labels", sa.LargeBinary, nullable=False),  # Packed; empty for a plain array.
    # The range of its rows' timestamps, in microseconds. Unbounded if it is not known.
    sa.Column("min_time", sa.BigInteger, nullable=False, server_default=str(1 - 2**63)),
    sa.Column("max_time", sa.BigInteger, nullable=False, server_default=str(2**63 - 1)),
    sa.Index("segments_by_start", "version", "start", "min_time"),
    sa.Index("segments_by_max_time", "version", "max_time", "start"),
)

# A packed `FeedSchema` for each version with labels, from its first append on.
feed_schemas = sa.Table(
    "feed_schemas",
    tables,
    sa.Column("version", sa.ForeignKey(versions.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# A box of one variable. Two boxes have the same span on the first axis, or share no row.
chunks = sa.Table(
    "chunks",
    tables,
    sa.Column("version", sa.ForeignKey(versions.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("variable", sa.Integer, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),  # On the first axis.
    sa.Column("number", sa.Integer, primary_key=True),  # In the transfer or upload that made it.
    sa.Column("spans", sa.JSON, nullable=False),  # [start, stop] on each axis.
    sa.Column("outcome", sa.LargeBinary, nullable=False),  # Serialized; empty unless it was sent.
    sa.Column("crc32", sa.BigInteger, nullable=False),
    # The values, little-endian and in C order, are in one of these two.
    sa.Column("object", _Text),
    sa.Column("data", sa.LargeBinary),
    sa.Column("dtype", sa.String),  # Null: the variable's. An append may promote that one.
)

# Objects that no chunk lists: those being written, and those to be deleted.
strays = sa.Table(
    "strays",
    tables,
    sa.Column("object", _Text, primary_key=True),
    sa.Column("expires", sa.Double, nullable=False),  # Zero once its deletion has been decided.
)

# One row: the name of an empty object, which only the right folder or bucket has.
home = sa.Table("home", tables, sa.Column("marker", sa.String, primary_key=True))

# One row for each finished transfer or frame: a `TransferRecord`, between `key` and `rounds`.
transfers = sa.Table(
    "transfers",
    tables,
    sa.Column("key", _Text, nullable=False, unique=True),
    sa.Column("number", _Key, primary_key=True, autoincrement=False),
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
    # Each holds the other filters' columns too, so that a row is read only if it passes them all.
    sa.Index("transfers_by_name", "name", "number", "sender", "codec", "promise"),
    sa.Index("transfers_by_sender", "sender", "number", "codec", "promise"),
    sa.Index("transfers_by_codec", "codec", "number", "promise"),
    sa.Index("transfers_by_promise", "promise", "number", "codec"),
)

# Sums over the transfers of one sender, of one feed, or of all, in one minute, hour or day.
totals = sa.Table(
    "totals",
    tables,
    sa.Column("facet", _Text, primary_key=True),
    sa.Column("span", sa.Integer, primary_key=True),  # In seconds.
    sa.Column("member", _Text, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("transfers", sa.BigInteger, nullable=False),
    sa.Column("values", sa.BigInteger, nullable=False),
    sa.Column("raw_bytes", sa.BigInteger, nullable=False),
    sa.Column("uplink_bytes", sa.BigInteger, nullable=False),
    sa.Column("downlink_bytes", sa.BigInteger, nullable=False),
    sa.Column("distortion", sa.Double, nullable=False),
    sa.Column("mismatch_rate", sa.Double, nullable=False),
    sa.Column("round_trips", sa.BigInteger, nullable=False),
    sa.Index("totals_by_time", "facet", "span", "start"),
)

tokens = sa.Table(
    "tokens",
    tables,
    sa.Column("name", _Text, primary_key=True),
    sa.Column("digest", _Text, nullable=False, unique=True),
    sa.Column("admin", sa.Boolean, nullable=False),
    sa.Column("sides", sa.JSON, nullable=False),
    sa.Column("writes", sa.JSON, nullable=False),
    sa.Column("models", sa.JSON, nullable=False),
    sa.Column("race", sa.Boolean, nullable=False),
    sa.Column("predict", sa.Boolean, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
)

models = sa.Table(
    "models",
    tables,
    sa.Column("name", _Text, primary_key=True),
    sa.Column("digest", _Text, nullable=False),
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("description", sa.JSON, nullable=False),
    sa.Column("modified", sa.Double, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
