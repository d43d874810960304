"""Give options to Python as keywords: in signatures, in docstrings and in messages."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cofollow.commands import COMMANDS
from cofollow.commands.evaluate import SplitOptions
from cofollow.common.errors import CofollowError
from cofollow.common.units import without_passwords
from cofollow.job import task_errors
from cofollow.options.base import Options
from cofollow.options.counting import ListOptions, ScoreOptions, ThresholdOptions
from cofollow.options.kinds import Choice, ListOf, Switch
from cofollow.options.output import OutputOptions
from cofollow.options.reading import HistoryOptions
from cofollow.reading.lookups import LookupOptions

_OWNERS: list[type[Options]] = [*COMMANDS.values(), OutputOptions]
_BY_FLAG = {one.flag(name): (name, kind) for one in _OWNERS for name, kind in one.kinds().items()}
# Users' own text is in double quotes, and stays as it is.
_FLAG = re.compile(
    r"""("[^"]*")|(?<![\w-])(--[a-z][a-z-]*)( (?:'[^']*'|"[^"]*"|\d+|[a-z][a-z-]*\b))?"""
)


@dataclass(frozen=True, kw_only=True)
class Keywords(
    HistoryOptions, ThresholdOptions, ScoreOptions, ListOptions, LookupOptions, SplitOptions
):
    """Every option, as type checkers and editors see the keywords."""


def describe(function: Callable[..., object], options: type[Options], *leading: str) -> None:
    """Show `help` and notebooks the options as the function's own parameters."""
    first = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in leading]
    declared = inspect.signature(Keywords).parameters
    own = [
        one.replace(annotation=one.annotation.__origin__, default=options.default(one.name))
        for one in map(declared.__getitem__, options.kinds())
    ]
    function.__signature__ = inspect.Signature([*first, *own])  # type: ignore[attr-defined]
    lines = [f"{name}: {as_keywords(options.help(name))}" for name in options.kinds()]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *lines])


def as_keywords(message: str) -> str:
    def respelt(found: re.Match[str]) -> str:
        flag, after = found[2] or "", found[3] or ""
        if (switch := flag.replace("--no-", "--")) != flag and switch in _BY_FLAG:
            return f"{_BY_FLAG[switch][0]}=False{after}"
        if flag == "--conf":
            return f"the Spark setting{after}"
        if flag not in _BY_FLAG:
            return found[0]
        (name, kind), value = _BY_FLAG[flag], after.strip()
        if isinstance(kind, Switch):
            return f"{name}=True{after}"
        choice = kind.each if isinstance(kind, ListOf) else kind
        if isinstance(choice, Choice) and value in choice.choices:
            return f"{name}={value!r}"
        return (
            f"{name}={value}"
            if value.startswith(("'", '"')) or value.isdecimal()
            else f"{name}={after}"
        )

    return _FLAG.sub(respelt, message)


@contextmanager
def keyword_errors() -> Iterator[None]:
    try:
        with task_errors():
            yield
    except CofollowError as error:
        error.args = (as_keywords(str(error)),)
        raise


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(as_keywords(without_passwords(message)), stacklevel=4)
