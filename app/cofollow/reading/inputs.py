"""Everything that a command reads, ready for the five stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from cofollow.common.doubts import DOUBTS
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import format_moment, listed, plural, quoted
from cofollow.data.events import EventRules, layer_of
from cofollow.data.ids import IdSet
from cofollow.data.interactions import HistorySizes, Interactions
from cofollow.data.steps import OrderRules
from cofollow.data.time_span import DAY, TimeSpan
from cofollow.options.base import several
from cofollow.options.reading import HistoryOptions, ReadingOptions
from cofollow.reading.cleaning import clean, without_heavy, without_large
from cofollow.reading.loading import load
from cofollow.reading.lookups import Lookups
from cofollow.reading.ratings import RatingTest, apart_from_ratings
from cofollow.reading.rows.exclusion import Exclusion
from cofollow.reading.rows.row_reader import RowReader
from cofollow.reading.sources.opening import open_source
from cofollow.reading.sources.source import Source
from cofollow.reading.sources.window import ALL_ROWS, Window
from cofollow.spark.dataset import Shared
from cofollow.spark.runtime import Runtime

Origin = str | DataFrame
PACKED = "_cofollow"  # the attribute in which read_follows leaves a DataFrame's shards
# What read_follows found, which a DataFrame that is made from its result still knows.
MARKS = (
    "baskets",
    "separate_ids",
    "sides_look_separate",
    "sides_are_open",
    "is_filtered",
    "accepted",
)
# For rows that were checked before they were stored, or that only ask a question.
AS_THEY_ARE = {
    "user_column": "user",
    "account_column": "account",
    "missing": "",
    "accept": [*DOUBTS],
}
_AFTER_READING = (
    "separate_ids",
    "same_ids",
    "drop_self_follows",
    "max_follows",
    "max_basket",
    "skip_bad_rows",
    "accept",
    "work_dir",
    "min_users",
)


class Log(NamedTuple):
    """The rows as they were read, with their times, actions and weights."""

    by_user: Interactions
    by_basket: Interactions | None = None  # if those are what counts
    served: Interactions | None = None  # if histories have more rows than are counted
    is_split: bool = False  # whether it has test follows

    def counted(self, runtime: Runtime) -> Interactions:
        """The rows whose pairs are counted."""
        return self.by_basket or without_heavy(runtime, self.by_user)

    def times(self) -> TimeSpan:
        """Those that reach furthest. Rows without a user are only in baskets."""
        return max(
            (one.times for one in self[:3] if one), key=lambda span: (span.newest, span.rows)
        )


@dataclass(frozen=True)
class Inputs:
    """What a command works on: the follows to count, users' histories, and the side tables.

    For plain follows, the model and the histories are one thing.
    """

    model: Interactions
    histories: Interactions
    target: str  # the layer that results are about
    lookups: Lookups
    options: HistoryOptions
    log: Log  # that both were made of
    rules: EventRules = EventRules()  # by which they were
    shown_rows: int = 0  # of the result, that a report or a workbook has room for

    @classmethod
    def of(
        cls,
        log: Log,
        options: HistoryOptions,
        lookups: Lookups,
        runtime: Runtime,
        now: int | None = None,
    ) -> "Inputs":
        inputs = cls._of_events(log, options, lookups, runtime, now)
        if not options.max_basket:
            return inputs
        if not inputs.counts_baskets():
            raise CofollowError(
                "--max-basket needs --basket-column, --session-gap or --layout baskets. For users, "
                "pass --max-follows.",
                "usage",
            )
        return replace(inputs, model=without_large(runtime, inputs.model, options.max_basket))

    def history_sizes(self) -> HistorySizes:
        """It takes a pass, in which no history is weighed."""
        rows, unweighted = (
            self.log.served or self.log.by_user,
            partial(self.rules.histories, with_weights=False),
        )
        return replace(rows, shards=rows.shards.map(unweighted)).sizes()

    def counts_baskets(self) -> bool:
        """Or sessions, in place of users."""
        return self.model.baskets or self.options.groups_rows()

    @classmethod
    def _of_events(
        cls, log: Log, options: HistoryOptions, lookups: Lookups, runtime: Runtime, now: int | None
    ) -> "Inputs":
        """Apply the options that need to know the newest time and every action."""
        counted, by_user = log.counted(runtime), log.served or log.by_user
        keeps_owners = options.keeps_owners(counted.has_sure_users)
        if not (options.columns().keys() & {"time", "order", "weight", "action"} or keeps_owners):
            if (
                "dislikes" in by_user.record["removed"]
            ):  # some users may have a history, but no follow
                by_user = replace(by_user)
            rules = EventRules(repeats=options.purpose.repeats)
            return cls(counted, by_user, layer_of(None), lookups, options, log, rules)
        actions, record, warnings = _actions(counted, options), RunRecord(), counted.warnings
        times = log.times()
        now = options.moment(options.until) if now is None else now
        if now is None:
            now, doubts = _newest_sound_time(times, options)
            warnings += doubts
        warnings += _missing_day(times, options) + _missing_actions(counted, options)
        if times.rows:
            record["now"] = format_moment(now)
            record["oldest"], record["newest"] = map(format_moment, (times.oldest, times.newest))
        gap, order = options.span("session_gap"), None
        if options.sequence:  # then users are counted, and a pause only ends a pair's reach
            gap, order = None, OrderRules(options.steps, options.span("within"), gap)
        spans = options.span("recent"), options.span("half_life"), gap
        for_repeats = options.purpose.repeats, options.purpose.describes_purchases
        rules = EventRules(actions, now, *spans, order, keeps_owners, *for_repeats)
        layers = tuple(rules.layers())
        shards = counted.derived(runtime, rules.model)
        model = replace(
            counted, shards=shards, layers=layers, record=counted.record | record, warnings=warnings
        )
        histories = replace(by_user, shards=by_user.shards.map(rules.histories), layers=layers)
        return cls(model, histories, layers[0], lookups, options, log, rules)


def read_log(
    runtime: Runtime,
    origin: Origin,
    options: HistoryOptions,
    needing_users: str | None,
    needing_same_ids: list[str],
    excluded: Shared[Exclusion] | None,
    excluded_items: Shared[IdSet] | None,
    window: Window = ALL_ROWS,
) -> Log:
    """`needing_users` is any command or option that needs the users and all their rows."""
    asked = bool(needing_users), window, excluded, excluded_items
    if options.basket_column is None:
        log = Log(read_rows(runtime, origin, options, *asked, needing_same_ids))
    else:
        log = _read_baskets(runtime, origin, options, *asked)
    rows = log.by_user
    if needing_users and rows.baskets:
        raise no_users(needing_users)
    if needing_users and rows.user_doubt:
        raise rows.user_doubt
    if needing_users and rows.sides_are_open and rows.has_user_among_accounts():
        raise open_sides()
    return log


def read_rows(
    runtime: Runtime,
    origin: Origin | Source,
    options: HistoryOptions,
    spell_users: bool = True,
    window: Window = ALL_ROWS,
    excluded: Shared[Exclusion] | None = None,
    excluded_items: Shared[IdSet] | None = None,
    needing_same_ids: Sequence[str] = (),
) -> Interactions:
    reading = [name for name in options.kinds() if name not in _AFTER_READING]
    needs_same = next(iter([*needing_same_ids, *options.needing_same_ids()]), None)
    is_as_read = not (options.given(*reading) or options.columns())
    is_as_read &= excluded is None and excluded_items is None
    if isinstance(origin, DataFrame) and PACKED in vars(origin) and is_as_read:
        follows: Interactions = vars(origin)[PACKED]
        runtime.grow_for(follows.peak_bytes)
    else:
        source, is_liked = _open(runtime, origin, options, window)
        if excluded is not None and source.baskets:
            raise no_users("--exclude-users")
        reader = RowReader(
            options,
            named_actions=window.actions,
            excluded=excluded,
            excluded_items=excluded_items,
            is_liked=is_liked,
        )
        follows = _load(runtime, origin, source, reader, spell_users, needs_same)
    if follows.baskets and (options.min_users > 1 or excluded is not None):
        raise no_users("--min-users" if excluded is None else "--exclude-users")
    follows = _with_id_spaces(follows, options, needs_same)
    return _announced(runtime, clean(runtime, follows, options))


def read_as_they_are(runtime: Runtime, pairs: DataFrame) -> Interactions:
    return read_rows(runtime, pairs, HistoryOptions.among(AS_THEY_ARE))


def _read_baskets(
    runtime: Runtime,
    origin: Origin,
    options: HistoryOptions,
    with_users: bool,
    window: Window,
    excluded: Shared[Exclusion] | None,
    excluded_items: Shared[IdSet] | None,
) -> Log:
    """The rows by user and by basket come from one version of a table."""
    (source, is_liked), by_user = _open(runtime, origin, options, window), None
    roles = source.selection.roles
    has_users = roles.get("user", roles["basket"]) != roles["basket"]
    needing_users = options.given("min_users") + ["--exclude-users"] * (excluded is not None)
    needing_users += ["--baskets-per-user"] * bool(options.baskets_per_user)
    if needing_users and not has_users:
        raise no_users(needing_users[0])
    reader = RowReader(options, excluded=excluded, excluded_items=excluded_items, is_liked=is_liked)
    if with_users or (options.max_follows and has_users):
        by_user = _load(runtime, origin, source, reader, with_users)
        by_user = clean(runtime, _with_id_spaces(by_user, options, None), options)
    left_out = by_user.heavy_users if by_user and has_users else None
    reader = replace(
        reader,
        owner="basket",
        named_actions=window.actions,
        left_out=left_out,
        keeps_owners=options.keeps_owners(source.selection.has_sure_users()),
    )
    by_basket = clean(runtime, _load(runtime, origin, source, reader, False), options, "basket")
    if options.max_follows:
        of_users = by_user.record["removed"] if by_user else {}
        removed = (
            {"heavy_users": 0, "heavy_user_follows": 0} | of_users | by_basket.record["removed"]
        )
        by_basket = replace(by_basket, record=by_basket.record | RunRecord(removed=removed))
    by_basket = _announced(runtime, by_basket)
    return Log(by_user, by_basket) if by_user and with_users else Log(by_basket)


def reading_lines(record: RunRecord) -> list[str]:
    """What was left out while reading."""
    removed = record["removed"]
    lines = [
        f"Skipped {plural(bad['rows'], 'row')} with {bad['reason']}, "
        f"the first being {bad['example'] or 'a row'} of {bad['file']}."
        for bad in record["bad_rows"]
    ]
    if "excluded_users" in removed:
        gone = plural(removed.get("excluded_rows", 0), "row")
        if "excluded_follows" in removed:
            gone += f" and {plural(removed['excluded_follows'], 'follow')} of them"
        lines.append(
            f"--exclude-users lists {plural(removed['excluded_users'], 'user')}, matched "
            f"{removed['excluded_users_found']:,}, and left out {gone}."
        )
    if "excluded_item_rows" in removed:
        lines.append(f"--exclude-items left out {plural(removed['excluded_item_rows'], 'row')}.")
    if lacking := removed.get("accounts_without_category"):
        lines.append(f"--level category left out {plural(lacking, 'account')} with no category.")
    if "dislikes" in removed:
        lines.append(
            f"{plural(removed['dislikes'], 'row')} with a low weight or rating only kept "
            "accounts out of their users' lists."
        )
    if "self_follows" in removed:
        lines.append(f"--drop-self-follows left out {plural(removed['self_follows'], 'follow')}.")
    for owner in ("user", "basket"):
        if f"heavy_{owner}s" in removed:
            lines.append(
                f"--max-follows did not count {plural(removed[f'heavy_{owner}s'], owner)} "
                f"with {plural(removed[f'heavy_{owner}_follows'], 'follow')}."
            )
    return lines


def no_users(what: str) -> CofollowError:
    return CofollowError(
        f"{what} needs user IDs, and baskets have none. Start each line with an ID, and pass "
        "--layout lists, or name the --user-column.",
        "usage",
    )


def open_sides() -> CofollowError:
    return CofollowError(
        "Some IDs are both a user and an account, and the columns' names do not say whether those "
        "are one. Pass --same-ids for a social graph, or --separate-ids for customers and things."
    )


def _open(
    runtime: Runtime, origin: Origin | Source, options: HistoryOptions, window: Window
) -> tuple[Source, RatingTest | None]:
    """Also the part of --where that tells likes from dislikes, which the source leaves to us."""
    if isinstance(origin, Source):
        return origin, None
    source = open_source(runtime, origin, options, window.skips_old)
    is_liked, others = apart_from_ratings(source.selection, options)
    if is_liked:
        source = open_source(runtime, origin, others)
    runtime.announce(f"{source.name}: {source.description}.")
    runtime.headings = runtime.headings or source.selection.named()
    return source, is_liked


def _load(
    runtime: Runtime,
    origin: Origin | Source,
    source: Source,
    reader: RowReader,
    spell_users: bool,
    needs_same: str | None = None,
) -> Interactions:
    fields = origin.schema if isinstance(origin, DataFrame) else ()
    marks: Any = {k: v for one in fields for k, v in one.metadata.get("cofollow", {}).items() if v}
    if reader.excluded is not None and source.selection.user_doubt:
        raise source.selection.user_doubt
    is_apart = reader.options.separate_ids or source.selection.tells_sides_apart()
    is_apart = is_apart or bool(marks.keys() & {"separate_ids", "sides_look_separate"})
    reader = replace(
        reader,
        users_are_accounts=bool(needs_same) or not is_apart,
        has_one_user=source.selection.has_one_user,
    )
    if isinstance(origin, DataFrame):  # its maker may have filtered it
        marks["is_filtered"] = True
    follows = replace(load(runtime, source, reader, spell_users), **marks)
    if (
        follows.sides_are_open
        and not needs_same
        and follows.record["removed"].get("excluded_follows")
    ):
        raise open_sides()
    return follows


def _announced(runtime: Runtime, follows: Interactions) -> Interactions:
    for line in reading_lines(follows.record):
        runtime.announce(line)
    return follows


def _newest_sound_time(times: TimeSpan, options: HistoryOptions) -> tuple[int, tuple[str, ...]]:
    """Now, which a few rows from a wrong clock must not move, and any warning."""

    def described(count: int, rest: int) -> str:
        return (
            f"The newest time is {format_moment(times.newest)}, and all but "
            f"{plural(count, 'row')} end by {format_moment(rest)}."
        )

    recent, half_life = options.span("recent"), options.span("half_life")
    if recent and times.newest - recent > times.oldest:
        count, rest = times.outliers(recent / 2)
        if count:
            raise CofollowError(
                f"{described(count, rest)} --recent counts back from the newest. Fix the rows, or "
                f"say when now is: --until {format_moment(rest + 10**6)}."
            )
    count, rest = times.outliers(10 * half_life) if half_life else (0, times.newest)
    advice = "Ages count from the latter. --until sets now, and leaves out later rows."
    return rest, (f"{described(count, rest)} {advice}",) if count else ()


def _missing_day(times: TimeSpan, options: HistoryOptions) -> tuple[str, ...]:
    until = options.moment(options.until)
    if until is None or not times.rows or times.newest >= until - DAY:
        return ()
    day, newest = (format_moment(time)[:19] for time in (until - DAY, times.newest))
    return (f"The last day before --until, from {day}, has no rows. The newest is of {newest}.",)


def _missing_actions(follows: Interactions, options: HistoryOptions) -> tuple[str, ...]:
    """A quiet day may have none, so this is no error unless it is spelt in another way."""
    found = list(follows.record["actions"])
    spellings = {_loosely(name): name for name in found}
    for action in several(options.exclude_action):
        if action not in found and (meant := spellings.get(_loosely(action))):
            raise CofollowError(f"--exclude-action {quoted(action)} is spelt {quoted(meant)} here.")
    return tuple(
        f"--exclude-action {quoted(action)} never occurs. These do: {listed(found, 20)}."
        for action in several(options.exclude_action)
        if action not in found
    )


def _with_id_spaces(
    follows: Interactions, options: ReadingOptions, needs_same: str | None
) -> Interactions:
    if needs_same and follows.baskets:
        raise no_users(needs_same)
    if needs_same and follows.separate_ids:
        raise CofollowError(f"{needs_same} cannot apply: these follows have separate IDs.", "usage")
    if options.separate_ids and not follows.separate_ids:
        return replace(follows, separate_ids=True, sides_are_open=False)
    if needs_same and (follows.sides_look_separate or follows.sides_are_open):
        return replace(follows, sides_look_separate=False, sides_are_open=False)
    return follows


def _actions(follows: Interactions, options: HistoryOptions) -> tuple[str, ...]:
    """The target comes first."""
    found = list(follows.record["actions"])
    if options.target_action is None:
        return ()
    spellings = {_loosely(name): name for name in found}
    twins = [name for name in found if name not in spellings.values()]
    if twins:
        other = spellings[_loosely(twins[0])]
        raise CofollowError(
            f"The actions {listed([twins[0], other])} look like one. Spell it one way."
        )
    check_action(options.target_action, "--target-action", follows)
    return options.target_action, *sorted(
        set(found) - {options.target_action, *several(options.exclude_action)}
    )


def _loosely(action: str) -> str:
    return action.casefold().strip(" .")


def check_action(action: str, flag: str, follows: Interactions) -> None:
    found = list(follows.record["actions"])
    if action not in found:
        raise CofollowError(f"{flag} {quoted(action)} never occurs. These do: {listed(found, 20)}.")
