from ledger.events.ingestion import ManifestRecord
from ledger.ingest.preparation import Inventory
from ledger.manifests import parse_manifest
from ledger.manifests.facts import facts_of
from ledger.manifests.provenance import SourceClaim
from ledger.tlog.merkle import leaf_hash
from tests.support import manifests


def record_of(document, **more):
    one = parse_manifest(document)
    return ManifestRecord(one.kind, one.digest, one.content_digest, facts=facts_of(one), **more)


def test_each_run_comes_just_after_what_it_is_the_first_to_name():
    operation, setting = manifests.operation(), (manifests.protocol(), manifests.environment())
    kernel = manifests.implementation(operation)
    unused, small, large = (manifests.workload(operation, rows) for rows in (1, 2, 3))
    first, second = (manifests.run(kernel, case, *setting) for case in (large, small))
    records = [*map(record_of, (unused, first, small, second, kernel, large, operation))]
    artifact = "sha256:" + "00" * 32
    records.append(record_of(first, source=SourceClaim("other"), artifacts=(artifact,)))

    inventory = Inventory()
    assert all(map(inventory.add, records))
    assert not any(map(inventory.add, records))
    assert list(inventory.order()) == [6, 5, 4, 1, 2, 3, 7, 0]
    assert inventory.leaves() == [leaf_hash(record.leaf()) for record in records]
    assert inventory.runs().hex() == "".join(records[n].digest[7:] for n in (1, 3, 7))
    blobs = sorted({artifact, *(record.content for record in records)})
    assert inventory.contents().hex() == "".join(blob[7:] for blob in blobs)
