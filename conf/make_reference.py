"""Write the manual's pages of commands, options and the library, from the code.

conf/with-env.sh dev python conf/make_reference.py [FOLDER]
"""

import inspect
import math
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from docstring_parser import google

import cofollow
from cofollow import ml
from cofollow.api.keywords import example_call
from cofollow.api.notebook import Statistics
from cofollow.api.params import OPTION_OF, default_of
from cofollow.commands import COMMANDS
from cofollow.commands.base import Command
from cofollow.launcher.arguments import help_text, option_owners
from cofollow.launcher.showing import show_parser
from cofollow.models.stored_run import StoredRun
from cofollow.options.base import HEADINGS
from cofollow.options.kinds import Choice, Kind, ListOf, Real, Switch
from cofollow.options.reading import ReadingOptions

NOTICE = "<!-- Written by conf/make_reference.py. Change the code, and run that. -->"
METHODS = {
    StoredRun: "table neighbors pair suggest segment",
    ml.CoFollowModel: "recommendForAllUsers recommendForUserSubset withHistories neighbors load",
}


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield block("shell", "./submit.sh [spark-submit options] COMMAND INPUT OUTPUT [options]")
    yield (
        "Once the package is installed, `cofollow` takes the place of `./submit.sh`. On the "
        "command line, a command writes its table into the folder OUTPUT. As a "
        "[function](library.md#the-commands), it returns the table as a DataFrame."
    )
    shared = [name for name in takers() if len(takers()[name]) == len(COMMANDS)]
    yield f"Every command takes {option_links(shared)}."
    for name, command in COMMANDS.items():
        yield f"## {name}"
        yield from described(command)
        yield block("shell", f"./submit.sh {name} {command.example}")
        yield block("py", example_call(name, command.example, "follows"))
        own = [one for one in offered(command) if one not in shared]
        yield f"It also takes {option_links(own)}."
    yield "## show"
    yield block("text", show_parser().format_help().rstrip())


def options_page() -> Iterator[str]:
    yield "# Options"
    yield (
        "Each option stands under its keyword, which is for the library and for `--config`. Its "
        "flag follows. Of the library's functions, only [`run`](library.md#run) takes the options "
        "for writing the result."
    )
    yield (
        "The command line also has `--config FILE` to take options from a "
        "[TOML file](../guides/nightly.md), `--json` to print [one object](errors.md), and "
        "`--verbose` to print [more](output.md#in-the-terminal)."
    )
    for heading in HEADINGS:
        yield f"## {heading[0].upper()}{heading[1:]}"
        for name, commands in sorted(takers().items()):
            if option_owners(commands[0])[name].owner(name).heading == heading:
                yield from option(name, commands)


def option(name: str, commands: Sequence[type[Command]]) -> Iterator[str]:
    owner = option_owners(commands[0])[name]
    kind = owner.kinds()[name]
    yield f"### {name}"
    if kind.is_flag:
        yield f"`{owner.flag(name)} {kind.metavar}".strip() + "`"
    by_text: dict[str, list[str]] = {}
    for command in commands:
        text = sentence(help_text(command, name))
        if isinstance(kind, Choice):
            text += f" One of {in_code(command.offered(name, kind.choices))}."
        by_text.setdefault(text, []).append(command.name)
    if len(by_text) == 1:
        yield f"{next(iter(by_text))} {values(kind)} {taken_by([one.name for one in commands])}"
    else:
        yield "\n".join(f"- {in_code(names)}: {text}" for text, names in by_text.items())
        yield values(kind)


def values(kind: Kind) -> str:
    """What a value may be, where the help does not say."""
    each = kind.each if isinstance(kind, ListOf) else kind
    if isinstance(each, Real) and each.high < math.inf:
        return f"From {each.low:,} to {each.high:,}."
    if isinstance(each, Switch) and each.negatable:
        return "Put `no-` before its name for the opposite."
    return ""


def taken_by(names: Sequence[str]) -> str:
    others = [one for one in COMMANDS if one not in names]
    if len(others) < 3:
        return f"For every command but {in_code(others)}." if others else "For every command."
    return f"For {in_code(names)}."


