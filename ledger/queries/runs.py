"""Lists of runs, one by one or grouped by cohort, and sums over them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ledger.db.query import Query, among
from ledger.log.view import LogView
from ledger.projections import words
from ledger.projections.search import keys_matching
from ledger.projections.tables import findings, runs, sort_keys
from ledger.queries.filters import MOST_COUNTED, count_keys
from ledger.queries.filters import RunFilter as RunFilter
from ledger.queries.paging import Json, cut, cut_by_offset, number_in, offset_in
from ledger.queries.states import states_by_key
from ledger.runs.findings import CODES, SEVERITY_OF

SORTS = ("newest", "relevance", "fastest", "evidence", "observed")
RUNS_OF_GROUP = 5

_MOST_WORDS_EXPLAINED = 12
_KEYS = sort_keys.c
_BEST_FIRST = _KEYS.value.asc().nulls_last()
_RUN_ORDERS: dict[str, Sequence[Any]] = {
    "relevance": (_KEYS.name_words, _KEYS.cohort, _BEST_FIRST),
    "fastest": (_BEST_FIRST,),
    "evidence": (_KEYS.trust.desc(), _BEST_FIRST),
    "observed": (_KEYS.observed.desc(),),
}
# The shorter an operation's name, the more of it the query has matched.
_GROUP_ORDERS: dict[str, Sequence[Any]] = {
    "newest": (),
    "relevance": (sa.func.min(_KEYS.name_words), sa.func.count().desc()),
    "fastest": (sa.func.min(_KEYS.value).asc().nulls_last(),),
    "evidence": (sa.func.max(_KEYS.trust).desc(), sa.func.count().desc()),
    "observed": (sa.func.max(_KEYS.observed).desc(),),
}
_IN_ORDER = Query(
    sa.select(_KEYS.cohort, _KEYS.run)
    .where(among(_KEYS.run, "keys"))
    .order_by(_BEST_FIRST, _KEYS.run)
)


def list_runs(
    view: LogView, wanted: RunFilter, cursor: str | None, limit: int, sort: str = "newest"
) -> Json:
    matching = wanted.keys(view)
    if sort == "newest":
        key = matching.selected_columns[0]
        query = matching.where(key < number_in(cursor)) if cursor else matching
        found = view.connection.scalars(query.order_by(key.desc()).limit(limit + 1)).all()
        keys, following = cut(found, limit, int)
    else:
        query = sa.select(_KEYS.run).where(_KEYS.run.in_(matching))
        query = query.order_by(*_RUN_ORDERS[sort], _KEYS.run.desc()).offset(offset_in(cursor))
        found = view.connection.scalars(query.limit(limit + 1)).all()
        keys, following = cut_by_offset(found, cursor, limit)
    total = count_keys(view, matching) if cursor or following else len(keys)
    items = list(states_by_key(view, keys).values())
    return {"items": items, "next": following, **_totals(view, wanted, total)}


def group_runs(
    view: LogView, wanted: RunFilter, cursor: str | None, limit: int, sort: str = "relevance"
) -> Json:
    """The cohorts of the latest `MOST_COUNTED` matches, each with its best matches."""
    matching = wanted.keys(view)
    latest = matching.order_by(matching.selected_columns[0].desc()).limit(MOST_COUNTED).subquery()
    query = (
        sa.select(
            _KEYS.cohort,
            sa.func.aggregate_strings(sa.cast(_KEYS.run, sa.Text), " "),
            sa.func.count().over(),
            sa.func.sum(sa.func.count()).over(),
        )
        .join_from(latest, sort_keys, _KEYS.run == latest.c[0])
        .group_by(_KEYS.cohort)
        .order_by(*_GROUP_ORDERS[sort], sa.func.max(_KEYS.run).desc())
    )
    found = view.connection.execute(query.offset(offset_in(cursor)).limit(limit + 1)).all()
    page, following = cut_by_offset(found, cursor, limit)
    groups: dict[int, list[int]] = {cohort: [] for cohort, *_ in page}
    keys = [int(key) for _, joined, *_ in page for key in joined.split()]
    for cohort, key in _IN_ORDER.rows(view.connection, keys=keys):
        groups[cohort].append(key)
    states = states_by_key(view, [key for own in groups.values() for key in own[:RUNS_OF_GROUP]])
    items = [
        {
            "comparisonKey": states[own[0]]["comparisonKey"],
            "matches": len(own),
            "runs": [states[key] for key in own[:RUNS_OF_GROUP]],
        }
        for own in groups.values()
    ]
    grouped = int(page[0][3]) if page else 0
    is_all = grouped < MOST_COUNTED if page else not cursor
    totals = _totals(view, wanted, grouped if is_all else count_keys(view, matching))
    return {"items": items, "next": following, "cohorts": page[0][2] if page else 0, **totals}


def is_listed(view: LogView, key: int) -> bool:
    return bool(view.connection.scalar(sa.select(runs.c.listed).where(runs.c.run == key)))


def sum_findings(view: LogView, wanted: RunFilter) -> Json:
    query = sa.select(findings.c.code, sa.func.count()).group_by(findings.c.code)
    query = query.where(findings.c.run.in_(wanted.keys(view)))
    counts = sorted(view.connection.execute(query).all(), key=lambda row: (-row[1], row[0]))
    items = [
        {"code": code, "runs": count, "meaning": CODES[code], "severity": SEVERITY_OF[code]}
        for code, count in counts
    ]
    return {"items": items, "next": None, "asOf": view.size}


def _totals(view: LogView, wanted: RunFilter, total: int) -> Json:
    terms = words.parse_query(wanted.q or "")
    serving = keys_matching(view.connection, terms, words.SERVING) if terms else None
    return {
        "total": min(total, MOST_COUNTED),
        "totalIsExact": total <= MOST_COUNTED,
        "servingRuns": 0 if serving is None else min(count_keys(view, serving), MOST_COUNTED),
        "failedWords": [] if total else _failed_words(view, wanted, terms),
        "asOf": view.size,
    }


def _failed_words(view: LogView, wanted: RunFilter, terms: list[words.Term]) -> list[Json]:
    """The words that no run has. Failing those, the words without which there is a result."""
    typed = list(dict.fromkeys(term.typed for term in terms))[:_MOST_WORDS_EXPLAINED]
    if not typed or not count_keys(view, wanted.keys(view, []), 0):
        return []  # the other filters leave nothing by themselves
    known = {
        word: bool(
            count_keys(view, RunFilter().keys(view, [t for t in terms if t.typed == word]), 0)
        )
        for word in typed
    }
    found = []
    for word in [word for word in typed if not known[word]] or typed:
        others = [term for term in terms if term.typed != word]
        found.append(
            {
                "word": word,
                "known": known[word],
                "without": " ".join(dict.fromkeys(term.typed for term in others)),
                "runsWithout": min(count_keys(view, wanted.keys(view, others)), MOST_COUNTED),
            }
        )
    return [one for one in found if one["runsWithout"] or not one["known"]]
