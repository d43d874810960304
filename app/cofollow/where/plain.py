"""Judge a condition of plain comparisons in the worker itself.

Through Spark, --where triples the time of a run on text. Anything that Spark might read in another
way raises `NotPlain`, and then Spark judges. The tests hold both to one table of conditions.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa

from cofollow.where.comparing import EXACT_DIGITS, INSTANT, Comparer
from cofollow.where.condition import Condition, Node, Use, Value

# Arrow's function for each kind of node.
_LOGIC = {"and": "and_kleene", "or": "or_kleene", "not": "invert"}
_COMPARISONS = {"eq": "equal", "neq": "not_equal", "lt": "less", "lte": "less_equal", "in": "is_in"}
_COMPARISONS |= {"gt": "greater", "gte": "greater_equal", "is": "is_null"}


class NotPlain(Exception):
    pass


class Test(NamedTuple):
    """One of Arrow's functions, of other tests or else of a column and some values."""

    function: str
    operands: Sequence[Any]
    column: str = ""

    def verdicts(
        self, columns: Mapping[str, pa.Array], as_times: Callable[[str], pa.Array]
    ) -> pa.Array:
        """`as_times` gives a column's microseconds."""
        if not self.column:
            first, *others = (one.verdicts(columns, as_times) for one in self.operands)
            joined = reduce(lambda *both: _call(self.function, *both), others, first)
            return joined if others else _call(self.function, first)
        if self.function == "is_null":
            return columns[self.column].is_null()
        try:
            column, values = _alike(
                columns[self.column], self.operands, lambda: as_times(self.column)
            )
        except (pa.ArrowException, OverflowError):
            raise NotPlain from None
        if self.function != "is_in":
            return _call(self.function, column, values[0])
        import pyarrow.compute as pc

        return pc.if_else(column.is_valid(), pc.is_in(column, values), None)


def plain_test(condition: Condition, comparer: Comparer) -> Test | None:
    def test(node: Node) -> Test:
        node = node.unnest()
        if node.key in _LOGIC:
            operands = [node.this] if node.key == "not" else node.flatten()
            return Test(_LOGIC[node.key], list(map(test, operands)))
        is_known = node.key in (*_COMPARISONS, "between") and node.this.key == "column"
        use = condition.use(node.this, list(comparer.types)) if is_known else None
        if use and node.key == "is" and node.expression.key == "null":
            return Test("is_null", (), use.column)
        # A null among the values, or anything but a literal, leaves them fewer than the operands.
        if (
            not use
            or comparer.needs_type(use)
            or len(use.values) < len([*node.iter_expressions()]) - 1
        ):
            raise NotPlain
        values = [_value(one, use, condition, comparer) for one in use.values]
        if len({type(one) for one in values}) != 1:
            raise NotPlain
        if node.key != "between":
            return Test(_COMPARISONS[node.key], values, use.column)
        low = Test("greater_equal", values[:1], use.column)
        return Test("and_kleene", [low, Test("less_equal", values[1:], use.column)])

    try:
        return test(condition.tree)
    except NotPlain:
        return None


def _call(name: str, *arguments: Any) -> Any:
    import pyarrow.compute as pc  # slow to import

    return pc.call_function(name, list(arguments))


@dataclass(frozen=True)
class _Time:
    microseconds: int


def _value(value: Value, use: Use, condition: Condition, comparer: Comparer) -> object:
    if value.kind == "boolean":
        return value.content == "true"
    if value.kind == "number" and re.fullmatch(r"-?(\d+|\d{1,8}\.\d{1,7})", value.content):
        return (float if "." in value.content else int)(value.content)
    if value.kind == "text" and "\\" not in condition[slice(*value.span)]:
        time = comparer.moment(value, use.role)
        return value.content if time is None else _Time(time)
    raise NotPlain


def _alike(
    column: pa.Array, values: Sequence[Any], as_times: Callable[[], pa.Array]
) -> tuple[pa.Array, pa.Array]:
    """The column and the values, in one type."""
    kind, first = column.type, values[0]
    is_text, is_whole = kind == pa.string(), pa.types.is_integer(kind)
    if isinstance(first, _Time) and (is_text or is_whole or kind in (INSTANT, pa.date32())):
        if (times := as_times()).null_count == column.null_count:
            return times, pa.array([one.microseconds for one in values])
    elif (type(first), kind) in ((str, pa.string()), (bool, pa.bool_())):
        return column, pa.array(values, kind)
    elif type(first) is int and (
        is_whole or (is_text and max(map(abs, values)) >= 10**EXACT_DIGITS)
    ):
        return column.cast(pa.int64()), pa.array(values, pa.int64())
    elif type(first) in (int, float) and (is_text or is_whole or kind == pa.float64()):
        column = column.cast(pa.float64())
        if (
            not _call("any", _call("is_nan", column)).as_py()
            and max(map(abs, values)) < 10**EXACT_DIGITS
        ):
            return _call("add", column, 0.0), pa.array([one + 0.0 for one in values])  # no -0
    raise NotPlain
