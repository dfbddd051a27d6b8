"""How much 10,000 statements by keys without a role add to a run's proof."""

from benchmarks.measuring import report
from benchmarks.workbench import Workbench
from tests.support.flood import flood, proof_bytes
from tests.support.ledgers import World
from tests.support.reruns import Lab, claim, rerun

ROUNDS = 1430  # of seven statements


def run(bench: Workbench) -> None:
    """A proof also grows with the tree's depth, which shows most where the log was nearly empty."""
    _measure(bench, "with the export", with_export=True)
    _measure(bench, "from an empty log", with_export=False)


def _measure(bench: Workbench, log: str, *, with_export: bool) -> None:
    with World(bench.new_path()) as world:
        if with_export:
            world.operator.ingest(bench.export)
        first, second = Lab(world), Lab(world, "Other lab")
        flooded = {
            "a verified run, with its own runner attached": (claim(world, 2500), first),
            "a verified run, which a second runner reruns": (claim(world, 2600), second),
            "a run that gets its first rerun": (claim(world, 2700), first),
        }
        for run, _ in list(flooded.values())[:2]:
            rerun(world, run, first)
        runs = {name: run for name, (run, _) in flooded.items()}
        runs["a run that is left alone"] = claim(world, 2800)
        before = {name: proof_bytes(world, run) for name, run in runs.items()}
        for run, lab in flooded.values():
            flood(world, run, lab, ROUNDS // len(flooded) + 1)
            assert world.operator.verify(run, min_level="verified")["ok"]
        for name, run in runs.items():
            after = proof_bytes(world, run)
            ratio = after / before[name]
            report(f"{log}, {name}", f"{before[name]:,} to {after:,} bytes, {ratio:.2f}×")
