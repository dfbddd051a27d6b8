"""Checks a whole stored ledger, trusting nothing in it but what the root key leads to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from keys.notes import NoteKey
from ledger.check.incremental import NOT_READ, require_checked_authority, require_extension
from ledger.check.ingestions import unfinished_ingestions
from ledger.check.log import audit_log, require_last_checkpoint
from ledger.check.projections import Replay, await_projections, scratch_database
from ledger.check.ranges import range_audits
from ledger.check.storage import damage_in_file, erased_but_stored, stray_rows, tolerant_text
from ledger.db.database import enlarge_cache
from ledger.errors import CheckFailed, LedgerError, Problem
from ledger.events.authority import require_pinned_root
from ledger.log.cache import LogCache
from ledger.log.view import LogView
from ledger.log.writer import Log
from ledger.queries.events import describe_events
from ledger.queries.paging import Json
from ledger.tlog.checkpoint import Checkpoint
from ledger.witnesses.cosignatures import false_cosignatures

Progress = Callable[[str, int, int], None]

_CHECKING = "Checking the log"


@dataclass
class Report:
    size: int = 0
    start: int = 0  # the size that an earlier check reached, in an incremental one
    checkpoint: str = ""
    origin: str | None = None
    root_key: str | None = None
    pinned: bool = False
    problems: list[Problem] = field(default_factory=list)
    erasures: list[Json] = field(default_factory=list)
    unfinished: list[Json] = field(default_factory=list)  # ingestions
    projected: int | None = None  # the size up to which projections were compared

    def to_json(self) -> Json:
        return {
            "ok": not self.problems,
            "size": self.size,
            "from": self.start,
            "notRead": list(NOT_READ) if self.start else [],
            "origin": self.origin,
            "rootKey": self.root_key,
            "pinned": self.pinned,
            "projected": self.projected,
            "problems": [problem._asdict() for problem in self.problems],
            "erasures": self.erasures,
            "unfinished": self.unfinished,
        }


def check(
    log: Log,
    trust: NoteKey | None,
    progress: Progress = lambda *_: None,
    since: Checkpoint | None = None,
) -> Report:
    """Damage goes into the report. Only what prevents checking, such as an outage, is raised.

    With `since`, a checkpoint that was checked before, only the events after it are read.
    """
    report = Report(pinned=trust is not None, start=since.size if since else 0)
    kept = log.guard.load() if log.guard else None

    def finish(view: LogView) -> None:
        authority, erasures = view.authority, sorted(set(view.erased.values()))
        report.origin, report.root_key = authority.origin, authority.root_key.vkey
        if trust:
            require_pinned_root(authority, trust)
        report.problems += [*erased_but_stored(view), *false_cosignatures(view)]
        if log.guard and (fault := log.guard.fault(kept, view)):
            report.problems.append(Problem("the latest checkpoint", fault.message))
        new = [index for index in erasures if index >= report.start]
        report.erasures = describe_events(view, view.events(new))
        report.unfinished = unfinished_ingestions(view, report.start)
        report.checkpoint = view.checkpoint()[1]

    try:
        if since:
            with _unchecked_view(log, report) as view:
                require_extension(view, since)
                require_checked_authority(view, since)
                audit_log(view, since.size, lambda done: progress(_CHECKING, done, view.size))
                finish(view)
        else:
            _check_whole(log, report, finish, progress)
    except CheckFailed as failure:
        report.problems += failure.problems or [Problem("", failure.message)]
    return report


def _check_whole(
    log: Log, report: Report, finish: Callable[[LogView], None], progress: Progress
) -> None:
    with suppress(LedgerError):  # the audit meets the same fault, and names its place
        await_projections(log)
    with (
        range_audits(log.database) as audit,
        _unchecked_view(log, report) as view,
        scratch_database() as scratch,
    ):
        report.problems += damage_in_file(view.connection)
        replay, key_rows = Replay(view, scratch), 0
        for audited in audit(view):
            key_rows += audited.key_rows
            replay.add(audited)
            progress(_CHECKING, audited.end, view.size)
        require_last_checkpoint(view)
        report.problems += stray_rows(view, key_rows)
        finish(view)
        if not report.problems:  # a replay of a damaged log would mean nothing
            report.problems, report.projected = replay.problems(), replay.size


@contextmanager
def _unchecked_view(log: Log, report: Report) -> Iterator[LogView]:
    """`log.view` would lean on rows that are not yet checked."""
    with log.database.reading() as connection, tolerant_text(connection):
        enlarge_cache(connection)
        view = LogView(connection, LogCache())
        report.size = view.size
        yield view
