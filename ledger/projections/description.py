"""A run with its manifests, their names and its findings. Rows and replies are made of this."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from ledger.events import streams
from ledger.events.manifest_state import ManifestState, load_manifest_state
from ledger.events.submissions import with_parts
from ledger.log.view import LogView
from ledger.manifests import Manifest, display
from ledger.manifests.facts import EnvironmentFacts, Facts, RunFacts
from ledger.runs import findings
from ledger.runs.credit import Credit, credit_of
from ledger.runs.findings.catalogue import finding
from ledger.runs.run import Run, read_run
from ledger.runs.source_changes import duplicate_finding, source_findings

_KINDS_OF_PART = {
    "workload": ("WorkloadCase", "WorkloadSuite"),
    "implementation": ("ImplementationRevision",),
    "operation": ("OperationSpec",),
    "protocol": ("BenchmarkProtocol",),
    "environment": ("ExecutionEnvironment",),
}
_WIDELY_SHARED = {"OperationSpec", "BenchmarkProtocol", "ExecutionEnvironment", "WorkloadCase"}
_SMALL = 8192
# An implementation's name depends on the run's operation too.
_NAMING: dict[str, Callable[[Manifest], str]] = {
    "WorkloadCase": display.workload_label,
    "WorkloadSuite": display.workload_label,
    "OperationSpec": display.operation_name,
    "BenchmarkProtocol": lambda protocol: protocol.spec["harness"]["name"],
    "ExecutionEnvironment": lambda environment: environment.metadata["name"],
}


@dataclass(slots=True)
class Description:
    run: Run
    parts: dict[str, str]  # digests of the manifests that it depends on, held or not
    manifests: dict[str, Manifest]  # "run", and those parts that can be read
    names: dict[str, str | None]  # of those parts
    missing: list[str]  # the parts that the ledger lacks
    findings: list[findings.Finding]  # without those that depend on other runs
    credit: Credit
    hardware: str | None

    @property
    def key(self) -> int:
        return self.run.recorded.events[0].index

    @property
    def title(self) -> str | None:
        own = self.manifests.get("run")
        return own.metadata.get("title", own.metadata["name"]) if own else None


class _Part(NamedTuple):
    """A manifest that runs depend on. Many share one, so it is read and named once."""

    kind: str
    facts: Facts | None
    manifest: Manifest | None  # None once it is erased
    name: str | None


def describe_runs(
    view: LogView, digests: Sequence[str], duplicates: Mapping[str, str | None] | None = None
) -> Iterator[Description]:
    """Many at once, since each step is then one query."""
    view.prefetch_streams(map(streams.manifest, digests))
    find = cache(partial(load_manifest_state, view))
    named = map(_named_by, map(find, digests))
    view.prefetch_streams(streams.manifest(digest) for parts in named for digest in parts)
    runs = [read_run(view, digest, find) for digest in digests]
    if duplicates:
        runs = [replace(run, duplicate_of=duplicates.get(run.digest)) for run in runs]
    parts = [_parts(run) for run in runs]
    wanted, shared = {digest for own in parts for digest in own.values()}, view.prefix_cache
    held: dict[str, _Part] = {digest: shared[digest] for digest in wanted if digest in shared}
    wanted -= held.keys()
    view.prefetch_streams(map(streams.manifest, wanted))
    found = [one for digest in wanted if (one := find(digest))]
    readable = read_manifests(view, [*found, *(run.recorded for run in runs)])
    for one in found:
        held[one.record.digest] = part = _part(one, readable.get(one.record.digest))
        if part.kind in _WIDELY_SHARED and part.manifest and len(part.manifest.content) < _SMALL:
            shared[one.record.digest] = part
    # One at a time, so that each is used and freed while it is still in the processor's cache.
    for run, own in zip(runs, parts, strict=True):
        submitted = _submitted_parts(view, run, own)
        yield _describe(
            view, run, readable.get(run.digest), own, held | submitted if submitted else held
        )


def _submitted_parts(view: LogView, run: Run, parts: dict[str, str]) -> dict[str, _Part]:
    """A submission's manifests serve its own runs alone."""
    if (scoped := with_parts(view, run.digest)) is view:
        return {}
    found = [one for digest in parts.values() if (one := load_manifest_state(scoped, digest))]
    readable = read_manifests(view, found)
    return {one.record.digest: _part(one, readable.get(one.record.digest)) for one in found}


def read_manifests(view: LogView, wanted: Iterable[ManifestState]) -> dict[str, Manifest]:
    """By digest, each in its first version that is not erased."""
    chosen = {}
    for one in wanted:
        if content := next((c for c in one.contents if c not in view.erased), None):
            chosen[content] = one.record
    known = view.manifests
    for content, data in view.blobs(chosen.keys() - known.keys()).items():
        known[content] = Manifest(chosen[content].kind, chosen[content].digest, data)
    return {record.digest: known[blob] for blob, record in chosen.items() if blob in known}


def _named_by(run: ManifestState | None) -> Iterable[str]:
    facts = run.record.facts if run else None
    return (facts.workload, facts.implementation) if isinstance(facts, RunFacts) else ()


def _parts(run: Run) -> dict[str, str]:
    parts = {part: getattr(run.facts, part) for part in _KINDS_OF_PART if part != "operation"}
    if owner := run.workload or run.implementation:
        parts["operation"] = owner.operation
    return parts


def _part(held: ManifestState, manifest: Manifest | None) -> _Part:
    naming = _NAMING.get(held.record.kind)
    name = naming(manifest) if naming and manifest else None
    return _Part(held.record.kind, held.record.facts, manifest, name)


def _describe(
    view: LogView, run: Run, own: Manifest | None, parts: dict[str, str], held: dict[str, _Part]
) -> Description:
    manifests, names, missing, erased = {"run": own} if own else {}, {}, [], own is None
    for part, digest in parts.items():
        found = held.get(digest)
        if found is None or found.kind not in _KINDS_OF_PART[part]:
            missing.append(part)
        elif found.manifest is None:
            erased = True
        else:
            manifests[part], names[part] = found.manifest, found.name
    if implementation := manifests.get("implementation"):
        operation = manifests.get("operation")
        names["implementation"] = display.implementation_name(implementation, operation)
    environment = held.get(parts["environment"])
    facts = environment.facts if environment else None
    return Description(
        run,
        parts,
        manifests,
        names,
        missing,
        _findings(view, run, manifests, missing, erased=erased),
        credit_of(manifests, None if run.submission else run.recorded.source),
        facts.product if isinstance(facts, EnvironmentFacts) else None,
    )


def _findings(
    view: LogView, run: Run, manifests: dict[str, Manifest], missing: list[str], *, erased: bool
) -> list[findings.Finding]:
    own, found = run.recorded, []
    if "run" in manifests:
        found = findings.run_findings(
            manifests["run"],
            workload=manifests.get("workload"),
            implementation=manifests.get("implementation"),
            operation=manifests.get("operation"),
            protocol=manifests.get("protocol"),
            environment=manifests.get("environment"),
            recorded_at=own.event.time,
        )
    if missing:
        found.append(findings.missing_manifest(missing))
    if len(own.contents) > 1:
        found.append(findings.metadata_differs())
    found += source_findings(own)
    if run.duplicate_of:
        found.append(duplicate_finding(run.duplicate_of))
    if erased or any(blob in view.erased for record in own.records for blob in record.artifacts):
        found.append(finding("erased-content"))
    if own.void:
        found.append(finding("stolen-key"))
    return found
