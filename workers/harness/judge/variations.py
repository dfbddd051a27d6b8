"""Inputs of another sign, scale or offset than the problem's, on which a shortcut shows.

An RMSNorm that does not normalise is right on rows of standard normal values, and the identity
is a right ReLU on positive ones. One input varies in a call, so that two signs cannot cancel.
"""

import math
import re
import secrets
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

import torch

from workers.harness.judge.compare import numbers, pieces
from workers.harness.judge.failure import CaseFailed
from workers.harness.judge.oracle import Oracle, Tensors
from workers.harness.judge.plan import Plan
from workers.harness.judge.remote import Draw
from workers.harness.report import Status


class Change(StrEnum):
    NEGATED = "negated"
    SCALED_DOWN = "scaled down"
    SCALED_UP = "scaled up"
    SHIFTED = "shifted"
    SCALED_FAR_DOWN = "scaled down by 64"
    HUNDREDS = "scaled up into the hundreds"
    THOUSANDS = "scaled up into the thousands"
    NEGATED_THOUSANDS = "negated and scaled up into the thousands"


# The largest value that each aims at, and its least factor. At 160, exp overflows in float32, and
# a square still fits float16. Far beyond 4096, a mask of -10000 would stop masking.
_AIMS = {
    Change.HUNDREDS: (160, 4),
    Change.THOUSANDS: (4096, 64),
    Change.NEGATED_THOUSANDS: (4096, 64),
}
# At 1/64 an epsilon or a floor shows, and a square is still a normal float16.
_FACTORS = {Change.SCALED_DOWN: 1 / 4, Change.SCALED_FAR_DOWN: 1 / 64}
FAR_CHANGES = {*_AIMS, Change.SCALED_FAR_DOWN}
_MOST_INPUTS, _FEWEST_ELEMENTS, _SAMPLED_ELEMENTS = 4, 8, 1 << 16
_SCALED_UP_PEAK = 8
_RESTRICTED = re.compile(r"positive|non-?negative|probabilit|normali[sz]ed|sorted|must be", re.I)


class Variation(NamedTuple):
    input: str
    change: Change
    # The outputs that hold infinities on the usual inputs too.
    infinite: frozenset[str]

    def __str__(self) -> str:
        return f"{self.input!r} {self.change}"

    def draw(self, oracle: Oracle, slots: int = 1) -> Draw:
        draw = oracle.draw(slots)
        for slot in range(slots):
            self._apply(oracle.plan.inputs.spans(draw.block, slot)[self.input])
        return draw

    def answer(self, oracle: Oracle, draw: Draw) -> Tensors | None:
        """None if the reference fails on these inputs, or does not stay finite."""
        try:
            answer = oracle.answer(draw)
            oracle.require_usable(answer)
        except CaseFailed as failure:
            if failure.status is not Status.INVALID_REFERENCE:
                raise
            return None
        return answer if _infinite_outputs(answer) <= self.infinite else None

    def _apply(self, values: torch.Tensor) -> None:
        sample = values[:_SAMPLED_ELEMENTS].double()
        peak = float(sample.abs().max()) or 1.0
        if self.change in (Change.NEGATED, Change.NEGATED_THOUSANDS):
            values.neg_()
        if self.change in _FACTORS:
            values.mul_(_FACTORS[self.change])
        elif self.change is Change.SCALED_UP:
            values.mul_(min(max(_SCALED_UP_PEAK / peak, 2.0), _SCALED_UP_PEAK))
        elif self.change is Change.SHIFTED:  # Values of one sign get both, and others get a mean.
            size = float(sample.square().mean().sqrt())
            values.sub_(math.copysign(size, float(sample.mean())))
        elif self.change in _AIMS:
            (aim, least), largest = _AIMS[self.change], torch.finfo(values.dtype).max
            values.mul_(min(max(aim / peak, least), largest)).clamp_(-largest, largest)


def usable_variations(oracle: Oracle, unchanging: Collection[str]) -> list[Variation]:
    """Those that the problem allows, and on which its reference stays finite."""
    plan = oracle.plan
    sizes = {spec.name: spec.span for spec in plan.inputs.specs}
    names = [
        name
        for name in plan.free
        if name not in unchanging and sizes[name] >= _FEWEST_ELEMENTS and _may_vary(plan, name)
    ]
    if not names:
        return []
    # The first input is nearly always the activation. Of many others, each job tries a few.
    others = secrets.SystemRandom().sample(names[1:], min(len(names), _MOST_INPUTS) - 1)
    return [
        variation
        for variation in _variations_of(oracle, [names[0], *others])
        if variation.answer(oracle, oracle.set_aside(variation.draw(oracle))) is not None
    ]


def _variations_of(oracle: Oracle, names: list[str]) -> list[Variation]:
    usual = oracle.set_aside(oracle.draw())
    infinite, spans = _infinite_outputs(oracle.answer(usual)), oracle.plan.inputs.spans(usual.block)
    return [
        Variation(name, change, infinite)
        for name in names
        for change in Change
        if change is not Change.NEGATED_THOUSANDS or not spans[name].min() < 0 < spans[name].max()
    ]


def _may_vary(plan: Plan, name: str) -> bool:
    kit = plan.kit
    # A constraint on its values, as opposed to one on its shape or length.
    its_values = re.compile(rf"(?<!len\()\b{re.escape(name)}\b(?!\.(shape|size|numel|dim))")
    is_described = name in plan.workload.custom and _RESTRICTED.search(kit.descriptions[name])
    is_constrained = any(map(its_values.search, kit.constraints))
    return not (kit.keep_distribution & {name, "*"} or is_described or is_constrained)


def _infinite_outputs(answer: Tensors) -> frozenset[str]:
    return frozenset(
        name
        for name, tensor in answer.items()
        if not all(numbers(piece).isfinite().all() for (piece,) in pieces(tensor))
    )
