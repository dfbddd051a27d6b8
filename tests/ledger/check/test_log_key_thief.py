"""Each thing done with the log key alone is well formed and signed, and still fails `check`."""

import pytest
from msgspec.structs import replace

from keys.ed25519 import PrivateKey
from kledger.client.signing import named_text
from ledger.check.log import audit_log
from ledger.errors import CheckFailed
from ledger.events.corrections import RunRetracted
from ledger.events.erasure import BlobsErased
from ledger.events.ingestion import ManifestRecord, ManifestRecorded
from ledger.events.ledger_keys import LedgerCreated, LogKeyChanged, prove_possession
from ledger.events.notes import Attested
from ledger.events.roles import RoleGranted
from ledger.manifests import parse_manifest
from ledger.manifests.facts import facts_of
from tests.support import manifests
from tests.support.ledgers import ORIGIN, fingerprint
from tests.support.tampering import forge, signed_by

REASON, REASON_TEXT = named_text("Because.")


@pytest.fixture
def thief(world):
    return world.member(name="Thief")


def fails(world, index, cause):
    (problem,) = world.problems()
    assert problem.startswith(f"event {index}: ")
    assert cause in problem


def stored(world, index):
    """An event, with its statement as `forge` takes it."""
    with world.log.view() as view:
        event = view.event(index)
        return event, (view.blob(event.statement), event.signature)


def grant_to(world, client, role="ingester"):
    previous = world.operator.ledger()["authorityHead"]
    return RoleGranted(key=fingerprint(client), role=role, previous=previous)


def test_forging_as_the_rules_allow_is_not_flagged(world, thief):
    body = grant_to(world, thief)
    forge(world, body, fingerprint(world.operator), signed_by(world, world.operator.signer, body))
    assert world.problems() == []


def test_a_grant_in_a_maintainers_name(world, thief):
    body = grant_to(world, thief)
    index = forge(world, body, fingerprint(world.operator), signed_by(world, thief.signer, body))
    fails(world, index, "signature does not verify")


def test_a_grant_with_no_statement(world, thief):
    index = forge(world, grant_to(world, thief), fingerprint(world.operator))
    fails(world, index, "statement or signature is missing")


def test_a_grant_signed_by_the_log_key(world, thief):
    with world.log.view() as view:
        log_key = world.log.signer(view)
    body = grant_to(world, thief, "maintainer")
    index = forge(world, body, log_key.public.fingerprint, signed_by(world, log_key, body))
    fails(world, index, "takes the role root")


def test_a_real_statement_under_another_body(world, thief):
    honest = grant_to(world, world.member())
    statement = signed_by(world, world.operator.signer, honest)
    index = forge(world, grant_to(world, thief), fingerprint(world.operator), statement)
    fails(world, index, "differs from the statement")


def test_a_real_grant_replayed_after_its_removal(world, thief):
    granted, statement = stored(world, world.operator.grant(fingerprint(thief), "runner")["index"])
    world.operator.remove_role(fingerprint(thief), "runner", "Gone.")
    fails(world, forge(world, granted.body, granted.actor, statement), "repeats event")


def test_a_real_grant_held_back_and_appended_later(world, thief):
    body = grant_to(world, thief)
    statement = signed_by(world, world.operator.signer, body)
    world.member("runner")
    index = forge(world, body, fingerprint(world.operator), statement)
    fails(world, index, "authority stream ends with")


@pytest.mark.parametrize(("as_maintainer", "cause"), [(True, "not verify"), (False, "maintainer")])
def test_a_forged_retraction(world, thief, as_maintainer, cause):
    body = RunRetracted(run=world.ingest()[0], reason=REASON)
    actor = fingerprint(world.operator if as_maintainer else thief)
    index = forge(world, body, actor, signed_by(world, thief.signer, body), [REASON_TEXT])
    fails(world, index, cause)


def test_a_real_retraction_replayed_after_a_reinstatement(world):
    (run,) = world.ingest()
    retracted, statement = stored(world, world.operator.retract(run, "Wrong.")["index"])
    world.operator.reinstate(run, "Right after all.")
    fails(world, forge(world, retracted.body, retracted.actor, statement), "repeats event")


