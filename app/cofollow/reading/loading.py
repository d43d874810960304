"""Read a source into cached shards, in which each user appears once."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, to_arrow
from cofollow.common.doubts import Evidence, check_doubts
from cofollow.common.errors import Question
from cofollow.common.record import RunRecord
from cofollow.common.units import plural, quoted
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import IdType, Interactions
from cofollow.data.shard import Shard
from cofollow.kernels import fields
from cofollow.options.base import several
from cofollow.options.reading import HistoryOptions, ReadingOptions
from cofollow.reading.passes import read_source
from cofollow.reading.rows import headings, watching
from cofollow.reading.rows.columns import ACTION, CELL, QUANTITY, RATING, ColumnRoles
from cofollow.reading.rows.log_names import commonest_names
from cofollow.reading.rows.read_stats import NOT_TWO_FIELDS, SKIPPING, WRONG_WIDTH, Cure, ReadStats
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
    if not stats.failure:  # a column of dates would pass for bad rows
        check_doubts(Evidence(odd_columns=_odd_columns(stats, source.selection)), options.minds)
    has_exclusions = reader.excluded is not None or reader.excluded_items is not None
    is_filtered = bool(options.where) or options.has_window() or reader.excluded_items is not None
    stats.check(source.name, options.skip_bad_rows, is_filtered, _cure(stats, source, options))
    stats.check_segments()
    runtime.grow_for(sum(one.peak_bytes for one in read.summaries))
    if not options.time_format:
        stats.refuse_day_numbers(source.name)
    shards, count = read.shards()
    check_doubts(_evidence(stats, source, shards), options.minds)
    _check_listing_rows(stats, source, shards, options)
    if stats.dislikes:
        stats.removed["dislikes"] = stats.dislikes
    if reader.excluded_items is not None:
        stats.removed.setdefault("excluded_item_rows", 0)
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
        "notes": _notes(stats, source, reader.options, corrections),
        "actions": dict(stats.actions.most_common()),
    }
    if reader.excluded is not None:
        record["excluded_digest"] = reader.excluded.value.digest()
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
        is_filtered=options.has_filter() or has_exclusions or stats.dislikes > 0,
        accepted=several(options.accept),
        times=stats.times,
        undecided_rows=stats.undecided,
        has_unsorted_rows=bool(stats.empty_rows or stats.dislikes or reader.is_liked),
        excludes_accounts=reader.excluded is not None and reader.users_are_accounts,
        excluded_items_met=frozenset(stats.excluded_items_met),
        names=commonest_names(stats.names) if stats.names else None,
        segment_values=_segment_values(stats) if options.by is not None else None,
        order_heading=columns["user"] if source.selection.has_baskets_as_users() else None,
        sides_are_open=source.selection.leaves_sides_open(),
        has_sure_users=source.selection.has_sure_users(),
        user_doubt=source.selection.user_doubt,
        sides_look_separate=source.selection.tells_sides_apart(),
    )


def _segment_values(stats: ReadStats) -> pa.Array:
    """As IDs are, they are integers if they all spell one."""
    texts = ids.from_texts(sorted(stats.segments))
    numbers, is_plain = fields.read_integers(*ids.spans(texts))
    is_text = "segment" in stats.text_roles or not is_plain.all()
    return texts if is_text else to_arrow(np.sort(numbers))


def _notes(
    stats: ReadStats, source: Source, options: ReadingOptions, corrections: Corrections
) -> list[str]:
    notes, condition, named = [], options.condition(), source.selection.named()
    if rating := source.selection.unused_rating():
        test = f"{backticked(rating)} >= 4"
        notes.append(
            f"A low rating counts like a high one. To keep the good: --where {shlex.quote(test)}"
        )
    for role in sorted(source.filled_down | corrections.filled_down):
        notes.append(
            f"Only an order's first line fills {quoted(named[role])}, so --where took it for "
            "the whole order."
        )
    if stats.undecided or (condition.may_drop_nulls_unawares() and not source.counts_filtered):
        rows = plural(stats.undecided, "row") if stats.undecided else "any row"
        notes.append(f"--where left out {rows} in which a field that it tests is empty.")
    return notes


def _cure(stats: ReadStats, source: Source, options: HistoryOptions) -> Cure:
    """Skipping is offered as an answer only where it loses nothing but the rows themselves."""
    selection, reasons = source.selection, stats.bad.keys()
    if 10 * (stats.bad[WRONG_WIDTH] + stats.bad[NOT_TWO_FIELDS]) > max(stats.rows, 100):
        return Cure("With so many, check --layout and --delimiter.")
    order = headings.order_column(selection.names)
    has_baskets = bool(options.purpose.command) and not options.sequence
    if (
        "no user" in reasons
        and has_baskets
        and order not in (None, *map(selection.roles.get, ("user", "basket")))
    ):
        assert order is not None
        column = selection.spelt(order)
        return Cure(
            f"If those with no user are guests, pass --basket-column {shlex.quote(str(column))} "
            "to count their orders too. If not, fix them, or pass --skip-bad-rows.",
            {"basket_column": column, "user_column": selection.spelt(selection.roles["user"])},
        )
    lack_ids = reasons <= {"no user", "no account", "no basket"}
    return SKIPPING._replace(answers={"skip_bad_rows": True}) if lack_ids else SKIPPING


def _odd_columns(stats: ReadStats, selection: ColumnRoles) -> list[str | int]:
    cells = {r.removeprefix(CELL): at for r, at in selection.roles.items() if r.startswith(CELL)}
    odd = watching.odd_in_matrix(list(cells), stats.cells)
    return [*selection.odd_columns, *(selection.spelt(cells[name]) for name in odd)]


def _check_listing_rows(
    stats: ReadStats, source: Source, shards: Dataset[Shard], options: ReadingOptions
) -> None:
    """Beside a column of arrays, another that repeats may be no user, but a store or a label."""
    selection = source.selection
    if not (selection.is_user_left_over and stats.listing_rows) or options.given("layout"):
        return
    if options.purpose.makes_lists() or options.list_separator or options.undirected:
        return
    if sum(shards.map(lambda shard: len(shard.users)).collect()) < stats.listing_rows:
        user, account = (selection.spelt(selection.roles[role]) for role in ("user", "account"))
        raise Question(
            f"{source.name}: several rows have one value in {quoted(str(user))}. If each row is a "
            "basket, pass --layout baskets. To merge them, name it as --user-column.",
            layout="baskets",
            account_column=account,
        )


def _evidence(stats: ReadStats, source: Source, shards: Dataset[Shard]) -> Evidence:
    wanted = {
        role: IdSet(np.array(sorted(n for own, n in stats.point_zeros if own == role)), NOTHING)
        for role in {role for role, _ in stats.point_zeros}
    }

    def twins(shard: Shard) -> Iterator[tuple[str, int]]:
        for role, numbers in wanted.items():
            own = shard.accounts if role == "account" else shard.users
            yield from ((role, int(one)) for one in numbers.keys[own.find(numbers) >= 0][:1])

    row, selection = stats.swallowing_row, source.selection
    spelt = {
        role: selection.spelt(at)
        for role, at in selection.roles.items()
        if role in (RATING, ACTION)
    }
    return Evidence(
        exponents=stats.exponents,
        twins=dict(shards.flat_map(twins).collect()) if wanted else {},
        returns=stats.returns,
        quantity=backticked(source.selection.named().get(QUANTITY, "quantity")),
        swallowing_row=f"{stats.line_of(row)} of {row.file}" if row else "",
        ratings=watching.ratings_of(stats, not headings.is_headless(selection.names)),
        rating_column=spelt.get(RATING, ""),
        counted_actions=watching.actions_of(stats),
        action_column=spelt.get(ACTION, ""),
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
