"""The one rule by which the columns of any table get their roles.

A role goes to the column that an option names, or else to the one that its heading or its values
point to. A column gets a role for being left over only if the table has no column to spare, and
its heading says nothing against it. An index column never gets one. Whatever is still open is
asked, in one question.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches

from cofollow.common.errors import CofollowError, MissingColumn, Question, placeholder
from cofollow.common.units import listed, printable
from cofollow.reading.rows import headings

Finder = Callable[[list[int]], list[int]]  # of the free columns, those that suit a role best


class Roles:
    """The columns of one table, while they are given their roles."""

    def __init__(self, names: Sequence[str], source: str, ignored: Iterable[str | int] = ()):
        self.names, self.source = list(names), source
        self.given: dict[str, int] = {}
        self.open: dict[str, list[int]] = {}  # each role that is not settled, with its rivals
        self.left_over: set[str] = set()  # the roles that only went to what was left
        self.ignored = {self._named("ignore", one) for one in ignored}

    def free(self) -> list[int]:
        """The columns that could still get a role."""
        taken = self.ignored | set(self.given.values())
        columns = (at for at in range(len(self.names)) if at not in taken)
        return [at for at in columns if not headings.is_index(self.names, at)]

    def give_named(self, asked: Mapping[str, str | int | None]) -> None:
        """To the columns that options name."""
        for role, column in asked.items():
            if column is not None:
                self.given[role] = self._named(role, column)

    def give_found(self, finders: Mapping[str, Finder]) -> None:
        """Each role that no option gave goes to its one suitable column, or else stays open."""
        for role, find in finders.items():
            if role not in self.given:
                found = find(self.free())
                if len(found) == 1:
                    self.given[role] = found[0]
                else:
                    self.open[role] = found

    def give_left_over(self, by_position: bool = False) -> None:
        """In order. `by_position` allows columns to spare, for a table without a header."""
        free = self.free()
        fits = len(free) >= len(self.open) if by_position else len(free) == len(self.open)
        if any(self.open.values()) or not fits:
            return
        chosen = dict(zip(self.open, free, strict=False))
        if not any(headings.is_measure(self.names[at]) for at in chosen.values()):
            self.given |= chosen
            self.left_over |= chosen.keys()
            self.open = {}

    def question(self, guesses: Mapping[str, int | None], more: str = "") -> Question:
        """About every open role. `guesses` are the likeliest columns, also of other roles."""
        causes = []
        for role, rivals in self.open.items():
            noun = "ID" if role == "id" else role
            if rivals:
                causes.append(f"the {noun} could be any of {self.listed(rivals)}")
            else:
                columns = self.listed(range(len(self.names)))
                where = "them" if any("among" in one for one in causes) else columns
                causes.append(f"cannot tell the {noun} among {where}")
        flags = " and ".join(f"--{role}-column" for role in self.open)
        answers: dict[str, str | int] = {f"{role}_column": placeholder(role) for role in self.open}
        answers |= {f"{r}_column": self.spelt(at) for r, at in guesses.items() if at is not None}
        question = Question(
            f"{self.source}: {', and '.join(causes)}. Pass {flags}{more}.", **answers
        )
        if all(at is None for at in guesses.values()):
            question.brief = f"If it is a header, no heading is known. Pass {flags}."
        return question

    def listed(self, columns: Iterable[int]) -> str:
        if headings.is_headless(self.names):
            return f"the columns {', '.join(str(at + 1) for at in columns)}"
        return listed([self.names[at] for at in columns])

    def spelt(self, at: int) -> str | int:
        """As an option names a column: by its heading, or by its position if that cannot be."""
        name = self.names[at]
        is_usable = printable(name) == name and not name.lstrip("-").isdecimal()
        is_usable &= name != f"_c{at}" and bool(name) and self.names.count(name) == 1
        return name if is_usable else at + 1

    def _named(self, role: str, column: str | int) -> int:
        found = matching(self.names, column)
        if len(found) == 1:
            return found[0]
        opening = f"{self.source}: --{role}-column {column}"
        if found:
            raise CofollowError(f"{opening} is more than one of the columns {listed(self.names)}.")
        meant = get_close_matches(str(column), self.names, 1, 0.8) if role != "ignore" else []
        answers = {f"{role}_column": self.spelt(self.names.index(one)) for one in meant}
        raise MissingColumn(f"{opening} is not among the columns {listed(self.names)}.", **answers)


def matching(names: Sequence[str], column: str | int) -> list[int]:
    """The columns that an option names, by heading or by position from 1."""
    if isinstance(column, int):
        return [column - 1] if column <= len(names) else []
    exact = [at for at, name in enumerate(names) if name == column]
    wanted = headings.plain(column)
    return exact or [at for at, name in enumerate(names) if headings.plain(name) == wanted]
