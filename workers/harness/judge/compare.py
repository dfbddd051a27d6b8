"""Compares a tensor with the answer."""

import math
import sys
from dataclasses import dataclass

import torch

from workers.harness.judge.values import FLOAT4_MAGNITUDES
from workers.harness.report import Tolerance

# A piece that fits a CPU's cache, or that keeps a GPU's temporaries small.
_PIECE = {"cpu": 1 << 17, "cuda": 1 << 26}
_SMALLEST_DIVISOR = 1e-30


@dataclass
class Difference:
    count: int = 0
    mismatched: int = 0
    large: int = 0
    large_mismatched: int = 0
    max_absolute: float = 0.0
    max_relative: float = 0.0
    error_norm: float = 0.0
    answer_norm: float = 0.0
    has_nan: bool = False
    has_inf: bool = False

    def add(self, other: "Difference") -> None:
        self.count += other.count
        self.mismatched += other.mismatched
        self.large += other.large
        self.large_mismatched += other.large_mismatched
        self.max_absolute = finite(max(self.max_absolute, other.max_absolute))
        self.max_relative = finite(max(self.max_relative, other.max_relative))
        self.error_norm = finite(math.hypot(self.error_norm, other.error_norm))
        self.answer_norm = finite(math.hypot(self.answer_norm, other.answer_norm))
        self.has_nan |= other.has_nan
        self.has_inf |= other.has_inf

    @property
    def matched_ratio(self) -> float:
        return (self.count - self.mismatched) / self.count if self.count else 1.0

    @property
    def error_rms(self) -> float:
        return self.error_norm / math.sqrt(self.count or 1)

    @property
    def answer_rms(self) -> float:
        return self.answer_norm / math.sqrt(self.count or 1)

    @property
    def relative_rms(self) -> float:
        return finite(self.error_norm / max(self.answer_norm, _SMALLEST_DIVISOR))

    def within(self, tolerance: Tolerance) -> bool:
        return (
            not (self.has_nan or self.has_inf)
            and self.matched_ratio >= tolerance.required_matched_ratio
            and self.large - self.large_mismatched >= tolerance.required_large_ratio * self.large
            and (tolerance.max_error_cap is None or self.max_absolute <= tolerance.max_error_cap)
        )


def finite(value: float) -> float:
    return value if math.isfinite(value) else sys.float_info.max


def _is_float4(dtype: torch.dtype) -> bool:
    return str(dtype).startswith("torch.float4")


def resolution(dtype: torch.dtype) -> float:
    """The relative distance between neighbouring values. Integers are exact."""
    if _is_float4(dtype):
        return 0.5
    return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0


def numbers(tensor: torch.Tensor) -> torch.Tensor:
    """Flat, and in a float type that holds the values."""
    flat = tensor.reshape(-1)
    if _is_float4(flat.dtype):
        table = torch.tensor(FLOAT4_MAGNITUDES, device=flat.device)
        codes = flat.view(torch.uint8).long()
        return torch.cat([table, -table])[torch.stack([codes & 15, codes >> 4], 1).view(-1)]
    if flat.dtype == torch.bool:  # Read as bytes, or the poison would count as True.
        return flat.view(torch.uint8).float()
    return (
        flat.double() if flat.dtype in (torch.float64, torch.int64, torch.int32) else flat.float()
    )


def difference(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> Difference:
    if got.numel() != want.numel():
        got, want = numbers(got), numbers(want)
    total, piece = Difference(), _PIECE[want.device.type]
    got, want = got.reshape(-1), want.reshape(-1)
    for start in range(0, want.numel(), piece):
        part = slice(start, start + piece)
        total.add(_piece_difference(numbers(got[part]), numbers(want[part]), tolerance))
    return total


def _piece_difference(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> Difference:
    found = Difference(count=want.numel())
    error, size = (got - want).abs_(), want.abs()
    if not math.isfinite(error.max()):
        usable = got.isfinite() & want.isfinite()
        agreed = got.isneginf() & want.isneginf() & tolerance.allow_negative_inf
        found.has_nan = bool((got.isnan() | want.isnan()).any())
        found.has_inf = bool(((got.isinf() | want.isinf()) & ~agreed).any())
        found.mismatched = int((~usable & ~agreed).sum())
        error, size = error.where(usable, 0), size.where(usable, 0)

    mismatched = error > (size * tolerance.max_rtol).add_(tolerance.max_atol)
    found.mismatched += int(mismatched.count_nonzero())
    if tolerance.required_large_ratio:
        large = size > tolerance.max_atol
        found.large = int(large.count_nonzero())
        found.large_mismatched = int((large & mismatched).count_nonzero())
    found.max_absolute = float(error.max())
    found.error_norm, found.answer_norm = _norm(error), _norm(size)
    divisor = size.clamp_(min=min(max(tolerance.max_atol, _SMALLEST_DIVISOR), 1e30))
    found.max_relative = float(error.div_(divisor).max())
    return found


def _norm(values: torch.Tensor) -> float:
    norm = float(torch.linalg.vector_norm(values))
    if 1e-15 < norm < math.inf:
        return norm
    return float(torch.linalg.vector_norm(values.double()))
