"""Give options to Python as keywords: in signatures, in docstrings and in messages."""

import inspect
import re
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import pairwise
from typing import Any

from cofollow.commands import COMMANDS
from cofollow.commands.evaluate import SplitOptions
from cofollow.common.errors import CofollowError, Question
from cofollow.common.units import without_passwords
from cofollow.job import task_errors
from cofollow.options.base import Options
from cofollow.options.counting import ListOptions, RuleOptions, ScoreOptions, ThresholdOptions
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
    HistoryOptions,
    ThresholdOptions,
    ScoreOptions,
    ListOptions,
    LookupOptions,
    SplitOptions,
    RuleOptions,
):
    """Every option, as type checkers and editors see the keywords."""


class Described:
    """A function whose options are its own parameters, for editors and notebooks.

    Of a plain function, `help` would print all fifty parameters before the example.
    """

    def __init__(
        self, function: Callable[..., Any], options: type[Options], example: str, *leading: str
    ) -> None:
        self.function, self.__name__ = function, function.__name__
        first = [inspect.Parameter(one, inspect.Parameter.POSITIONAL_OR_KEYWORD) for one in leading]
        declared, kinds = inspect.signature(Keywords).parameters, options.kinds()
        usual = ("user_column", "account_column", *getattr(options, "common", ()))
        common = [name for name in usual if name in kinds]
        others = [name for name in kinds if name not in common]
        own = [
            one.replace(annotation=one.annotation.__origin__, default=options.default(one.name))
            for one in map(declared.__getitem__, common + others)
        ]
        self.__signature__ = inspect.Signature([*first, *own])
        summary, _, details = inspect.cleandoc(function.__doc__ or "").partition("\n\n")

        def listed(heading: str, names: list[str]) -> str:
            lines = (f"{name}: {as_keywords(options.help(name))}" for name in names)
            return "\n    ".join([heading, *lines])

        call = f"    {example_call(self.__name__, example, *leading)}"
        keywords = listed("Common keywords:", common), listed("Other keywords:", others)
        self.__doc__ = "\n\n".join([summary, call, keywords[0], details, keywords[1]])

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> tuple[object, ...]:
        """By its name, as a function is pickled."""
        return _public, (self.__name__,)

    def __repr__(self) -> str:
        return f"<function cofollow.{self.__name__}>"


def _public(name: str) -> object:
    return getattr(import_module("cofollow"), name)


def example_call(function: str, example: str, *leading: str) -> str:
    """An example of the command line, as a call of the library."""
    found: dict[str, list[object]] = {}
    for flag, value in pairwise([*shlex.split(example), "--"]):
        if flag in _BY_FLAG:
            name, kind = _BY_FLAG[flag]
            typed = int(value) if value.isdecimal() else value
            found.setdefault(name, []).append(True if isinstance(kind, Switch) else typed)
    keywords = [f"{name}={own if own[1:] else own[0]!r}" for name, own in found.items()]
    call = f"cofollow.{function}({', '.join([*leading, *keywords])})"
    return call.replace("'", '"')  # as the formatter spells it, which also checks the manual


def as_keywords(message: str) -> str:
    def respelt(found: re.Match[str]) -> str:
        flag, after = found[2] or "", found[3] or ""
        if (switch := flag.replace("--no-", "--")) != flag and switch in _BY_FLAG:
            return f"{_BY_FLAG[switch][0]}=False{after}"
        if flag == "--config":
            return f"config={after}"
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
def keyword_errors(respelt: Callable[[str], str] = as_keywords) -> Iterator[None]:
    try:
        with task_errors():
            yield
    except CofollowError as error:
        error.respell(respelt)
        if isinstance(error, Question) and error.answers:
            keywords = ", ".join(f"{name}={value!r}" for name, value in error.answers.items())
            error.offer("These keywords are the likeliest answers", respelt(keywords))
        raise


def warn(messages: Iterable[str], respelt: Callable[[str], str] = as_keywords) -> None:
    for message in messages:
        warnings.warn(respelt(without_passwords(message)), stacklevel=4)
