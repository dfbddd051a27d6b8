"""Which calls get varied inputs, and whether precision or range explains a miss in one."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from workers.harness.judge.compare import EXACT, Difference, difference, resolution
from workers.harness.judge.comparison import FEWEST_FOR_A_MEAN, Comparison
from workers.harness.judge.oracle import Oracle, Tensors
from workers.harness.judge.remote import Draw
from workers.harness.judge.variations import FAR_CHANGES, Change, Variation

# Rounding may grow on other inputs. A kernel is allowed the largest of: this share of the answer,
_SHARE_OF_ANSWER = 0.01
# this many times what rounding the inputs to bfloat16 does to the answer,
_NOISE_STEP, _NOISE_MARGIN, _MOST_NUDGES = 2**-8, 4, 8
# or, on far inputs, twice what one nudge of four times that size does,
_JUMP_DIVISOR = 2
# and this many times its own usual error, grown as the answer's size or sensitivity has.
_OWN_ERROR_MARGIN = 8
# Beyond this relative error a kernel works in low precision, whose range larger inputs may exceed.
_LOW_PRECISION, _RANGE_MARGIN = 1e-4, 4
# A mean hides most of float16's rounding, so an overflow is allowed from this error on.
_AVERAGED_LOW_PRECISION = 1e-6
# A kernel that works in a dtype errs by less than this share of that dtype's resolution.
_SHARE_OF_RESOLUTION = 0.75
# An answer from here on may come from a sum of squares that float16 cannot hold.
_OVERFLOWING_ANSWER = 255
# Saturation leaves an output no larger than the answer. A missing cap makes it this much larger.
_LARGER = 1.25


class _Miss(NamedTuple):
    variation: Variation
    output: str
    found: Difference
    noise: float
    answer_peak: float
    is_larger: bool
    # Of the varied input and the output.
    dtypes: tuple[torch.dtype, torch.dtype]


class VariedCalls:
    """Chooses each varied call, and weighs its misses once the kernel's usual error is known."""

    def __init__(self, oracle: Oracle, variations: Sequence[Variation]) -> None:
        self._oracle, self._variations = oracle, variations
        self._untried = list(variations)
        self._misses: list[_Miss] = []

    def before_a_call(self) -> Iterator[Variation]:
        """A third of all calls vary, each by its own chance, so their order tells nothing."""
        while self._variations and not secrets.randbelow(3):
            yield self._next()

    def untried(self) -> Iterator[Variation]:
        while self._untried:
            yield self._next()

    def note(self, variation: Variation, call: Comparison, missed: Sequence[str]) -> None:
        if not missed:
            return
        finite = {name: call.found[name] for name in missed if call.found[name].is_finite}
        noise = self._noise(variation, call.draw, call.want, finite) if finite else {}
        if variation.change in FAR_CHANGES and _exceeds_noise(finite, noise):
            # The reference's own rounding or overflow is no fault of the kernel.
            for name, exact in (self._oracle.exact_answer(call.draw) or {}).items():
                noise[name] = max(noise[name], difference(call.want[name], exact, EXACT).error_rms)
        varied = self._oracle.plan.inputs.spans(call.draw.block)[variation.input]
        for name in missed:
            got, want = _size(call.got[name]), _size(call.want[name])
            is_larger = any(mine > _LARGER * its for mine, its in zip(got, want, strict=True))
            facts = noise.get(name, 0.0), want.peak, is_larger, (varied.dtype, call.got[name].dtype)
            self._misses.append(_Miss(variation, name, call.found[name], *facts))

    def failure(self, usual: Mapping[str, Difference]) -> str | None:
        """What the worst miss was, if neither range nor rounding can explain it."""
        misses = [miss for miss in self._misses if not _is_out_of_range(miss, usual[miss.output])]
        if not misses:
            return None
        draw = self._oracle.set_aside(self._oracle.draw(), keep=True)
        want = self._oracle.answer(draw, keep=True)
        usual_noise = self._noise(misses[0].variation, draw, want, {})
        for miss in sorted(misses, key=lambda each: -each.found.relative_rms):
            if not miss.found.is_finite:
                return f"With {miss.variation}, {miss.output!r} held NaN or infinity."
            if not _is_rounding(miss, usual[miss.output], usual_noise[miss.output]):
                how = f"was wrong by up to {miss.found.max_absolute:.3g}"
                return f"With {miss.variation}, {miss.output!r} {how}."
        return None

    def _next(self) -> Variation:
        variation = secrets.choice(self._untried or self._variations)
        self._untried = [each for each in self._untried if each != variation]
        return variation

    def _noise(
        self, variation: Variation, draw: Draw, want: Tensors, missed: Mapping[str, Difference]
    ) -> dict[str, float]:
        """One nudge says little of few elements, or of a softmax so sharp that it only jumps."""
        totals: dict[str, Difference] = defaultdict(Difference)
        is_small = min(each.numel() for each in want.values()) < FEWEST_FOR_A_MEAN
        for _ in range(_MOST_NUDGES):
            moved = variation.answer(self._oracle, self._oracle.nudged(draw, _NOISE_STEP)) or want
            for name in want:
                totals[name].add(difference(moved[name], want[name], EXACT))
            noise = {name: total.error_rms for name, total in totals.items()}
            may_jump = variation.change in FAR_CHANGES and _exceeds_noise(missed, noise)
            if not (is_small or may_jump):
                return noise
        # Rounded logits can change a row's winner where no nudge of the inputs did.
        for _ in range(_MOST_NUDGES if may_jump else 0):
            far = self._oracle.nudged(draw, _NOISE_MARGIN * _NOISE_STEP)
            moved = variation.answer(self._oracle, far) or want
            for name in want:
                jump = difference(moved[name], want[name], EXACT).error_rms
                noise[name] = max(noise[name], jump / _JUMP_DIVISOR)
            if not _exceeds_noise(missed, noise):
                break
        return noise


