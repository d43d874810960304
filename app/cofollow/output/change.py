"""Compare a result with the one that it is to replace."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.contents import contents, is_evaluation, main_table
from cofollow.common.errors import CofollowError, Damaged
from cofollow.common.record import Change, Row, RunRecord, TableEntry
from cofollow.common.units import plural
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.kernels.keys import find_sorted, hash64
from cofollow.options.output import OutputOptions
from cofollow.output import sqlite
from cofollow.output.records import missing_keys, read_record
from cofollow.output.run_files import RunFiles
from cofollow.output.writer import part_files
from cofollow.storage.paths import AnyPath

MOST_COMPARED_ROWS = 16_000_000  # past this, the same sample of pairs stands for both results
UNASKED_BYTES = 2 * 10**9  # the driver reads larger results only for --max-change
_SHOWN = 10
_LEAST_SHRINKING = 10  # that is refused by default


class _NotComparable(Exception):
    """The message is the reason."""


@dataclass(frozen=True)
class _Rows:
    count: int
    keys: Array  # sorted hashes of the sampled rows' IDs
    by_account: pa.Table  # `account, name, rows`. No user is ever named
    accounts: pa.Table  # `account, followers`


@dataclass(frozen=True)
class Earlier:
    record: RunRecord
    rows: _Rows | None  # if they will be compared
    scratch: str | None = None  # for the copy of a remote SQLite file

    @classmethod
    def at(
        cls, output: AnyPath, command: str, options: OutputOptions, scratch: str
    ) -> "Earlier | None":
        record, is_guarded = read_record(output), options.max_change not in (None, 1)
        if record is None:
            return None
        try:
            if missing_keys(record):
                raise _NotComparable("its run.json is damaged")
            if record["command"] != command:
                raise _NotComparable(f"it is of {record['command']}, and this run is {command}")
            is_mahout = "mahout" in (options.format, record["options"]["format"])
            if is_evaluation(record) or not _compared(record)["keys"] or is_mahout:
                raise _NotComparable("neither evaluate nor --format mahout is ever compared")
            if not (is_guarded or _is_small(output, record)):
                return cls(record, None)
            return cls(record, _read(RunFiles(output, record, scratch), record), scratch)
        except _NotComparable as reason:
            if not is_guarded:
                return None if missing_keys(record) else cls(record, None)
            raise CofollowError(
                f"--max-change cannot compare with the result in OUTPUT: {reason}. It stays. "
                "To replace it, run once without --max-change.",
                "too_different",
            ) from None

    def compared(self, folder: AnyPath, record: RunRecord, most: float | None) -> RunRecord:
        """What to add to the new result's record, unless it is refused."""
        if most != 1:
            ResultSize.of(record).check_replaces(ResultSize.of(self.record), "OUTPUT")
        if self.rows is None or (most in (None, 1) and not _is_small(folder, record)):
            return RunRecord()
        before, now = (
            self.rows,
            _read(RunFiles(folder, record, self.scratch), self.record, self.rows.keys),
        )
        found = find_sorted(now.keys, NOTHING, before.keys, NOTHING) >= 0
        came, went = _movers(before, now)
        if record["removed"].get("excluded_users"):  # what went may be theirs alone
            went = []
        kept = float(found.mean()) if len(found) else 1.0
        if most is not None and round(1 - kept, 12) > most:
            raise CofollowError(
                f"{1 - kept:.1%} of the earlier result's {before.count:,} rows would go, and "
                f"--max-change allows {most:.1%}. OUTPUT is as it was. If the input is right, run "
                "once without --max-change.",
                "too_different",
            )
        sizes = Change(users_before=self.record["users"], rows_before=before.count)
        sizes["written_before"] = self.record.get("written")
        return RunRecord(change=sizes | Change(kept=kept, came=came, went=went))


class ResultSize(NamedTuple):
    """What the guard of every --overwrite looks at. A table keeps it in its properties."""

    command: str
    users: int  # that the result is from
    is_empty: bool

    @classmethod
    def of(cls, record: RunRecord) -> "ResultSize":
        rows = record.get("links", record["rows"] - record.get("fillers", 0))
        return cls(record["command"], record.get("input_users", record["users"]), not rows)

    def check_replaces(self, earlier: "ResultSize | None", place: str) -> None:
        """An export that came late or was cut short must not undo a good night."""
        if earlier is None or earlier.command != self.command or earlier.is_empty:
            return
        if self.is_empty:
            cause = "The new result is empty"
        elif self.users * _LEAST_SHRINKING < earlier.users:
            cause = (
                f"The new result is from {plural(self.users, 'user')}, against {earlier.users:,}"
            )
        else:
            return
        raise CofollowError(
            f"{cause}, so {place} is as it was. If the input is right, pass --max-change 1.",
            "too_different",
        )


