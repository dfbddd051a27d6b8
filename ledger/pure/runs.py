"""A run's state, from events alone. The projection and the verifier both start here."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ledger.errors import NotFound
from ledger.pure.events import History
from ledger.pure.events.corrections import Corrections, fold_corrections
from ledger.pure.manifests.facts import (
    ImplementationFacts,
    RunFacts,
    WorkloadFacts,
    comparison_key,
    observed_order,
)
from ledger.pure.provenance import KitRef
from ledger.pure.ranking import Contender
from ledger.pure.recorded import Recorded, recorded

F = TypeVar("F")


@dataclass(frozen=True)
class Run:
    digest: str
    recorded: Recorded
    facts: RunFacts
    corrections: Corrections
    # None until the manifest that the run names has been ingested.
    workload: WorkloadFacts | None
    implementation: ImplementationFacts | None

    @cached_property
    def comparison_key(self) -> str | None:
        return comparison_key(self.facts, self.workload) if self.workload else None

    @property
    def kit(self) -> KitRef | None:
        return next((record.kit for record in self.recorded.records if record.kit), None)

    @property
    def disputed(self) -> bool:
        return self.corrections.dispute is not None

    @property
    def unranked(self) -> str | None:
        """Why the run takes no place in its cohort."""
        source = self.recorded.source
        if self.recorded.void:
            return "INGESTED_BY_STOLEN_KEY"
        if self.facts.status != "passed":
            return f"STATUS_{self.facts.status.upper()}"
        if self.corrections.retraction:
            return "RETRACTED"
        if self.corrections.superseded_by:
            return "SUPERSEDED"
        if source and source.excluded:
            return f"SOURCE_{source.excluded.upper()}"
        if self.facts.primary is None:
            return "MISSING_PRIMARY_METRIC"
        return None if self.workload else "MISSING_WORKLOAD"

    @property
    def contender(self) -> Contender | None:
        primary, source = self.facts.primary, self.recorded.source
        if self.unranked or primary is None:
            return None
        return Contender(
            self.digest,
            primary.value,
            primary.low,
            primary.high,
            self.facts.source_native,
            observed_order(self.facts.observed_at),
            (source.upstream_id or "") if source else "",
        )


def read_run(history: History, digest: str) -> Run:
    own = recorded(history, digest)
    if own is None or not isinstance(facts := own.record.facts, RunFacts):
        raise NotFound(f"The ledger holds no run {digest}.", code="unknown-run")
    return Run(
        digest,
        own,
        facts,
        fold_corrections(digest, own.events, history.authority),
        facts_at(history, facts.workload, WorkloadFacts),
        facts_at(history, facts.implementation, ImplementationFacts),
    )


def facts_at(history: History, digest: str, kind: type[F]) -> F | None:
    """The facts of a manifest, if the ledger holds it and it is of the expected kind."""
    manifest = recorded(history, digest)
    facts = manifest.record.facts if manifest else None
    return facts if isinstance(facts, kind) else None
