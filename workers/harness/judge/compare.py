"""Compares a tensor with the answer."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from workers.harness.judge.values import FLOAT4_MAGNITUDES
from workers.harness.layout import raw
from workers.harness.report import Tolerance

EXACT = Tolerance(max_atol=0.0, max_rtol=0.0, required_matched_ratio=1.0)

# A piece that fits a CPU's cache, or that keeps a GPU's temporaries small.
_PIECE = {"cpu": 1 << 17, "cuda": 1 << 24}
_SMALLEST_DIVISOR = 1e-30
_SAME_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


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
    def is_finite(self) -> bool:
        return not (self.has_nan or self.has_inf)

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
            self.is_finite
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
    return torch.finfo(dtype).eps if dtype.is_floating_point or dtype.is_complex else 0.0


def is_integer(tensor: torch.Tensor) -> bool:
    """Booleans count too."""
    return not (tensor.is_floating_point() or tensor.is_complex())


def numbers(tensor: torch.Tensor) -> torch.Tensor:
    """Flat, and in a float type that holds the values."""
    flat = _flat(tensor)
    if _is_float4(flat.dtype):
        table = torch.tensor(FLOAT4_MAGNITUDES, device=flat.device)
        codes = flat.view(torch.uint8).long()
        return torch.cat([table, -table])[torch.stack([codes & 15, codes >> 4], 1).view(-1)]
    if flat.dtype == torch.bool:  # Read as bytes, or the poison would count as True.
        return flat.view(torch.uint8).float()
    is_wide = flat.element_size() >= (4 if is_integer(flat) else 8)
    return flat.double() if is_wide else flat.float()


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """Flat, as integers of the values' size. Equal NaNs are then equal."""
    flat = _flat(tensor)
    return flat.view(_SAME_SIZE[flat.element_size()])


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return raw(real).reshape(-1).view(real.dtype)


def pieces(*tensors: torch.Tensor) -> Iterator[list[torch.Tensor]]:
    """Matching flat parts, on a GPU if any of the tensors is. Others may have been set aside."""
    device = next((each.device for each in tensors if each.is_cuda), tensors[0].device)
    flats, piece = [_flat(each) for each in tensors], _PIECE[device.type]
    for start in range(0, flats[0].numel(), piece):
        yield [flat[start : start + piece].to(device) for flat in flats]


def same_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    return all(torch.equal(bits(a), bits(b)) for a, b in pieces(one, other))


def mean(tensor: torch.Tensor) -> float:
    """Infinities count as zeros."""
    sums = (
        numbers(piece).nan_to_num(0, 0, 0).sum(dtype=torch.float64) for (piece,) in pieces(tensor)
    )
    return float(sum(sums)) / max(1, _flat(tensor).numel())


def difference(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> Difference:
    total = Difference()
    for got_piece, want_piece in pieces(got, want):
        total.add(_piece_difference(got_piece, want_piece, tolerance))
    return total


def write_difference(
    got: torch.Tensor, want: torch.Tensor, before: torch.Tensor, tolerance: Tolerance
) -> tuple[Difference, float]:
    """Over the elements of an input that either side changed, since they may be very few.

    Also gives the norm of the reference's change.
    """
    total, change = Difference(), Difference()
    for parts in pieces(got, want, before):
        got_bits, want_bits, before_bits = map(bits, parts)
        changed = (got_bits != before_bits) | (want_bits != before_bits)
        if changed.any():
            left, wanted, was = (bits(part)[changed].view(part.dtype) for part in parts)
            total.add(_piece_difference(left, wanted, tolerance))
            change.add(_piece_difference(was, wanted, tolerance))
    return total, change.error_norm


def mismatches(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    """Flat, and true for each element that is outside the tolerance."""
    masks = []
    for got_piece, want_piece in pieces(got, want):
        error, size = _error_and_size(got_piece, want_piece)
        masks.append(~(error <= _bound(size, tolerance)))
    return torch.cat(masks) if masks else torch.zeros(0, dtype=torch.bool)


def _error_and_size(got: torch.Tensor, want: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Equal infinities have no error, and an infinite answer has no size."""
    got_numbers, want_numbers = numbers(got), numbers(want)
    error, size = (got_numbers - want_numbers).abs_(), want_numbers.abs()
    if is_integer(want) and want.element_size() == 8:  # float64 loses their low bits.
        error = error.maximum(bits(got) != bits(want))
    if not math.isfinite(error.max()):
        error.masked_fill_(got_numbers == want_numbers, 0)
        size.nan_to_num_(0, 0, 0)
    return error, size


def _bound(size: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    relative, atol = size * min(tolerance.max_rtol, 1e30), min(tolerance.max_atol, 1e38)
    return relative.add_(atol) if tolerance.additive else relative.clamp_(min=atol)


def _piece_difference(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> Difference:
    error, size = _error_and_size(got, want)
    found = Difference(count=error.numel(), max_absolute=float(error.max()))
    if not math.isfinite(found.max_absolute):
        found.has_nan, found.has_inf = bool(error.isnan().any()), bool(error.isinf().any())
        found.mismatched = int((~error.isfinite()).count_nonzero())
        found.max_absolute = float(error.nan_to_num_(0, 0, 0).max())

    mismatched = error > _bound(size, tolerance)
    found.mismatched += int(mismatched.count_nonzero())
    if tolerance.required_large_ratio:
        large = size > tolerance.max_atol
        found.large = int(large.count_nonzero())
        found.large_mismatched = int((large & mismatched).count_nonzero())
    found.error_norm, found.answer_norm = _norm(error), _norm(size)
    divisor = size.clamp_(min=min(max(tolerance.max_atol, _SMALLEST_DIVISOR), 1e30))
    found.max_relative = float(error.div_(divisor).max())
    return found


def _norm(values: torch.Tensor) -> float:
    norm = float(torch.linalg.vector_norm(values))
    if 1e-15 < norm < math.inf:
        return norm
    return float(torch.linalg.vector_norm(values.double()))
