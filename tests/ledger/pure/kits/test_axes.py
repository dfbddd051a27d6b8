import pytest

from ledger.errors import Refused
from ledger.pure.kits.axes import bound_axes
from ledger.pure.kits.records import Case, Definition, parse_record
from tests.support.inputs import definition


def value_of(expression):
    axes = {
        "a": {"type": "expr", "expression": expression},
        "Twice": {"type": "expr", "expression": "2 * Rows"},
        "Rows": {"type": "var"},
    }
    return bound_axes(parse_record(definition(axes=axes), Definition), Case({"Rows": 6}), "")["a"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [("Twice + 1", 13), ("(Rows + 3) // 4", 2), ("Rows / 4 * 2", 3), ("2 ** Rows % 5", 4)],
)
def test_arithmetic(expression, value):
    assert value_of(expression) == value


@pytest.mark.parametrize(
    "expression",
    ["print(1)", "Rows.real", "9**9**9", "(9**9)**60", "1 // 0", "Rows / 4", "other", "a", "1 +"],
)
def test_anything_else_is_refused(expression):
    with pytest.raises(Refused, match='the axis "a"'):
        value_of(expression)
