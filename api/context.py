"""What a route needs of the ledger that it serves."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from flask import current_app

from api.costly import CostlyWork
from api.turns import Turns
from ledger.stored.commands.quotas import Quotas
from ledger.stored.commands.submit import Doorkeeper
from ledger.stored.log.view import LogView
from ledger.stored.projections.projector import catch_up
from ledger.stored.service import Ledger


@dataclass(frozen=True)
class Service:
    ledger: Ledger
    embedded: bool
    costly: CostlyWork

    @cached_property
    def doorkeeper(self) -> Doorkeeper:
        return Doorkeeper(self.ledger.log)

    @cached_property
    def turn(self) -> Callable[[], AbstractContextManager[None]]:
        return Turns().taken if self.ledger.database.is_sqlite else nullcontext

    @property
    def quotas(self) -> Quotas | None:
        return None if self.embedded else Quotas(self.ledger.settings)

    def settle(self) -> None:
        if self.embedded:
            catch_up(self.ledger.log)


def service() -> Service:
    found: Service = current_app.extensions["kledger"]
    return found


@contextmanager
def projected(min_size: int = 0) -> Iterator[LogView]:
    """For reads that need projections. It may lag the log, but never `min_size`."""
    service().settle()
    with service().ledger.projected(min_size) as view:
        yield view


@contextmanager
def logged(min_size: int = 0) -> Iterator[LogView]:
    """For reads of the log alone, which is never behind. `min_size` still waits for projections."""
    if min_size:
        with projected(min_size):
            pass
    with service().ledger.log.view() as view:
        yield view
