"""The full-text index over the `search` table: FTS5 on SQLite, and a GIN index on PostgreSQL."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY

from ledger.db.database import driver_of
from ledger.projections.tables import SEARCH_INDEX, SEARCH_TOKENS, search
from ledger.projections.words import Term

_FTS = sa.table(SEARCH_INDEX, sa.column("rowid", sa.Integer), sa.column(SEARCH_INDEX))
_NEXT_TOKEN = f"SELECT term FROM {SEARCH_TOKENS} WHERE term >= ? LIMIT 1"
_MOST_COMPLETIONS = 64


def index_runs(target: sa.Connection, documents: Mapping[int, str]) -> None:
    """Replace the tokens of the runs with these keys."""
    stored: dict[int, str] = dict(
        target.execute(sa.select(search).where(search.c.run.in_(documents))).all()
    )
    new = sorted(row for row in documents.items() if stored.get(row[0]) != row[1])
    old = [(key, stored[key]) for key, _ in new if key in stored]
    if old:
        target.execute(search.delete().where(search.c.run.in_([key for key, _ in old])))
    if new:
        target.execute(search.insert(), [{"run": key, "tokens": text} for key, text in new])
    if target.dialect.name != "sqlite":
        return
    # FTS5 holds no copy of the text, so it must be told what it is to forget.
    if old:
        columns = f"{SEARCH_INDEX} ({SEARCH_INDEX}, rowid, tokens)"
        target.exec_driver_sql(f"INSERT INTO {columns} VALUES ('delete', ?, ?)", old)
    if new:
        target.exec_driver_sql(f"INSERT INTO {SEARCH_INDEX} (rowid, tokens) VALUES (?, ?)", new)


def purge_index(target: sa.Connection) -> None:
    """Both indexes keep a deleted word until they are rewritten, and an erased one must go."""
    if target.dialect.name == "sqlite":
        target.exec_driver_sql(f"INSERT INTO {SEARCH_INDEX} ({SEARCH_INDEX}) VALUES ('optimize')")
    else:
        target.exec_driver_sql(f"REINDEX INDEX {SEARCH_INDEX}")


def keys_matching(
    connection: sa.Connection, terms: Sequence[Term], sign: str = ""
) -> sa.Select[int]:
    """The keys of the runs that have every term. No token can hold a quote or a backslash."""
    if connection.dialect.name == "sqlite":
        spelt_out = [_completed(connection, term, sign) for term in terms]
        expression = _expression(spelt_out, sign, '"{}"', "*", " OR ", " AND ")
        return sa.select(_FTS.c.rowid).where(_FTS.c[SEARCH_INDEX].match(expression))
    query = sa.cast(_expression(terms, sign, "'{}'", ":*", " | ", " & "), TSQUERY)
    return sa.select(search.c.run).where(sa.column("lexemes").bool_op("@@")(query))


def indexed_tokens(connection: sa.Connection) -> Iterator[tuple[Any, ...]]:
    """SQLite's index as it answers: each token, with the keys of its runs."""
    query = f"SELECT term, group_concat(doc) FROM {SEARCH_TOKENS} GROUP BY term"
    with connection.exec_driver_sql(query) as rows:
        yield from map(tuple, rows)


def _completed(connection: sa.Connection, term: Term, sign: str) -> Term:
    """With the tokens that each prefix stands for, where they are few.

    FTS5 reads all of a prefix's matches before it gives the first, but reads a token's on demand.
    """
    driver, tokens = driver_of(connection), []
    for token in term.tokens:
        start = token.removesuffix("*")
        found = [start]
        while token != start and len(found) <= _MOST_COMPLETIONS:
            following = driver.execute(_NEXT_TOKEN, (f"{sign}{found[-1]}\x01",)).fetchone()
            if following is None or not following[0].startswith(sign + start):
                break
            found.append(following[0].removeprefix(sign))
        tokens += found if len(found) <= _MOST_COMPLETIONS else [token]
    return Term(term.typed, tuple(tokens))


def _expression(
    terms: Sequence[Term], sign: str, quoted: str, star: str, either: str, both: str
) -> str:
    def written(token: str) -> str:
        return quoted.format(sign + token.removesuffix("*")) + star * token.endswith("*")

    return both.join(f"({either.join(map(written, term.tokens))})" for term in terms)
