"""Copying a log that someone else keeps, trusting nothing but its root key."""

from ledger.stored.replica.forks import Forked
from ledger.stored.replica.sources import Source, open_source
from ledger.stored.replica.tail import Tail, append_tail

__all__ = ["Forked", "Source", "Tail", "append_tail", "open_source"]
