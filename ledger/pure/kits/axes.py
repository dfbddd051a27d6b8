"""Works out a case's axes. An expression is parsed as arithmetic, and never run as code."""

import ast
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ledger.pure.kits.records import Case, Definition, invalid
from ledger.pure.manifests.pointers import shown
from ledger.pure.shapes import MAX_SAFE_INTEGER

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_MAX_EXPONENT = 64


def bound_axes(definition: Definition, case: Case, where: str) -> dict[str, int]:
    """Every axis that the case or the definition gives a value, by its lowercase name."""
    values = {name.lower(): value for name, value in case.axes.items()}
    for name in evaluation_order(definition, where):
        axis = definition.axes[name]
        if axis.type == "const" and axis.value is not None:
            values[name.lower()] = axis.value
        elif axis.type == "expr" and axis.expression and name.lower() not in values:
            try:
                result = _evaluate(_parsed(axis.expression), values)
                if result.denominator != 1:
                    raise ValueError("it is not a whole number")
            except ZeroDivisionError:
                raise invalid(where, f"the axis {shown(name)} divides by zero") from None
            except ValueError as error:
                raise invalid(where, f"the axis {shown(name)} has no value: {error}") from None
            values[name.lower()] = int(result)
    return values


def evaluation_order(definition: Definition, where: str) -> list[str]:
    """The axes' names, each after those that it uses, however the file ordered them."""
    names = {name.lower(): name for name in definition.axes}
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for name, axis in sorted(definition.axes.items()):
        nodes = ast.walk(_parsed(axis.expression or "0")) if axis.type == "expr" else ()
        used = {node.id for node in nodes if isinstance(node, ast.Name)} & names.keys()
        sorter.add(name, *(names[other] for other in sorted(used)))
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise invalid(where, f"the axis {shown(error.args[1][0])} is defined by itself") from None


@lru_cache(maxsize=1024)
def _parsed(expression: str) -> ast.expr:
    try:
        return ast.parse(expression.strip().lower(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        return ast.Constant(None)


def _evaluate(node: ast.expr, values: dict[str, int]) -> Fraction:
    match node:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            result = Fraction(number)
        case ast.Name(id=name):
            if name not in values:
                raise ValueError(f"the case does not give {shown(name)}")
            result = Fraction(values[name])
        case ast.UnaryOp(op=sign) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_evaluate(node.operand, values))
        case ast.BinOp(op=sign) if type(sign) in _OPERATORS:
            left, right = _evaluate(node.left, values), _evaluate(node.right, values)
            if isinstance(sign, ast.Pow) and (right.denominator != 1 or abs(right) > _MAX_EXPONENT):
                raise ValueError(f"an exponent must be a whole number up to {_MAX_EXPONENT}")
            result = Fraction(_OPERATORS[type(sign)](left, right))
        case _:
            raise ValueError("only axes, whole numbers, brackets and + - * / // % ** are allowed")
    if max(abs(result.numerator), result.denominator) > MAX_SAFE_INTEGER:
        raise ValueError("it is too large")
    return result
