"""How each kind of database is named, connected to and pooled."""

import os
import select
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, InvalidatePoolError

from ledger.errors import Refused, Unavailable

_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, fsync alone leaves data in the drive's cache
    "secure_delete = ON",  # erased blobs must not linger in free pages
    "cache_size = -8192",  # KiB, for each connection
)


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        raise Refused("KLEDGER_DATABASE_URL is not a database URL.", code="bad-settings") from None
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise Refused(
            "KLEDGER_DATABASE_URL must be sqlite:///FILE or postgresql://…", code="bad-settings"
        )
    return url


def sqlite_engine(url: sa.URL) -> sa.Engine:
    path = Path(url.database or "")
    if _is_frozen(path):
        url = url.set(database=path.resolve().as_uri(), query={"immutable": "1", "uri": "true"})
    engine = sa.create_engine(
        url,
        connect_args={"timeout": 30, "cached_statements": 256},
        pool_size=48,
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: sa.pool.ConnectionPoolEntry) -> None:
        record.info["file"] = file_identity(path)
        connection.isolation_level = None  # `reading` and `writing` say BEGIN themselves
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _is_frozen(path: Path) -> bool:
    """In a read-only folder SQLite cannot make its -shm file. With no writer it needs none."""
    try:
        if os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
            return False
        return not path.stat().st_mode & 0o222 or bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    except OSError:
        return False


def postgres_engine(url: sa.URL) -> sa.Engine:
    from ledger.db.prepared import PreparedStatements

    engine = sa.create_engine(
        url,
        connect_args={
            "autocommit": True,  # `reading` and `writing` say BEGIN themselves
            "prepare_threshold": None,  # as `PreparedStatements` needs
            # Without these, a server that vanished is waited for as long as TCP cares to.
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "tcp_user_timeout": 30_000,
        },
        pool_size=16,
        max_overflow=0,
        pool_timeout=10,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: sa.pool.ConnectionPoolEntry) -> None:
        record.info["prepared"] = PreparedStatements(connection)

    @sa.event.listens_for(engine, "checkout")
    def require_open(connection: Any, *_: object) -> None:
        """A server speaks unasked only to hang up. Unlike a ping, this takes no round trip."""
        socket = select.poll()
        socket.register(connection.fileno(), select.POLLIN)
        if socket.poll(0):
            raise InvalidatePoolError  # its other connections are most likely closed too

    return engine


Identity = tuple[int, int] | None


def file_identity(path: Path) -> Identity:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def require_in_place(path: Path, opened: Identity) -> None:
    """SQLite goes on committing to a deleted or replaced file, where no one will find it."""
    if file_identity(path) != opened:
        raise Unavailable(
            f"{path} was deleted or replaced while this process had it open, so nothing is "
            "written. `kledger mirror` can still save the log from this process. Then restart it.",
            code="database-moved",
        )


def clear_remains(path: Path) -> None:
    """A new database cannot share these with a process that still has a deleted one open."""
    if not path.exists():
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
