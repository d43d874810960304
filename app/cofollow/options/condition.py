"""The text of --where: which columns it names, and what each is compared with.

Spark alone parses and evaluates the condition. This only finds its plain comparisons, so that each
can read its column as the kind of value that stands on the other side.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_NAME = r"(?:`(?:[^`]|``)*`|\w+)"
_STRING = r"""(?:[rR]?'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*")"""
# Each token has a letter, so that a regular expression can match a run of tokens.
_TOKEN = re.compile(
    rf"""(?isx) \s+ | --[^\n]* | /\*.*?\*/
    | (?P<t>(?:date|timestamp(?:_[nl]tz)?)\s*{_STRING})
    | (?P<s>{_STRING})
    | (?P<n>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?:bd|[lsydf])?(?![\w.]))
    | (?P<c>{_NAME}(?:\.{_NAME})*)
    | (?P<e><=>|<>|!=|==?) | (?P<o><=?|>=?) | (?P<other>->|.)"""
)
_WORDS = {"and": "&", "or": "|", "not": "!", "in": "i", "between": "w", "is": "z", "null": "0"}
_WORDS |= {"true": "b", "false": "b", "select": "q", "case": "(", "end": ")"}
_WORDS |= dict.fromkeys(("like", "ilike", "rlike", "regexp"), "l")
_WORDS |= dict.fromkeys(("when", "then", "else"), ",")
_VALUE = "(?:-?n|[stb0])"
_TEST = rf"(?:[eo]{_VALUE}|!?i\({_VALUE}(?:,{_VALUE})*\)|!?w{_VALUE}&{_VALUE}|z!?[0b])"
_COMPARISON = re.compile(rf"(?<![^(&|!,])(?:(?:c{_TEST}|{_VALUE}[eo]c)(?![^)&|,])|c!?l)")


DEEPEST = 100  # brackets and NOTs around one comparison. Spark's parser recurses on them


class Token(NamedTuple):
    letter: str
    text: str
    start: int

    def names(self) -> list[str]:
        """The parts of a dotted name."""
        parts = re.findall(_NAME, self.text)
        return [one[1:-1].replace("``", "`") if one[0] == "`" else one for one in parts]

    def content(self) -> str:
        """Without any quotes, and the word before them."""
        return re.sub(r"""(?s)^\w*\s*['"](.*).$""", r"\1", self.text)


class Use(NamedTuple):
    """One place where the condition names a column."""

    column: str
    token: Token
    operator: str  # e: equality, o: order, l: LIKE, z: IS, f: in a function, ?: anything else
    values: list[Token]  # on the other side


@dataclass(frozen=True)
class Condition:
    text: str
    tokens: tuple[Token, ...]

    @staticmethod
    @lru_cache(16)
    def of(text: str) -> "Condition":
        return Condition(text, tuple(_tokens(text)))

    @staticmethod
    def checked(text: str) -> None:
        condition = Condition.of(text)
        if condition.depth() > DEEPEST:
            raise ValueError(f"nests deeper than the limit of {DEEPEST}. Write a list with IN.")
        for found in re.finditer(rf"(?<![^(&|!,])s(?:{_TEST}(?![^)&|,])|!?l)", condition.letters()):
            if (token := condition.tokens[found.start()]).text[0] == '"':
                raise ValueError(
                    f"has {token.text} in double quotes, which is text in Spark SQL and names no "
                    f"column. Write it in backticks: `{token.content()}`."
                )

    def letters(self) -> str:
        return "".join(token.letter for token in self.tokens)

    def depth(self) -> int:
        levels, deepest = [0], 0  # the NOTs that are open, within each bracket
        for letter in self.letters():
            if letter == "(":
                levels.append(0)
            elif letter == ")" and levels[1:]:
                levels.pop()
            elif letter in "!&|":
                levels[-1] = (levels[-1] + 1) * (letter == "!")
            deepest = max(deepest, len(levels) - 1 + sum(levels))
        return deepest

    def names(self) -> set[str]:
        """All that could be columns, in lower case."""
        return {".".join(one.names()).lower() for one in self.tokens if one.letter == "c"}

    def columns(self, known: Sequence[str]) -> list[str]:
        """Those of these columns that it may name, in any letter case."""
        by_name = {name.lower(): name for name in known}
        dotted = [token.names() for token in self.tokens if token.letter == "c"]
        ways = [(".".join(one), one[0], one[-1]) for one in dotted]
        found = ([by_name[way.lower()] for way in own if way.lower() in by_name] for own in ways)
        return list(dict.fromkeys(own[0] for own in found if own))

    def conjuncts(self) -> list["Condition"]:
        """The parts that AND joins."""
        cuts, depth, in_between = [], 0, False
        for token in self.tokens:
            depth += (token.letter == "(") - (token.letter == ")")
            if depth == 0 and token.letter == "|":
                return [self]
            if depth == 0 and token.letter in "&w":
                cuts += [token] * (token.letter == "&" and not in_between)
                in_between = token.letter == "w"
        if not cuts:
            return self._unwrapped() or [self]
        starts = [0, *(cut.start + len(cut.text) for cut in cuts)]
        spans = zip(starts, [*(cut.start for cut in cuts), len(self.text)], strict=True)
        return [one for a, b in spans for one in Condition.of(self.text[a:b]).conjuncts()]

    def comparisons(self) -> Iterator[re.Match[str]]:
        """The runs of tokens in which a column is compared with plain values."""
        return _COMPARISON.finditer(self.letters())

    def uses(self, columns: Sequence[str]) -> list[Use]:
        """Outside subqueries, whose names may be another table's."""
        known = {name.lower(): name for name in columns}
        letters, compared, uses = self.letters(), {}, []
        for found in self.comparisons():
            operator = re.sub("[^eoiwlz]", "", found[0]).replace("i", "e").replace("w", "o")
            values = [one for one in self.tokens[slice(*found.span())] if one.letter in "nstb"]
            compared[letters.index("c", found.start())] = operator, values
        enclosing: list[str] = []
        for at, token in enumerate(self.tokens):
            if token.letter == "(":
                enclosing.append(letters[max(at - 1, 0) : at + 2])
            elif token.letter == ")":
                del enclosing[-1:]
            elif token.letter == "c" and not any(one.endswith("q") for one in enclosing):
                other = "f" if any(one[0] == "f" for one in enclosing) else "?"
                if name := known.get(".".join(token.names()).lower()):
                    uses.append(Use(name, token, *compared.get(at, (other, []))))
                elif name := known.get(token.names()[0].lower()):  # such as a map, with its key
                    uses.append(
                        Use(name, token._replace(text=re.findall(_NAME, token.text)[0]), "f", [])
                    )
        return uses

    def replaced(self, texts: Mapping[Token, str]) -> str:
        parts, done = [], 0
        for token in sorted(texts, key=lambda token: token.start):
            parts += [self.text[done : token.start], texts[token]]
            done = token.start + len(token.text)
        return "".join([*parts, self.text[done:]])

    def may_drop_nulls_unawares(self) -> bool:
        """As `status <> 'voided'` does."""
        is_negative = any(one.letter == "!" or one.text in ("<>", "!=") for one in self.tokens)
        return is_negative and "z" not in self.letters()

    def has_subquery(self) -> bool:
        return "q" in self.letters()

    def table_names(self) -> list[str]:
        """Those that its subqueries may read."""
        return [
            name.text
            for before, name in pairwise(self.tokens if self.has_subquery() else ())
            if name.letter == "c" and before.text.lower() in ("from", "join", ",")
        ]

    def _unwrapped(self) -> list["Condition"]:
        """The parts within brackets that enclose the whole."""
        depth = 0
        for token in self.tokens[:-1]:
            depth += (token.letter == "(") - (token.letter == ")")
            if depth < 1:
                return []
        if len(self.tokens) < 3 or self.tokens[0].text + self.tokens[-1].text != "()":
            return []
        inner = Condition.of(self.text[self.tokens[0].start + 1 : self.tokens[-1].start])
        return [] if inner.tokens[0].letter == "q" else inner.conjuncts()


def all_of(parts: Sequence[Condition]) -> str | None:
    # A part may end in a comment.
    return " AND ".join(f"({part.text}\n)" for part in parts) or None


def backticked(name: str, always: bool = False) -> str:
    if not always and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _WORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def sql_text(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def _tokens(text: str) -> Iterator[Token]:
    for found in _TOKEN.finditer(text):
        letter = found.lastgroup
        if letter == "c":
            is_call = re.compile(r"\s*\(").match(text, found.end())
            letter = _WORDS.get(found[0].lower(), "f" if is_call else "c")
        elif letter == "other":
            letter = found[0] if found[0] in "(),-!" and found[0] != "->" else "?"
        if letter:
            yield Token(letter, found[0], found.start())