def library_page() -> Iterator[str]:
    yield "# Library"
    yield "Only the names on this page are public. [From Python](../python.md) shows them in use."
    yield "## The commands"
    yield block("py", "cofollow.similar(follows, **options)")
    links = ", ".join(f"[`{name}`](commands.md#{name})" for name in COMMANDS)
    yield f"These functions all have that form: {links}."
    yield (
        "`follows` is a Spark DataFrame, or a pandas, Polars or Arrow table. An "
        "[option](options.md) that names a file also takes any of those. A file of IDs may be a "
        "list too, and `names` and `categories` a dict."
    )
    yield (
        "A call reads and checks its input, and picks the threshold, at once. It gives the run's "
        "notes as Python warnings. `audience`, `evaluate`, `groups` and `overlap` are computed at "
        "the call, and the others do their last stage at each action on the result."
    )
    yield "## Other functions"
    for name in cofollow.__all__:
        found = getattr(cofollow, name)
        if name not in COMMANDS and not inspect.isclass(found):
            yield from documented(name, getattr(found, "function", found), "cofollow.")
        if found is cofollow.read_follows:
            yield f"It takes {option_links(list(ReadingOptions.kinds()))}."
    for heading, classes in (
        ("Classes", [StoredRun, Statistics, cofollow.CofollowError]),
        ("cofollow.ml", [getattr(ml, name) for name in ml.__all__]),
    ):
        yield f"## {heading}"
        for one in classes:
            yield f"### {one.__name__}"
            yield from described(one)
            for name in METHODS.get(one, "").split():
                yield from documented(name, getattr(one, name), f"{one.__name__}.", level=4)
    yield "### Params"
    rows = [f"| `{p}` | {option_links([o])} | `{default_of(p)!r}` |" for p, o in OPTION_OF.items()]
    yield "\n".join(["| Param | is | default |", "|---|---|---|", *rows])


def documented(name: str, function: Any, owner: str, level: int = 3) -> Iterator[str]:
    yield f"{'#' * level} {name}"
    if callable(function):
        shown = []
        for one in inspect.signature(function).parameters.values():
            if one.name != "self" and one.kind != one.VAR_POSITIONAL:
                shown.append(one.replace(annotation=one.empty))
        yield block("py", f"{owner}{name}{inspect.Signature(shown)}")
    yield from described(function)


def described(thing: object) -> Iterator[str]:
    """A docstring in Google's style, as Markdown. An indented paragraph is an example."""
    text = inspect.getdoc(thing) or ""
    for paragraph in re.split(r"\n\n(?:Args|Attributes|Returns):", text)[0].split("\n\n"):
        is_example = paragraph.startswith("    ")
        yield block("py", textwrap.dedent(paragraph)) if is_example else paragraph
    parsed = google.parse(text)
    yield "\n".join(f"- `{one.arg_name}`: {one_line(one.description)}" for one in parsed.params)
    if returned := re.search(r"(?s)\nReturns:\n(.*)", text):
        gives = one_line(returned[1])
        yield f"**Returns** {gives[0].lower()}{gives[1:]}"


def offered(command: type[Command]) -> list[str]:
    return [name for name in option_owners(command) if name not in command.refused]


def takers() -> dict[str, list[type[Command]]]:
    """The commands that take each option."""
    found: dict[str, list[type[Command]]] = {}
    for command in COMMANDS.values():
        for name in offered(command):
            found.setdefault(name, []).append(command)
    return found


def option_links(names: Sequence[str]) -> str:
    return ", ".join(f"[`{name}`](options.md#{name})" for name in sorted(names))


def sentence(help_text: str) -> str:
    text = re.sub(r"--[a-z-]+|<NA>|\\N|''", r"`\g<0>`", help_text)
    return f"{text[0].upper()}{text[1:]}."


def in_code(words: Sequence[str]) -> str:
    return ", ".join(f"`{one}`" for one in words)


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def block(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs/reference"
    pages = {"commands": commands_page, "options": options_page, "library": library_page}
    for name, page in pages.items():
        title, *parts = (part.replace(".  ", ". ") for part in page() if part)
        (folder / f"{name}.md").write_text("\n\n".join([title, NOTICE, *parts]) + "\n")


if __name__ == "__main__":
    main()
