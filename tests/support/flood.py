"""All that keys without a role can do to a run, over and over."""

from keys.ed25519 import PrivateKey
from ledger.errors import LedgerError
from tests.support.ledgers import fingerprint
from tests.support.reruns import kit_folder, sweep


def flood(world, run, lab, rounds, result="confirmed"):
    """Each round has one event of each kind, and `lab` takes every lease that they cause."""
    for number in range(rounds):
        stranger = world.member(name=f"Stranger {number}")
        stranger.verify_receipts = False
        stranger.publish(kit_folder(world, ns=3000 + world.size))
        stranger.report(run, f"Report {number}.")
        request = stranger.request_rerun(run)["id"]
        lab.beat()
        sweep(world)
        if job := lab.beat(unfit="It takes one job a round."):
            lab.finish(job, result)
        try:
            stranger.cancel_rerun(request, "Changed my mind.")
        except LedgerError as error:
            assert error.code == "rerun-moved-on"
        heir = world.client(PrivateKey.generate())
        heir.verify_receipts = False
        stranger.rotate(heir.signer)
        heir.revoke(fingerprint(heir), "Done.", since=world.size if number % 2 else None)


def proof_bytes(world, run):
    """Of the proof that `verify --min-level` asks for."""
    reply = world.app.test_client().post("/api/v1/proofs", json={"subjects": [run]})
    assert reply.status_code == 200
    return len(reply.data)
