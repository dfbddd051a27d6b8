"""A function of the kit, bound to the blocks that hold its arguments and results."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from workers.harness.forms.calling import misfit
from workers.harness.guest import watching
from workers.harness.guest.failures import Failure
from workers.harness.guest.reordering import Reordering
from workers.harness.guest.seeding import seed_all
from workers.harness.layout import RESULT, WIDE_FLOATS, Layout, raw
from workers.harness.sandbox.wire import Message


class Binding:
    """`order` is the judge's Signature. Its `role` is one of:

    kernel     results must have the declared dtypes, if the claim's harness requires that
    reference  results are cast to them
    exact      the reference on float64 copies of its inputs
    maker      the kit's maker of inputs
    checker    the kit's checker, whose inputs are a call's arguments and then its results
    empty      does nothing, to calibrate the cost of a call
    """

    def __init__(
        self, order: Message, module: Any, inputs: torch.Tensor, outputs: torch.Tensor
    ) -> None:
        self._order, self._role = order, order["role"]
        self._device = inputs.device
        self.slots = range(order["slots"])
        self._input_block, self._input_layout = inputs, Layout.from_json(order["inputs"])
        self._output_block, self._output_layout = outputs, Layout.from_json(order["outputs"])
        # The inputs that the reference writes are delivered too, as the last outputs.
        self._writes = order["writes"]
        names = [spec.name for spec in self._output_layout.specs]
        self._results = names[: len(names) - len(self._writes)]
        self._request: Message = {}
        self.reply: Message = {}
        self.renew_views()
        self._function = self._find_function(module)

    def renew_views(self) -> None:
        """A kernel may reshape its arguments in place. `data` gives each its own version count."""

        def views(layout: Layout, block: torch.Tensor) -> list[dict[str, torch.Tensor]]:
            slots = (layout.views(block, slot) for slot in self.slots)
            return [{name: view.data for name, view in slot.items()} for slot in slots]

        self._inputs = views(self._input_layout, self._input_block)
        self._outputs = views(self._output_layout, self._output_block)

    def take(self, request: Message) -> None:
        """The parts of a call's input that are not tensors."""
        self._request, self.reply = request, {}
        torch.set_grad_enabled(not self._order["disables_gradients"])

    def compute(self, slot: int) -> list[torch.Tensor]:
        """Everything that counts as the kernel's time."""
        if self._role == "maker":
            return self._make_inputs()
        scalars = self._request["scalars"][slot] if "scalars" in self._request else {}
        values = {**self._order["constants"], **self._inputs[slot], **scalars}
        arguments = [values[name] for name in self._order["arguments"]]
        if self._role == "checker":
            return self._check(arguments)
        if self._role == "exact":
            arguments = [_widened(argument) for argument in arguments]
        if self._order["destination_passing"]:
            self._run([*arguments, *(self._outputs[slot][name] for name in self._results)])
            results = []
        else:
            results = self._tensors(self._run(arguments))
        return results + [self._inputs[slot][name] for name in self._writes]

    def deliver(self, slot: int, results: list[torch.Tensor]) -> None:
        if self._role == "maker":
            outputs = self._output_layout.spans(self._output_block, slot)
        else:
            outputs = self._outputs[slot]
        for output, result in zip(reversed(outputs.values()), reversed(results), strict=False):
            if output.dtype == result.dtype:
                raw(output).copy_(raw(result.detach()))
            else:
                output.copy_(result.detach())

    def are_views(self, results: list[torch.Tensor]) -> bool:
        """Whether they took less writing than their size: broadcast, repeated or an input."""
        seen = {self._input_block.untyped_storage().data_ptr()}
        for result in results[: len(results) - len(self._writes)]:
            storage = result.untyped_storage()
            if storage.data_ptr() in seen or storage.nbytes() < result.nbytes:
                return True
            seen.add(storage.data_ptr())
        return False

    def run_all(self) -> None:
        for slot in self.slots:
            self.deliver(slot, self.compute(slot))

    def _find_function(self, module: Any) -> Callable[..., Any]:
        order = self._order
        if self._role == "empty":
            outputs = [self._outputs[0][name] for name in self._results]
            blank = [torch.zeros_like(raw(output)).view(output.dtype) for output in outputs]
            return lambda *_: blank
        function: Callable[..., Any]
        if self._role == "maker":
            function = input_maker(order, module, self._device)
        elif order["call"] is None:
            function = getattr(module, order["function"])
        else:
            how = {"exact": self._role == "exact", "varied_constant": order["varied_constant"]}
            case = module.bind(order["call"], order["parameter_seed"], self._device, **how)
            function = case.check if self._role == "checker" else case.run
        return function

    def _run(self, arguments: list[Any]) -> Any:
        if self._request.get("watch"):
            with watching.effects(self._inputs[0], self.reply):
                return self._function(*arguments)
        if "reorder" in self._request:
            with Reordering(self._request["reorder"], self._input_block, self.reply):
                return self._function(*arguments)
        try:
            return self._function(*arguments)
        except TypeError as error:
            if self._order["call"] is not None:
                raise
            style = self._order["destination_passing"] if self._role == "kernel" else None
            names = self._order["arguments"], self._results
            raise misfit(error, self._function, *names, destination_passing=style) from None

    def _make_inputs(self) -> list[torch.Tensor]:
        made, specs = self._function(self._request["seed"]), self._output_layout.specs
        self.reply["made"] = {
            name: made[name].item() if isinstance(made[name], torch.Tensor) else made[name]
            for name in self._order["arguments"]
            if name not in self._results
        }
        spans = []
        for spec in specs:
            tensor = self._tensor(spec.name, made[spec.name], self._outputs[0][spec.name])
            if spec.strides is None:
                tensor = raw(tensor).contiguous().view(tensor.dtype)
            elif tensor.stride() != spec.strides:
                raise Failure("shape", f"The strides of {spec.name!r} differ from call to call.")
            spans.append(tensor.as_strided((spec.span,), (1,)))
        return spans

    def _check(self, arguments: list[Any]) -> list[torch.Tensor]:
        results = [view for name, view in self._inputs[0].items() if name.startswith(RESULT)]
        try:
            self.reply["accepted"], self.reply["complaint"] = self._function(arguments, results)
        except (MemoryError, torch.OutOfMemoryError, Failure):
            raise
        except Exception as error:  # As when a result that is no index is used as one.
            self.reply |= {"accepted": False, "complaint": repr(error)[:300]}
        return []

    def _tensors(self, returned: object) -> list[torch.Tensor]:
        if isinstance(returned, Mapping):
            results = [returned[name] for name in self._results if name in returned]
        elif isinstance(returned, tuple | list):
            results = list(returned)
        else:
            results = [] if returned is None else [returned]
        if len(results) != len(self._results):
            counts = f"{len(results)} results, not {len(self._results)}"
            if returned is None and self._role == "kernel":
                counts += '. If it writes into destinations, set "destination_passing_style": true'
            raise Failure("shape", f"It returned {counts}.")
        tensors = [
            self._tensor(name, result, self._outputs[0][name])
            for name, result in zip(self._results, results, strict=True)
        ]
        if self._request.get("watch"):
            self.reply["dtypes"] = [str(tensor.dtype) for tensor in tensors]
        return tensors

    def _tensor(self, name: str, result: object, like: torch.Tensor) -> torch.Tensor:
        if isinstance(result, int | float):
            result = torch.tensor(result, dtype=like.dtype)
        if not isinstance(result, torch.Tensor):
            raise Failure("dtype", f"{name!r} is a {type(result).__name__}, not a tensor.")
        if result.shape != like.shape:
            shapes = f"{list(result.shape)}, not {list(like.shape)}"
            raise Failure("shape", f"{name!r} has the shape {shapes}.")
        if result.dtype != like.dtype and not self._may_cast(name, result, like):
            raise Failure("dtype", f"{name!r} is {result.dtype}, not {like.dtype}.")
        if type(result) is not torch.Tensor:
            # A subclass may put its work off until it is read, so read it while it is timed.
            plain = torch.empty(like.shape, dtype=result.dtype, device=like.device)
            plain.copy_(result)
            return plain
        return result if result.layout == torch.strided else result.to_dense()

    def _may_cast(self, name: str, result: torch.Tensor, like: torch.Tensor) -> bool:
        references = dict(zip(self._results, self._order["result_dtypes"], strict=False))
        if self._role != "kernel" or references.get(name) == str(result.dtype):
            return True
        if self._order["requires_dtype"]:
            return False
        # A cast to an integer type must not turn a wrong value into the right one.
        return like.is_floating_point() or bool((result.to(like.dtype) == result).all())


def input_maker(order: Message, module: Any, device: torch.device) -> Callable[[int], Any]:
    """From a seed to a case's custom inputs, by name."""
    if order["call"] is not None:
        return module.bind(order["call"], order["parameter_seed"], device).make_inputs  # type: ignore[no-any-return]

    def make(seed: int) -> Any:
        seed_all(seed)
        return getattr(module, order["function"])(dict(order["constants"]), device)

    return make


def _widened(value: object) -> object:
    if isinstance(value, torch.Tensor) and str(value.dtype).removeprefix("torch.") in WIDE_FLOATS:
        return value.double()
    return value
