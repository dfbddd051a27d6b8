"""Which runs a list, a search, an export or a feed is about."""

import re
from dataclasses import dataclass

import sqlalchemy as sa

from ledger.db.database import starts_with
from ledger.encoding.times import format_instant, parse_typed_instant
from ledger.log.view import LogView
from ledger.manifests.facts import observed_order
from ledger.projections import words
from ledger.projections.listing import card_key, name_key
from ledger.projections.search import keys_matching
from ledger.projections.tables import aliases, findings, members, runs
from ledger.projections.words import Term
from ledger.runs.findings import SEVERITY_OF

# Counting and grouping stop here, so that a search costs no more in a larger ledger.
MOST_COUNTED = 10_000

_DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{8,64})[….]*")
_UPSTREAM_ID = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f-]{0,27})?)[….]*")
_Condition = sa.ColumnElement[bool]


@dataclass(frozen=True)
class RunFilter:
    q: str | None = None  # as `words.parse_query` reads it, or a digest, cohort or upstream id
    operation: str | None = None  # its digest, name or family; failing those, words of its name
    hardware: str | None = None  # whole words of the product or architecture
    card: str | None = None
    author: str | None = None
    project: str | None = None
    cohort: str | None = None
    source: str | None = None
    publisher: str | None = None
    status: str | None = None
    level: str | None = None
    finding: str | None = None
    severity: str | None = None
    submission: str | None = None
    since: str | None = None  # observed then or later

    def keys(self, view: LogView, terms: list[Term] | None = None) -> sa.Select[int]:
        """The keys of the matching runs, in no order. `terms` stands in for `q`."""
        conditions, required = self._conditions(), self._exact_terms()
        if terms is not None:
            required += [_widened(view, term, self._sign) for term in terms]
        elif self.q and (named := _named_by_digest(view, self.q)) is not None:
            conditions.append(named)
        elif self.q:
            return self.keys(view, words.parse_query(self.q) or [_NOTHING])
        if self.operation and (digest := digest_prefix(self.operation)):
            conditions.append(_has_digest(runs.c.operation, digest))
        elif self.operation:
            required += _operation_terms(view, self.operation, self._sign)
        if not required:
            listed = [] if self.submission else [runs.c.listed == 1]
            return sa.select(runs.c.run).where(*listed, *conditions)
        query = keys_matching(view.connection, required, self._sign)
        if not conditions:
            return query
        # Not a join, which SQLite might answer by one full-text query for each run.
        return query.where(sa.exists().where(runs.c.run == query.selected_columns[0], *conditions))

    @property
    def _sign(self) -> str:
        return "" if self.submission in (None, "accepted") else words.UNLISTED

    def _exact_terms(self) -> list[Term]:
        keys = {
            "card": self.card and card_key(self.card),
            "author": self.author and name_key(self.author),
            "project": self.project and name_key(self.project),
        }
        return [
            Term(key, (words.exact_token(kind, key),))
            for kind, key in keys.items()
            if key is not None
        ]

    def _conditions(self) -> list[_Condition]:
        exact = ("source", "publisher", "status", "level", "submission")
        found = [runs.c[name] == value for name in exact if (value := getattr(self, name))]
        if self.hardware:
            found.append(runs.c.hardware.like(f"% {' '.join(words.words_of(self.hardware))} %"))
        if self.cohort:
            found.append(_in_cohort(digest_prefix(self.cohort) or self.cohort))
        if self.finding:
            found.append(_has_finding([self.finding]))
        if self.severity:
            found.append(_has_finding([c for c, s in SEVERITY_OF.items() if s == self.severity]))
        if self.since:
            earliest = format_instant(parse_typed_instant(self.since))
            found.append(runs.c.observed >= observed_order(earliest))
        return found


_NOTHING = Term("", (":",))  # no run has this token


def count_keys(view: LogView, keys: sa.Select[int], most: int = MOST_COUNTED) -> int:
    """One more than `most` means that there are more."""
    query = sa.select(sa.func.count()).select_from(keys.limit(most + 1).subquery())
    return view.connection.execute(query).scalar_one()


def digest_prefix(text: str) -> str | None:
    found = _DIGEST.fullmatch(text.strip().lower())
    return f"sha256:{found[1]}" if found else None


def _has_digest(column: sa.ColumnElement[str], prefix: str) -> _Condition:
    """Equality lets an index give the runs in order."""
    return column == prefix if len(prefix) == len("sha256:") + 64 else starts_with(column, prefix)


def _in_cohort(prefix: str) -> _Condition:
    return runs.c.run.in_(sa.select(members.c.run).where(_has_digest(members.c.cohort, prefix)))


def _has_finding(codes: list[str]) -> _Condition:
    return runs.c.run.in_(sa.select(findings.c.run).where(findings.c.code.in_(codes)))


def _named_by_digest(view: LogView, text: str) -> _Condition | None:
    """The runs of the cohort, run or operation that the text is a digest or upstream id of."""
    conditions = []
    if prefix := digest_prefix(text):
        own = (_has_digest(column, prefix) for column in (runs.c.digest, runs.c.operation))
        conditions += [_in_cohort(prefix), *own]
    if upstream := _UPSTREAM_ID.fullmatch(text.strip().lower()):
        named = starts_with(aliases.c.alias, f"id:{upstream[1]}")
        conditions.append(runs.c.run.in_(sa.select(aliases.c.run).where(named)))
    for condition in conditions:
        if count_keys(view, sa.select(runs.c.run).where(condition), 0):
            return condition
    return None


def _widened(view: LogView, term: Term, sign: str) -> Term:
    """A name such as GB2 is taken as the start of a word only where it is no word itself."""
    word = term.tokens[0]
    is_name = word[0].isalpha() and word[-1].isdigit()
    if is_name and not count_keys(view, keys_matching(view.connection, [term], sign), 0):
        return Term(term.typed, (f"{word}*", f"{words.NUMBERED}{word}*"))
    return term


def _operation_terms(view: LogView, name: str, sign: str) -> list[Term]:
    whole = [Term(name, (words.operation_token(name),))]
    if count_keys(view, keys_matching(view.connection, whole, sign), 0):
        return whole
    return list(words.field_terms("operation", name, name)) or [_NOTHING]
