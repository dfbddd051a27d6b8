"""What a route needs of the ledger that it serves."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property

from flask import Response, abort, current_app, g, request

from api.middleware import etags
from api.middleware.limits import ExportLimiter, Limit, ProofLimiter, ReadLock
from ledger.commands.quotas import Quotas
from ledger.commands.submit import Authenticator
from ledger.errors import NotFound
from ledger.log.view import LogView
from ledger.manifests.references import whole_digest
from ledger.projections.projector import catch_up
from ledger.queries.paging import Json
from ledger.queries.resolve import resolve_run
from ledger.runtime.ledger import Ledger, Position


@dataclass
class Service:
    ledger: Ledger
    embedded: bool
    proof_limiter: ProofLimiter

    def __post_init__(self) -> None:
        reads, waiting = self.ledger.settings.max_requests, "Too many reads are waiting."
        self.awaiting_events = Limit(reads // 16 + 1, waiting)
        self.awaiting_projection = Limit(reads * 3 // 4 + 1, waiting, 1)
        self.exports = ExportLimiter()

    def waiting(self, is_logged: bool) -> AbstractContextManager[None]:
        """Anyone can name a size that never comes, so such reads must not take every thread."""
        return (self.awaiting_projection if is_logged else self.awaiting_events).slot()

    @cached_property
    def authenticator(self) -> Authenticator:
        return Authenticator(self.ledger.log)

    @cached_property
    def turn(self) -> Callable[[], AbstractContextManager[None]]:
        return ReadLock().taken if self.ledger.database.is_sqlite else nullcontext

    @property
    def quotas(self) -> Quotas | None:
        return None if self.embedded else Quotas(self.ledger.settings, request.remote_addr)

    def after_write(self) -> None:
        if self.embedded and not self.ledger.database.is_read_only:
            catch_up(self.ledger.log)


def service() -> Service:
    found: Service = current_app.extensions["kledger"]
    return found


@contextmanager
def projected(min_size: int = 0, *, snapshot: bool = True) -> Iterator[LogView]:
    """For reads that need projections. It may lag the log, but never `min_size`."""
    own = service()
    own.after_write()
    if own.embedded and own.ledger.database.is_read_only:
        min_size = 0  # nothing can bring its projections forward
    with own.ledger.projected(min_size, snapshot=snapshot, waiting=own.waiting) as view:
        if g.pop("cacheable", False):  # the first view's position, so no reply is older than it
            _note_position(view.position)
        yield view


def _note_position(position: Position) -> None:
    environ = request.environ
    environ[etags.POSITION] = position
    # A wildcard is answered only once the route has found what was asked for.
    if "HTTP_IF_NONE_MATCH" in environ and etags.holds(
        environ, etags.of_position(environ, position), wildcard=False
    ):
        abort(Response(status=304))


def about_run(reference: str, min_size: int, read: Callable[[LogView, str], Json]) -> Json:
    """For a `read` of a run's digest that asks the projections one thing at most.

    A whole digest needs no lookup, and so no snapshot. Only a snapshot can say that there is no
    such run, since a rebuild may begin at any moment.
    """
    if digest := whole_digest(reference):
        with suppress(NotFound), projected(min_size, snapshot=False) as view:
            return read(view, digest)
    with projected(min_size) as view:
        return read(view, resolve_run(view, reference)[1])


@contextmanager
def log_view(min_size: int = 0) -> Iterator[LogView]:
    """For reads of the log alone, which is never behind. `min_size` still waits for projections."""
    await_projections(min_size)
    with service().ledger.log.view() as view:
        yield view


def await_projections(min_size: int) -> None:
    if min_size:
        with projected(min_size):
            pass
