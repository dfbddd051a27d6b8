"""Reading a prefix of the log, inside one transaction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from ledger.db.database import starts_with
from ledger.db.packed_entries import stored_event, unpack_entry
from ledger.db.query import Query, among
from ledger.encoding.packing import Packed, unpack
from ledger.encoding.structs import MAX_SAFE_INTEGER
from ledger.errors import CheckFailed, Conflict, NotFound
from ledger.events import AnyEvent, streams
from ledger.events.authority import Authority
from ledger.events.governance import extend_authority
from ledger.events.ingestion import IngestionAccepted
from ledger.events.quiet_keys import with_key_streams
from ledger.events.receipts import Receipt
from ledger.log.blobs import load_packed, part_of
from ledger.log.cache import LogCache, Tip
from ledger.log.tables import checkpoints, entry_at, event_keys, events, node_id, nodes
from ledger.manifests import Manifest
from ledger.tlog import merkle

_MOST_SHOWN = 20_000
_MOST_INGESTIONS = 500
_MOST_OF_PREFIX = 4000

_IN_PREFIX = event_keys.c.idx < sa.bindparam("size")
_KEY_AMONG = among(event_keys.c.key, "keys")
_SIZE = Query(sa.select(sa.func.coalesce(sa.func.max(events.c.idx) + 1, 0)))
_INDICES = Query(sa.select(event_keys).where(event_keys.c.key == sa.bindparam("key"), _IN_PREFIX))
_STREAMS = Query(sa.select(event_keys, entry_at(event_keys.c.idx)).where(_KEY_AMONG, _IN_PREFIX))
_HEAD = Query(
    sa.select(event_keys.c.idx)
    .where(event_keys.c.key == sa.bindparam("key"), _IN_PREFIX)
    .order_by(event_keys.c.idx.desc())
    .limit(1)
)
_HEADS = Query(
    sa.select(event_keys.c.key, sa.func.max(event_keys.c.idx))
    .where(_KEY_AMONG, _IN_PREFIX)
    .group_by(event_keys.c.key)
)
_ENTRIES = Query(sa.select(events.c.idx, events.c.entry).where(among(events.c.idx, "indices")))
_ENTRY_RANGE = Query(
    sa.select(events.c.entry)
    .where(events.c.idx >= sa.bindparam("start"), events.c.idx < sa.bindparam("end"))
    .order_by(events.c.idx)
)
_NODES = Query(sa.select(nodes).where(among(nodes.c.id, "ids")))
_FIRST_CHECKPOINT = Query(
    sa.select(checkpoints)
    .where(checkpoints.c.size >= sa.bindparam("size"))
    .order_by(checkpoints.c.size)
    .limit(1)
)
_ERASURES = Query(
    sa.select(event_keys).where(starts_with(event_keys.c.key, streams.erasure("")), _IN_PREFIX)
)


class LogView:
    """The first `size` events, or all that are committed. It caches what it has read."""

    def __init__(
        self,
        connection: sa.Connection,
        log_cache: LogCache,
        size: int | None = None,
        tip: Tip | None = None,
    ) -> None:
        """With this transaction's `tip`, the cache answers for authority and erasures."""
        self.connection = connection
        self.log_cache = log_cache
        self.tip = tip
        if size is None:
            size = tip.size if tip else _SIZE.value(connection)
        self.size: int = size
        self._heads: dict[str, int | None] = {}
        self._indices: dict[str, list[int]] = {}
        self._events: dict[int, AnyEvent] = {}
        self.manifests: dict[str, Manifest] = {}  # those read so far, by their blobs' digests
        self._checkpoints: dict[int, tuple[int, str]] = {}
        if tip and tip.authority is not None and tip.authority < size:
            self._heads[streams.AUTHORITY] = tip.authority
        if tip and tip.checkpoint:
            self._checkpoints[tip.checkpoint[0]] = tip.checkpoint

    def at(self, size: int) -> "LogView":
        """A view of a prefix that has read nothing yet, and so holds no memory."""
        return LogView(self.connection, self.log_cache, size, self.tip)

    @property
    def authority(self) -> Authority:
        return with_key_streams(self._authority, self)

    @cached_property
    def _authority(self) -> Authority:
        head = self.head(streams.AUTHORITY)
        known, authority = self.log_cache.authority
        if head == authority.head:
            return authority
        self._events.update((event.index, event) for event in known if event.index < self.size)
        chain = self.events(self.indices(streams.AUTHORITY))
        if len(chain) < len(known):
            return extend_authority(Authority(), chain)
        authority = extend_authority(authority, chain)
        self.log_cache.authority = chain, authority
        return authority

    @cached_property
    def display_cache(self) -> dict[object, Any]:
        """A cache for what only a change of authority or an erasure can alter, such as a name."""
        era, (cached_era, cached) = (
            (self.authority.head, len(self.erased)),
            self.log_cache.display_cache,
        )
        if era != cached_era or len(cached) > _MOST_SHOWN:
            self.log_cache.display_cache = era, (cached := {})
        return cached

    @property
    def prefix_cache(self) -> dict[str, Any]:
        """A cache that the readers of this very prefix share, until the next erasure."""
        if self.tip is None or self.size > self.tip.size:  # staged events may be rolled back
            return {}
        prefix, (cached_prefix, cached) = (self.size, self.tip.erasure), self.log_cache.prefix_cache
        if prefix != cached_prefix or len(cached) > _MOST_OF_PREFIX:
            self.log_cache.prefix_cache = prefix, (cached := {})
        return cached

    def head(self, stream: str) -> int | None:
        if stream not in self._heads:
            self._heads[stream] = _HEAD.value(self.connection, key=stream, size=self.size)
        return self._heads[stream]

    def prefetch_heads(self, keys: Iterable[str]) -> None:
        wanted = [key for key in dict.fromkeys(keys) if key not in self._heads]
        self._heads.update(dict.fromkeys(wanted))
        if wanted:
            self._heads.update(_HEADS.rows(self.connection, keys=wanted, size=self.size))

    def indices(self, key: str) -> Sequence[int]:
        """Of every event under a lookup key, oldest first."""
        if key not in self._indices:
            self._remember_indices([key], _INDICES.rows(self.connection, key=key, size=self.size))
        return self._indices[key]

    def stream(self, name: str) -> Sequence[AnyEvent]:
        self.prefetch_streams((name,))
        return self.events(self.indices(name))

    def prefetch_streams(self, names: Iterable[str]) -> None:
        wanted = [name for name in dict.fromkeys(names) if name not in self._indices]
        if wanted:
            rows = _STREAMS.rows(self.connection, keys=wanted, size=self.size)
            self.remember_entries((index, entry) for _, index, entry in rows)
            self._remember_indices(wanted, rows)

    def remember_entries(self, entries: Iterable[tuple[int, bytes | None]]) -> None:
        """For a query that brought entries along. A missing one raises when it is asked for."""
        known = self._events
        for index, entry in entries:
            if entry is not None and index not in known:
                known[index] = stored_event(entry)

    def event(self, index: int) -> AnyEvent:
        if not 0 <= index < self.size:
            raise NotFound(f"The log has no event {index}: its size is {self.size}.")
        return self._events.get(index) or self.events([index])[0]

    def events(self, indices: Sequence[int]) -> list[AnyEvent]:
        known = self._events
        try:
            return [known[index] for index in indices]
        except KeyError:
            self._load_events([index for index in indices if index not in known])
        return [known[index] for index in indices]

    def events_between(self, start: int, end: int) -> list[AnyEvent]:
        indices = range(start, min(end, self.size))
        if not all(map(self._events.__contains__, indices)):
            self.remember_entries(enumerate(self._stored_between(start, end), start))
        return self.events(indices)

    def entries(self, indices: Sequence[int]) -> dict[int, bytes]:
        return {index: unpack_entry(one) for index, one in self._stored_entries(indices).items()}

    def entries_between(self, start: int, end: int) -> Sequence[bytes]:
        return list(map(unpack_entry, self._stored_between(start, end)))

    def fetch_nodes(self, wanted: list[merkle.Node]) -> Mapping[merkle.Node, bytes]:
        by_id = {node_id(*node): node for node in wanted}
        return {by_id[id_]: value for id_, value in _NODES.rows(self.connection, ids=list(by_id))}

    def frontier(self) -> merkle.Frontier:
        wanted = merkle.frontier_nodes(self.size)
        hashes = self.fetch_nodes(wanted)
        return merkle.Frontier(self.size, [hashes[node] for node in wanted if node in hashes])

    def root_at(self, size: int) -> bytes:
        return merkle.root_at(size, self.fetch_nodes)

    def checkpoint(self, covering: int | None = None) -> tuple[int, str]:
        """Size and note of the first checkpoint of at least that size, by default this view's."""
        size = self.size if covering is None else covering
        if size not in self._checkpoints:
            rows = _FIRST_CHECKPOINT.rows(self.connection, size=size)
            if not rows:
                raise CheckFailed(f"No checkpoint covers the log's first {size} events.")
            self._checkpoints[size] = rows[0]
        return self._checkpoints[size]

    def receipt(self, index: int) -> Receipt:
        """The receipt that the event's writer got."""
        size, note = self.checkpoint(index + 1)
        proof = merkle.inclusion_proof(index, size, self.fetch_nodes)
        return Receipt(index, self.entries([index])[index], note, tuple(proof))

    @cached_property
    def erased(self) -> dict[str, int]:
        """Each blob erased as of today, whatever this view's size, and the event that did it."""
        if self.tip is None:
            return self._load_erased()
        remembered = self.log_cache.erased
        if remembered is None or remembered[0] != self.tip.erasure:
            self.log_cache.erased = remembered = self.tip.erasure, self._load_erased(self.tip.size)
        return remembered[1]

    def require_not_erased(self, digest: str) -> None:
        if digest in self.erased:
            raise Conflict(
                f"This holds blob {digest}, which was erased at index {self.erased[digest]} and "
                "is never stored again. Leave out or change that content.",
                code="erased-content",
            )

    def blobs(self, digests: Iterable[str]) -> dict[str, bytes]:
        """Blobs that events name, less the erased ones. Any other that is missing is damage."""
        wanted = set(digests)
        found = {d: unpack(packed) for d, packed in self._packed(wanted).items()}
        missing = wanted - found.keys()
        # A view without a snapshot can meet an erasure that is later than its tip.
        if missing and missing - self.erased.keys():
            self.erased = self._load_erased() | self.erased
            if lost := missing - self.erased.keys():
                raise CheckFailed(f"Blob {min(lost)} is missing, and no event erased it.")
        return found

    def blob(self, digest: str) -> bytes | None:
        return self.blobs([digest]).get(digest)

    def blob_parts(self, digest: str) -> Iterator[bytes]:
        """A blob's stored parts, one query each, for `unpack_gradually`."""
        part = 0
        while (data := part_of(self.connection, digest, part)) is not None:
            yield data
            part += 1

    def text(self, digest: str) -> str | None:
        """A reason or a name. None if it was erased."""
        data = self.blob(digest)
        return None if data is None else data.decode(errors="replace")

    def inventory(self, ingestion: int) -> bytes:
        """The leaf hashes of an ingestion's records, end to end, checked against its root."""
        body = self.event(ingestion).body
        if not isinstance(body, IngestionAccepted):
            raise NotFound(f"Event {ingestion} is no ingestion.")
        known, hashes = self.log_cache.inventory
        if known is not body and known != body:
            hashes = self.blob(body.inventory) or b""
            root = merkle.root_of(split_hashes(hashes))
            if len(hashes) != body.count * merkle.HASH_BYTES or f"sha256:{root.hex()}" != body.root:
                raise CheckFailed(f"The inventory of ingestion {ingestion} is not the signed one.")
            self.log_cache.inventory = body, hashes
        return hashes

    def in_inventory(self, ingestion: int, position: int, leaf_hash: bytes) -> bool:
        start = position * merkle.HASH_BYTES
        return self.inventory(ingestion)[start : start + merkle.HASH_BYTES] == leaf_hash

    def _stored_entries(self, indices: Sequence[int]) -> dict[int, bytes]:
        found = dict(_ENTRIES.rows(self.connection, indices=list(indices)))
        if missing := set(indices) - found.keys():
            raise CheckFailed(f"Event {min(missing)} is missing from the log.")
        return found

    def _stored_between(self, start: int, end: int) -> list[bytes]:
        end = min(end, self.size)
        found = [entry for (entry,) in _ENTRY_RANGE.rows(self.connection, start=start, end=end)]
        if len(found) != max(end - start, 0):
            self._stored_entries(range(start, end))  # names the gap
        return found

    def _packed(self, digests: set[str]) -> dict[str, Packed]:
        return load_packed(self.connection, digests)

    def _load_erased(self, size: int = MAX_SAFE_INTEGER) -> dict[str, int]:
        rows, prefix = _ERASURES.rows(self.connection, size=size), streams.erasure("")
        return {key.removeprefix(prefix): index for key, index in rows}

    def _load_events(self, indices: list[int]) -> None:
        known, ingestions = self._events, self.log_cache.ingestions if self.tip else {}
        known.update((index, event) for index in indices if (event := ingestions.get(index)))
        if wanted := [index for index in indices if index not in known]:
            self.remember_entries(self._stored_entries(wanted).items())
            if len(ingestions) > _MOST_INGESTIONS:
                ingestions.clear()
            ingestions.update(
                (index, known[index])
                for index in wanted
                if isinstance(known[index].body, IngestionAccepted)
            )

    def _remember_indices(self, keys: Sequence[str], rows: list[tuple[Any, ...]]) -> None:
        found: dict[str, list[int]] = {key: [] for key in keys}
        for row in rows:
            found[row[0]].append(row[1])
        for key, indices in found.items():
            indices.sort()
            self._heads[key] = indices[-1] if indices else None
        self._indices.update(found)


def split_hashes(joined: bytes) -> Iterator[bytes]:
    starts = range(0, len(joined), merkle.HASH_BYTES)
    return (joined[start : start + merkle.HASH_BYTES] for start in starts)
