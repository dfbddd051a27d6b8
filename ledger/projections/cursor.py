"""The one row that says how much of the log the projections cover."""

import os
from functools import lru_cache

import sqlalchemy as sa

from ledger.db.inserting import insert_rows
from ledger.encoding.canonical import digest_json
from ledger.errors import CheckFailed
from ledger.projections import tables
from ledger.projections.tables import cursor

# As columns that any query can carry. They are null while there is no row.
CURSOR = [
    sa.select(column).order_by(cursor.c.version).limit(1).scalar_subquery() for column in cursor.c
]


def size_in_cursor(version: str | None, size: int | None, checksum: str | None) -> int | None:
    """None if another version made the projections."""
    if version is None:
        return None
    salt = str(checksum).rpartition(" ")[0]
    if size is None or checksum != _checksum(str(version), str(size), salt):
        raise CheckFailed(f"The table {cursor.name} is damaged. Run `kledger rebuild`.")
    return int(size) if version == tables.VERSION else None


def save_cursor(connection: sa.Connection, size: int) -> None:
    """The salt makes each write's checksum new, which tells caches of a rebuild at one size."""
    checksum = _checksum(tables.VERSION, str(size), os.urandom(8).hex())
    connection.execute(cursor.delete())
    insert_rows(connection, cursor, [(tables.VERSION, size, checksum)])


@lru_cache(maxsize=4)
def _checksum(version: str, size: str, salt: str) -> str:
    """Tells a damaged cursor from one of another version, which is rebuilt without complaint."""
    if not salt:  # as the first release wrote it
        return digest_json([version, size])
    return f"{salt} {digest_json([version, size, salt])}"
