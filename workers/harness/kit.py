"""Reads a kit folder into what the judge needs, refusing what could not be run."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from workers.harness import axes as axis_arithmetic
from workers.harness.errors import MalformedKit
from workers.harness.layout import FLOAT4, ITEM_BYTES, TensorSpec
from workers.harness.report import Tolerance
from workers.harness.settings import MIB
from workers.harness.stored_tensors import StoredTensor, locate

MAX_FILE_BYTES = 16 * MIB
MAX_CASES = 1000
_REQUIRED: Any = object()
_LANGUAGE_ALIASES = {"python": "pytorch", "cuda": "cuda_cpp"}
_DEFAULT_FLAGS = {"cflags": [], "cuda_cflags": ["-O3", "--use_fast_math"], "ld_flags": []}

Scalar = bool | int | float
T = TypeVar("T")


@dataclass(frozen=True)
class Solution:
    name: str
    languages: tuple[str, ...]
    dependencies: tuple[str, ...]
    sources: Mapping[str, str]
    entry_file: str
    entry_function: str
    destination_passing: bool
    binding: str
    flags: Mapping[str, list[str]]

    @property
    def compiled(self) -> bool:
        return not self.entry_file.endswith(".py")


@dataclass(frozen=True)
class Workload:
    """A case with its axes resolved. Each argument is in `tensors`, `scalars` or only `custom`."""

    uuid: str
    line: Mapping[str, Any]
    axes: Mapping[str, int]
    arguments: tuple[str, ...]
    tensors: tuple[TensorSpec, ...]
    scalars: Mapping[str, Scalar]
    stored: Mapping[str, StoredTensor]
    custom: tuple[str, ...]
    outputs: tuple[TensorSpec, ...]
    tolerance: Tolerance


@dataclass(frozen=True)
class Kit:
    name: str
    reference: str
    custom_inputs_function: str | None
    descriptions: Mapping[str, str]
    solution: Solution
    workloads: tuple[Workload, ...]


class _Object:
    """A JSON object that says where it is when a member is wrong."""

    def __init__(self, value: object, where: str) -> None:
        if not isinstance(value, dict):
            raise MalformedKit(f"{where}: expected a JSON object.")
        self.members: dict[str, Any] = value
        self.where = where

    def refuse(self, detail: str) -> MalformedKit:
        return MalformedKit(f"{self.where}: {detail}.")

    def get(self, name: str, kind: type[T], default: Any = _REQUIRED) -> T:
        value = self.members.get(name)
        if value is None and default is _REQUIRED:
            raise self.refuse(f"{name!r} is missing")
        if value is not None and type(value) is not kind:
            raise self.refuse(f"{name!r} must be of type {kind.__name__}")
        found: T = default if value is None else value
        return found

    def child(self, name: str, default: Any = _REQUIRED) -> "_Object":
        return _Object(self.get(name, dict, default), f"{self.where}, {name!r}")

    def texts(self, name: str, default: list[str]) -> list[str]:
        items = self.get(name, list, default)
        if not all(isinstance(item, str) for item in items):
            raise self.refuse(f"{name!r} must be a list of strings")
        return items

    def amount(self, name: str, default: T) -> float | T:
        value = self.members.get(name)
        if value is None:
            return default
        if type(value) not in (int, float) or not 0 <= value < 1e300:
            raise self.refuse(f"{name!r} must be a finite number, not negative")
        return float(value)


def load_kit(folder: Path) -> Kit:
    if not folder.is_dir():
        raise MalformedKit(f"{folder} is not a folder.")
    definition = _parse(_read(folder / "definition.json"), "definition.json")
    lines = _read(folder / "workload.jsonl").split("\n")
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not 1 <= len(numbered) <= MAX_CASES:
        raise MalformedKit(f"workload.jsonl must have from 1 to {MAX_CASES} cases.")
    workloads = tuple(
        _workload(folder, definition, _parse(line, f"workload.jsonl line {number}"))
        for number, line in numbered
    )
    if len({workload.uuid for workload in workloads}) < len(workloads):
        raise MalformedKit("workload.jsonl: two cases have the same uuid.")
    function = definition.get("custom_inputs_entrypoint", str, None)
    if not function and any(workload.custom for workload in workloads):
        raise definition.refuse("custom inputs need 'custom_inputs_entrypoint'")
    inputs = definition.child("inputs")
    return Kit(
        name=definition.get("name", str),
        reference=definition.get("reference", str),
        custom_inputs_function=function,
        descriptions={n: inputs.child(n).get("description", str, "") for n in inputs.members},
        solution=_solution(_parse(_read(_solution_file(folder)), "solution.json")),
        workloads=workloads,
    )


def _solution_file(folder: Path) -> Path:
    usual, others = folder / "solution.json", list(folder.glob("solution_*.json"))
    return others[0] if len(others) == 1 and not usual.exists() else usual


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            raise MalformedKit(f"The kit has no {path.name}.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise MalformedKit(f"{path.name} is larger than {MAX_FILE_BYTES // MIB} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise MalformedKit(f"{path.name} cannot be read: {error}.") from None


def _parse(text: str, where: str) -> _Object:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False).encode()  # Refuses lone surrogates.
    except (ValueError, RecursionError) as error:
        raise MalformedKit(f"{where} is not valid JSON: {error}.") from None
    return _Object(value, where)


def _inside_path(text: str, owner: _Object) -> PurePosixPath:
    path = PurePosixPath(text)
    if not path.parts or path.is_absolute() or ".." in path.parts or not text.isprintable():
        raise owner.refuse(f"the path {text[:200]!r} must be relative and stay inside its folder")
    if len(text.encode()) > 255:
        raise owner.refuse("a path is longer than 255 bytes")
    return path


def _solution(solution: _Object) -> Solution:
    sources: dict[str, str] = {}
    for item in solution.get("sources", list):
        source = _Object(item, "solution.json, 'sources'")
        path = str(_inside_path(source.get("path", str), source))
        if path in sources:
            raise source.refuse(f"{path!r} is given twice")
        sources[path] = source.get("content", str)
    folders = {str(parent) for path in sources for parent in PurePosixPath(path).parents}
    if both := folders & sources.keys():
        raise solution.refuse(f"{min(both)!r} is both a file and a folder")

    spec = solution.child("spec")
    file, _, function = spec.get("entry_point", str).partition("::")
    entry_file = str(PurePosixPath(file))
    if entry_file not in sources or not function.isidentifier():
        raise spec.refuse("'entry_point' must be FILE::FUNCTION, and FILE one of the sources")
    languages = spec.texts("languages", []) or [spec.get("language", str)]
    options = spec.child("compile_options", {})
    return Solution(
        name=solution.get("name", str),
        languages=tuple(_LANGUAGE_ALIASES.get(name.lower(), name.lower()) for name in languages),
        dependencies=tuple(spec.texts("dependencies", [])),
        sources=sources,
        entry_file=entry_file,
        entry_function=function,
        destination_passing=spec.get("destination_passing_style", bool, True),
        binding=spec.get("binding", str, "torch"),
        flags={name: options.texts(name, default) for name, default in _DEFAULT_FLAGS.items()},
    )


def _axes(declared: _Object, given: _Object) -> dict[str, int]:
    values: dict[str, int] = {}

    def resolve(name: str, pending: tuple[str, ...] = ()) -> int:
        if name in values:
            return values[name]
        if name in pending or len(pending) > 16:
            raise declared.refuse(f"{name!r} is defined by itself, or too deeply")
        axis = declared.child(name)
        match axis.get("type", str):
            case "const":
                value = axis.get("value", int)
            case "var":
                value = given.get(name, int)
            case "expr":
                expression = axis.get("expression", str)
                value = axis_arithmetic.evaluate(expression, lambda n: resolve(n, (*pending, name)))
            case _:
                raise axis.refuse("'type' must be const, var or expr")
        if not 0 <= value <= axis_arithmetic.LARGEST:
            raise given.refuse(f"{name!r} is not a size")
        values[name] = value
        return value

    try:
        return {name: resolve(name) for name in declared.members}
    except RecursionError:
        raise declared.refuse("the expressions nest too deeply") from None


def _tensor(name: str, tensor: _Object, axes: Mapping[str, int]) -> TensorSpec:
    def axis(axis_name: str) -> int:
        if axis_name not in axes:
            raise tensor.refuse(f"{axis_name!r} is not an axis")
        return axes[axis_name]

    dtype = tensor.get("dtype", str)
    dtype = FLOAT4 if dtype == "float4_e2m1" else dtype
    if dtype not in ITEM_BYTES:
        raise tensor.refuse(f"the dtype {dtype[:40]!r} is unknown")
    sizes = [str(size) for size in tensor.get("shape", list, [])]
    if len(sizes) > 32:
        raise tensor.refuse("'shape' has more than 32 dimensions")
    shape = (axes[s] if s in axes else axis_arithmetic.evaluate(s, axis) for s in sizes)
    return TensorSpec(name, dtype, tuple(shape))


def _packed(spec: TensorSpec, source: _Object) -> TensorSpec:
    """Random 4-bit values come two to a byte along the last axis."""
    if spec.dtype != FLOAT4:
        return spec
    if not spec.shape or spec.shape[-1] % 2:
        raise source.refuse("a random float4 input needs an even last dimension")
    return TensorSpec(spec.name, spec.dtype, (*spec.shape[:-1], spec.shape[-1] // 2))


def _workload(folder: Path, definition: _Object, line: _Object) -> Workload:
    if "workload" in line.members:  # FlashInfer wraps a case in an empty trace.
        line = line.child("workload")
    axes = _axes(definition.child("axes", {}), line.child("axes", {}))
    declared, given = definition.child("inputs"), line.child("inputs", {})
    if unknown := given.members.keys() - declared.members.keys():
        raise given.refuse(f"{min(unknown)!r} is not an input of the definition")

    tensors, scalars, stored, custom = [], {}, {}, []
    for name in declared.members:
        spec = _tensor(name, declared.child(name), axes)
        source = given.child(name, {"type": "random"})
        match source.get("type", str):
            case "random":
                tensors.append(_packed(spec, source))
            case "scalar":
                scalars[name] = source.members.get("value")
                if not is_scalar(scalars[name]):
                    raise source.refuse("'value' must be a finite number or a boolean")
            case "safetensors":
                path = _inside_path(source.get("path", str), source)
                stored[name] = locate(folder, path, source.get("tensor_key", str), spec)
                tensors.append(spec)
            case "custom":
                custom.append(name)
                if declared.child(name).members.get("shape") is not None:
                    tensors.append(spec)
            case _:
                raise source.refuse("'type' must be random, scalar, safetensors or custom")

    outputs = definition.child("outputs")
    if not outputs.members:
        raise outputs.refuse("there must be at least one")
    return Workload(
        uuid=line.get("uuid", str),
        line=line.members,
        axes=axes,
        arguments=tuple(declared.members),
        tensors=tuple(tensors),
        scalars=scalars,  # type: ignore[arg-type]
        stored=stored,
        custom=tuple(custom),
        outputs=tuple(_tensor(name, outputs.child(name), axes) for name in outputs.members),
        tolerance=_tolerance(line.child("tolerance", {})),
    )


def is_scalar(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _tolerance(given: _Object) -> Tolerance:
    usual = Tolerance()
    ratio = given.amount("required_matched_ratio", usual.required_matched_ratio)
    if ratio > 1:
        raise given.refuse("'required_matched_ratio' cannot exceed 1")
    return Tolerance(
        max_atol=given.amount("max_atol", usual.max_atol),
        max_rtol=given.amount("max_rtol", usual.max_rtol),
        required_matched_ratio=ratio,
        max_error_cap=given.amount("max_error_cap", None),
        allow_negative_inf=given.get("allow_negative_inf", bool, False),
    )
