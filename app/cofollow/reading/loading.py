"""Read a source into cached shards, in which each user appears once."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING
from cofollow.common.doubts import Evidence, check_doubts
from cofollow.common.record import RunRecord
from cofollow.common.units import plural
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import IdType, Interactions
from cofollow.data.shard import Shard
from cofollow.options.base import several
from cofollow.options.reading import ReadingOptions
from cofollow.reading.passes import read_source
from cofollow.reading.rows.columns import QUANTITY
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_reader import RowReader
from cofollow.reading.sources.source import Corrections, Source
from cofollow.reading.sources.window import check_window
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime
from cofollow.where.comparing import evaluating_condition
from cofollow.where.condition import backticked


def load(runtime: Runtime, source: Source, reader: RowReader, spell_users: bool) -> Interactions:
    """Without `spell_users`, only the keys of text users are kept."""
    options, corrections = reader.options, source.corrections
    while True:
        reader = replace(reader, month_first=corrections.month_first)
        with evaluating_condition(source.name, options.where):
            read = read_source(runtime, source, reader, spell_users, corrections)
        if corrections.after(read.stats) == corrections:
            break
        read.drop()
        corrections = corrections.after(read.stats)
    stats = ReadStats.total([read.stats, source.unread])
    if not stats.failure:
        check_window(read.stats, source.unread, reader.named_actions)
    if reader.excluded is not None:  # a row that cannot be read may be one of theirs
        stats.withhold_fields()
    stats.check(source.name, options.skip_bad_rows, bool(options.where) or options.has_window())
    runtime.grow_for(sum(one.peak_bytes for one in read.summaries))
    if not options.time_format:
        stats.refuse_day_numbers(source.name)
    shards, count = read.shards()
    check_doubts(_evidence(stats, source, shards), several(options.accept))
    if reader.excluded is not None:
        reader.excluded.value.refuse_misread(stats)
        stats.removed["excluded_users"] = len(reader.excluded.value.listed)
        stats.removed["excluded_users_found"] = len(stats.matched)
    columns = {r: n for r, n in source.selection.named().items() if ":" not in r and n[:2] != "_c"}
    record: RunRecord = {
        "read_as": source.description,
        "columns": columns,
        "rows_read": stats.rows,
        "follows_read": stats.follows,
        "bad_rows": stats.bad_rows(),
        "removed": dict(stats.removed),
        "notes": _notes(stats, source, options),
        "actions": dict(stats.actions.most_common()),
    }
    user, account = (_id_type(source, stats, options, role) for role in (reader.owner, "account"))
    return Interactions(
        shards,
        count,
        stats.follows,
        sum(one.peak_bytes for one in read.summaries),
        sum(one.checksum for one in read.summaries),
        user,
        account,
        baskets=source.baskets,
        separate_ids=source.baskets or reader.owner == "basket",
        record=record,
        spell_user=lambda key: (
            _spell(source, reader, corrections, key) if user.is_text else str(key)
        ),
        is_filtered=options.has_filter() or reader.excluded is not None,
        accepted=several(options.accept),
        times=stats.times,
        undecided_rows=stats.undecided,
        sides_are_open=source.selection.leaves_sides_open(),
        user_doubt=source.selection.user_doubt,
        sides_look_separate=source.selection.tells_sides_apart(),
    )


def _notes(stats: ReadStats, source: Source, options: ReadingOptions) -> list[str]:
    notes, condition = [], options.condition()
    if rating := source.selection.untested_rating():
        test = f"{backticked(rating)} >= 4"
        notes.append(
            f"A low rating counts like a high one. To keep the good: --where {shlex.quote(test)}"
        )
    if stats.zero_weights:
        rows = plural(stats.zero_weights, "row")
        notes.append(f"{rows} of weight 0 still made pairs. --where can leave them out.")
    if stats.undecided or (condition.may_drop_nulls_unawares() and not source.counts_filtered):
        rows = plural(stats.undecided, "row") if stats.undecided else "any row"
        notes.append(
            f"--where left out {rows} with an empty field in it. OR COLUMN IS NULL keeps such rows."
        )
    return notes


def _evidence(stats: ReadStats, source: Source, shards: Dataset[Shard]) -> Evidence:
    wanted = {
        role: IdSet(np.array(sorted(n for own, n in stats.point_zeros if own == role)), NOTHING)
        for role in {role for role, _ in stats.point_zeros}
    }

    def twins(shard: Shard) -> Iterator[tuple[str, int]]:
        for role, numbers in wanted.items():
            own = shard.accounts if role == "account" else shard.users
            yield from ((role, int(one)) for one in numbers.keys[own.find(numbers) >= 0][:1])

    row = stats.swallowing_row
    return Evidence(
        exponents=stats.exponents,
        twins=dict(shards.flat_map(twins).collect()) if wanted else {},
        returns=stats.returns,
        quantity=backticked(source.selection.named().get(QUANTITY, "quantity")),
        swallowing_row=f"{stats.line_of(row)} of {row.file}" if row else "",
    )


def _spell(source: Source, reader: RowReader, corrections: Corrections, key: int) -> str:
    inputs, parse = source.tasks(corrections)

    def find(own: Iterable[Any]) -> Iterator[str]:
        for rows in parse(own, ReadStats()):
            for batch in reader.follows(rows, ReadStats(), first_basket=0):
                for at in np.flatnonzero(ids.unsorted(batch.users).keys == key)[:1]:
                    yield str(batch.users[at].as_py())

    return next(iter(inputs.map_each_task(lambda own: islice(find(own), 1)).collect()), "a basket")


def _id_type(source: Source, stats: ReadStats, options: ReadingOptions, role: str) -> IdType:
    roles = {"user", "account"} if options.undirected else {role}
    declared = {source.id_types.get(one) for one in roles}
    kind = declared.pop() if len(declared) == 1 and not options.id_type else None
    is_text = bool(roles & stats.text_roles) or options.id_type == "text" or kind == pa.string()
    return IdType(kind or (pa.string() if is_text else ids.INTEGER), is_text)
