"""A finished local Parquet run, opened without a JVM."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from cofollow.errors import CofollowError
from cofollow.output.publish import read_run
from cofollow.storage.local import local_path
from cofollow.units import quoted

Row = dict[str, Any]


class StoredRun:
    def __init__(self, location: str) -> None:
        folder = local_path(location)
        if folder is None:
            raise CofollowError(f"show reads local folders. Copy {location} to this machine first.")
        run = read_run(folder)
        if run is None:
            raise CofollowError(f"{location} is not a cofollow result: it has no run.json of ours.")
        self.folder: Path = folder
        self.facts = run
        self.notes: list[str] = []

    def rows(self, table: str, **wanted: list[str]) -> list[Row]:
        """The rows whose columns each hold one of the wanted values, matched by spelling."""
        if self.facts["options"]["format"] != "parquet":
            raise CofollowError(
                f"show looks up rows in Parquet only, and {self.folder} is "
                f"{self.facts['options']['format']}. Open its files directly."
            )
        try:
            files = sorted(map(str, (self.folder / table).glob("part-*")))
            dataset = pyarrow.dataset.dataset(files, format="parquet")
            keep = pc.scalar(True)
            for column, values in wanted.items():
                keep &= pc.field(column).isin(_typed(values, dataset.schema.field(column).type))
            return dataset.to_table(filter=keep).to_pylist()
        except (OSError, KeyError, pa.ArrowException) as error:
            raise CofollowError(f"{self.folder / table} is missing or damaged: {error}") from None

    def account(self, text: str) -> Row | None:
        """A qualifying account by its ID, or else by its name."""
        by_id = self.rows("accounts", account=[text])
        named = self.rows("accounts", account_name=[text]) if self.facts["options"]["names"] else []
        others = ", ".join(str(row["account"]) for row in named[:10] if row not in by_id)
        if by_id and others:
            self.notes.append(
                f"{quoted(text)} is an ID, shown here, and also the name of {others}."
            )
        if not by_id and len(named) > 1:
            raise CofollowError(f"{quoted(text)} names several accounts: {others}. Pass an ID.")
        return next(iter(by_id + named), None)

    def absence(self, text: str) -> str:
        threshold = self.facts["min_followers"]
        cause = f"it is unknown, or has fewer followers than --min-followers {threshold}"
        everyone = threshold == 1 or self.facts["command"] == "stats"
        return f"{quoted(text)} is not in this run: {'no one follows it' if everyone else cause}."


def _typed(values: list[str], kind: pa.DataType) -> pa.Array:
    """007 is not the integer 7."""
    typed = []
    for value in values:
        try:
            one = pa.array([value]).cast(kind)
        except (pa.ArrowInvalid, UnicodeError):
            continue
        if str(one[0].as_py()) == value:
            typed.append(one[0].as_py())
    return pa.array(typed, kind)