def test_a_real_retraction_out_of_its_order(world):
    (run,) = world.ingest()
    body = RunRetracted(run=run, reason=REASON)
    statement = signed_by(world, world.operator.signer, body)
    world.operator.dispute(run, "Doubtful.")
    index = forge(world, body, fingerprint(world.operator), statement, [REASON_TEXT])
    fails(world, index, "last correction")


@pytest.mark.parametrize("position", [0, 5, 10_000])
def test_a_made_up_run_under_a_real_ingestion(world, position):
    ingestion = world.size
    world.ingest()
    run = parse_manifest(manifests.run(ns=1))
    record = ManifestRecord(run.kind, run.digest, run.content_digest, facts=facts_of(run))
    body = ManifestRecorded(ingestion, position, record)
    index = forge(world, body, fingerprint(world.operator), attachments=[run.content])
    fails(world, index, "is not among those")


def test_a_real_record_credited_to_another_ingester(world):
    other = world.member("ingester")
    world.ingest()
    with world.log.view() as view:
        body = view.event(view.size - 1).body
    fails(world, forge(world, body, fingerprint(other)), "is not among those")


def test_an_attestation_moved_to_another_run(world):
    first, second = world.ingest(1000, 2000)
    body = Attested(first, "reproduced")
    statement = signed_by(world, world.operator.signer, body, {"note": "Yes."})
    index = forge(world, replace(body, run=second), fingerprint(world.operator), statement)
    fails(world, index, "differs from the statement")


def test_an_attestation_that_hides_behind_an_erased_statement(world, thief):
    (run,) = world.ingest()
    attested, _ = stored(world, thief.attest(run, "reproduced", "Mine.")["index"])
    world.operator.erase(attested.statement, "Private.")
    borrowed = {"statement": attested.statement, "signature": attested.signature}
    index = forge(world, attested.body, fingerprint(world.operator), **borrowed)
    fails(world, index, "after that was erased")


def test_an_erasure_of_what_authority_rests_on(world):
    grant, _ = stored(world, 2)
    body = BlobsErased((grant.statement,), REASON)
    statement = signed_by(world, world.operator.signer, body)
    forge(world, body, fingerprint(world.operator), statement, [REASON_TEXT])
    fails(world, 2, "cannot be erased")


def test_an_erasure_of_what_an_ingestion_needs_fails_the_audit_of_a_tail_too(world):
    ingestion = world.size
    world.ingest()
    body = BlobsErased((stored(world, ingestion)[0].body.contents,), REASON)
    statement = signed_by(world, world.operator.signer, body)
    index = forge(world, body, fingerprint(world.operator), statement, [REASON_TEXT])
    fails(world, index, "cannot be erased")
    with world.log.view() as view, pytest.raises(CheckFailed, match="cannot be erased"):
        audit_log(view, index)


def test_an_event_that_skips_part_of_its_stream(world):
    (run,) = world.ingest()
    world.operator.attest(run, "could_not_reproduce", "No.")
    body = Attested(run, "reproduced")
    statement = signed_by(world, world.operator.signer, body, {"note": "Yes."})
    streams = dict.fromkeys(body.streams())
    index = forge(world, body, fingerprint(world.operator), statement, streams=streams)
    fails(world, index, "previous event")


def test_a_backdated_event(world, thief):
    body = grant_to(world, thief)
    statement = signed_by(world, world.operator.signer, body)
    time = "2001-01-01T00:00:00.000Z"
    fails(world, forge(world, body, fingerprint(world.operator), statement, time=time), "time")


def test_a_second_genesis(world):
    root, previous = PrivateKey.generate(), world.operator.ledger()["authorityHead"]
    keys = {"root_key": root.public.openssh, "log_key": PrivateKey.generate().public.openssh}
    body = LedgerCreated(origin=ORIGIN, previous=previous, **keys)
    index = forge(world, body, root.public.fingerprint, signed_by(world, root, body))
    fails(world, index, "exists already")


def test_a_change_of_log_key_without_the_root(world, thief):
    new, previous = PrivateKey.generate(), world.operator.ledger()["authorityHead"]
    with world.log.view() as view:
        root_hash = "sha256:" + view.root_at(1).hex()
    body = LogKeyChanged(
        previous=previous,
        log_key=new.public.openssh,
        possession=prove_possession(new, ORIGIN, fingerprint(thief), previous),
        size=1,
        root_hash=root_hash,
    )
    index = forge(world, body, fingerprint(thief), signed_by(world, thief.signer, body))
    fails(world, index, "takes the role root")
