"""Whether a run can be rerun, and if not, what is missing."""

from ledger.pure.events import History
from ledger.pure.manifests.facts import EnvironmentFacts
from ledger.pure.runs import Run, facts_at
from ledger.pure.shapes import Shape


class Rerunnable(Shape, frozen=True):
    possible: bool
    missing: tuple[str, ...]
    hardware: str | None  # the product that a runner needs


def rerunnable(run: Run, history: History) -> Rerunnable:
    environment = facts_at(history, run.facts.environment, EnvironmentFacts)
    missing = []
    if run.kit is None:
        missing.append("a kit with the kernel's source, its reference code and its tolerances")
    if environment is None:
        missing.append("the environment manifest, which names the hardware")
    return Rerunnable(not missing, tuple(missing), environment.product if environment else None)
