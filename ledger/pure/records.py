"""Checks a recorded manifest's blob against what its event says of it."""

from ledger.errors import CheckFailed, Refused
from ledger.pure.canonical import canonical, digest_json, parse_json
from ledger.pure.events.ingestion import Record
from ledger.pure.manifests import Manifest, parse_manifest
from ledger.pure.manifests.facts import facts_of


def verify_record(record: Record, content: bytes) -> Manifest:
    """Raise `CheckFailed` unless `content` is a valid manifest with that digest and those facts."""
    try:
        manifest = parse_manifest(parse_json(content))
    except Refused as error:
        raise CheckFailed(f"Blob {record.content} is not a valid manifest: {error}") from None
    _require_derived(record, content, manifest)
    return manifest


def verify_record_quickly(record: Record, content: bytes) -> Manifest:
    """As `verify_record`, but takes the ingester's word that the manifest fits its schema."""
    try:
        document = parse_json(content)
        identity = {name: document[name] for name in ("apiVersion", "kind", "spec")}
        manifest = Manifest(document["kind"], digest_json(identity), canonical(document))
        _require_derived(record, content, manifest)
    except (Refused, LookupError, TypeError, ValueError, AttributeError):
        raise CheckFailed(f"Blob {record.content} is not a manifest.") from None
    return manifest


def _require_derived(record: Record, content: bytes, manifest: Manifest) -> None:
    derived = (manifest.content_digest, manifest.kind, manifest.digest, facts_of(manifest))
    if manifest.content != content or derived != (
        record.content,
        record.kind,
        record.digest,
        record.facts,
    ):
        raise CheckFailed(f"Blob {record.content} does not give the digest and facts on record.")
