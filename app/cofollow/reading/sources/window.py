"""Leave unread the files and row groups that a window of time rules out.

For 14 days out of a year, that saves half of the run.
"""

from dataclasses import replace
from typing import NamedTuple

from cofollow.data.time_span import MOST_OUTLIERS, TimeSpan
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.sources.files import InputFile
from cofollow.reading.sources.statistics import GroupTimes


class Window(NamedTuple):
    """What a run needs of the rows outside its window of time."""

    skips_old: bool  # whether nothing needs the rows before --recent
    actions: tuple[str, ...]  # that the run names, and that must occur


ALL_ROWS = Window(False, ())


class WindowTooNarrow(Exception):
    """What --recent left unread may matter after all, so everything is read."""


def within_window(
    files: list[InputFile], options: HistoryOptions, skips_old: bool
) -> tuple[list[InputFile], ReadStats]:
    """The files to read, and what reading the rest would have counted.

    With `skips_old`, nothing needs the rows before --recent. Now is then taken from the statistics,
    and `check_window` holds that against the rows.
    """
    (since, until), unread, start = options.window(), ReadStats(), -(2**63)
    known = [group for one in files for group in one.groups if group]
    if skips_old and (recent := options.span("recent")) and known:
        now = until if options.until else max(group.newest for group in known)
        start, unread.assumed_now = now - recent, None if options.until else now

    def is_wanted(group: GroupTimes | None) -> bool:
        if group is None:
            return True
        if group.newest < since or group.oldest >= until:
            unread.removed["time_rows"] += group.rows
        elif (
            since <= group.oldest
            and group.newest < start
            and (group.has_every_id or options.skip_bad_rows or options.where)
        ):
            unread.follows += group.rows
            unread.times += TimeSpan(group.rows, group.oldest)
        else:
            return True
        unread.rows += group.rows
        return False

    kept = []
    for one in files:
        wanted = [at for at, group in enumerate(one.groups) if is_wanted(group)]
        if len(wanted) == len(one.groups):
            kept.append(one)
        elif wanted:
            work = one.work * len(wanted) // len(one.groups)
            kept.append(replace(one, wanted_groups=tuple(wanted), work=max(work, 1)))
    return [replace(one, groups=()) for one in kept], unread


def check_window(read: ReadStats, unread: ReadStats, actions: tuple[str, ...]) -> None:
    if not unread.times.rows:
        return
    has_moved = unread.assumed_now is not None and read.times.newest < unread.assumed_now
    # Telling outliers from the rest takes the newest rows of the whole log.
    if has_moved or read.times.rows < 2 * MOST_OUTLIERS or not read.actions.keys() >= set(actions):
        raise WindowTooNarrow
