"""Replays the projections into a scratch database, and compares them row by row."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ledger.errors import Problem, Unavailable
from ledger.stored.log.view import LogView
from ledger.stored.log.writer import Log
from ledger.stored.projections import projector, tables

_REMEDY = "Run `kledger rebuild`."


def settle_projections(log: Log) -> None:
    """Catch up only where a replay could not match otherwise, since that may overwrite damage."""
    with log.view() as view:
        comparable = _comparable_size(view) is not None
    if not comparable:
        projector.catch_up(log)


def compare_projections(
    view: LogView, progress: Callable[[int, int], None]
) -> tuple[int, list[Problem]]:
    """The size that the projections cover, and where they differ from a replay up to it."""
    size = _comparable_size(view)
    if size is None:
        raise Unavailable("The projections changed under the check. Run it again.")
    if size > view.size:
        return size, [Problem("projections", f"They cover {size} events, more than the log has.")]
    with tempfile.TemporaryDirectory() as folder:
        scratch = sa.create_engine(f"sqlite:///{Path(folder) / 'replay.db'}", poolclass=sa.NullPool)
        with scratch.begin() as replay:
            replay.exec_driver_sql("PRAGMA journal_mode = OFF")
            replay.exec_driver_sql("PRAGMA synchronous = OFF")
            replay.exec_driver_sql("PRAGMA cache_size = -32768")
            projector.reset(replay)
            projector.replay(view.at(size), replay, 0, progress)
            found = (_difference(t, view.connection, replay) for t in tables.metadata.sorted_tables)
            return size, [problem for problem in found if problem]


def projected_rows(connection: sa.Connection, table: sa.Table) -> Iterator[tuple[Any, ...]]:
    query = sa.select(table).order_by(*table.primary_key).execution_options(yield_per=1000)
    with connection.execute(query) as rows:
        yield from map(tuple, rows)


def _comparable_size(view: LogView) -> int | None:
    """None while projections are of another version, or still hold something since erased."""
    size = projector.usable_size(view.connection)
    return None if size is None or any(at >= size for at in view.erased.values()) else size


def _difference(table: sa.Table, stored: sa.Connection, replay: sa.Connection) -> Problem | None:
    for found, right in zip_longest(projected_rows(stored, table), projected_rows(replay, table)):
        if found != right:
            row = dict(zip(table.columns.keys(), right or found, strict=True))
            key = ", ".join(f"{column.name} {row[column.name]}" for column in table.primary_key)
            return Problem(f"table {table.name}, at {key}", f"It differs from a replay. {_REMEDY}")
    return None
