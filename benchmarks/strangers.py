"""How much 10,000 statements by keys without a role add to a run's proof."""

from benchmarks.measuring import report
from benchmarks.workbench import Workbench
from tests.support.flood import flood, proof_bytes
from tests.support.ledgers import World
from tests.support.reruns import Lab, claim

ROUNDS = 1430  # of seven statements
LIMIT = 1.5


def run(bench: Workbench) -> None:
    """The run has had no rerun, so its proof is at its smallest and the strangers get a lease."""
    with World(bench.new_path()) as world:
        target, lab = claim(world), Lab(world)
        runs = {"the flooded run": target, "another run": world.ingest()[0]}
        before = {name: proof_bytes(world, run) for name, run in runs.items()}
        flood(world, target, lab, ROUNDS)
        for name, run in runs.items():
            after = proof_bytes(world, run)
            report(name, f"{before[name]:,} to {after:,} bytes, {after / before[name]:.2f}×")
            assert after <= LIMIT * before[name]
        assert world.operator.verify(target, min_level="verified")["ok"]
        report("events", f"{world.size:,}")
