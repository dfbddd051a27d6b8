"""The log's one way in. When `append` returns, the entry and its checkpoint are committed."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar

from keys.ed25519 import PublicKey, Signer
from ledger.db.database import Database, Lock, is_database_error
from ledger.errors import Unavailable
from ledger.events.ledger_keys import LogKeyChanged
from ledger.events.receipts import Receipt
from ledger.log.batch import NO_LOOKUPS, Batch, Commit, Lookups
from ledger.log.cache import LogCache
from ledger.log.clock import ClockGuard
from ledger.log.rollback import RollbackGuard
from ledger.log.view import LogView

T = TypeVar("T")

MAX_WAITING_COMMANDS = 256


class Appended(NamedTuple):
    receipt: Receipt
    repeat: bool  # the event was there before, and this is its first receipt


@dataclass
class _Job(Generic[T]):
    command: Callable[[Batch], T]
    lookups: Lookups
    result: T | None = None
    error: BaseException | None = None
    size_before: int = 0
    commit: Commit | None = None
    done: bool = False
    # Held until the job is done, or until it is the one to run the next commit.
    asleep: "threading.Lock" = field(default_factory=threading.Lock)


class Log:
    """Commands that arrive during a commit share the next one, run by whichever thread is first.

    After an error from the database, a command may or may not have been committed. Sending it
    again is safe, since a repeat gets the first receipt.
    """

    def __init__(
        self,
        database: Database,
        signer_for: Callable[[PublicKey], Signer],
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        guard: RollbackGuard | None = None,
        clock_guard: ClockGuard | None = None,
    ) -> None:
        self.guard = guard
        self.clock_guard = clock_guard
        self.database = database
        self.clock = clock
        self.log_cache = LogCache()
        self.after_commit: list[Callable[[Commit], None]] = []  # must be quick, and never raise
        self.before_write: Callable[[], None] = lambda: None  # runs outside the lock
        self.record_duration: Callable[[float], None] = lambda seconds: None  # of each command
        self._signer_for = signer_for
        self._last_commit: Commit | None = None
        self._queue_lock = threading.Lock()
        self._waiting: list[_Job[Any]] = []
        self._committing = False

    @contextmanager
    def view(self, *, snapshot: bool = True) -> Iterator[LogView]:
        with self.database.reading(snapshot=snapshot) as connection:
            yield LogView(connection, self.log_cache, tip=self.log_cache.read_tip(connection)[0])

    def signer(self, view: LogView) -> Signer:
        """The private half of the current log key."""
        return self._signer_for(view.authority.log_key.public)

    def run(self, command: Callable[[Batch], T]) -> T:
        """Commit all that `command` appends or, if it raises, none of it."""
        return self._perform(command, NO_LOOKUPS).result  # type: ignore[return-value]

    def append(self, command: Callable[[Batch], int], lookups: Lookups = NO_LOOKUPS) -> Appended:
        """As `run`, for a command that returns the index of its event, new or found."""
        job = self._perform(command, lookups)
        index = job.result or 0
        if job.commit and index >= job.commit.start:
            return Appended(job.commit.receipt(index), repeat=index < job.size_before)
        with self.view() as view:
            return Appended(view.receipt(index), repeat=True)

    def _perform(self, command: Callable[[Batch], T], lookups: Lookups) -> _Job[T]:
        self.before_write()
        job, started = _Job(command, lookups), time.monotonic()
        job.asleep.acquire()
        with self._queue_lock:
            if len(self._waiting) >= MAX_WAITING_COMMANDS:
                raise Unavailable("Too many writes are waiting. Try again.", code="overloaded")
            self._waiting.append(job)
            must_wait, self._committing = self._committing, True
        if must_wait:
            job.asleep.acquire()
        if not job.done:
            self._commit_waiting()
        if job.error:
            raise job.error
        self.record_duration(time.monotonic() - started)
        return job

    def _commit_waiting(self) -> None:
        """The caller's own job is the first, and the first is never postponed."""
        with self._queue_lock:
            jobs, self._waiting = self._waiting, []
        postponed: list[_Job[Any]] = []
        try:
            postponed = self._commit(jobs)
        except BaseException as error:
            for job in jobs:
                job.error = job.error or error
        finally:
            with self._queue_lock:
                self._waiting[:0] = postponed
                self._committing = bool(self._waiting)
                if self._waiting:
                    self._waiting[0].asleep.release()
            for job in jobs[: len(jobs) - len(postponed)]:
                job.done = True
                job.asleep.release()

    def _commit(self, jobs: list[_Job[Any]]) -> list[_Job[Any]]:
        """Returns the jobs that must wait for another commit."""
        with self.database.writing(Lock.LOG) as connection:
            batch = Batch(
                connection, self.log_cache, self.clock(), self._last_commit, self.clock_guard
            )
            if self.guard:
                self.guard.admit(batch)
            batch.prefetch([job.lookups for job in jobs])
            staged = _stage(batch, jobs)
            if not batch.added:
                return jobs[staged:]
            commit = batch.write(self.signer(batch))
        self._last_commit = commit
        if self.guard:
            self.guard.save(commit.checkpoint, commit.signed)
        for job in jobs[:staged]:
            job.commit = commit
        for listener in self.after_commit:
            listener(commit)
        return jobs[staged:]


def _stage(batch: Batch, jobs: list[_Job[Any]]) -> int:
    """Run commands in order, and return how many are finished."""
    for position, job in enumerate(jobs):
        job.size_before = batch.size
        try:
            job.result = job.command(batch)
        except Exception as error:
            if is_database_error(batch.connection, error):
                raise  # the transaction is lost, and with it every command's events
            job.error = error
            batch.truncate(job.size_before)
        # One key signs a whole commit, so a change of log key opens a commit of its own.
        added = batch.added[job.size_before - batch.start :]
        if position and any(isinstance(event.body, LogKeyChanged) for event, _ in added):
            batch.truncate(job.size_before)
            return position
    return len(jobs)