def is_negligible(found: Difference, usual: Difference) -> bool:
    """A first test of a varied call's miss, which needs no further answer."""
    return found.is_finite and found.relative_rms <= max(_SHARE_OF_ANSWER, 2 * usual.relative_rms)


class _Size(NamedTuple):
    peak: float
    rms: float


def _size(tensor: torch.Tensor) -> _Size:
    zero = torch.zeros(tensor.element_size(), dtype=torch.uint8, device=tensor.device)
    found = difference(zero.view(tensor.dtype)[0].expand(tensor.shape), tensor, EXACT)
    return _Size(found.max_absolute, found.answer_rms)


def _exceeds_noise(missed: Mapping[str, Difference], noise: Mapping[str, float]) -> bool:
    return any(found.error_rms > _NOISE_MARGIN * noise[name] for name, found in missed.items())


def _is_out_of_range(miss: _Miss, usual: Difference) -> bool:
    """Whether a kernel in low precision may have overflowed or saturated."""
    change, error = miss.variation.change, usual.relative_rms
    is_low = error > _LOW_PRECISION or torch.float16 in miss.dtypes
    if not miss.found.is_finite:
        is_beyond_float16 = miss.answer_peak > torch.finfo(torch.float16).max
        is_low = is_low or error > _AVERAGED_LOW_PRECISION or is_beyond_float16
    if change not in FAR_CHANGES:
        return change is Change.SCALED_UP and is_low and not miss.found.is_finite
    # bfloat16 has float32's range, so a kernel that is as exact as that needs no allowance.
    is_coarser = error > _SHARE_OF_RESOLUTION * max(map(resolution, miss.dtypes))
    has_less_range = is_low and (is_coarser or torch.float16 in miss.dtypes)
    if miss.found.is_finite:
        return has_less_range and not miss.is_larger
    may_overflow = miss.answer_peak >= _OVERFLOWING_ANSWER
    if change is not Change.HUNDREDS:
        return has_less_range or (is_low and may_overflow)
    # These inputs fit float16, so what else overflows is an exp.
    has_8_bits = error > _SHARE_OF_RESOLUTION * resolution(torch.bfloat16)
    return has_less_range and (may_overflow or has_8_bits)


def _is_rounding(miss: _Miss, usual: Difference, usual_noise: float) -> bool:
    found = miss.found
    growth = max(
        found.answer_rms / usual.answer_rms if usual.answer_rms else 1.0,
        miss.noise / usual_noise if usual_noise else 1.0,
    )
    allowed = max(
        _SHARE_OF_ANSWER * found.answer_rms,
        _NOISE_MARGIN * miss.noise,
        _OWN_ERROR_MARGIN * usual.error_rms * growth,
    )
    may_saturate = miss.variation.change is Change.SCALED_UP and usual.relative_rms > _LOW_PRECISION
    return found.error_rms <= allowed * (_RANGE_MARGIN if may_saturate else 1)
