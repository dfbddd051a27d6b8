"""Checks a recorded manifest's blob against what its event says of it."""

from ledger.errors import CheckFailed, Refused
from ledger.pure.canonical import parse_json
from ledger.pure.events.ingestion import Record
from ledger.pure.manifests import Manifest, parse_manifest
from ledger.pure.manifests.facts import facts_of


def verify_record(record: Record, content: bytes) -> Manifest:
    """Raise `CheckFailed` unless `content` is a valid manifest with that digest and those facts."""
    try:
        manifest = parse_manifest(parse_json(content))
    except Refused as error:
        raise CheckFailed(f"Blob {record.content} is not a valid manifest: {error}") from None
    derived = (manifest.content_digest, manifest.kind, manifest.digest, facts_of(manifest))
    if manifest.content != content or derived != (
        record.content,
        record.kind,
        record.digest,
        record.facts,
    ):
        raise CheckFailed(f"Blob {record.content} does not give the digest and facts on record.")
    return manifest
