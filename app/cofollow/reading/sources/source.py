"""What every kind of input comes down to: tasks that yield rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from cofollow.common.errors import CofollowError
from cofollow.options.reading import ID_ROLES
from cofollow.reading.rows.columns import FILTER, ColumnRoles
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.sources.files import InputFile
from cofollow.spark.arrow_types import spark_type
from cofollow.spark.dataset import Dataset

Parser = Callable[[Iterable[Any], ReadStats], Iterator[RawRows]]


class Corrections(NamedTuple):
    """What only a first reading can show."""

    multiline: frozenset[str] = frozenset()  # the files in which quotes span lines
    month_first: bool = False
    needs_spark: bool = False  # to judge --where
    filled_down: frozenset[str] = frozenset()  # the roles that only an order's first line fills

    def reads_whole(self, path: str) -> bool:
        """Whether one task must read all of a file, as its rows depend on those above."""
        return path in self.multiline or bool(self.filled_down)

    def after(self, stats: ReadStats) -> "Corrections":
        if not stats.multiline_files <= self.multiline:  # then no other finding can be trusted
            return self._replace(multiline=self.multiline | stats.multiline_files)
        if stats.needs_spark:
            return self._replace(needs_spark=True)
        if filled := stats.first_line_roles() - self.filled_down:
            return self._replace(filled_down=self.filled_down | filled)
        return self._replace(month_first=stats.day_order.is_month_first())


Tasks = Callable[
    [Corrections], tuple[Dataset[Any], Parser]
]  # records, and the parser of one task's


@dataclass(frozen=True)
class Source:
    """An input that is ready to be read: its tasks, and which of its columns has which role."""

    name: str
    description: str
    selection: ColumnRoles
    baskets: bool  # whether rows have no user
    tasks: Tasks
    id_types: Mapping[str, pa.DataType | None]  # by role; None leaves it to the values
    tested: Mapping[str, pa.DataType | None]  # the roles that --where reads; None is untyped text
    corrections: Corrections = Corrections()
    counts_filtered: bool = True  # or else its own source applies --where
    filled_down: frozenset[str] = frozenset()  # the roles that it has filled down by itself
    unread: ReadStats = field(default_factory=ReadStats)  # what a window of time rules out


def source_of_files(name: str, files: Sequence[InputFile], count: int, tasks: Tasks) -> Source:
    """`files` are those of `count` that were inspected."""
    if not files:
        raise CofollowError(f"{name}: the input is empty: it holds no follows.", "missing_input")
    forms = list(dict.fromkeys(one.describe() for one in files))
    description = "; ".join(forms[:3]) + (f"; {len(forms) - 3} more" if forms[3:] else "")
    if count > 1:
        description = f"{count:,} {'sheets' if files[0].content else 'files'} of {description}"
    id_types = {}
    for role in ID_ROLES:
        kinds = {getattr(one.form, "id_types", {}).get(role) for one in files}
        id_types[role] = kinds.pop() if len(kinds) == 1 else None
    form = files[0].form
    baskets = form.layout != "lists" and not form.selection.has_users()
    types: dict[str, set[pa.DataType | None]] = {}
    for one in files:
        for role in (role for role in one.form.selection.roles if role.startswith(FILTER)):
            types.setdefault(role, set()).add(getattr(one.form, "tested", {}).get(role))
    tested = {role: _common(kinds - {pa.null()}) for role, kinds in types.items()}
    return Source(name, description, form.selection, baskets, tasks, id_types, tested)


def _common(kinds: set[pa.DataType | None]) -> pa.DataType | None:
    """Where files disagree, the column is read as text."""
    alike = {None if kind is None else spark_type(kind) for kind in kinds}
    return alike.pop() if len(alike) == 1 else None
