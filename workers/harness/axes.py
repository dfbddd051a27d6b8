"""Arithmetic over axis names, without `eval`."""

import ast
import operator
from collections.abc import Callable

from workers.harness.errors import MalformedKit

LARGEST = (1 << 53) - 1
_LONGEST_EXPRESSION = 256
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: float(base) ** exponent,
}


def evaluate(expression: str, axis: Callable[[str], int]) -> int:
    """The value of `expression`, which must be a size. `axis` gives the value of a name."""

    def value(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                result = number
            case ast.Name(id=name):
                result = axis(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                result = -value(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                result = _OPERATORS[type(op)](value(left), value(right))
            case _:
                raise ValueError("only numbers, axes, + - * / // % ** and parentheses are allowed")
        if isinstance(result, complex) or abs(result) > LARGEST:
            raise ValueError("a value is out of range")
        return result

    try:
        if len(expression) > _LONGEST_EXPRESSION:
            raise ValueError(f"it is longer than {_LONGEST_EXPRESSION} characters")
        size = value(ast.parse(expression.strip(), mode="eval").body)
        if size < 0 or size != int(size):
            raise ValueError(f"{size} is not a size")
    except (SyntaxError, ValueError, ArithmeticError) as error:
        raise MalformedKit(f"The axis expression {expression[:80]!r} fails: {error}.") from None
    return int(size)
