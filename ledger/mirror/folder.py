"""A mirror's folder: the files that a static web server serves, and a private store behind them.

The store commits first, then tiles and blobs are written, and the checkpoint last. So whenever
work stops, the checkpoint names only files that are there, and the next run completes the rest.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from keys.encoding import b64
from keys.notes import NoteKey
from ledger.db import migrations
from ledger.db.database import Database
from ledger.encoding.blob_batches import blob_path
from ledger.encoding.packing import unpack_gradually
from ledger.errors import Conflict, Refused
from ledger.log.cache import LogCache
from ledger.log.view import LogView
from ledger.mirror.checkpoints import read_checkpoint
from ledger.mirror.forks import Evidence
from ledger.mirror.sources import FolderSource
from ledger.mirror.tail import Progress, append_tail
from ledger.queries.tiles import small_blobs, tile_bytes
from ledger.tlog import tiles
from ledger.tlog.checkpoint import parse_unverified

T = TypeVar("T")

_PRIVATE = ".mirror"
_EVENTS_PER_STEP = 1000
_FILES_SYNCED_SINGLY = 64  # past that, one sync of everything is quicker


class MirrorFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = Database(f"sqlite:///{path.absolute() / _PRIVATE / 'store.db'}")
        self._source = FolderSource(path)
        self._draft = path / _PRIVATE / "draft"
        self._unsynced = 0

    @contextmanager
    def view(self) -> Iterator[LogView]:
        with self.database.reading() as connection:
            yield LogView(connection, LogCache())

    def published_size(self) -> int:
        note = read_checkpoint(self._source, "checkpoint")
        return parse_unverified(note).size if note else 0

    def adopt(self, trust: NoteKey, progress: Progress) -> None:
        """Refuse the folder of another ledger, and take in files that were copied here."""
        note = read_checkpoint(self._source, "checkpoint")
        if note is None:
            return
        if (origin := parse_unverified(note).origin) != trust.name:
            raise Conflict(f"{self.path} is a mirror of {origin[:200]!r}. Use another folder.")
        with self.database.reading() as connection:
            stored = (
                LogView(connection, LogCache()).size
                if migrations.stored_revision(connection)
                else 0
            )
        if stored < parse_unverified(note).size:
            append_tail(self.database, self._source, trust, progress)

    def publish(self, note: str, progress: Progress) -> None:
        """Make the files show all that the store holds. `note` is the checkpoint of that."""
        start = self.published_size()
        has_readers = start > 0 or (self.path / "blobs").exists()  # its checkpoint may be deleted
        with self.view() as view:
            for first in range(start, view.size, _EVENTS_PER_STEP):
                for digest, pieces in _blobs_between(view, first, first + _EVENTS_PER_STEP):
                    self.write(blob_path(digest), pieces, has_readers=has_readers)
                progress("Writing files", min(first + _EVENTS_PER_STEP, view.size), view.size)
            for tile in tiles.tiles_between(start, view.size):
                self.write(tile.path, [tile_bytes(view, tile)])
            self.sync()
            self.write_if_changed("log.vkey", view.authority.log_key.vkey + "\n")
            self.write_if_changed("checkpoint", note)
            # Only now, so that a reader who misses a file finds the reason in the checkpoint.
            for digest in view.erased:
                (self.path / blob_path(digest)).unlink(missing_ok=True)
            for tile in tiles.tiles_between(start, view.size):
                if tile.width == tiles.WIDTH:
                    shutil.rmtree(self.path / f"{tile.path}.p", ignore_errors=True)

    def sync(self) -> None:
        """Make all files written so far durable, before one that names them is written."""
        if self._unsynced > _FILES_SYNCED_SINGLY:
            os.sync()
        self._unsynced = 0

    def save_evidence(self, evidence: Evidence) -> Path:
        shorter, longer = sorted(parse_unverified(note).size for note in evidence[:2])
        proof = {"oldSize": shorter, "newSize": longer, "oldRoot": b64(evidence.root)}
        files = {
            "held.checkpoint": evidence.held.encode(),
            "offered.checkpoint": evidence.offered.encode(),
            "proof.json": msgspec.json.encode(proof | {"proof": list(map(b64, evidence.proof))}),
        }
        pair = sha256((evidence.held + evidence.offered).encode()).hexdigest()[:12]
        folder = f"evidence/{shorter}-{pair}"
        for name, content in files.items():
            self.write(f"{folder}/{name}", [content])
        return self.path / folder

    def write_if_changed(self, path: str, text: str) -> None:
        if self._source.read(path, len(content := text.encode())) != content:
            self.write(path, [content])

    def write(self, path: str, pieces: Iterable[bytes], *, has_readers: bool = True) -> None:
        """Before the first checkpoint nothing names a file, so it need not appear all at once."""
        place = self.path / path
        self._unsynced += 1
        with _in_folder(self._draft if has_readers else place, lambda at: at.open("wb")) as file:
            file.writelines(pieces)
            if self._unsynced <= _FILES_SYNCED_SINGLY:
                file.flush()
                os.fsync(file.fileno())
        if has_readers:
            _in_folder(place, self._draft.replace)


def _in_folder(place: Path, create: Callable[[Path], T]) -> T:
    try:
        return create(place)
    except FileNotFoundError:
        place.parent.mkdir(parents=True, exist_ok=True)
        return create(place)


def _blobs_between(view: LogView, start: int, end: int) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Those that the events name, each in pieces."""
    events = view.at(view.size).events_between(start, end)
    wanted = {d: None for event in events for d in event.blobs() if d not in view.erased}
    for digest, data in small_blobs(view, list(wanted)):
        del wanted[digest]
        yield digest, [data]
    for digest in wanted:
        yield digest, unpack_gradually(digest, view.blob_parts(digest))


@contextmanager
def mirror_folder(path: Path) -> Iterator[MirrorFolder]:
    """The folder, made if need be, for this process alone."""
    lock = filelock.FileLock(path / _PRIVATE / "lock")
    try:
        (path / _PRIVATE).mkdir(parents=True, exist_ok=True)
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Conflict(f"Another `kledger mirror` is at work in {path}.") from None
    except OSError as error:
        raise Refused(f"Cannot write in {path}: {error.strerror}.") from None
    with held:
        folder = MirrorFolder(path)
        try:
            migrations.migrate(folder.database)
            yield folder
        finally:
            folder.database.close()
