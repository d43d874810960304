"""The text of --where: which columns it names, and what each is compared with.

sqlglot's syntax tree says where things stand in the text. Spark gets that text with a few spans
replaced, and never SQL that sqlglot wrote, which can change what a literal means.
"""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

Node = Any  # sqlglot is imported at the first parse, as executors do without it
Span = tuple[int, int]
Role = Literal["equality", "order", "test", "argument", "other"]
KEPT = "kept"  # the column that says whether each row meets the condition, or is null
DEEPEST = 100  # brackets and NOTs around one comparison. Spark's parser recurses on them
_FRAMES_FOR_A_LEVEL = 40
_ROLES: dict[str, Role] = {"eq": "equality", "neq": "equality", "nullsafeeq": "equality"}
_ROLES |= {"in": "equality", "between": "order", "is": "test"}
_ROLES |= {"lt": "order", "lte": "order", "gt": "order", "gte": "order"}
_PATTERNS = ("like", "ilike", "regexplike")
_KEYWORDS = """and or not in between is null true false select from case when then else end like
    ilike rlike regexp values interval""".split()


class Value(NamedTuple):
    kind: Literal["number", "text", "time", "boolean", "null"]
    content: str  # without quotes, and with a number's sign
    span: Span = (0, 0)


class Use(NamedTuple):
    """One place where the condition names a column."""

    column: str
    span: Span
    role: Role
    values: Sequence[Value] = ()  # that a plain comparison has on its other side
    is_dotted: bool = False


class Condition(str):
    """`names` and `texts` travel with it once they are known, so that no task has to parse it."""

    @classmethod
    def checked(cls, text: str) -> "Condition":
        condition = Condition(text)
        for node in condition.nodes(*_ROLES, *_PATTERNS):
            value = condition.value(node.this)
            is_constant = not any(one.key == "column" for one in node.walk())
            if value and value.kind == "text" and text[value.span[0]] == '"' and is_constant:
                raise ValueError(
                    f'has "{value.content}" in double quotes, which is text in Spark SQL and names '
                    f"no column. Write it in backticks: `{value.content}`."
                )
        _ = condition.names, condition.texts
        return condition

    @property
    def tree(self) -> Node:
        return _parsed(str(self))[1]

    def nodes(self, *keys: str) -> list[Node]:
        return [node for node in self.tree.walk() if node.key in keys] if self else []

    @cached_property
    def names(self) -> list[list[str]]:
        """All that could be columns, in lower case and split at their dots."""
        return [[one.name.lower() for one in _path(node)[1]] for node in self.nodes("column")]

    @cached_property
    def texts(self) -> set[str]:
        return {node.name for node in self.nodes("literal") if node.is_string}

    def columns(self, known: Sequence[str]) -> list[str]:
        """Those of these columns that it may name, in any letter case."""
        by_name = {name.lower(): name for name in known}
        ways = [(".".join(one), one[0], one[-1]) for one in self.names]
        found = ([by_name[way] for way in own if way in by_name] for own in ways)
        return list(dict.fromkeys(own[0] for own in found if own))

    def conjuncts(self) -> list["Condition"]:
        """The conditions that AND joins."""
        tokens, tree = _parsed(str(self))
        if tree.key == "paren":
            return Condition(self[tokens[0].end + 1 : tokens[-1].start]).conjuncts()
        words = [one for one in tokens if one.token_type.name == "AND"]
        if tree.key != "and" or len(words) != len(self.nodes("and", "between")):
            return [self]
        # The tree has no positions for its ANDs, but they come in the order of the text's.
        sides = tree.flatten(unnest=False)
        inside = (sum(one.key in ("and", "between") for one in side.walk()) for side in sides)
        joints = [words[at - 1] for at in list(accumulate(count + 1 for count in inside))[:-1]]
        starts, stops = [0, *(one.end + 1 for one in joints)], [one.start for one in joints]
        spans = zip(starts, [*stops, len(self)], strict=True)
        return [one for a, b in spans for one in Condition(self[a:b]).conjuncts()]

    def uses(self, columns: Sequence[str]) -> list[Use]:
        """Outside subqueries, whose names may be another table's."""
        found = (self.use(node, columns) for node in self.nodes("column") if not node.parent_select)
        return [use for use in found if use]

    def use(self, column: Node, columns: Sequence[str]) -> Use | None:
        known, (node, path) = {name.lower(): name for name in columns}, _path(column)
        span = _span(path[0])[0], _span(path[-1])[1]
        if not (name := known.get(".".join(one.name for one in path).lower())):
            name = known.get(path[0].name.lower())  # such as a map, with its key
            return Use(name, _span(path[0]), "argument") if name else None
        key = node.parent and node.parent.key
        others = [one for one in node.parent.iter_expressions() if one is not node] if key else []
        values = [value for one in others if (value := self.value(one))]
        is_subject = node.arg_key == "this" or key not in ("in", "between", *_PATTERNS)
        if key in _PATTERNS and is_subject or key == "is":
            return Use(name, span, "test", (), len(path) > 1)
        if key in _ROLES and is_subject and len(values) == len(others):
            values = [one for one in values if one.kind != "null"]
            return Use(name, span, _ROLES[key], values, len(path) > 1)
        return Use(name, span, "argument" if _is_argument(node) else "other", (), len(path) > 1)

    def value(self, node: Node) -> Value | None:
        """None unless it is a literal."""
        if node.key in ("boolean", "null"):
            return Value(node.key, node.sql().lower())
        if node.key == "literal" and "start" in node.meta:
            return Value("text" if node.is_string else "number", node.name, _span(node))
        inner = self.value(node.this) if node.key in ("neg", "cast", "trycast") else None
        if inner and inner.kind == "number" and node.key == "neg":
            span = self.rindex("-", 0, inner.span[0]), inner.span[1]
            return Value("number", f"-{inner.content}", span)
        before = inner and inner.kind == "text" and self[: inner.span[0]][-40:]
        if inner and before and (word := re.search(r"(?i)(date|timestamp(_[nl]tz)?)\s*$", before)):
            return Value("time", inner.content, (inner.span[0] - len(word[0]), inner.span[1]))
        return None

    def replaced(self, texts: Mapping[Span, str]) -> str:
        pieces, done = [], 0
        for (start, stop), text in sorted(texts.items()):
            pieces += [self[done:start], text]
            done = stop
        return "".join([*pieces, self[done:]])

    def spelt(self, hides_values: bool, hides_text: bool = False) -> str:
        """Without its comments, and perhaps with a ? for each literal, or for each of text."""
        tokens = list({one.start: one for one in reversed(_parsed(str(self))[0])}.values())[::-1]
        spans = {(a.end + 1, b.start): " " for a, b in pairwise(tokens) if a.end + 1 < b.start}
        spans |= {(0, tokens[0].start): "", (tokens[-1].end + 1, len(self)): ""}
        hidden = ("STRING", "NUMBER") if hides_values else ("STRING",) * hides_text
        for one in tokens:
            if one.token_type.name.endswith(hidden):
                spans[one.start, one.end + 1] = "?"
        return self.replaced(spans)

    def may_drop_nulls_unawares(self) -> bool:
        """As `status <> 'voided'` does."""
        is_negated = any(node.args.get("negate") for node in self.nodes(*_PATTERNS))
        return bool(self.nodes("not", "neq") or is_negated) and not self.nodes("is")

    def table_names(self) -> list[str]:
        """Those that its subqueries may read."""
        return [".".join(backticked(one.name) for one in t.parts) for t in self.nodes("table")]


