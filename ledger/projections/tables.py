"""The projections' tables. A run is keyed by the index of the first event that recorded it."""

import sqlalchemy as sa

from ledger.db.database import Integer, Text
from ledger.encoding.zstd import ZstdError, compress, decompress
from ledger.errors import CheckFailed
from ledger.projections.words import SIGNS
from ledger.runs.evidence import POLICY_VERSION

# Raise the first number with any change to a table here or to what goes into one.
VERSION = f"8.{POLICY_VERSION}"
PREFIX = "projected_"

metadata = sa.MetaData()


def _table(name: str, *parts: sa.schema.SchemaItem, narrow: bool = False) -> sa.Table:
    return sa.Table(PREFIX + name, metadata, *parts, sqlite_with_rowid=not narrow)


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, Integer, primary_key=True, autoincrement=False)


cursor = _table(
    "cursor",
    sa.Column("version", Text, primary_key=True),
    sa.Column("size", Integer, nullable=False),
    sa.Column("checksum", Text, nullable=False),
)

# What lists filter on. A run's state is rendered from the log when it is asked for.
runs = _table(
    "runs",
    _key("run"),
    sa.Column("digest", Text, nullable=False, unique=True),
    sa.Column("status", Text, nullable=False),
    sa.Column("level", Text, nullable=False),
    sa.Column("trust", Integer, nullable=False),
    sa.Column("listed", Integer, nullable=False),
    sa.Column("submission", Text),
    sa.Column("source", Text),
    sa.Column("source_rank", Integer),
    sa.Column("publisher", Text),
    sa.Column("observed", Text, nullable=False),
    sa.Column("operation", Text),
    sa.Column("operation_name", Text, nullable=False),
    sa.Column("axes", Text),  # JSON; null for a suite
    sa.Column("card", Text, nullable=False),
    sa.Column("product", Text, nullable=False),
    sa.Column("hardware", Text, nullable=False),  # the words of the product and architecture
    sa.Column("authors", Text, nullable=False),  # one a line
    sa.Column("project", Text),
    sa.Column("log", Text),
    sa.Column("duplicate_of", Text),
    sa.Index("projected_runs_by_operation", "operation", "run"),
    sa.Index("projected_runs_by_log", "log", "run"),
)

# What a search groups and sorts by. It reads a row for each match, so all are numbers.
sort_keys = _table(
    "sort_keys",
    _key("run"),
    sa.Column("cohort", Integer, nullable=False),  # 60 bits of its key, or minus the run's key
    sa.Column("name_words", Integer, nullable=False),  # of the operation
    sa.Column("value", sa.Double),  # null for a run that does not rank
    sa.Column("trust", Integer, nullable=False),
    sa.Column("observed", Integer, nullable=False),
)

# How many listed runs each operation, card, author, project, publisher and level has on each card.
tallies = _table(
    "tallies",
    *(sa.Column(name, Text, primary_key=True) for name in ("kind", "key", "card", "name")),
    sa.Column("runs", Integer, nullable=False),
    sa.Column("verified", Integer, nullable=False),
    narrow=True,
)


_MOST_TOKEN_BYTES = 64 << 20


