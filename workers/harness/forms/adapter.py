"""A problem in Python, or a kernel for one, as functions of flat tensors and numbers."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from ledger.measurements.harness_rules import RULES
from ledger.measurements.kit_rules import KERNELBENCH
from workers.harness.forms import placement, trees
from workers.harness.forms.calling import misfit, parameter_names
from workers.harness.forms.conventions import CONVENTIONS, Function, Plain
from workers.harness.forms.modules import KitModules
from workers.harness.forms.parameters import built_with_varied
from workers.harness.forms.statements import (
    stated_cases,
    stated_keep_distribution,
    stated_tolerance,
    to_json,
)
from workers.harness.guest.failures import Failure
from workers.harness.guest.seeding import seed_all
from workers.harness.sandbox.wire import Message

_NAMES_CUDA = re.compile(r"""["']cuda\b|\.cuda\b""")
_NO_GPU = re.compile(r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|dummy base class")
_NUMBER_DTYPES = {bool: "bool", int: "int64", float: "float64"}


class Adapter:
    """`code` is a kit's `reference_code()` or `kernel_code()`."""

    def __init__(self, code: Message) -> None:
        self._code, self._is_kernel = code, code["side"] == "kernel"
        self._entry = code["problem_entry"] if self._is_kernel else code["entry_file"]
        sources = {**code.get("problem_files", {}), **code["sources"]}
        self._modules = KitModules(sources, code["entry_file"], self._entry)
        self._names_cuda = any(map(_NAMES_CUDA.search, sources.values()))
        self._problems: dict[str, Plain] = {}
        self._built: dict[bool, tuple[str, Function]] = {}
        self._kernel_module = None
        os.chdir((self._modules.root / code["entry_file"]).parent)  # For files that it opens.
        if self._is_kernel:
            with self.running(_guest_device()):
                settings, inherited = {}, {}
                if code["form"] == KERNELBENCH:  # It runs a kernel in its problem's namespace.
                    settings, inherited = code["set"], vars(self._problem(code["set"]).problem)
                self._kernel_module = self._modules.run(code["entry_file"], settings, inherited)
            getattr(self._kernel_module, code["function"])

    def bind(
        self,
        call: Message,
        parameter_seed: int,
        device: torch.device | str,
        *,
        exact: bool = False,
        varied_constant: float | None = None,
    ) -> "BoundCase":
        device = torch.device(device)
        key = json.dumps([call["set"], parameter_seed, varied_constant])
        with self.running(device):
            if self._kernel_module and self._code["form"] != KERNELBENCH:
                # Such a kernel needs nothing of its problem, which is then not even imported.
                convention = CONVENTIONS[self._code["form"]](self._kernel_module)
            else:
                convention = self._problem(call["set"])
            if self._built.get(exact, ("",))[0] != key:
                self._built.pop(exact, None)
                build = partial(self._build, convention, parameter_seed, device, exact)
                if varied_constant is None:
                    self._built[exact] = key, build()
                else:
                    varied = built_with_varied(build, varied_constant, is_kernel=self._is_kernel)
                    self._built[exact] = key, varied
        return BoundCase(self, convention, self._built[exact][1], call, device)

    def describe(self, request: Message) -> Message:
        """What the problem states or, given a case, the structure and shapes of its call."""
        device = placement.CPU if request.get("shapes_only") else _guest_device()
        with self.running(device):
            convention = self._problem(request["set"])
        if "arguments" not in request:
            problem = convention.problem
            return {"cases": to_json(stated_cases(problem)), "tolerance": stated_tolerance(problem)}
        with self.running(device, shapes_only=request["shapes_only"]):
            return self._describe_case(convention, request, device)

    @contextmanager
    def running(self, device: torch.device, *, shapes_only: bool = False) -> Iterator[None]:
        redirect = shapes_only or (self._names_cuda and device.type == "cpu")
        place = placement.without_cuda(shapes_only=shapes_only) if redirect else nullcontext()
        gradients = (
            torch.no_grad() if RULES[self._code["form"]].disables_gradients else nullcontext()
        )
        try:
            with place, gradients:
                yield
        except (AssertionError, RuntimeError) as error:
            if device.type == "cpu" and _NO_GPU.search(str(error)):
                raise Failure("no-gpu", f"The kit's code needs a GPU: {error}") from None
            raise

    def _problem(self, settings: Mapping[str, Any]) -> Plain:
        key = json.dumps(settings)
        if key not in self._problems:
            module = self._modules.run(self._entry, settings)
            self._problems[key] = CONVENTIONS[self._code["form"]](module)
        problem = self._problems[key].problem
        sys.modules[problem.__name__] = problem
        return self._problems[key]

    def _build(self, convention: Plain, seed: int, device: torch.device, exact: bool) -> Function:
        seed_all(seed)
        if self._kernel_module:
            function = convention.kernel(self._kernel_module, self._code["function"])
        else:
            function = convention.reference()
        torch.seed()
        if isinstance(function, torch.nn.Module):
            function.to(device, torch.float64 if exact else None)
        return function

    def _describe_case(self, convention: Plain, request: Message, device: torch.device) -> Message:
        reference = self._build(convention, 0, device, exact=False)
        arguments = _arguments(convention, request)
        made = convention.make_inputs(arguments, 0, device)
        names = parameter_names(getattr(reference, "forward", reference), len(made))
        inputs: trees.Leaves = {}
        call = {
            "set": request["set"],
            "arguments": request["arguments"],
            "parameters": names,
            "inputs": [trees.flatten(*pair, inputs) for pair in zip(made, names, strict=True)],
            "input_names": list(inputs),
            "differentiable": [
                n for n, leaf in inputs.items() if getattr(leaf, "requires_grad", 0)
            ],
        }
        inputs = {name: _moved(leaf, device) for name, leaf in inputs.items()}
        state = reference.state_dict().values() if isinstance(reference, torch.nn.Module) else ()
        stated = {**vars(convention.problem), **arguments}
        described = {
            "call": call,
            "inputs": {name: _specification(leaf) for name, leaf in inputs.items()},
            "parameter_bytes": sum(tensor.nbytes for tensor in state),
            "has_checker": convention.checker() is not None,
            "keep_distribution": stated_keep_distribution(convention.problem, inputs),
            "sizes": {name: size for name, size in stated.items() if type(size) is int},
        }
        outputs: trees.Leaves = {}
        try:
            result = reference(*_nested(call, list(inputs.values()), device))
        except Exception as error:
            if not request["shapes_only"]:
                raise
            return described | {"needs_data": f"{type(error).__name__}: {str(error)[:300]}"}
        call["output"] = trees.flatten(result, "output", outputs)
        call["output_names"] = list(outputs)
        call["numbers"] = [name for name, leaf in outputs.items() if not torch.is_tensor(leaf)]
        given = {id(leaf): name for name, leaf in inputs.items() if torch.is_tensor(leaf)}
        return described | {
            "outputs": {name: _specification(leaf) for name, leaf in outputs.items()},
            "aliases": {
                name: given[id(leaf)] for name, leaf in outputs.items() if id(leaf) in given
            },
        }


class BoundCase:
    """One case. Flat values are in the order in which `Adapter.describe` listed them."""

    def __init__(
        self,
        adapter: Adapter,
        convention: Plain,
        function: Function,
        call: Message,
        device: torch.device,
    ) -> None:
        self._adapter, self._convention, self._function = adapter, convention, function
        self._call, self._device = call, device

    def run(self, *inputs: object) -> list[Any]:
        with self._adapter.running(self._device):
            try:
                result = self._function(*_nested(self._call, inputs, self._device))
            except TypeError as error:
                called = getattr(self._function, "forward", self._function)
                raise misfit(error, called, self._call["parameters"]) from None
        return trees.leaves_like(self._call["output"], result)

    def make_inputs(self, seed: int) -> dict[str, Any]:
        seed_all(seed)
        leaves: trees.Leaves = {}
        with self._adapter.running(self._device):
            arguments = _arguments(self._convention, self._call)
            made = self._convention.make_inputs(arguments, seed, self._device)
        for value, name in zip(made, self._call["parameters"], strict=True):
            trees.flatten(value, name, leaves)
        if list(leaves) != self._call["input_names"]:
            raise Failure("shape", "The problem's inputs differ in structure from call to call.")
        return {name: _moved(leaf, self._device) for name, leaf in leaves.items()}

    def check(self, inputs: Sequence[object], outputs: Sequence[Any]) -> tuple[bool, str]:
        """The task's own verdict. Older tasks give only their complaints, as text or a list."""
        checker = self._convention.checker()
        assert checker
        leaves = {
            name: leaf.item() if name in self._call["numbers"] else leaf
            for name, leaf in zip(self._call["output_names"], outputs, strict=True)
        }
        result = trees.rebuild(self._call["output"], leaves, self._device)
        with self._adapter.running(self._device):
            verdict = checker(*_nested(self._call, inputs, self._device), result)
        if isinstance(verdict, tuple):
            return bool(verdict[0]), str(verdict[1])[:1000]
        if verdict is None or isinstance(verdict, str | list):
            return not verdict, str(verdict or "")[:1000]
        return bool(verdict), ""


def _nested(call: Message, inputs: Sequence[Any], device: torch.device) -> list[Any]:
    leaves = dict(zip(call["input_names"], inputs, strict=True))
    for name in call["differentiable"]:
        leaves[name] = leaves[name].detach().requires_grad_()
    return [trees.rebuild(tree, leaves, device) for tree in call["inputs"]]


def _arguments(convention: Plain, case: Message) -> Mapping[str, Any]:
    """The problem's own case where there is one, since JSON holds no tuple or dtype."""
    for own in stated_cases(convention.problem) if type(convention) is Plain else ():
        changed = {name: case["set"].get(name, value) for name, value in own.items()}
        if to_json(changed) == case["arguments"]:
            return changed
    return dict(case["arguments"])


def _guest_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_initialized() else "cpu")  # type: ignore[no-untyped-call]


def _moved(leaf: Any, device: torch.device) -> Any:
    return leaf.to(device) if torch.is_tensor(leaf) else leaf


def _specification(leaf: Any) -> Message:
    if not torch.is_tensor(leaf):
        return {"dtype": _NUMBER_DTYPES[type(leaf)], "shape": None}
    return {
        "dtype": str(leaf.dtype).removeprefix("torch."),
        "shape": list(leaf.shape),
        "strides": None if leaf.is_contiguous() else list(leaf.stride()),
    }
