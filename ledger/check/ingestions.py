"""Finds ingestions that stopped before their end. That is no damage, but nothing else shows it."""

import msgspec

from ledger.commands.blob_copies import contents_of, events_of_type
from ledger.db.database import in_groups
from ledger.events import streams
from ledger.events.ingestion import IngestionAccepted
from ledger.log.view import LogView
from ledger.queries.paging import Json


def unfinished_ingestions(view: LogView, start: int = 0) -> list[Json]:
    """Those whose statement commits to content that no event has brought, whoever signed it."""
    unfinished = []
    for event in events_of_type(view, IngestionAccepted):
        if (
            event.index >= start
            and event.is_authorised(view.authority)
            and (lacking := _lacking(view, event.body))
        ):
            names = view.blob(event.body.names)
            unfinished.append(
                {
                    "index": event.index,
                    "time": event.time,
                    "actor": event.actor,
                    "files": _names(names),
                    "missingBlobs": lacking,
                }
            )
    return unfinished


def _lacking(view: LogView, ingestion: IngestionAccepted) -> int:
    lacking = 0
    for group in in_groups(contents_of(view, ingestion)):
        keys, part = [streams.mentions(digest) for digest in group], view.at(view.size)
        part.prefetch_heads(keys)
        lacking += sum(part.head(key) is None for key in keys)
    return lacking


def _names(blob: bytes | None) -> list[str]:
    """No names where they were erased, or where the ingester signed something else."""
    try:
        names = msgspec.json.decode(blob or b"")
    except msgspec.DecodeError:
        return []
    return list(map(str, names)) if isinstance(names, list) else []
