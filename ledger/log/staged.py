"""A view of the log with events added in memory: not yet stored, or being checked."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from ledger.events import AnyEvent, streams
from ledger.events.authority import Authority
from ledger.events.governance import extend_authority
from ledger.events.quiet_keys import with_key_streams
from ledger.log.cache import LogCache, Tip
from ledger.log.view import LogView


class StagedView(LogView):
    """A view that is shown further events one by one, by the writer or by `check`."""

    def __init__(
        self,
        connection: sa.Connection,
        log_cache: LogCache,
        size: int | None = None,
        tip: Tip | None = None,
    ) -> None:
        super().__init__(connection, log_cache, size, tip)
        self.start = self.size
        self._stored = LogView(connection, log_cache, self.start, tip)
        self._events = self._stored._events
        self.added: list[tuple[AnyEvent, list[str]]] = []  # each with its lookup keys
        self._added_indices: dict[str, list[int]] = {}
        self._grown: Authority | None = None

    def add(self, event: AnyEvent, keys: list[str]) -> None:
        self.added.append((event, keys))
        self._events[event.index] = event
        self.size += 1
        for key in keys:
            self._added_indices.setdefault(key, []).append(event.index)
        if streams.AUTHORITY in event.streams:
            self._grown = extend_authority(self.authority, self.stream(streams.AUTHORITY))

    def truncate(self, size: int) -> None:
        """Forget the events from index `size` on."""
        kept = self.added[: size - self.start]
        for event, _ in self.added:
            del self._events[event.index]
        self.size, self.added, self._added_indices, self._grown = self.start, [], {}, None
        for event, keys in kept:
            self.add(event, keys)

    @property
    def key_rows(self) -> int:
        """How many rows of `event_keys` the added events have."""
        return sum(len(set(keys)) for _, keys in self.added)

    @property
    def authority(self) -> Authority:
        return with_key_streams(self._grown or self._stored._authority, self)

    def head(self, stream: str) -> int | None:
        added = self._added_indices.get(stream)
        return added[-1] if added else self._stored.head(stream)

    def prefetch_heads(self, keys: Iterable[str]) -> None:
        self._stored.prefetch_heads(keys)

    def prefetch_streams(self, names: Iterable[str]) -> None:
        self._stored.prefetch_streams(names)

    def indices(self, key: str) -> Sequence[int]:
        return [*self._stored.indices(key), *self._added_indices.get(key, ())]
