"""Pack the stored entries. Each unpacks to the bytes that were signed, so no proof changes."""

import sqlalchemy as sa
from alembic import op

from ledger.db.packed_entries import pack_entry, unpack_entry

revision = "0003"
down_revision = "0002"

_ROWS_AT_ONCE = 2000
_COLUMNS = ("idx", "time", "type", "actor", "entry")


def upgrade() -> None:
    """The table is emptied and filled again, which frees its pages and keeps its grants."""
    connection = op.get_bind()
    if connection.exec_driver_sql("SELECT min(idx) FROM events").scalar() is None:
        return
    op.execute("CREATE TABLE packed_events AS SELECT * FROM events WHERE 1 = 0")
    _copy_packed(connection)
    if connection.dialect.name == "sqlite":
        of_events = "SELECT name, sql FROM sqlite_master WHERE (type, tbl_name) = (?, ?)"
        triggers = connection.exec_driver_sql(of_events, ("trigger", "events")).all()
        before = [*(f"DROP TRIGGER {name}" for name, _ in triggers), "DELETE FROM events"]
        after = [sql for _, sql in triggers]
    else:
        before = ["ALTER TABLE events DISABLE TRIGGER USER", "TRUNCATE events"]
        after = ["ALTER TABLE events ENABLE TRIGGER USER"]
    refill = "INSERT INTO events SELECT * FROM packed_events ORDER BY idx"
    for statement in (*before, refill, *after, "DROP TABLE packed_events"):
        connection.exec_driver_sql(statement)


def _copy_packed(connection: sa.Connection) -> None:
    old, new = (sa.table(name, *map(sa.column, _COLUMNS)) for name in ("events", "packed_events"))
    page = following = sa.select(old).order_by(old.c.idx).limit(_ROWS_AT_ONCE)
    while rows := connection.execute(following).mappings().all():
        connection.execute(new.insert(), [{**row, "entry": _packed(row["entry"])} for row in rows])
        following = page.where(old.c.idx > rows[-1]["idx"])


def _packed(entry: bytes) -> bytes:
    """A damaged row stays as it is, for `check` to name."""
    if not isinstance(entry, bytes) or (packed := pack_entry(entry)) is entry:
        return entry
    if unpack_entry(packed) != entry:
        raise ValueError("An entry did not unpack to its own bytes, so nothing was migrated.")
    return packed
