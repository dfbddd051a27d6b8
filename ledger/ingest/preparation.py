"""Reading files to the end before anything is appended, in bounded memory."""

import os
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import msgspec

from ledger.encoding.canonical import canonical
from ledger.encoding.packing import Packed, pack, pack_file
from ledger.errors import Conflict, Refused, Unavailable
from ledger.events.ingestion import IngestionAccepted, ManifestRecord
from ledger.events.receipts import Receipt
from ledger.forking import can_fork, forked
from ledger.ingest import InputFile, Item, Options, ParsedSource, read
from ledger.ingest.model import reader_options as reader_options
from ledger.manifests.facts import ImplementationFacts, RunFacts, WorkloadFacts, facts_of
from ledger.tlog.merkle import leaf_hash, root_of

BLOCK_RECORDS = 750
_DIGEST_BYTES = 32
_BLOCK_BYTES = 8 << 20
_WORTH_A_FORK_BYTES = 1 << 20

Block = list[tuple[ManifestRecord, list[Packed]]]
_SpooledBlob = tuple[str, list[int]]  # its digest, and its parts' places

_decode_record = msgspec.msgpack.Decoder(tuple[ManifestRecord, list[Packed]]).decode
_decode_items = msgspec.msgpack.Decoder(list[Item]).decode


class Spool:
    """A temporary file that holds what was read until it is appended."""

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(max_size=_BLOCK_BYTES)
        self._bounds = array("q", [0])
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, data: bytes) -> int:
        """Returns the place to get it from."""
        end = self._bounds[-1]
        try:
            if self._file.tell() != end:  # a needless seek would flush the buffer
                self._file.seek(end)
            self._bounds.append(end + self._file.write(data))
        except OSError as error:
            raise Unavailable(f"Cannot write a temporary file: {error.strerror}.") from None
        return len(self._bounds) - 2

    def get(self, place: int) -> bytes:
        start, end = self._bounds[place], self._bounds[place + 1]
        self._file.seek(start)
        return self._file.read(end - start)


class Inventory:
    """An ingestion's distinct manifest records, numbered from 0, with raw digests."""

    def __init__(self) -> None:
        self._leaves: dict[bytes, None] = {}
        self._contents = [bytearray() for _ in range(256)]  # by first byte, to be sorted apart
        self._first = array("q")
        self._parts: dict[bytes, bytes] = {}  # packed numbers of workloads and implementations
        self._runs = array("q")
        self._run_digests = bytearray()
        self._named = bytearray()  # by each run: its workload, then its implementation

    def add(self, record: ManifestRecord) -> bool:
        """False for a record that is here already."""
        leaf, number = leaf_hash(record.leaf()), len(self._leaves)
        if leaf in self._leaves:
            return False
        self._leaves[leaf] = None
        for raw in map(_raw, (record.content, *record.artifacts)):
            self._contents[raw[0]] += raw
        if isinstance(facts := record.facts, RunFacts):
            self._runs.append(number)
            self._run_digests += _raw(record.digest)
            self._named += _raw(facts.workload) + _raw(facts.implementation)
        elif isinstance(facts, WorkloadFacts | ImplementationFacts):
            raw = _raw(record.digest)
            self._parts[raw] = self._parts.get(raw, b"") + array("q", [number]).tobytes()
        else:
            self._first.append(number)
        return True

    def order(self) -> "array[int]":
        """Each run just after what it refers to, so that it is projected once, and early."""
        ordered, parts, named = array("q", self._first), dict(self._parts), _split(self._named)
        for run in self._runs:
            ordered.frombytes(parts.pop(next(named), b"") + parts.pop(next(named), b""))
            ordered.append(run)
        ordered.frombytes(b"".join(parts.values()))
        return ordered

    def leaves(self) -> list[bytes]:
        """By number."""
        return list(self._leaves)

    def contents(self) -> bytes:
        """The digests of every blob that the records name, sorted, end to end."""
        return b"".join(b"".join(sorted(set(_split(some)))) for some in self._contents)

    def runs(self) -> bytes:
        """The kernel runs' digests, as they came, end to end."""
        return bytes(self._run_digests)


def _raw(digest: str) -> bytes:
    return bytes.fromhex(digest.removeprefix("sha256:"))


def _split(joined: bytes | bytearray) -> Iterator[bytes]:
    starts = range(0, len(joined), _DIGEST_BYTES)
    return (bytes(joined[start : start + _DIGEST_BYTES]) for start in starts)


@dataclass(frozen=True)
class Prepared:
    """Valid input: the statement to sign, and the manifest records that it commits to."""

    reading: ParsedSource
    body: IngestionAccepted
    _spool: Spool
    _runs: int
    _blobs: list[_SpooledBlob]
    _records: Sequence[int]

    @property
    def runs(self) -> list[str]:
        """Kernel runs, in input order."""
        digests = dict.fromkeys(_split(self._spool.get(self._runs)))
        return [f"sha256:{raw.hex()}" for raw in digests]

    def blobs(self) -> list[Packed]:
        """Those that `body` names."""
        return [Packed(digest, list(map(self._spool.get, parts))) for digest, parts in self._blobs]

    def blocks(self) -> Iterator[Block]:
        """The records in inventory order, as many at a time as one commit should take."""
        block, size = Block(), 0
        for data in map(self._spool.get, self._records):
            block.append(_decode_record(data))
            size += len(data)
            if len(block) == BLOCK_RECORDS or size > _BLOCK_BYTES:
                yield block
                block, size = Block(), 0
        if block:
            yield block


