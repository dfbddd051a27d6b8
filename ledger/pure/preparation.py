"""Reading files to the end before anything is appended, in bounded memory."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import msgspec

from ledger.errors import Refused, Unavailable
from ledger.forking import can_fork, forked
from ledger.pure.canonical import canonical
from ledger.pure.events.ingestion import RUN_KIND, IngestionAccepted, Record
from ledger.pure.manifests.facts import ImplementationFacts, RunFacts, WorkloadFacts, facts_of
from ledger.pure.merkle import leaf_hash, root_of
from ledger.pure.packing import Packed, pack, pack_file
from ledger.pure.receipts import Receipt
from ledger.pure.sources import InputFile, Item, Options, Reading, read

BLOCK_RECORDS = 750
_BLOCK_BYTES = 8 << 20
_WORTH_A_FORK_BYTES = 1 << 20

Block = list[tuple[Record, list[Packed]]]
_Span = tuple[int, int]

_decode_record = msgspec.msgpack.Decoder(tuple[Record, list[Packed]]).decode
_decode_blobs = msgspec.msgpack.Decoder(list[Packed]).decode


class Spool:
    """A temporary file that holds what was read until it is appended."""

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(max_size=_BLOCK_BYTES)
        self._end = 0
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, value: object) -> _Span:
        try:
            if self._file.tell() != self._end:  # a needless seek would flush the buffer
                self._file.seek(self._end)
            start, size = self._end, self._file.write(msgspec.msgpack.encode(value))
        except OSError as error:
            raise Unavailable(f"Cannot write a temporary file: {error.strerror}.") from None
        self._end += size
        return start, size

    def get(self, span: _Span) -> bytes:
        self._file.seek(span[0])
        return self._file.read(span[1])


@dataclass(frozen=True)
class Prepared:
    """One valid reading: the statement to sign, and the records that it commits to."""

    reading: Reading
    body: IngestionAccepted
    runs: list[str]  # kernel runs, in input order
    _spool: Spool
    _blobs: _Span
    _records: list[_Span]

    def blobs(self) -> list[Packed]:
        """Those that `body` names."""
        return _decode_blobs(self._spool.get(self._blobs))

    def blocks(self) -> Iterator[Block]:
        """The records in inventory order, as many at a time as one commit should take."""
        block, size = Block(), 0
        for span in self._records:
            block.append(_decode_record(self._spool.get(span)))
            size += span[1]
            if len(block) == BLOCK_RECORDS or size > _BLOCK_BYTES:
                yield block
                block, size = Block(), 0
        if block:
            yield block


class _Inventory:
    """Distinct records by leaf hash, and the order to append them in."""

    def __init__(self, spool: Spool) -> None:
        self.spans: dict[bytes, _Span] = {}
        self._spool = spool
        self._first: list[bytes] = []
        self._parts: dict[str, list[bytes]] = {}  # workloads and implementations, by digest
        self._runs: list[tuple[bytes, str, str]] = []

    def add(self, record: Record, item: Item) -> None:
        leaf = leaf_hash(record.leaf())
        if leaf in self.spans:
            return
        blobs = [item.manifest.content, *item.artifacts.values()]
        self.spans[leaf] = self._spool.put((record, list(map(pack, blobs))))
        if isinstance(facts := record.facts, RunFacts):
            self._runs.append((leaf, facts.workload, facts.implementation))
        elif isinstance(facts, WorkloadFacts | ImplementationFacts):
            self._parts.setdefault(record.digest, []).append(leaf)
        else:
            self._first.append(leaf)

    def leaves(self) -> list[bytes]:
        """Each run just after what it refers to, so that it is projected once, and early."""
        ordered, parts = list(self._first), dict(self._parts)
        for leaf, workload, implementation in self._runs:
            ordered += [*parts.pop(workload, ()), *parts.pop(implementation, ()), leaf]
        return ordered + [leaf for unused in parts.values() for leaf in unused]


def reader_options(**given: str | None) -> Options:
    try:
        return msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        raise Refused(f"The options for reading are not valid: {error}.") from None


def prepare_all(
    files: Sequence[InputFile],
    options: Options,
    spool: Spool,
    note: Callable[[str], None],
    progress: Callable[[int], None] = lambda _: None,
) -> list[Prepared]:
    """One ingestion for each group of files that belong together."""
    prepared = []
    for reading in read(files, options, note):
        prepared.append(prepare(reading, options, spool, progress))
        for message in reading.notes:
            note(message)
    return prepared


def prepare(
    reading: Reading,
    options: Options,
    spool: Spool,
    progress: Callable[[int], None] = lambda _: None,
) -> Prepared:
    found = _Inventory(spool)
    runs: dict[str, None] = {}
    contents: set[bytes] = set()
    for item in _read_ahead(reading):
        record = _record(item)
        found.add(record, item)
        contents.update(bytes.fromhex(blob[7:]) for blob in (record.content, *record.artifacts))
        if record.kind == RUN_KIND:
            runs[record.digest] = None
        progress(1)
    leaves = found.leaves()
    if not leaves:
        raise Refused(f"{reading.files[0].name} holds no manifest. {' '.join(reading.notes[:5])}")
    files = []
    for file in reading.files:
        with file.open() as stream:
            files.append(pack_file(stream))
    names = pack(canonical([file.name for file in reading.files]))
    inventory, held = pack(b"".join(leaves)), pack(b"".join(sorted(contents)))
    body = IngestionAccepted(
        root="sha256:" + root_of(leaves).hex(),
        count=len(leaves),
        format=reading.format,
        files=tuple(file.digest for file in files),
        names=names.digest,
        inventory=inventory.digest,
        contents=held.digest,
        options=msgspec.to_builtins(options),
    )
    blobs = spool.put([*files, names, inventory, held])
    return Prepared(reading, body, list(runs), spool, blobs, [found.spans[leaf] for leaf in leaves])


def _read_ahead(reading: Reading) -> Iterator[Item]:
    """The reading's items. A large file is parsed on a second core while this one packs."""
    with reading.files[0].open() as first:
        is_large = first.seek(0, os.SEEK_END) > _WORTH_A_FORK_BYTES
    if not (is_large and can_fork()):
        yield from reading.items
        return

    def parse() -> Iterator[tuple[bytes, list[str]]]:
        while items := list(islice(reading.items, 200)):
            yield msgspec.msgpack.encode(items), []
        yield msgspec.msgpack.encode([]), reading.notes

    with forked(parse) as parsed:
        for items, notes in parsed:
            yield from msgspec.msgpack.decode(items, type=list[Item])
            reading.notes[:] = notes


def _record(item: Item) -> Record:
    manifest = item.manifest
    record = Record(
        manifest.kind,
        manifest.digest,
        manifest.content_digest,
        item.file,
        facts_of(manifest),
        item.source,
        item.kit,
        tuple(sorted(item.artifacts)),
    )
    if item.source or item.kit or item.artifacts:
        # Constructing a shape checks nothing, and a bad record would stop an ingestion halfway.
        try:
            msgspec.convert(msgspec.to_builtins(record), Record)
        except msgspec.ValidationError as error:
            raise Refused(
                f"What the source says of {manifest.digest} is invalid: {error}"
            ) from None
    return record


def summed(replies: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """One outcome for several ingestions."""
    each = list(replies)
    return {
        **{count: sum(one[count] for one in each) for count in ("added", "existing", "recorded")},
        "runs": list(dict.fromkeys(run for one in each for run in one["runs"])),
        "size": max(one["size"] for one in each),
        "receipts": [{name: one[name] for name in Receipt.__struct_fields__} for one in each],
    }
