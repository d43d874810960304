"""Ask once: find all that a run lacks, so that one refusal has every answer.

The reader stops at its first question. Its likeliest answer is tried, which brings up the next
question, and so on. Nothing is ever run on such a guess: it is only offered.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from cofollow.commands.base import Command
from cofollow.common.errors import CofollowError, Question, is_placeholder
from cofollow.options.base import Options, several
from cofollow.options.kinds import ListOf
from cofollow.options.reading import HistoryOptions, ReadingOptions
from cofollow.reading.inputs import Origin, read_rows
from cofollow.reading.sources.opening import open_source
from cofollow.report.words import Words
from cofollow.spark.runtime import Runtime
from cofollow.spark.sessions import start_runtime
from cofollow.storage.locations import local_path
from cofollow.storage.paths import data_files
from cofollow.where.condition import Condition

Given = TypeVar("Given", bound=Options)
_LONGEST_CHAIN = 12  # of questions
_LARGEST_REHEARSED = 100_000_000  # bytes of files. Of more, only the first rows are read again


@contextmanager
def explained(
    runtime: Runtime, origin: Origin, options: Command | ReadingOptions
) -> Iterator[None]:
    """Complete what a run raises: with the later questions, and in the input's own words."""
    try:
        yield
    except CofollowError as error:
        if isinstance(error, Question):
            follow_up(error, options, partial(_rehearse, runtime, origin))
        if error.kind != "usage":
            error.respell(Words.of_columns(runtime.headings).spoken)
        raise


def _rehearse(failed: Runtime, origin: Origin, options: Command | ReadingOptions) -> None:
    reading = (
        options.reading if isinstance(options, Command) else HistoryOptions.among(options.values())
    )
    runtime = start_runtime(failed.spark, announce=lambda _: None, work_dir=reading.work_dir)
    with closing(runtime):
        selection = open_source(runtime, origin, reading).selection
        failed.headings = selection.named()
        if not isinstance(options, Command):
            if _is_small(origin):
                read_rows(runtime, origin, reading)
        elif _is_small(origin):
            options.rehearse(runtime, origin)
        elif selection.user_doubt and (options.names_users or options.counts_people):
            raise selection.user_doubt


def _is_small(origin: Origin) -> bool:
    path = local_path(origin) if isinstance(origin, str) else None
    with suppress(CofollowError):  # such as a table's folder
        if path:
            return sum(file.size for file in data_files(path, str(origin))) <= _LARGEST_REHEARSED
    return False


def follow_up(first: Question, options: Given, rehearse: Callable[[Given], object]) -> None:
    """Add to a question those that its answers lead to. `rehearse` reads as the run would."""
    question, amended = first, options
    for _ in range(_LONGEST_CHAIN):
        if (further := _answered(amended, question.answers)) is None:
            break
        amended = further
        if any(map(is_placeholder, question.answers.values())):
            break
        try:
            rehearse(amended)
            break
        except CofollowError as error:
            if str(error) in first.causes:
                break
            if not isinstance(error, Question):
                first.causes.append(str(error))
                break
            first.causes.append(error.brief if "header" in question.answers else str(error))
            question = error
    before, after = options.recorded(), amended.recorded()
    changed = [name for name in after if amended.given(name) and after[name] != before[name]]
    first.answers = {name: after[name] for name in changed}
    first.flags = amended.flags() if changed else []


def _answered(options: Given, answers: Mapping[str, Any]) -> Given | None:
    """None if the command takes none of the answers, or has them already."""
    values = options.values()
    for name in answers.keys() & values.keys():
        if name == "where" and values[name]:
            values[name] = f"({Condition(values[name]).spelt(False)}) AND {answers[name]}"
        elif isinstance(options.kinds()[name], ListOf):
            values[name] = [*several(values[name]), *several(answers[name])]
        else:
            values[name] = answers[name]
    # Some commands and options do not go with baskets.
    without_baskets = values | {"basket_column": options.values().get("basket_column")}
    counts_people = isinstance(options, Command) and options.counts_people
    for own in [without_baskets] if counts_people else [values, without_baskets]:
        with suppress(CofollowError):
            amended = options.among(own)
            return amended if amended.recorded() != options.recorded() else None
    return None
