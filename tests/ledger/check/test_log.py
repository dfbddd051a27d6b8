"""Faults that leave every other table in agreement, so that one check alone can find them."""

import pytest
from msgspec.structs import replace

from keys import dsse
from keys.ed25519 import PrivateKey
from ledger.check.log import audit_log
from ledger.encoding.canonical import digest_bytes
from ledger.errors import CheckFailed, Unavailable
from ledger.events.budget import BudgetSet
from ledger.events.entries import PAYLOAD_TYPE
from ledger.events.erasure import BlobsErased
from ledger.events.ingestion import IngestionAccepted, ManifestRecorded
from ledger.log import tables
from ledger.log.bundles import Recorder
from ledger.log.view import LogCache, LogView
from ledger.manifests import parse_manifest
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.merkle import leaf_hash
from ledger.verify.bundles.verifier import verify_bundle
from tests.support import manifests, tampering
from tests.support.ledgers import ORIGIN, fingerprint
from tests.support.memory_log import digest, record_of, refusal
from tests.support.mirrors import change_log_key
from tests.support.tampering import change_cell, forge, log_signer, signed_by, unguarded


def audit(world, start=0):
    with world.ledger.database.reading() as connection:
        audit_log(LogView(connection, LogCache()), start)


def forge_budget(world, by=None, **overrides):
    signer = (by or world.operator).signer
    said = signed_by(world, signer, BudgetSet())
    return forge(world, BudgetSet(), signer.public.fingerprint, said, **overrides)


def seal_with(monkeypatch, key, edit=lambda payload: payload):
    def seal(payload, _):
        return dsse.sign(PAYLOAD_TYPE, edit(payload), key).to_bytes()

    monkeypatch.setattr(tampering, "seal_entry", seal)


@pytest.mark.parametrize("start", [0, 2], ids=["whole", "tail"])
@pytest.mark.parametrize("breaks_a_rule", [False, True])
def test_an_entry_that_the_log_key_did_not_sign(world, monkeypatch, start, breaks_a_rule):
    seal_with(monkeypatch, PrivateKey.generate())
    index = forge_budget(world, world.member() if breaks_a_rule else None)
    assert f"event {index}: The entry is not signed" in refusal(audit, world, start)


def test_a_tail_is_audited_across_a_change_of_log_key(world, monkeypatch):
    retired = log_signer(world)
    change_log_key(world)
    audit(world, 2)
    seal_with(monkeypatch, retired)
    index = forge_budget(world)
    assert f"event {index}: The entry is not signed" in refusal(audit, world, 2)


def test_a_fault_is_not_blamed_on_a_later_log_keys_entries(world):
    index = forge_budget(world, world.member())
    change_log_key(world)
    assert f"event {index}: budget.set takes" in refusal(audit, world, 2)


def test_a_tail_may_not_begin_in_the_past(world):
    index = forge_budget(world, time="2001-01-01T00:00:00.000Z")
    assert f"event {index}: Its time is before" in refusal(audit, world, index)


@pytest.mark.parametrize(("signed", "error"), [(True, Unavailable), (False, CheckFailed)])
def test_only_the_log_key_can_say_that_an_event_is_of_a_later_format(
    world, monkeypatch, signed, error
):
    key = log_signer(world) if signed else PrivateKey.generate()
    seal_with(monkeypatch, key, lambda payload: payload.replace(b'"v":1', b'"v":3'))
    index = forge_budget(world)
    with pytest.raises(error):
        audit(world)
    entry = tampering.rows_of(world, tables.events)[index]["entry"]
    change_cell(world, tables.events, {"idx": 0}, "entry", entry)
    assert "event 0: It does not create a ledger" in refusal(audit, world)


def test_each_checkpoint_signs_the_tree_of_its_size(world):
    world.member()
    size = world.size
    world.member()
    with world.log.view() as view:
        root = view.root_at(size)
    for note, cause in (
        (Checkpoint(ORIGIN, size + 1, root).sign(log_signer(world)), "It signs another tree"),
        (Checkpoint(ORIGIN, size, bytes(32)).sign(log_signer(world)), "It signs another tree"),
        (
            Checkpoint(ORIGIN, size, root).sign(PrivateKey.generate()),
            "The checkpoint is not signed",
        ),
    ):
        change_cell(world, tables.checkpoints, {"size": size}, "note", note)
        assert f"checkpoint {size}: {cause}" in refusal(audit, world)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE checkpoints SET note = CAST(note AS BLOB)", "It is not text"),
        ("DELETE FROM checkpoints WHERE size > 5", "but its last checkpoint"),
        (
            "UPDATE events SET (time, type, actor, entry) = "
            "(SELECT time, type, actor, entry FROM events WHERE idx = 3) WHERE idx = 2",
            "event 2: Its entry and the columns",
        ),
        ("DELETE FROM event_keys WHERE idx = 1", "`event_keys` lacks its row"),
        ("INSERT INTO event_keys VALUES ('authority', 1)", "wrongly has its row authority"),
        ("DELETE FROM blobs WHERE digest = '{file}'", "is missing, and no event erased it"),
    ],
)
def test_damage_is_named_for_what_it_is(world, statement, cause):
    ingestion = world.size
    world.ingest()
    (file,) = world.operator.event(ingestion)["body"]["files"]
    with unguarded(world) as connection:
        connection.exec_driver_sql(statement.format(file=file))
    assert cause in refusal(audit, world)


def test_an_erasure_cannot_name_its_own_reason_to_escape_the_audit(world):
    reason = digest("Gone.")
    body = BlobsErased((reason,), reason)
    said = signed_by(world, world.operator.signer, body)
    index = forge(world, body, fingerprint(world.operator), said)
    assert f"event {index}: It names blob {reason} after" in refusal(audit, world)


def test_an_ingester_cannot_sign_facts_that_the_manifest_does_not_give(world):
    true = record_of(manifests.run())
    record = replace(true, facts=replace(true.facts, raw_evidence=True))
    leaf, actor = leaf_hash(record.leaf()), fingerprint(world.operator)
    root, blob = "sha256:" + leaf.hex(), digest_bytes(leaf)
    body = IngestionAccepted(root, 1, "manifests", (blob,), blob, blob, blob, {})
    ingestion = forge(world, body, actor, signed_by(world, world.operator.signer, body), [leaf])
    content = parse_manifest(manifests.run()).content
    forge(world, ManifestRecorded(ingestion, 0, record), actor, attachments=[content])
    with world.log.view() as view:
        recorder, time = Recorder(view, [record.digest], "state"), view.event(view.size - 1).time
        bundle = recorder.bundle(view.checkpoint()[1], time, world.log.signer(view))
    for found in (refusal(audit, world), refusal(verify_bundle, bundle, None)):
        assert "does not give the digest and facts on record" in found
