"""Gives other values to a module's parameters that start as all ones or all zeros."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from workers.harness.guest.watching import OperatorMode, operator_name

_FILLS = {"ones", "ones_like", "new_ones", "zeros", "zeros_like", "new_zeros", "zero"}
_FILLS |= {"full", "full_like", "new_full", "fill"}


class _VariedFills(OperatorMode):  # type: ignore[no-untyped-call]
    def __init__(self, constant: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._constant = constant
        # Its own, since the other weights must get the same random values as before.
        self._generator = torch.Generator().manual_seed(0)

    def vary(self, tensor: torch.Tensor) -> None:
        """Each tensor differently, or a norm's bias and its running mean would cancel."""
        is_data = tensor.is_floating_point() and tensor.numel() > 1
        if is_data and bool((tensor == self._constant).all()):
            offsets = torch.rand(tensor.shape, generator=self._generator, device="cpu")
            tensor.copy_(self._constant + 0.25 + offsets)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        if operator_name(operator) in _FILLS:
            self.vary(result)
        return result


def built_with_varied(build: Callable[[], Any], constant: float, *, is_kernel: bool) -> Any:
    """A kernel may fold or copy a weight as it is built, so all its fills vary as they are made."""
    fills = _VariedFills(constant)
    with fills if is_kernel else nullcontext():
        module = build()
    if isinstance(module, torch.nn.Module):
        for tensor in (*module.parameters(), *(module.buffers() if is_kernel else ())):
            fills.vary(tensor.data)
    return module
