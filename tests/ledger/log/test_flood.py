"""Keys without a role cannot go on swelling a proof."""

import json

import pytest

from tests.support.flood import flood, proof_bytes
from tests.support.reruns import Lab, claim, rerun


@pytest.mark.parametrize(
    ("is_verified", "result"),
    [(True, "inconclusive"), (True, "failed"), (False, "confirmed"), (False, "contradicted")],
)
def test_proofs_stop_growing(world, is_verified, result):
    target, lab = claim(world), Lab(world)
    if is_verified:
        rerun(world, target, Lab(world, "First lab"))
    runs = [target, *world.ingest()]
    before = [proof_bytes(world, run) for run in runs]

    def entries():
        ask = world.app.test_client().post
        replies = (ask("/api/v1/proofs", json={"subjects": [run]}) for run in runs)
        return [len(json.loads(reply.data)["entries"]) for reply in replies]

    flood(world, target, lab, 3, result)
    assert any(lab.key in str(event["body"]) for event in world.operator.trail(target))
    settled = entries()
    flood(world, target, lab, 2, result)
    assert entries() == settled
    ratios = [proof_bytes(world, run) / size for run, size in zip(runs, before, strict=True)]
    # In a log this small a run's first result weighs more. The benchmark has a real one.
    assert max(ratios) <= (1.5 if is_verified else 1.7), ratios
    is_confirmed = is_verified or result == "confirmed"
    assert world.operator.verify(target, min_level="verified")["ok"] == is_confirmed
    world.assert_sound()
