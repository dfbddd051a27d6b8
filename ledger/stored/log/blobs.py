"""The table of blobs."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from ledger.pure.packing import Packed, damaged
from ledger.stored.database import in_groups, insert_rows
from ledger.stored.log.tables import blobs

_PARTS_OF_MANY = (
    sa.select(blobs)
    .where(blobs.c.digest.in_(sa.bindparam("digests", expanding=True)))
    .order_by(blobs.c.digest, blobs.c.part)
)
_PART = sa.select(blobs.c.data).where(
    blobs.c.digest == sa.bindparam("digest"), blobs.c.part == sa.bindparam("part")
)


def store(connection: sa.Connection, packed: Iterable[Packed]) -> None:
    rows = [(blob.digest, *part) for blob in packed for part in enumerate(blob.parts)]
    insert_rows(connection, blobs, rows, skip_existing=True)


def delete(connection: sa.Connection, digests: Sequence[str]) -> None:
    connection.execute(blobs.delete().where(blobs.c.digest.in_(digests)))


def load_packed(connection: sa.Connection, digests: Iterable[str]) -> dict[str, Packed]:
    """Those of the blobs that are stored, whole. Use `part_of` for one that may be large."""
    found: dict[str, list[bytes]] = {}
    for group in in_groups(list(dict.fromkeys(digests))):
        for digest, part, data in connection.execute(_PARTS_OF_MANY, {"digests": group}).all():
            parts = found.setdefault(digest, [])
            if part != len(parts):
                raise damaged(digest, f"part {len(parts)} is missing")
            parts.append(data)
    return {digest: Packed(digest, parts) for digest, parts in found.items()}


def part_of(connection: sa.Connection, digest: str, part: int) -> bytes | None:
    return connection.execute(_PART, {"digest": digest, "part": part}).scalar()
