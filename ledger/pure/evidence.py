"""The evidence policy: one pure function, shared by the projection and the verifier."""

from typing import Literal, get_args

from ledger.pure.runs import Run
from ledger.pure.shapes import Shape

POLICY_VERSION = 1

Level = Literal["reported", "reproducible", "verified", "replicated"]
LEVELS: tuple[Level, ...] = get_args(Level)


class Evidence(Shape, frozen=True):
    level: Level
    reasons: tuple[str, ...]
    next: tuple[str, ...]  # what would raise the level
    policy: int


def evidence(run: Run) -> Evidence:
    source = run.recorded.source
    reasons = [f"Reported by {source.name}." if source else "Reported by its ingester."]
    wanted = []
    if run.implementation is None:
        reasons.append("Its implementation manifest is not in the ledger, so no source is known.")
        wanted.append("Ingest the implementation manifest that the run names.")
    elif not run.implementation.source_available:
        reasons.append("The implementation names no source code.")
        wanted.append("Publish a run whose implementation names its repository or source.")
    if not run.facts.raw_evidence:
        reasons.append("The run names no raw samples or logs.")
        wanted.append("Publish a run that names its raw samples or logs.")
    if wanted:
        return Evidence("reported", tuple(reasons), tuple(wanted), POLICY_VERSION)
    reasons.append("Its source code and raw evidence are named. No controlled rerun confirms it.")
    wanted.append("A controlled rerun on the same hardware product that agrees with the claim.")
    return Evidence("reproducible", tuple(reasons), tuple(wanted), POLICY_VERSION)
