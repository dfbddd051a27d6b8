"""Projects on a second core while a long ingestion is still appending."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from os import getppid

from ledger.forking import can_fork, forked
from ledger.stored.log.writer import Log
from ledger.stored.projections.projector import catch_up


@contextmanager
def projecting_meanwhile(log: Log) -> Iterator[None]:
    """Only a head start: the caller still catches up afterwards, and meets any error then."""
    if not can_fork():
        yield
        return
    log.database.close()

    def follow() -> list[None]:
        parent = getppid()
        while getppid() == parent:
            catch_up(log)
            time.sleep(0.02)
        return []

    with forked(follow):
        yield