def _compared(record: RunRecord) -> TableEntry:
    """Groups are numbered anew in each run, but their links stay."""
    return next((one for one in contents(record) if one["row"] == "link"), main_table(record))


def _is_small(folder: AnyPath, record: RunRecord) -> bool:
    if record["options"]["format"] == "sqlite":
        return record["checksums"][sqlite.FILE_NAME][0] <= UNASKED_BYTES
    return sum(part_files(folder / _compared(record)["name"]).values()) <= UNASKED_BYTES


def _read(files: RunFiles, earlier: RunRecord, among: Array | None = None) -> _Rows:
    """A result that has grown much keeps only the keys that are `among` the earlier one's."""
    own, other = _compared(files.record), _compared(earlier)
    name, columns, expected = own["name"], own["keys"], own["rows"]
    share = MOST_COMPARED_ROWS / (other["rows"] or 1)
    is_mutual = own["row"] in ("pair", "link") and other["direction"] == "none"
    keys: list[Array] = [NOTHING]
    tallies = [_tally(pa.table({"id": pa.array([], ids.TEXT)}), "id")]
    try:
        for table in files.tables(name, ["segment", *_with_names(columns)]):
            sides = [hash64(ids.unsorted(_as_ids(table[one])).keys) for one in columns]
            hashes = hash64(sides[0] + (sides[-1] if is_mutual else hash64(sides[-1])))
            if "segment" in table.column_names:
                hashes = hash64(hashes ^ hash64(ids.unsorted(_as_ids(table["segment"])).keys))
            hashes = hashes if share >= 1 else hashes[hashes < int(share * 2**63)]
            if among is not None and (expected or 0) * min(share, 1) > 2 * MOST_COMPARED_ROWS:
                hashes.sort()
                hashes = hashes[find_sorted(among, NOTHING, hashes, NOTHING) >= 0]
            keys.append(hashes)
            counted = columns if is_mutual else columns[-1:]
            tallies += [_tally(table, one) for one in counted if one not in ("user", "accounts")]
        accounts = pa.concat_tables(files.tables("accounts", ["account", "followers"]))
    except Damaged as error:
        raise _NotComparable(str(error).removesuffix(f". {error.cure}")) from None
    return _Rows(expected or 0, np.sort(np.concatenate(keys)), pa.concat_tables(tallies), accounts)


def _with_names(keys: list[str]) -> list[str]:
    """A table's IDs, with the names of those that are accounts."""
    return [*keys, *(f"{one}_name" for one in keys[-1 - (keys[0] == "account_a") :])]


def _as_ids(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_list(column.type):
        import pyarrow.compute as pc

        column = pc.binary_join(column.cast(pa.list_(pa.string())), "\0")
    kind = ids.INTEGER if pa.types.is_signed_integer(column.type) else ids.TEXT
    return column.cast(kind).combine_chunks() if len(column) else pa.array([], kind)


def _tally(table: pa.Table, column: str) -> pa.Table:
    import pyarrow.compute as pc

    found = pc.value_counts(table[column])
    accounts, names = found.field("values"), pa.nulls(len(found))
    if f"{column}_name" in table.column_names:
        names = table[f"{column}_name"].take(pc.index_in(accounts, table[column]))
    columns = [accounts.cast(ids.TEXT), names.cast(ids.TEXT), found.field("counts")]
    return pa.table(columns, ["account", "name", "rows"])


def _movers(before: _Rows, now: _Rows) -> list[list[Row]]:
    """One huge basket can put an account into every list, so its followers limit its gain."""
    both = pa.concat_tables([now.by_account, before.by_account]).combine_chunks()
    distinct, at = IdSet.of(_as_ids(both["account"]), keep_text=False)
    firsts, rows = np.unique(at, return_index=True)[1], both["rows"].to_numpy()
    is_now = np.arange(len(both)) < len(now.by_account)
    new, old = (np.bincount(at, rows * own).astype(np.int64) for own in (is_now, ~is_now))

    def leading(gains: Array, accounts: pa.Table) -> Iterator[Row]:
        followers = np.zeros(len(distinct) + 1, np.int64)
        places = distinct.locate(_as_ids(accounts["account"]))  # with segments, each has several
        np.add.at(followers, places, accounts["followers"].to_numpy())
        for one in np.lexsort((-gains, -np.minimum(gains, followers[:-1])))[:_SHOWN]:
            if gains[one] > 0:
                [row] = both.slice(firsts[one], 1).to_pylist()
                named = {"account": row["account"], "account_name": row["name"]}
                counts = {"followers": followers[one], "before": old[one], "now": new[one]}
                yield named | {key: int(count) for key, count in counts.items()}

    return [list(leading(new - old, now.accounts)), list(leading(old - new, before.accounts))]
