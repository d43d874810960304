"""Judge a condition of plain comparisons in the worker itself.

Through Spark, --where triples the time of a run on text. Anything that Spark might read in another
way raises `NotPlain`, and then Spark judges. The tests hold both to one table of conditions.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import pyarrow as pa

from cofollow.options.condition import Condition, Token, Use
from cofollow.reading.where.comparing import Comparer

_FUNCTIONS = {"=": "equal", "==": "equal", "<>": "not_equal", "!=": "not_equal"}
_FUNCTIONS |= {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_DEEPEST = 16  # each level is a few closures, which pickle recurses into

AsTimes = Callable[[str], pa.Array]  # a column's microseconds
Test = Callable[[Mapping[str, pa.Array], AsTimes], pa.Array]


class NotPlain(Exception):
    pass


def plain_test(condition: Condition, comparer: Comparer) -> Test | None:
    if condition.depth() > _DEEPEST:
        return None
    try:
        parser = _Parser(condition, comparer)
        test = parser.any_of()
    except NotPlain:
        return None
    return test if parser.at == len(condition.tokens) else None


def _call(name: str, *arguments: Any) -> Any:
    import pyarrow.compute as pc  # slow to import

    return pc.call_function(name, list(arguments))


class _Parser:
    def __init__(self, condition: Condition, comparer: Comparer) -> None:
        self.tokens, self.letters, self.at = condition.tokens, condition.letters(), 0
        self.ends = {found.start(): found.end() for found in condition.comparisons()}
        self.uses = {use.token: use for use in condition.uses(list(comparer.types))}
        self.comparer = comparer

    def any_of(self) -> Test:
        return self._joined("|", "or_kleene", lambda: self._joined("&", "and_kleene", self._one))

    def _joined(self, letter: str, function: str, part: Callable[[], Test]) -> Test:
        tests = [part()]
        while self._takes(letter):
            tests.append(part())
        return lambda *row: reduce(lambda a, b: _call(function, a, b), (one(*row) for one in tests))

    def _one(self) -> Test:
        if self._takes("!"):
            return _negated(self._one())
        if self.letters.startswith("(", self.at) and self.tokens[self.at].text == "(":
            self.at += 1
            test = self.any_of()
            if self._takes(")"):
                return test
        elif self.at in self.ends and self.tokens[self.at] in self.uses:
            own, self.at = self.tokens[self.at : self.ends[self.at]], self.ends[self.at]
            test = _comparison(self.uses[own[0]], own, self.comparer)
            return _negated(test) if any(one.letter == "!" for one in own) else test
        raise NotPlain

    def _takes(self, letter: str) -> bool:
        is_next = self.letters.startswith(letter, self.at) and self.tokens[self.at].text != "!"
        self.at += is_next
        return is_next


def _negated(test: Test) -> Test:
    return lambda *row: _call("invert", test(*row))


def _comparison(use: Use, tokens: tuple[Token, ...], comparer: Comparer) -> Test:
    shape = "".join(one.letter for one in tokens).replace("!", "")
    if shape == "cz0":
        return lambda columns, _: columns[use.column].is_null()
    if re.search("[0lz]", shape) or comparer.needs_type(use) or tokens[1].text == "<=>":
        raise NotPlain
    signs = [before.text == "-" for before, one in pairwise(tokens) if one.letter in "nstb"]
    values = [
        _value(one, minus, use, comparer) for one, minus in zip(use.values, signs, strict=True)
    ]
    if len({type(one) for one in values}) > 1:
        raise NotPlain
    steps = {"w": ("greater_equal", "less_equal"), "i": ()}.get(shape[1])
    functions = [_FUNCTIONS[tokens[1].text]] if steps is None else steps

    def test(columns: Mapping[str, pa.Array], as_times: AsTimes) -> pa.Array:
        try:
            column, wanted = _alike(columns[use.column], values, lambda: as_times(use.column))
        except (pa.ArrowException, OverflowError):
            raise NotPlain from None
        if functions:
            found = (_call(name, column, one) for name, one in zip(functions, wanted, strict=True))
            return reduce(lambda a, b: _call("and_kleene", a, b), found)
        import pyarrow.compute as pc

        return pc.if_else(column.is_valid(), pc.is_in(column, wanted), None)

    return test


@dataclass(frozen=True)
class _Time:
    microseconds: int


def _value(token: Token, is_negative: bool, use: Use, comparer: Comparer) -> object:
    if token.letter == "b":
        return token.text.lower() == "true"
    if token.letter == "n" and re.fullmatch(r"\d+|\d{1,8}\.\d{1,7}", token.text):
        return (float if "." in token.text else int)(token.text) * (-1 if is_negative else 1)
    if token.letter == "s" and re.fullmatch(r"""['"][^'"\\]*['"]""", token.text):
        time = comparer.moment(token, use.operator)
        return token.content() if time is None else _Time(time)
    raise NotPlain


def _alike(
    column: pa.Array, values: list[Any], as_times: Callable[[], pa.Array]
) -> tuple[pa.Array, pa.Array]:
    """The column and the values, in one type."""
    kind, first = column.type, values[0]
    is_text, is_whole = kind == pa.string(), pa.types.is_integer(kind)
    if isinstance(first, _Time) and (
        is_text or is_whole or kind in (pa.timestamp("us", "UTC"), pa.date32())
    ):
        if (times := as_times()).null_count == column.null_count:
            return times, pa.array([one.microseconds for one in values])
    elif (type(first), kind) in ((str, pa.string()), (bool, pa.bool_())):
        return column, pa.array(values, kind)
    elif type(first) is int and (is_whole or (is_text and max(map(abs, values)) >= 10**15)):
        return column.cast(pa.int64()), pa.array(values, pa.int64())
    elif type(first) in (int, float) and (is_text or is_whole or kind == pa.float64()):
        column = column.cast(pa.float64())
        if not _call("any", _call("is_nan", column)).as_py() and max(map(abs, values)) < 10**15:
            return _call("add", column, 0.0), pa.array([one + 0.0 for one in values])  # no -0
    raise NotPlain
