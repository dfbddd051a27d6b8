"""What waits for a maintainer: submissions, reports, disputes, and kits that lack an approval.

Anyone can submit and report, so a flood is grouped: first by its signer, then by its run.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from ledger.events import AnyEvent
from ledger.events.corrections import DisputeOpened
from ledger.events.results import RerunCompleted
from ledger.log.view import LogView
from ledger.projections import tables
from ledger.projections.waiting import DISPUTE, KIT, REPORT
from ledger.queries.keys import signers
from ledger.queries.notes import describe_notes
from ledger.queries.paging import DEFAULT_LIMIT, Json, number_in
from ledger.queries.resolve import resolve_run
from ledger.queries.states import states_by_key

SUBMISSION = "submission"
KINDS = (REPORT, DISPUTE, KIT, SUBMISSION)
MOST_UNGROUPED = 3

_PUBLIC_KINDS = (REPORT, SUBMISSION)


class _Item(NamedTuple):
    event: int
    kind: str
    run: str
    actor: str


class _Entry(NamedTuple):
    """One item, or the newest of a group."""

    item: _Item
    size: int = 1
    grouped_by: str | None = None


def list_inbox(
    view: LogView,
    cursor: str | None,
    limit: int,
    kind: str | None = None,
    signer: str | None = None,
    run: str | None = None,
) -> Json:
    """Newest first, with groups last. A `signer` or a `run` lists its items one by one."""
    digest = resolve_run(view, run)[1] if run else None
    items = [
        item
        for item in _items(view)
        if kind in (None, item.kind) and signer in (None, item.actor) and digest in (None, item.run)
    ]
    entries = [_Entry(item) for item in items] if signer or run else _grouped(view, items)
    start = number_in(cursor) if cursor else 0
    return {
        "items": [_described(view, entry) for entry in entries[start : start + limit]],
        "next": str(start + limit) if start + limit < len(entries) else None,
        "total": len(items),
        "asOf": view.size,
    }


def _items(view: LogView) -> list[_Item]:
    """Newest first. A submission is one item, shown by the last of its runs that wait."""
    table = tables.submissions
    waiting = sa.select(*table.c["submission", "digest", "author"]).where(table.c.waiting == 1)
    submissions = {
        index: _Item(index, SUBMISSION, run, author)
        for index, run, author in view.connection.execute(waiting.order_by(table.c.run))
    }
    others = map(_Item._make, view.connection.execute(sa.select(tables.inbox)))
    return sorted([*submissions.values(), *others], reverse=True)


def _grouped(view: LogView, items: list[_Item]) -> list[_Entry]:
    states = view.authority.key_states
    known = {key for key, state in states.items() if state.vouch or state.roles_at(view.size)}

    def is_public(item: _Item) -> bool:
        return item.kind in _PUBLIC_KINDS and item.actor not in known

    public = [item for item in items if is_public(item)]
    by_signer, rest = _groups(public, attrgetter("kind", "actor"), "signer")
    by_run, rest = _groups(rest, attrgetter("kind", "run"), "run")
    singles = sorted([*rest, *(item for item in items if not is_public(item))], reverse=True)
    if len(singles) > DEFAULT_LIMIT:  # many keys with a few items each: the quietest go first
        counts = Counter(item.actor for item in public)
        singles.sort(key=lambda item: counts[item.actor] if is_public(item) else 0)
    return [*map(_Entry, singles), *sorted([*by_signer, *by_run], key=lambda entry: entry.size)]


def _groups(
    items: Iterable[_Item], key: Callable[[_Item], object], name: str
) -> tuple[list[_Entry], list[_Item]]:
    """The groups that are too large to list, and the other items."""
    alike = defaultdict(list)
    for item in items:
        alike[key(item)].append(item)
    large = [_Entry(max(group), len(group), name) for group in alike.values() if _is_large(group)]
    return large, [item for group in alike.values() if not _is_large(group) for item in group]


def _is_large(group: list[_Item]) -> bool:
    return len(group) > MOST_UNGROUPED


def _described(view: LogView, entry: _Entry) -> Json:
    item, event = entry.item, view.event(entry.item.event)
    (state,) = states_by_key(view, [resolve_run(view, item.run)[0]]).values()
    note = describe_notes(view, [event])[0] if item.kind == REPORT else {}
    return {
        "kind": item.kind,
        "index": event.index,
        "time": event.time,
        "actor": event.actor,
        "signer": signers(view, [event.actor])[event.actor],
        "run": item.run,
        "title": state["title"],
        "detail": note["note"] if note else _detail(view, item.kind, event, state),
        "evidenceUrl": note.get("evidenceUrl"),
        "count": entry.size,
        "groupedBy": entry.grouped_by,
        "commands": _commands(entry, event),
    }


def _detail(view: LogView, kind: str, event: AnyEvent, state: Json) -> str | None:
    body = event.body
    if isinstance(body, DisputeOpened):
        return view.text(body.reason)
    if not isinstance(body, RerunCompleted):
        approved = "approved" if state["submission"]["problemApproved"] else "not approved"
        return f"A claim on {state['hardware']}. Its problem is {approved}."
    if kind == KIT:
        return f"Rerun {body.rerun} confirmed the claim with kit {body.kit.digest[7:19]}."
    return " ".join([f"Rerun {body.rerun} contradicted the claim.", *body.judgement.reasons])


def _commands(entry: _Entry, event: AnyEvent) -> list[str]:
    """What a maintainer would type next."""
    item, reason = entry.item, "--reason TEXT"
    run = item.run[7:19]
    if entry.grouped_by:
        which = f"--signer {item.actor}" if entry.grouped_by == "signer" else f"--run {run}"
        commands = [f"inbox --kind {item.kind} {which}"]
        if item.kind == REPORT:
            whole = f"--same-{entry.grouped_by}"
            commands.append(f"answer {item.event} {whole} --outcome dismissed {reason}")
    elif item.kind == REPORT:
        commands = [f"answer {item.event} --outcome {o} {reason}" for o in ("upheld", "dismissed")]
    elif item.kind == DISPUTE:
        commands = [f"retract {run} {reason}", f"dispute {run} --resolve {reason}"]
    elif isinstance(event.body, RerunCompleted):
        kit = f"{run} --kit {event.body.kit.digest[7:19]}"
        commands = [f"kit show {kit}", f"kit approve {kit}", f"kit reject {kit} {reason}"]
    else:
        commands = [f"kit show {run}", f"accept {run}", f"decline {run} {reason}"]
    return [f"kledger {command}" for command in commands]
