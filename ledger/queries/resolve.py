"""From what people type to a run's digest, and from a date to a log size."""

import re

import sqlalchemy as sa

from ledger.db.database import starts_with
from ledger.db.query import Query
from ledger.encoding.times import format_instant, parse_typed_instant
from ledger.errors import Conflict, NotFound, Problem, Refused
from ledger.events import streams
from ledger.events.manifest_state import load_manifest_state
from ledger.events.submissions import PART_PREFIX
from ledger.log.tables import event_keys, events
from ledger.log.view import LogView
from ledger.manifests.references import bare
from ledger.projections.tables import aliases, findings, runs
from ledger.queries.states import states_by_key

SHORTEST_PREFIX = 4
_CANDIDATES_SHOWN = 10
_REPLACED = "changed-by-source"
_DIGEST_PREFIX = re.compile(rf"(?:sha256:)?([0-9a-f]{{{SHORTEST_PREFIX},64}})")
_ID_PREFIX = re.compile(rf"[0-9a-f-]{{{SHORTEST_PREFIX},36}}")
_BY_DIGEST = Query(sa.select(runs.c.run).where(runs.c.digest == sa.bindparam("digest")))


def resolve_run(view: LogView, reference: str) -> tuple[int, str]:
    """The key and digest of the one run that `reference` names."""
    text = bare(reference)
    hexadecimal = _DIGEST_PREFIX.fullmatch(text.lower())
    digest = f"sha256:{hexadecimal[1]}" if hexadecimal else None
    if digest and len(digest) == len("sha256:") + 64:
        if (key := _BY_DIGEST.value(view.connection, digest=digest)) is not None:
            return key, digest
        found = []
    else:
        found = _by_external_id(view, text)
        if not found and "/" in text:  # GPU MODE's pages add the leaderboard to the id
            found = _by_external_id(view, text.rpartition("/")[0])
        if not found and digest:
            query = sa.select(runs.c.run, runs.c.digest).where(starts_with(runs.c.digest, digest))
            found += view.connection.execute(query.limit(_CANDIDATES_SHOWN + 1)).all()
        if _ID_PREFIX.fullmatch(text.lower()):
            found += _by_alias(view, starts_with(aliases.c.alias, f"id:{text.lower()}"))
    candidates = {row.run: row.digest for row in found}
    if len(candidates) > 1:
        raise _ambiguous(view, text, sorted(candidates))
    if candidates:
        return candidates.popitem()
    if digest and (other := load_manifest_state(view, digest)):
        raise NotFound(f"{digest} is a {other.record.kind}, not a kernel run.", code="unknown-run")
    raise NotFound(
        f"No run matches {text!r}. A run is named by its digest or upstream id, by "
        f"{SHORTEST_PREFIX} or more characters from the start of either, or by its external id.",
        code="unknown-run",
    )


def resolve_digest(view: LogView, reference: str) -> str:
    """The whole digest of the one run, other manifest or blob that `reference` names."""
    try:
        return resolve_run(view, reference)[1]
    except NotFound:
        hexadecimal = _DIGEST_PREFIX.fullmatch(bare(reference).lower())
        if hexadecimal is None:
            raise
    found: set[str] = set()
    for key_of in (streams.manifest, streams.mentions):
        under = starts_with(event_keys.c.key, key_of(f"sha256:{hexadecimal[1]}"))
        query = sa.select(event_keys.c.key).where(under).distinct().limit(_CANDIDATES_SHOWN)
        found |= {key.removeprefix(key_of("")) for key in view.connection.execute(query).scalars()}
    if not found:  # only now, so that no submission makes another manifest's prefix ambiguous
        under = starts_with(event_keys.c.key, f"{PART_PREFIX}sha256:{hexadecimal[1]}")
        query = sa.select(event_keys.c.key).where(under).limit(_CANDIDATES_SHOWN)
        keys = view.connection.execute(query).scalars()
        found = {key.removeprefix(PART_PREFIX).rpartition(":")[0] for key in keys}
    if len(found) > 1:
        problems = [Problem("", digest) for digest in sorted(found)]
        raise Conflict("Several digests start so.", code="ambiguous", problems=problems)
    if not found:
        raise NotFound(f"The ledger holds no manifest or blob sha256:{hexadecimal[1]}.")
    return found.pop()


def size_at(view: LogView, moment: str) -> int:
    """`moment` is a log size, or a time. A date means the end of that day, in UTC."""
    if re.fullmatch(r"[0-9]{1,15}", moment):
        if not 0 < int(moment) <= view.size:
            raise Refused(f"The ledger's sizes run from 1 to {view.size}, so not {moment}.")
        return int(moment)
    time = format_instant(parse_typed_instant(moment, end_of_day=True))
    query = sa.select(events.c.idx).where(events.c.time <= time)
    query = query.order_by(events.c.time.desc(), events.c.idx.desc()).limit(1)
    last = view.connection.execute(query).scalar()
    if last is None:
        raise NotFound(f"The ledger did not exist at {time}.")
    return min(int(last) + 1, view.size)


def _by_external_id(view: LogView, external_id: str) -> list[sa.Row[int, str]]:
    """An external id names a result's current version, and not those that its source replaced."""
    named = aliases.c.alias == f"external:{external_id}"
    replaced = sa.exists().where(findings.c.run == runs.c.run, findings.c.code == _REPLACED)
    return _by_alias(view, named & ~replaced) or _by_alias(view, named)


def _by_alias(view: LogView, condition: sa.ColumnElement[bool]) -> list[sa.Row[int, str]]:
    query = sa.select(runs.c.run, runs.c.digest).join(aliases, aliases.c.run == runs.c.run)
    return list(view.connection.execute(query.where(condition).limit(2 * _CANDIDATES_SHOWN + 2)))


def _ambiguous(view: LogView, text: str, keys: list[int]) -> Conflict:
    shown = states_by_key(view, keys[:_CANDIDATES_SHOWN]).values()
    count = f"more than {_CANDIDATES_SHOWN}" if len(keys) > _CANDIDATES_SHOWN else len(keys)
    return Conflict(
        f"{text!r} matches {count} runs. Name one by its digest:",
        code="ambiguous",
        problems=[Problem(state["digest"], state["title"] or "(erased)") for state in shown],
    )
