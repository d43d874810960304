"""Everything that a command reads, ready for the five steps."""

from dataclasses import dataclass, replace
from typing import Any

from pyspark import Broadcast
from pyspark.sql import DataFrame

from cofollow.data.events import EventRules, part_of
from cofollow.data.ids import IdSet
from cofollow.data.interactions import Interactions
from cofollow.data.labels import Labels
from cofollow.errors import CofollowError
from cofollow.io.loading import drop_self_and_heavy, load
from cofollow.io.opening import open_source
from cofollow.io.rows import RowReader
from cofollow.options.reading import HistoryOptions, ReadingOptions
from cofollow.record import RunRecord
from cofollow.spark.runtime import Runtime
from cofollow.units import format_moment, listed, plural, quoted

Origin = str | DataFrame
PACKED = "_cofollow"  # the attribute in which read_follows leaves a DataFrame's shards
_AFTER_READING = ("separate_ids", "same_ids", "drop_self_follows", "max_follows", "skip_bad_rows")


@dataclass(frozen=True)
class Lookups:
    names: Labels | None = None
    accounts: Broadcast[IdSet] | None = None  # the wanted rows
    users: Broadcast[IdSet] | None = None
    candidates: Broadcast[IdSet] | None = None
    categories: Labels | None = None


@dataclass(frozen=True)
class Inputs:
    """For plain follows, the model and the histories are one thing."""

    model: Interactions
    histories: Interactions
    target: str  # the part that results are about
    lookups: Lookups

    @classmethod
    def of(
        cls,
        by_user: Interactions,
        by_basket: Interactions | None,
        options: HistoryOptions,
        lookups: Lookups,
        runtime: Runtime,
        now: int | None = None,
    ) -> "Inputs":
        """Apply the options that need to know the newest time and every action."""
        counted = by_basket or by_user
        if not options.columns().keys() & {"time", "weight", "action"}:
            return cls(counted, by_user, part_of(None), lookups)
        actions, record = _actions(counted, options), RunRecord()
        if now is None and options.until is not None:
            now = options.window()[1]
        if now is None:
            now = max(by_user.newest or -(2**62), counted.newest or -(2**62))
        if options.time_column is not None:
            record["now"] = format_moment(now)
        rules = EventRules(actions, now, options.recent_span(), options.half_life_span())
        parts = tuple(rules.parts())
        shards = runtime.cache(counted.shards.map(rules.model))
        model = replace(counted, shards=shards, parts=parts, record=counted.record | record)
        histories = replace(by_user, shards=by_user.shards.map(rules.histories), parts=parts)
        return cls(model, histories, parts[0], lookups)


def read_rows(
    runtime: Runtime,
    origin: Origin,
    options: HistoryOptions,
    *,
    owner: str = "user",
    spell_users: bool = True,
    needs_same_ids: str | None = None,
) -> Interactions:
    """`owner` is the role whose rows go together, and `needs_same_ids` a flag that does."""
    reading = [name for name in options.kinds() if name not in _AFTER_READING]
    if isinstance(origin, DataFrame) and PACKED in vars(origin) and not options.given(*reading):
        follows: Interactions = vars(origin)[PACKED]
    else:
        source = open_source(runtime, origin, options)
        runtime.announce(f"{source.name}: {source.description}.")
        follows = load(runtime, source, RowReader(options, owner), spell_users)
        if isinstance(origin, DataFrame):  # such as a filtered result of read_follows
            marks = [field.metadata.get("cofollow", {}) for field in origin.schema]
            marked: Any = {name: True for one in marks for name in one if one[name]}
            follows = replace(follows, **marked)
    follows = _with_id_spaces(
        follows, options, needs_same_ids or next(iter(options.needing_same_ids()), None)
    )
    follows = drop_self_and_heavy(runtime, follows, options)
    for line in reading_lines(follows.record):
        runtime.announce(line)
    return follows


def reading_lines(record: RunRecord) -> list[str]:
    """What was left out while reading."""
    removed = record["removed"]
    lines = [
        f"Skipped {plural(bad['rows'], 'row')} with {bad['reason']}, "
        f"the first being {quoted(bad['example'])} in {bad['file']}."
        for bad in record["bad_rows"]
    ]
    if "self_follows" in removed:
        lines.append(f"--drop-self-follows left out {plural(removed['self_follows'], 'follow')}.")
    if "heavy_users" in removed:
        lines.append(
            f"--max-follows left out {plural(removed['heavy_users'], 'user')} "
            f"with {plural(removed['heavy_user_follows'], 'follow')}."
        )
    return lines


def no_users(what: str) -> CofollowError:
    return CofollowError(
        f"{what} needs user IDs, and baskets have none. Start each line with an ID, and pass "
        "--layout lists, or name the --user-column.",
        "usage",
    )


def _with_id_spaces(
    follows: Interactions, options: ReadingOptions, needs_same: str | None
) -> Interactions:
    if needs_same and follows.baskets:
        raise no_users(needs_same)
    if needs_same and follows.separate_ids:
        raise CofollowError(f"{needs_same} cannot apply: these follows have separate IDs.", "usage")
    if options.separate_ids and not follows.separate_ids:
        return replace(follows, separate_ids=True)
    if needs_same and follows.sides_look_separate:
        return replace(follows, sides_look_separate=False)
    return follows


def _actions(follows: Interactions, options: HistoryOptions) -> tuple[str, ...]:
    """The target comes first."""
    found = list(follows.record["actions"])
    if options.target_action is None:
        return ()
    spellings = {name.casefold().strip(" ."): name for name in found}
    twins = [name for name in found if name not in spellings.values()]
    if twins:
        other = spellings[twins[0].casefold().strip(" .")]
        raise CofollowError(
            f"The actions {listed([twins[0], other])} look like one. Spell it one way."
        )
    check_action(options.target_action, "--target-action", follows)
    return options.target_action, *sorted(set(found) - {options.target_action})


def check_action(action: str, flag: str, follows: Interactions) -> None:
    found = list(follows.record["actions"])
    if action not in found:
        raise CofollowError(f"{flag} {quoted(action)} never occurs. These do: {listed(found, 20)}.")
