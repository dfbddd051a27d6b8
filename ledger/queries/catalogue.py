"""The operations, cards, authors and projects that the listed runs have."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from ledger.db.database import starts_with
from ledger.errors import Conflict, NotFound, Problem
from ledger.events.manifest_state import load_manifest_state
from ledger.log.view import LogView
from ledger.projections.description import read_manifests
from ledger.projections.listing import card_key, name_key
from ledger.projections.tables import cohorts, runs, tallies
from ledger.queries.filters import RunFilter
from ledger.queries.paging import Json, cut_by_offset, offset_in
from ledger.queries.states import states_by_key
from ledger.queries.submissions import submitted_manifest
from ledger.verdicts.hardware import product_of

ORDERS = ("runs", "name")

_CANDIDATES_SHOWN = 10
_RUNS = sa.cast(sa.func.sum(tallies.c.runs), sa.BigInteger)
_VERIFIED = sa.cast(sa.func.sum(tallies.c.verified), sa.BigInteger)


def list_operations(
    view: LogView,
    cursor: str | None,
    limit: int,
    sort: str = "runs",
    q: str | None = None,
    card: str | None = None,
) -> Json:
    """With `q`, those that have a matching run. With `card`, only its runs are counted."""
    conditions = [tallies.c.card == card_key(card)] if card else []
    if q:
        matching = runs.c.run.in_(RunFilter(q=q).keys(view))
        conditions.append(tallies.c.key.in_(sa.select(runs.c.operation).where(matching)))
    found = _listing(view, "operation", conditions, cursor, limit, sort)
    for item in found["items"]:
        item["digest"] = item.pop("key")
    return found


def list_people(
    view: LogView,
    kind: str,
    cursor: str | None,
    limit: int,
    sort: str = "runs",
    q: str | None = None,
) -> Json:
    """`kind` is `author` or `project`, and `q` is any part of a name."""
    conditions = [tallies.c.name.icontains(q.strip(), autoescape=True)] if q else []
    return _listing(view, kind, conditions, cursor, limit, sort)


def show_person(view: LogView, kind: str, name: str) -> Json:
    found = _listing(view, kind, [tallies.c.key == name_key(name)], None, 1, "runs")["items"]
    if not found:
        raise NotFound(f"No run here has the {kind} {name[:80]!r}.")
    person: Json = found[0]
    return person


def list_cards(view: LogView) -> Json:
    """Each under the name that most of its runs give it, the most common first."""
    query = sa.select(tallies.c.card, sa.func.count()).where(tallies.c.kind == "operation")
    operations = dict(view.connection.execute(query.group_by(tallies.c.card)).all())
    items = []
    for key, card in _cards(view).items():
        product = product_of(card["name"])
        bandwidth = product.bandwidth if product else None
        items.append(card | {"operations": operations.get(key, 0), "bandwidth": bandwidth})
    return {"items": items, "next": None, "asOf": view.size}


def show_card(view: LogView, name: str) -> Json:
    cards: list[Json] = list_cards(view)["items"]
    for card in cards:
        if card["key"] in (name, card_key(name)):
            return card
    raise NotFound(f"No run here was measured on {name[:80]!r}.")


def show_operation(
    view: LogView, reference: str, cursor: str | None, limit: int, card: str | None = None
) -> Json:
    """An operation, with the best runs of each of its cohorts: by card, then by size."""
    digest = _resolve_operation(view, reference)
    (summary,) = _listing(view, "operation", [tallies.c.key == digest], None, 1, "runs")["items"]
    held = load_manifest_state(view, digest) or submitted_manifest(view, digest)
    manifest = read_manifests(view, [held]).get(digest) if held else None
    query = sa.select(cohorts).where(cohorts.c.operation == digest)
    if card:
        query = query.where(cohorts.c.card == card_key(card))
    cards = {one["key"]: place for place, one in enumerate(summary["hardware"])}

    def order(row: sa.Row[Any]) -> tuple[Any, ...]:
        sizes = [size for name, size in (_axes(row) or {}).items() if name != "seed"]
        return cards.get(row.card, len(cards)), not row.ranked, sizes, -row.size, row.cohort

    rows = sorted(view.connection.execute(query), key=order)
    page, following = cut_by_offset(rows[offset_in(cursor) :], cursor, limit)
    keys = {key for row in page for key in (row.first, row.plausible, row.verified) if key}
    states = states_by_key(view, list(keys))
    items = [
        {
            "comparisonKey": row.cohort,
            "card": row.card,
            "axes": _axes(row),
            "size": row.size,
            "ranked": row.ranked,
            "first": states[row.first],
            "plausible": states.get(row.plausible),
            "verified": states.get(row.verified),
        }
        for row in page
    ]
    return {
        "digest": summary.pop("key"),
        **summary,
        "manifest": manifest.document if manifest and manifest.kind == "OperationSpec" else None,
        "cohorts": len(rows),
        "items": items,
        "next": following,
        "asOf": view.size,
    }


def _axes(row: sa.Row[Any]) -> dict[str, int] | None:
    return msgspec.json.decode(row.axes, type=dict[str, int]) if row.axes else None


def _resolve_operation(view: LogView, reference: str) -> str:
    """By the start of its digest, or by its name."""
    start = reference.strip().lower().removeprefix("sha256:")
    keys = sa.select(*tallies.c["key", "name"]).where(tallies.c.kind == "operation")
    keys = keys.distinct().order_by(tallies.c.key).limit(_CANDIDATES_SHOWN)
    found: Sequence[sa.Row[Any]] = []
    if re.fullmatch(r"[0-9a-f]{4,64}", start):
        by_digest = starts_with(tallies.c.key, f"sha256:{start}")
        found = view.connection.execute(keys.where(by_digest)).all()
    if not found:
        matching = runs.c.run.in_(RunFilter(operation=reference).keys(view))
        by_name = tallies.c.key.in_(sa.select(runs.c.operation).where(matching))
        found = view.connection.execute(keys.where(by_name)).all()
    if not found:
        raise NotFound(f"No run here has the operation {reference[:80]!r}.")
    if len(found) > 1:
        message = f"Several operations match {reference[:80]!r}. Name one by its digest:"
        problems = [Problem(row.key, row.name) for row in found]
        raise Conflict(message, code="ambiguous", problems=problems)
    return str(found[0].key)


def _listing(
    view: LogView,
    kind: str,
    conditions: Sequence[sa.ColumnElement[bool]],
    cursor: str | None,
    limit: int,
    sort: str,
) -> Json:
    name, own = sa.func.max(tallies.c.name), tallies.c.kind == kind
    order = [_RUNS.desc()] if sort == "runs" else []
    query = (
        sa.select(tallies.c.key, name, _RUNS, _VERIFIED, sa.func.count().over())
        .where(own, *conditions)
        .group_by(tallies.c.key)
        .order_by(*order, sa.func.lower(name), tallies.c.key)
    )
    found = view.connection.execute(query.offset(offset_in(cursor)).limit(limit + 1)).all()
    page, following = cut_by_offset(found, cursor, limit)
    by_card: dict[str, Counter[str]] = {row[0]: Counter() for row in page}
    query_cards = sa.select(*tallies.c["key", "card", "runs"]).order_by(tallies.c.card)
    for key, card, count in view.connection.execute(
        query_cards.where(own, tallies.c.key.in_(by_card), tallies.c.card != "")
    ):
        by_card[key][card] += count
    cards = _cards(view)
    items = [
        {
            "key": key,
            "name": shown or None,
            "runs": count,
            "verified": verified,
            "hardware": [
                {"key": card, "name": cards[card]["name"], "runs": on_card}
                for card, on_card in by_card[key].most_common()
            ],
        }
        for key, shown, count, verified, _ in page
    ]
    total = page[0][-1] if page else 0
    return {"items": items, "next": following, "total": total, "asOf": view.size}


def _cards(view: LogView) -> dict[str, Json]:
    query = sa.select(tallies).where(tallies.c.kind == "card")
    cards: dict[str, Json] = {}
    for row in view.connection.execute(query.order_by(tallies.c.runs.desc(), tallies.c.name)):
        card = cards.setdefault(
            row.key, {"key": row.key, "name": row.name, "runs": 0, "verified": 0}
        )
        card["runs"] += row.runs
        card["verified"] += row.verified
    return dict(sorted(cards.items(), key=lambda pair: -pair[1]["runs"]))