def all_of(conditions: Sequence[str]) -> str | None:
    # Each may end in a comment.
    return " AND ".join(f"({one}\n)" for one in conditions) or None


def backticked(name: str, always: bool = False) -> str:
    is_bare = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _KEYWORDS
    return name if is_bare and not always else "`" + name.replace("`", "``") + "`"


def sql_text(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


@lru_cache(64)
def _parsed(text: str) -> tuple[list[Any], Node]:
    """Its tokens, and its tree."""
    from sqlglot import Dialect, errors, exp

    spark, limit = Dialect.get_or_raise("spark"), sys.getrecursionlimit()
    too_deep = ValueError(f"nests deeper than the limit of {DEEPEST}. Write a list with IN.")
    sys.setrecursionlimit(limit + _FRAMES_FOR_A_LEVEL * DEEPEST)
    try:
        tokens = spark.tokenize(text)
        [tree] = spark.parser().parse_into(exp.Condition, tokens, text)
    except (errors.SqlglotError, ValueError, RecursionError) as error:
        if isinstance(error.__cause__ or error, RecursionError):
            raise too_deep from None
        tree = None
    finally:
        sys.setrecursionlimit(limit)
    if tree is None:
        raise ValueError(
            "is not a Spark SQL condition. Text goes in single quotes, and a name that has spaces "
            "or is a word of SQL, such as from, in backticks."
        )
    levels = tree.find_all(exp.Paren, exp.Not)
    if any(sum(one.key in ("paren", "not") for one in _above(node)) >= DEEPEST for node in levels):
        raise too_deep
    return tokens, tree


def _path(column: Node) -> tuple[Node, list[Node]]:
    """The whole of a dotted name, and its words. A column's own node has only the first four."""
    words = list(column.parts)
    while column.parent and column.parent.key == "dot" and column.arg_key == "this":
        column = column.parent
        words.append(column.expression)
    return column, words


def _span(node: Node) -> Span:
    return node.meta["start"], node.meta["end"] + 1


def _above(node: Node) -> Iterator[Node]:
    while node := node.parent:
        yield node


def _is_argument(node: Node) -> bool:
    """Of a function, which sqlglot also takes AND and CASE for."""
    calls = (one for one in _above(node) if one.key not in ("and", "or", "case", "if"))
    return any(hasattr(one, "sql_names") for one in calls)
