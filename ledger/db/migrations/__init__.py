"""Alembic migrations of the log's tables. Projections need none: they are rebuilt."""

from pathlib import Path

import sqlalchemy as sa

from ledger.db.database import Database, Lock
from ledger.errors import Unavailable

HEAD = "0003"


def stored_revision(connection: sa.Connection) -> str | None:
    """None for a database that holds no ledger."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def require_current(revision: str) -> None:
    _refuse_newer(revision)
    if revision != HEAD:
        raise Unavailable(
            f"The database has schema {revision}; this release needs {HEAD}. "
            "Run `kledger migrate`.",
            code="schema-outdated",
        )


def upgrade(connection: sa.Connection) -> None:
    """Bring the schema to `HEAD`, inside the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    _refuse_newer(stored_revision(connection) or HEAD)
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def migrate(database: Database) -> None:
    """Upgrade an existing schema in one transaction, so that a kill leaves it as it was."""
    with database.reading() as connection:
        if stored_revision(connection) in (None, HEAD):
            return
    with database.writing(Lock.LOG, patient=True) as connection:
        upgrade(connection)


def _refuse_newer(revision: str) -> None:
    if revision > HEAD:
        raise Unavailable(
            f"The database has schema {revision}, from a newer release than this one, which "
            f"knows {HEAD}. Upgrade kernel-ledger.",
            code="schema-newer",
        )
