"""Manifests for results files, which name a benchmark but describe no tensors.

What a file does not say is recorded as "unknown", or left out.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self, TypeVar

import msgspec

from ledger.encoding.canonical import digest_bytes
from ledger.encoding.sizes import MAX_SAFE_INTEGER
from ledger.ingest.model import Item, Options
from ledger.ingest.problems import refusal
from ledger.ingest.readers.runs import claim_for
from ledger.kits.vocabulary import argument_name, build, clipped, dtype_name, kebab
from ledger.manifests import Manifest
from ledger.manifests.pointers import located, shown
from ledger.manifests.provenance import KitRef

UNKNOWN = "unknown"
NOT_CHECKED = "not_asserted"  # KernelIndex's comparator for a benchmark that checks nothing

T = TypeVar("T")

# An operation must have an input and an output.
_UNKNOWN_ARGUMENTS = [{"name": UNKNOWN, "scalar": {"dtype": UNKNOWN}}]
_VENDORS = {
    "nvidia": r"nvidia|tesla|quadro|geforce|rtx|\b(?:g?[bh]\d00|[av]100|a10g?|l40?s?|t4)\b",
    "amd": r"amd|radeon|instinct|\bmi\d{3}",
    "intel": r"intel",
}
_WHERE_IN_VALUE = re.compile(r"(.*) - at `\$(.*)`", re.DOTALL)
_MAX_WARNINGS = 50


@dataclass(frozen=True)
class Subject:
    """What a run measured: one kernel, on one case or suite."""

    operation: Manifest
    implementation: Manifest
    workload: Manifest
    kit: KitRef | None = None
    kit_parts: dict[str, bytes] = field(default_factory=dict)
    # The blobs of the operation and of the implementation, by the manifest's digest.
    code: dict[str, dict[str, bytes]] = field(default_factory=dict)

    @classmethod
    def with_code(cls, operation: Manifest, kernel: Manifest, case: Manifest, code: bytes) -> Self:
        blobs = {digest_bytes(code): code} if code else {}
        return cls(operation, kernel, case, code={kernel.digest: blobs})


class RunWriter:
    """Turns one file's results into items, and yields each manifest that they share once."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._yielded: set[int] = set()  # digests, which take half the memory as numbers
        self._warnings: Counter[str] = Counter()

    def items(
        self,
        subject: Subject,
        protocol: Manifest,
        environment: Manifest,
        external_id: str,
        spec: dict[str, Any],
        where: str,
        **metadata: Any,
    ) -> Iterator[Item]:
        """`spec` is the run's, without the digests that it names."""
        parts = {
            "implementation": subject.implementation,
            "workload": subject.workload,
            "protocol": protocol,
            "environment": environment,
        }
        if len(external_id) > 200:  # A cut id could be another result's too.
            external_id = f"{external_id[:180]}/{short_hash(external_id)}"
        native = {"source": self._source, "externalId": external_id}
        spec = spec | {f"{name}Digest": manifest.digest for name, manifest in parts.items()}
        spec["sourceNative"] = native | spec.get("sourceNative", {})
        run = build("BenchmarkRun", f"{self._source}-{external_id}", spec, where, **metadata)
        for manifest in (subject.operation, *parts.values()):
            if (digest := int(manifest.content_digest[-64:], 16)) not in self._yielded:
                self._yielded.add(digest)
                yield Item(manifest, artifacts=subject.code.get(manifest.digest, {}))
        yield Item(run, 0, claim_for(run.spec), subject.kit, subject.kit_parts)

    def warn(self, message: str) -> None:
        self._warnings[message] += 1

    def warnings(self, name: str) -> list[str]:
        return [
            f"{name}: {message}" + f" ({count:,} times)" * (count > 1)
            for message, count in self._warnings.most_common(_MAX_WARNINGS)
        ]


def typed(value: Any, kind: type[T], where: str) -> T:
    """`value` as `kind`, which takes numbers that are written as text."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        fault = _WHERE_IN_VALUE.fullmatch(str(error))
        steps = re.findall(r"\w+", fault[2]) if fault else []
        pointer = "".join(f"/{step}" for step in steps)
        raise refusal(located(where, pointer), (fault[1] if fault else str(error))[:200]) from None


def observed_at(options: Options, name: str) -> str:
    if options.observed is None:
        detail = "it has no date; say when it was measured, as with --observed 2026-08-16"
        raise refusal(name, detail)
    return options.observed


def nanoseconds(value: float, per_unit: float, where: str) -> int:
    if not 0 <= value * per_unit <= MAX_SAFE_INTEGER:
        raise refusal(where, f"{shown(value)} is not a time")
    return math.floor(value * per_unit + 0.5)


def latency(statistic: str, value: float, unit: str = "ns") -> dict[str, Any]:
    """One of a run's further measurements."""
    return {"metric": "latency", "statistic": statistic, "unit": unit, "value": value}