def prepare_all(
    files: Sequence[InputFile],
    options: Options,
    spool: Spool,
    warn: Callable[[str], None],
    progress: Callable[[int], None] = lambda _: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Prepared]:
    """One ingestion for each group of files that belong together.

    `meanwhile` is called while the first manifest of each is awaited.
    """
    prepared = []
    for reading in read(files, options, warn):
        prepared.append(prepare(reading, options, spool, progress, meanwhile))
        for message in reading.notes:
            warn(message)
    return prepared


def prepare(
    reading: ParsedSource,
    options: Options,
    spool: Spool,
    progress: Callable[[int], None] = lambda _: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Prepared:
    blobs: list[_SpooledBlob] = []

    def keep(blob: Packed) -> str:
        blobs.append((blob.digest, list(map(spool.put, blob.parts))))
        return blob.digest

    found, places = Inventory(), array("q")
    for item in _read_ahead(reading, meanwhile):
        if found.add(record := _record(item)):
            packed = list(map(pack, (item.manifest.content, *item.artifacts.values())))
            places.append(spool.put(msgspec.msgpack.encode((record, packed))))
        progress(1)
    if not places:
        message = f"{reading.files[0].name} holds no manifest. {' '.join(reading.notes[:5])}"
        raise Refused(message, code="no-manifest")
    order = found.order()
    leaves = list(map(found.leaves().__getitem__, order))
    runs, contents = spool.put(found.runs()), pack(found.contents())
    del found  # what follows needs its memory
    body = IngestionAccepted(
        root="sha256:" + root_of(leaves).hex(),
        count=len(leaves),
        format=reading.format,
        files=tuple(keep(_packed_file(file)) for file in reading.files),
        names=keep(pack(canonical([file.name for file in reading.files]))),
        inventory=keep(pack(b"".join(leaves))),
        contents=keep(contents),
        options=options.to_statement(),
    )
    return Prepared(reading, body, spool, runs, blobs, array("q", (places[n] for n in order)))


def _packed_file(file: InputFile) -> Packed:
    with file.open() as stream:
        return pack_file(stream)


def _read_ahead(reading: ParsedSource, meanwhile: Callable[[], object]) -> Iterator[Item]:
    """The reading's items. A large file is parsed on a second core while this one packs."""
    with reading.files[0].open() as first:
        is_large = first.seek(0, os.SEEK_END) > _WORTH_A_FORK_BYTES
    if not (is_large and can_fork()):
        meanwhile()
        yield from reading.items
        return

    def parse() -> Iterator[tuple[bytes, list[str]]]:
        while items := list(islice(reading.items, 100)):
            yield msgspec.msgpack.encode(items), []
        yield msgspec.msgpack.encode([]), reading.notes

    with forked(parse) as parsed:
        meanwhile()
        for items, notes in parsed:
            yield from _decode_items(items)
            reading.notes[:] = notes


def _record(item: Item) -> ManifestRecord:
    manifest = item.manifest
    record = ManifestRecord(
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
        # A struct is not checked when made, and a bad one would stop an ingestion halfway.
        try:
            msgspec.convert(msgspec.to_builtins(record), ManifestRecord)
        except msgspec.ValidationError as error:
            raise Refused(
                f"What the source says of {manifest.digest} is invalid: {error}"
            ) from None
    return record


def require_storable(prepared: Iterable[Prepared], erased: Mapping[str, int]) -> None:
    """Refuse input that holds erased content. `erased` gives each erased blob's event."""
    for one in prepared if erased else ():
        for file, digest in _blobs(one):
            if digest in erased:
                raise Conflict(
                    f"{one.reading.files[file].name} brings blob {digest}, which was erased at "
                    f"index {erased[digest]} and is never stored again. Leave out or change that "
                    "content.",
                    code="erased-content",
                )


def _blobs(prepared: Prepared) -> Iterator[tuple[int, str]]:
    """Each with the position of its file."""
    for block in prepared.blocks():
        for record, blobs in block:
            yield from ((record.file, blob.digest) for blob in blobs)
    yield from enumerate(prepared.body.files)
    yield 0, prepared.body.names


def summed(replies: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """One outcome for several ingestions."""
    each = list(replies)
    return {
        **{count: sum(one[count] for one in each) for count in ("added", "existing", "recorded")},
        "runs": list(dict.fromkeys(run for one in each for run in one["runs"])),
        "size": max(one["size"] for one in each),
        "receipts": [{name: one[name] for name in Receipt.__struct_fields__} for one in each],
    }
