"""The log's tables. `ledger.db.migrations` creates them, with triggers that refuse changes."""

import sqlalchemy as sa

from ledger.db.database import Integer, Text

metadata = sa.MetaData()

# Only `entry` is signed, and `ledger.db.packed_entries` has its form. The other columns
# repeat parts of it for queries.
events = sa.Table(
    "events",
    metadata,
    sa.Column("idx", Integer, primary_key=True, autoincrement=False),
    sa.Column("time", Text, nullable=False),
    sa.Column("type", Text, nullable=False),
    sa.Column("actor", Text, nullable=False),
    sa.Column("entry", sa.LargeBinary, nullable=False),
    sa.Index("events_by_time", "time", "idx"),
    sa.Index("events_by_type", "type", "idx"),
    sa.Index("events_by_actor", "actor", "idx"),
)

# One row for each of `Event.lookup_keys`.
event_keys = sa.Table(
    "event_keys",
    metadata,
    sa.Column("key", Text, primary_key=True),
    sa.Column("idx", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", Integer, primary_key=True, autoincrement=False),
    sa.Column("hash", sa.LargeBinary, nullable=False),
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("size", Integer, primary_key=True, autoincrement=False),
    sa.Column("note", Text, nullable=False),
)

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    sa.Column("part", Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)


def entry_at(index: sa.ColumnElement[int]) -> sa.ScalarSelect[bytes]:
    """A column for a query that finds indices, so that their entries need no second query."""
    return sa.select(events.c.entry).where(events.c.idx == index).scalar_subquery()


def first_after(parameter: str) -> sa.ScalarSelect[int]:
    """The index of the first event that is later than the time in a parameter."""
    later = sa.select(events.c.idx).where(events.c.time > sa.bindparam(parameter))
    return later.order_by(events.c.time, events.c.idx).limit(1).correlate(None).scalar_subquery()


def node_id(level: int, position: int) -> int:
    """The node's place in an in-order walk, so that appends write near the table's end."""
    return ((2 * position + 1) << level) - 1
