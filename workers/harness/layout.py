"""Where tensors lie in a flat block of bytes. Only such blocks cross a sandbox's wall."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

FLOAT4 = "float4_e2m1fn_x2"
ITEM_BYTES = {
    "float64": 8,
    "float32": 4,
    "float16": 2,
    "bfloat16": 2,
    "float8_e4m3fn": 1,
    "float8_e5m2": 1,
    FLOAT4: 1,
    "int64": 8,
    "int32": 4,
    "int16": 2,
    "int8": 1,
    "uint8": 1,
    "bool": 1,
}
WIDE_FLOATS = ("float64", "float32", "float16", "bfloat16")
# As torch's CUDA allocator aligns, which kernels rely on.
_ALIGNMENT = 512


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * ITEM_BYTES[self.dtype]


class Layout:
    """A block holds one or more slots, and a slot one of each tensor."""

    def __init__(self, specs: Iterable[TensorSpec]) -> None:
        self.specs = tuple(specs)
        self._offsets = []
        end = 0
        for spec in self.specs:
            self._offsets.append(end)
            end += -(-spec.nbytes // _ALIGNMENT) * _ALIGNMENT
        self.slot_bytes = max(end, _ALIGNMENT)

    def views(self, block: "torch.Tensor", slot: int = 0) -> dict[str, "torch.Tensor"]:
        import torch

        views = {}
        for spec, offset in zip(self.specs, self._offsets, strict=True):
            start = slot * self.slot_bytes + offset
            flat = block[start : start + spec.nbytes].view(getattr(torch, spec.dtype))
            views[spec.name] = flat.view(spec.shape)
        return views

    def slot(self, block: "torch.Tensor", slot: int) -> "torch.Tensor":
        return block[slot * self.slot_bytes : (slot + 1) * self.slot_bytes]

    def to_json(self) -> list[Any]:
        return [[spec.name, spec.dtype, spec.shape] for spec in self.specs]

    @classmethod
    def from_json(cls, rows: list[Any]) -> "Layout":
        return cls(TensorSpec(name, dtype, tuple(shape)) for name, dtype, shape in rows)