class _Tokens(sa.TypeDecorator[str]):
    """SQLite reads them only to tell its index what to forget, so there they are compressed."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes:
        return compress((value or "").encode())

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str:
        try:
            return decompress(value or b"", _MOST_TOKEN_BYTES).decode()
        except (ZstdError, TypeError, UnicodeError):
            raise CheckFailed(
                f"The table {search.name} is damaged. Run `kledger rebuild`."
            ) from None


# The tokens of kernel runs and serving runs, between spaces.
search = _table(
    "search",
    _key("run"),
    sa.Column("tokens", Text.with_variant(_Tokens(), "sqlite"), nullable=False),
)

SEARCH_INDEX, SEARCH_TOKENS = f"{search.name}_index", f"{search.name}_tokens"
_FULL_TEXT = {
    "sqlite": (
        f"CREATE VIRTUAL TABLE {SEARCH_INDEX} USING fts5(tokens, content='', detail=none, "
        f"columnsize=0, tokenize=\"ascii tokenchars '{SIGNS}'\")",
        f"CREATE VIRTUAL TABLE {SEARCH_TOKENS} USING fts5vocab({SEARCH_INDEX}, instance)",
    ),
    "postgresql": (
        f"ALTER TABLE {search.name} ADD COLUMN lexemes tsvector GENERATED ALWAYS AS "
        "(array_to_tsvector(array_remove(string_to_array(tokens, ' '), ''))) STORED",
        f"CREATE INDEX {SEARCH_INDEX} ON {search.name} USING gin (lexemes)",
    ),
}


@sa.event.listens_for(search, "after_create")
def _create_full_text_index(_table: sa.Table, connection: sa.Connection, **_: object) -> None:
    for statement in _FULL_TEXT[connection.dialect.name]:
        connection.exec_driver_sql(statement)


# Ids, other than the digest, that people know a run by.
aliases = _table("aliases", sa.Column("alias", Text, primary_key=True), _key("run"), narrow=True)

# Which runs to describe again when a manifest arrives or changes. The manifest is given by 60
# bits of its digest: a collision only costs a needless refresh.
dependents = _table("dependents", _key("manifest"), _key("run"), narrow=True)

findings = _table(
    "findings",
    _key("run"),
    sa.Column("code", Text, primary_key=True),
    sa.Index("projected_findings_by_code", "code", "run"),
    narrow=True,
)

# A run that does not rank has no value.
members = _table(
    "members",
    _key("run"),
    sa.Column("cohort", Text, nullable=False),
    sa.Column("digest", Text, nullable=False),
    sa.Column("value", sa.Double),
    sa.Column("low", sa.Double),
    sa.Column("high", sa.Double),
    sa.Column("source_native", Integer),
    sa.Column("observed", Text),
    sa.Column("tiebreak", Text),
    sa.Column("reference", Text),
    sa.Column("rank", Integer),
    sa.Column("trust", Integer),
    sa.Index("projected_members_by_rank", "cohort", "rank", "run"),
)

cohorts = _table(
    "cohorts",
    sa.Column("cohort", Text, primary_key=True),
    sa.Column("size", Integer, nullable=False),
    sa.Column("ranked", Integer, nullable=False),
    sa.Column("leader", Text),
    # Keys of runs: the first in the ranking, the first not in doubt, and the first verified.
    sa.Column("first", Integer, nullable=False),
    sa.Column("plausible", Integer),
    sa.Column("verified", Integer),
    sa.Column("operation", Text),
    sa.Column("card", Text, nullable=False),
    sa.Column("axes", Text),
    sa.Index("projected_cohorts_by_operation", "operation"),
)

records = _table(
    "records",
    _key("run"),
    sa.Column("cohort", Text, nullable=False),
    sa.Column("observed", Text, nullable=False),
    sa.Column("previous", Integer),
    sa.Index("projected_records_by_cohort", "cohort"),
    sa.Index("projected_records_by_time", "observed", "run"),
)

serving_runs = _table(
    "serving_runs",
    _key("run"),
    sa.Column("digest", Text, nullable=False, unique=True),
    sa.Column("model", Text),
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Index("projected_serving_runs_by_model", "model"),
)

# Where to look for rerun requests. All else about one is folded from the log.
requests = _table(
    "requests",
    _key("id"),
    sa.Column("digest", Text, nullable=False),
    sa.Column("state", Text, nullable=False),
    sa.Column("leased", Integer, nullable=False),  # a runner holds a lease that names this id
    sa.Index("projected_requests_by_run", "digest", "id"),
    sa.Index("projected_requests_by_state", "state", "id"),
    sa.Index("projected_requests_leased", "leased"),
)

submissions = _table(
    "submissions",
    _key("run"),
    sa.Column("digest", Text, nullable=False, unique=True),
    sa.Column("submission", Integer, nullable=False),
    sa.Column("author", Text, nullable=False),
    sa.Column("waiting", Integer, nullable=False),  # for a maintainer
    sa.Column("due", Integer, nullable=False),  # for the standing rule, if that is on
    sa.Index("projected_submissions_waiting", "waiting", "submission"),
    sa.Index("projected_submissions_due", "due", "run"),
)

# Open reports, open disputes and kits to approve, by the event that raised each.
inbox = _table(
    "inbox",
    _key("idx"),
    sa.Column("kind", Text, nullable=False),
    sa.Column("digest", Text, nullable=False),
    sa.Column("actor", Text, nullable=False),
    sa.Index("projected_inbox_by_run", "digest"),
)

# Which runs' rows in `submissions` and `inbox` an approval of a problem can change.
problem_runs = _table(
    "problem_runs",
    sa.Column("problem", Text, primary_key=True),
    sa.Column("digest", Text, primary_key=True),
    sa.Index("projected_problem_runs_by_run", "digest"),
    narrow=True,
)


# Attestations and reports. Their text stays in their statements, so that erasure is complete.
notes = _table(
    "notes",
    _key("idx"),
    sa.Column("digest", Text, nullable=False),
    sa.Column("type", Text, nullable=False),
    sa.Column("status", Text, nullable=False),
    sa.Index("projected_notes_by_run", "digest", "idx"),
)

note_counts = _table(
    "note_counts",
    sa.Column("digest", Text, primary_key=True),
    sa.Column("type", Text, primary_key=True),
    sa.Column("standing", Integer, nullable=False),
    narrow=True,
)