def short_hash(value: object) -> str:
    return digest_bytes(msgspec.json.encode(value, order="sorted"))[7:15]


def split_parameters(parameters: Iterable[tuple[str, Any]]) -> tuple[dict[str, int], str]:
    """The whole numbers as axes, and all the others as one text."""
    axes: dict[str, int] = {}
    others = []
    for name, value in sorted(parameters, key=lambda parameter: parameter[0]):
        axis = argument_name(name)
        if type(value) is int and abs(value) <= MAX_SAFE_INTEGER and axis not in axes:
            axes[axis] = value
        else:
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            others.append(f"{name}={text}")
    return axes, ", ".join(others)


@lru_cache(maxsize=256)
def operation(name: str, identity: str, axes: tuple[str, ...] = (), detail: str = "") -> Manifest:
    """`identity` names the benchmark and its settings. Only results that share it can compete.

    `detail` is added to the title, and is no part of the digest.
    """
    expression = identity if len(identity) < 900 else f"{identity[:900]}… {short_hash(identity)}"
    spec = {
        "family": kebab(name) or UNKNOWN,
        "axes": {axis: {"role": "variable", "type": "integer"} for axis in axes},
        "inputs": _UNKNOWN_ARGUMENTS,
        "outputs": _UNKNOWN_ARGUMENTS,
        "semantics": {"mutation": "none", "determinism": "unspecified", "expression": expression},
    }
    title = f"{name} ({detail})" if detail else name
    return build("OperationSpec", name, spec, "", title=title, description=identity)


def workload(of: Manifest, axes: Mapping[str, int], comparator: str, where: str) -> Manifest:
    spec = {
        "operationSpecDigest": of.digest,
        "axes": dict(axes),
        "tensors": {},
        "correctness": {"comparator": comparator},
    }
    sizes = ", ".join(f"{name}={value}" for name, value in axes.items())
    title = " · ".join(filter(None, (of.metadata.get("title"), sizes)))
    return build("WorkloadCase", title, spec, where, title=title)


def implementation(
    of: Manifest,
    name: str,
    version: str,
    *,
    language: str = UNKNOWN,
    dtype: str | None = None,
    code: bytes = b"",
) -> Manifest:
    """`version` tells it from the operation's other kernels."""
    source = {"contentDigest": digest_bytes(code), "sizeBytes": len(code)}
    spec = {
        "operation": {"specDigest": of.digest},
        "projectRevision": {
            "version": version if len(version) < 50 else f"{version[:40]}… {short_hash(version)}"
        },
        "callable": {"language": language},
        "support": {
            "hardwareArchitectures": [UNKNOWN],
            "dtypes": [argument_name(dtype_name(dtype))] if dtype else [],
        },
        "licensing": {},
        "source": source if code else None,
    }
    return build("ImplementationRevision", name, spec, "", title=name)


@lru_cache(maxsize=64)
def protocol(
    harness: str,
    timer: str,
    statistic: str,
    comparator: str,
    notes: str,
    version: str | None = None,
) -> Manifest:
    check = {"reference": "the problem's reference", "comparator": comparator}
    spec = {
        "harness": {"name": harness, "version": clipped(version, 100)},
        "measurement": {"timer": timer, "primaryStatistic": statistic},
        "correctness": None if comparator == NOT_CHECKED else check,
        "comparability": {"family": argument_name(harness), "notes": notes},
    }
    return build("BenchmarkProtocol", f"{harness}-{statistic}", spec, "", title=harness)


@lru_cache(maxsize=256)
def environment(
    card: str | None, architecture: str = UNKNOWN, torch: str | None = None
) -> Manifest:
    product = clipped(" ".join((card or "").split()), 200) or UNKNOWN
    vendors = (name for name, pattern in _VENDORS.items() if re.search(pattern, product.lower()))
    framework = {"name": "pytorch", "version": clipped(torch, 100)} if torch else None
    hardware = {"vendor": next(vendors, UNKNOWN), "product": product, "architecture": architecture}
    spec = {"hardware": hardware, "software": {"framework": framework}}
    return build("ExecutionEnvironment", product, spec, "", title=product)
