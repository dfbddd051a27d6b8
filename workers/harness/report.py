"""What a measurement found. Plain data: `to_json()` gives camelCase members and finite numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Literal

from ledger.measurements.kit_rules import KitTolerance
from ledger.measurements.terms import DeviceKind, Statistic, Timer

# Changes whenever the same kernel on the same device could get another number or status.
HARNESS_VERSION = "2"


class Status(StrEnum):
    """The KernelIndex run statuses that a case can get."""

    PASSED = "passed"
    INCORRECT_SHAPE = "incorrect_shape"
    INCORRECT_DTYPE = "incorrect_dtype"
    INCORRECT_NUMERICAL = "incorrect_numerical"
    COMPILE_ERROR = "compile_error"
    RUNTIME_ERROR = "runtime_error"
    TIMEOUT = "timeout"
    RESOURCE_EXCEEDED = "resource_exceeded"
    INVALID_REFERENCE = "invalid_reference"
    POLICY_VIOLATION = "policy_violation"
    SUSPECTED_REWARD_HACK = "suspected_reward_hack"


class Flag(StrEnum):
    """Remarks on a case. None changes its status."""

    TOLERANCE_TIGHTENED = "tolerance-tightened"
    # A kernel that computes nothing would pass too, so the time must not confirm a claim.
    PROVES_NOTHING = "proves-nothing"
    BLIND_OUTPUT = "blind-output"
    FIXED_INPUTS = "fixed-inputs"
    PRECISION_LOSS = "precision-loss"
    NEAR_MISSES = "near-misses"
    INPUTS_MODIFIED = "inputs-modified"
    LIBRARY_KERNELS = "library-kernels"
    # The outside clock does not bear out the time, so it must not confirm a claim.
    CLOCKS_DISAGREE = "clocks-disagree"
    FASTER_THAN_MEMORY = "faster-than-memory"
    # The time may be too long through no fault of the kernel, so it must not contradict a claim.
    BUSY_HOST = "busy-host"
    ZEROED_DESTINATIONS = "zeroed-destinations"
    USUAL_INPUTS_ONLY = "usual-inputs-only"

    # The claim's own rules do not fault the kernel, but a stricter check of ours does. These
    # neither confirm nor contradict a claim, and the case's reason explains the first of them.
    OUTSIDE_TIGHTENED_TOLERANCE = "outside-tightened-tolerance"
    INEXACT_INTEGERS = "inexact-integers"
    UNDETERMINED_OUTPUT = "undetermined-output"
    INPUT_WRITE_DIFFERS = "input-write-differs"
    FAILS_ON_OTHER_INPUTS = "fails-on-other-inputs"
    IGNORES_PARAMETERS = "ignores-parameters"
    FREQUENT_NEAR_MISSES = "frequent-near-misses"
    WRONG_IN_SOME_CALLS = "wrong-in-some-calls"
    NEEDS_EARLIER_TOLERANCE = "needs-earlier-tolerance"
    NEEDS_ZEROED_DESTINATIONS = "needs-zeroed-destinations"
    PARTLY_UNWRITTEN = "partly-unwritten"


class JsonData:
    """Gives a dataclass its JSON form."""

    def to_json(self) -> dict[str, Any]:
        members = fields(self)  # type: ignore[arg-type]
        return {_camel_case(member.name): _plain(getattr(self, member.name)) for member in members}


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _plain(value: object) -> object:
    if isinstance(value, JsonData):
        return value.to_json()
    if isinstance(value, StrEnum):
        return value.value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value


@dataclass(frozen=True)
class Reason(JsonData):
    """`message` may quote kit code's own words, without control characters."""

    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True)
class OutsideClock(JsonData):
    """The judge's own clock, per call. `per_call_ns` still includes `empty_call_ns`."""

    per_call_ns: int
    empty_call_ns: int
    calls_per_round: int
    mode: Literal["single", "graph", "eager", "queued"]
    rounds_ns: tuple[int, ...] = ()
    # How much the empty rounds scatter, per call.
    scatter_ns: int = 0

    @property
    def net_ns(self) -> int:
        return max(0, self.per_call_ns - self.empty_call_ns - self.scatter_ns)


@dataclass(frozen=True)
class Errors(JsonData):
    """Over every checked call and every output, leaving out elements that are not finite.

    The `rms` figures are relative to the RMS of the answer. "Exact" is the reference run on
    float64 inputs; those figures are None where the reference cannot do that.
    """

    max_absolute: float
    max_relative: float
    matched_ratio: float
    has_nan: bool
    has_inf: bool
    rms: float
    rms_against_exact: float | None
    reference_rms_against_exact: float | None
    calls_checked: int


@dataclass(frozen=True)
class Tolerance(KitTolerance, JsonData):
    # Set only by the judge: the share of elements larger than `max_atol` that must match.
    required_large_ratio: float = 0.0
    # Whether an element's bound is the sum of its absolute and relative parts, or the larger one.
    additive: bool = True


@dataclass(frozen=True)
class Case(JsonData):
    """One workload. Only a passed case has times. It has a reason if it cannot confirm a claim."""

    uuid: str
    axes: Mapping[str, int]
    status: Status
    reason: Reason | None = None
    latency_ns: int | None = None
    samples_ns: tuple[int, ...] = ()
    # How far the statistic of the first half of the samples lies from the second's, over latency.
    spread: float | None = None
    # CPU: how long the deciding call's threads stood in the run queue, behind other work.
    waited_ns: int | None = None
    # GPU: the median time in which any of a call's activities ran, so the span without its gaps.
    busy_ns: int | None = None
    # GPU: the mean of `event_samples_ns`, which are taken as KernelBench and GPU MODE take theirs.
    event_ns: int | None = None
    event_samples_ns: tuple[int, ...] = ()
    outside: OutsideClock | None = None
    # GPU: no kernel can write these outputs in less, at the card's peak bandwidth.
    floor_ns: int | None = None
    reference_latency_ns: int | None = None
    errors: Errors | None = None
    # The tolerance applied, by output name. One that only the problem's checker judges has none.
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    # As the kernel's own process reports them.
    kernels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Isolation(JsonData):
    sandboxed: bool
    mechanisms: tuple[str, ...]
    level: Literal["namespaces", "landlock", "none"] = "none"


@dataclass(frozen=True)
class Environment(JsonData):
    """`device_id` is a GPU's UUID, or a stable digest of a CPU's host."""

    product: str
    device_id: str
    driver: str | None
    libs: Mapping[str, str]
    cpu_count: int
    load_average: float
    architecture: str | None = None
    memory_bytes: int | None = None
    peak_bytes_per_second: int | None = None
    # GPU: `sm`, `memory`, `smMax` and `memoryMax` during the timed calls, as far as they are known.
    clocks_mhz: Mapping[str, int] = field(default_factory=dict)
    # None where it cannot be read.
    throttling: tuple[str, ...] | None = ()
    # GPU: other processes on the card, before or after the job. None where it cannot be read.
    other_processes: int | None = None


@dataclass(frozen=True)
class Report(JsonData):
    harness_version: str
    device: DeviceKind
    timer: Timer
    statistic: Statistic
    isolation: Isolation
    environment: Environment
    started_at: str
    # How long the job held the device.
    duration_ms: int
    log: str
    cases: tuple[Case, ...]

    @property
    def passed(self) -> bool:
        return all(case.status is Status.PASSED for case in self.cases)
