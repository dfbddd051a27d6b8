"""One ledger, opened from its settings: what the API, the workers and local commands share."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cache
from typing import Self

import sqlalchemy as sa

from ledger.db import migrations
from ledger.db.database import Database
from ledger.db.query import Query
from ledger.errors import Refused, Unavailable
from ledger.log.cache import LATEST_NOTE, tip_query
from ledger.log.clock import ClockGuard
from ledger.log.rollback import RollbackGuard
from ledger.log.view import LogView
from ledger.log.writer import Log
from ledger.projections.cursor import CURSOR, size_in_cursor
from ledger.runtime.home import Home
from ledger.settings import Settings

PROJECTION_WAIT_SECONDS = 5.0

# The latest checkpoint's note and the cursor's checksum. Any write to either side changes it.
Position = tuple[str | None, str | None]

_TIP_AND_CURSOR = tip_query(*CURSOR)
_POSITION = Query(sa.select(LATEST_NOTE.scalar_subquery(), CURSOR[-1]))


class ProjectedView(LogView):
    position: Position


class Ledger:
    def __init__(
        self, settings: Settings, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        """Connects to nothing yet. `open` is for a ledger that must exist."""
        self.settings = settings
        self.home = Home(settings)
        self.database = Database(self.home.database_url)
        self.guard = RollbackGuard(self.home.checkpoint, settings.witnesses)
        self.clock_guard = ClockGuard(self.home.clock)
        self.log = Log(self.database, self.home.log_signer, clock, self.guard, self.clock_guard)
        self.log.before_write = self._detect_rollback_once = cache(self.detect_rollback)

    @classmethod
    def open(cls, settings: Settings) -> Self:
        ledger = cls(settings)
        migrations.require_current(ledger.existing_revision())
        return ledger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def revision(self) -> str | None:
        """Of the database's schema. None where there is none, and then no file is made."""
        if self.database.path and not self.database.path.exists():
            return None
        with self.database.reading() as connection:
            return migrations.stored_revision(connection)

    def existing_revision(self) -> str:
        if (revision := self.revision()) is None:
            raise Refused(
                f"There is no ledger in {self.database}. Run `kledger init`, or set KLEDGER_HOME "
                "or KLEDGER_URL to one that exists.",
                code="no-ledger",
            )
        return revision

    def require_log_key(self) -> None:
        with self.log.view() as view:
            self.log.signer(view)
        self.guard.require_writable()

    def detect_rollback(self) -> None:
        if self.settings.witnesses:
            from ledger.witnesses.rollback import detect_rollback  # slow to import

            detect_rollback(self, self.home.log_key)

    def require_latest(self) -> None:
        """Raise if the database lacks something that the log key has signed."""
        self._detect_rollback_once()
        saved = self.guard.load()
        with self.log.view() as view:
            self.database.require_in_place(view.connection)
            if fault := self.guard.fault(saved, view):
                raise fault

    def position(self) -> Position:
        with self.database.reading(snapshot=False) as connection:
            return _POSITION.rows(connection)[0]

    @contextmanager
    def projected(
        self,
        min_size: int = 0,
        *,
        snapshot: bool = True,
        waiting: Callable[[bool], AbstractContextManager[None]] = lambda _: nullcontext(),
    ) -> Iterator[ProjectedView]:
        """A view of just what the projections cover, once that is at least `min_size`.

        Any wait is inside `waiting`, which is told whether the log itself has that size.
        """
        deadline, pause = time.monotonic() + PROJECTION_WAIT_SECONDS, 0.0
        with ExitStack() as wait:
            while True:
                with self.database.reading(snapshot=snapshot) as connection:
                    tip, cursor = self.log.log_cache.read_tip(connection, _TIP_AND_CURSOR)
                    size = size_in_cursor(*cursor) or 0
                    if size >= max(min_size, 1):
                        wait.close()
                        view = ProjectedView(connection, self.log.log_cache, size, tip)
                        view.position = tip.checkpoint and tip.checkpoint[1], cursor[-1]
                        yield view
                        return
                if not pause:
                    wait.enter_context(waiting(min_size <= tip.size))
                if time.monotonic() > deadline:
                    raise _behind(size, max(min_size, 1))
                time.sleep(pause := min(pause * 2 or 0.005, 0.1))


def _behind(size: int, wanted: int) -> Unavailable:
    return Unavailable(
        f"The projections cover {size} events, not yet {wanted}. Try again. "
        "If this lasts, the service's operator should see that a worker is running.",
        code="projections-behind",
    )
