"""What every kind of input comes down to: tasks that yield rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark import RDD

from cofollow.errors import CofollowError
from cofollow.io.columns import Selection
from cofollow.io.files import InputFile
from cofollow.io.read_stats import ReadStats
from cofollow.io.rows import RawRows

Parser = Callable[[Iterable[Any], ReadStats], Iterator[RawRows]]
# Given the files in which quotes span lines: an RDD, and the parser of one of its partitions.
Tasks = Callable[[set[str]], tuple[RDD[Any], Parser]]


@dataclass(frozen=True)
class Source:
    name: str
    description: str
    selection: Selection
    baskets: bool  # whether rows have no user
    tasks: Tasks
    id_types: Mapping[str, pa.DataType | None]  # by role; None leaves it to the values
    earlier: ReadStats = field(default_factory=ReadStats)  # what a pass before the tasks found


def source_of_files(name: str, files: Sequence[InputFile], count: int, tasks: Tasks) -> Source:
    """`files` are those of `count` that were inspected."""
    if not files:
        raise CofollowError(f"{name}: the input is empty: it holds no follows.", "missing_input")
    forms = list(dict.fromkeys(f"{one.kind}: {one.form.describe()}" for one in files))
    description = "; ".join(forms[:3]) + (f"; {len(forms) - 3} more" if forms[3:] else "")
    if count > 1:
        description = f"{count:,} files of {description}"
    id_types = {}
    for role in ("user", "account", "basket"):
        kinds = {getattr(one.form, "id_types", {}).get(role) for one in files}
        id_types[role] = kinds.pop() if len(kinds) == 1 else None
    form = files[0].form
    baskets = form.layout != "lists" and "user" not in form.selection.roles
    return Source(name, description, form.selection, baskets, tasks, id_types)
