"""What must go with a blob when it is erased, and what can never go."""

import sqlalchemy as sa

from ledger.errors import Conflict, NotFound
from ledger.pure import streams
from ledger.pure.events.erasure import BlobsErased
from ledger.pure.events.ingestion import IngestionAccepted, ManifestRecorded
from ledger.stored.database import in_groups
from ledger.stored.log.batch import Batch
from ledger.stored.log.tables import events
from ledger.stored.log.view import LogView, split_hashes


def plan_erasure(view: LogView, digest: str) -> list[str]:
    """The blobs to erase so that a blob, or every version of a manifest, leaves the database."""
    records = [event.body for event in view.stream(streams.manifest(digest))]
    targets = [r.record.content for r in records if isinstance(r, ManifestRecorded)] or [digest]
    for target in targets:
        require_erasable(view, target)
    planned = dict.fromkeys([*targets, *_files_holding(view, targets)])
    remaining = [blob for blob in planned if blob not in view.erased]
    if not remaining:
        raise Conflict(f"That was erased already, at index {view.erased[targets[0]]}.")
    return remaining


def require_erasable(view: LogView, digest: str) -> None:
    indices = view.indices(streams.mentions(digest))
    if not indices:
        raise NotFound(f"The ledger holds no blob {digest}.")
    for event in view.events(indices):
        if digest in event.permanent_blobs():
            raise Conflict(
                f"Blob {digest} cannot be erased: verifying event {event.index} "
                f"({event.body.TYPE}) takes it. The text that such an event names can be.",
                code="permanent-blob",
            )


def require_complete_erasure(batch: Batch, erasure: BlobsErased) -> None:
    """For a staged erasure: its blobs may go, and no ingested file keeps a copy of them."""
    for digest in erasure.erased:
        require_erasable(batch, digest)
    for file in _files_holding(batch, list(erasure.erased)):
        if file not in batch.erased:
            raise Conflict(
                f"The ingested file {file} holds the same content, and must be erased with it.",
                code="incomplete-erasure",
            )


def _files_holding(view: LogView, digests: list[str]) -> list[str]:
    wanted = {bytes.fromhex(digest.removeprefix("sha256:")) for digest in digests}
    query = sa.select(events.c.idx).where(events.c.type == IngestionAccepted.TYPE)
    indices = list(view.connection.execute(query).scalars())
    if isinstance(view, Batch):
        indices += [event.index for event, _ in view.added]
    files: list[str] = []
    for group in in_groups(sorted(indices)):
        for event in view.events(group):
            if isinstance(body := event.body, IngestionAccepted) and not wanted.isdisjoint(
                split_hashes(view.blob(body.contents) or b"")
            ):
                files += body.files
    return files
