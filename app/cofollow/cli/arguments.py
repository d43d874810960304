"""Parse the command line into checked options."""

import argparse
from dataclasses import dataclass
from typing import Any, NoReturn

from cofollow import __version__
from cofollow.errors import CofollowError
from cofollow.options import (
    CHOICES,
    COMMAND_OPTIONS,
    OUTPUT_OPTIONS,
    SCORES,
    Options,
    flag,
    make_options,
)

COMMANDS = {
    "stats": "print follower statistics, and what each threshold would cost",
    "pairs": "count the users who follow each pair of accounts",
    "similar": "list each account's best neighbours",
    "recommend": "suggest accounts to each user",
    "audience": "rank the users who would follow some accounts",
    "evaluate": "measure recommendations on held-out follows",
    "show": "look into a finished run, without Spark",
}


def _whole(text: str) -> int | float:
    """Also 1e9, as budgets are large."""
    return int(text) if text.lstrip("-").replace("_", "").isdecimal() else float(text)


def _wholes(text: str) -> list[int | float]:
    return [_whole(part) for part in text.split(",")]


_whole.__name__ = _wholes.__name__ = "number"  # for argparse's messages

# The value's name, its type and the help. Switches have neither name nor type.
_FLAGS: dict[str, tuple[str | None, Any, str]] = {
    "layout": ("", str, "one follow a row; a user and its accounts; or only accounts"),
    "delimiter": ("SIGN", str, "the field separator; also tab or space"),
    "header": (None, None, "whether the first row names the columns"),
    "encoding": ("NAME", str, "of text files (default utf-8)"),
    "user_column": ("COLUMN", str, "by name, or by position from 1"),
    "account_column": ("COLUMN", str, "by name, or by position from 1"),
    "id_type": ("", str, "fix the type of IDs, whatever today's file holds"),
    "skip_bad_rows": (None, None, "count and leave out rows that would stop the run"),
    "separate_ids": (None, None, "users and accounts are numbered apart"),
    "drop_self_follows": (None, None, "leave out users' follows of themselves"),
    "max_follows": ("N", _whole, "leave out users with more follows, such as bots"),
    "min_followers": ("N", _wholes, "the followed threshold; evaluate takes a comma list"),
    "top_accounts": ("N", _whole, "threshold: keep the N most followed, and their ties"),
    "percentile": ("P", float, "threshold: this percentile of followers, 0 to 100"),
    "max_occurrences": ("N", _whole, "threshold: the lowest with no more work than this"),
    "max_disk": ("SIZE", str, "threshold: the lowest within this scratch disk, such as 2GB"),
    "plan": ("", str, "changes the cost, never the result"),
    "score": ("NAME", str, f"{', '.join(SCORES)}; pairs and evaluate take a comma list"),
    "min_count": ("N", _whole, "the co-followed threshold (default 1)"),
    "min_score": ("X", float, "a floor on the first score named"),
    "alpha": ("X", float, "how much less rp3 counts a user who follows much (default 0.7)"),
    "beta": ("X", float, "how much rp3 holds back popular accounts (default 0.25)"),
    "names": ("FILE", str, "ID and name in the first two columns"),
    "top": ("N", _whole, "the length of each list (default 10; audience 1,000)"),
    "neighbors": ("N", _whole, "neighbours used for each followed account (default 500)"),
    "exclude_followed": (None, None, "leave out accounts that the account itself follows"),
    "only_accounts": ("FILE", str, "results for just these accounts, one a line"),
    "only_users": ("FILE", str, "lists for just these users, one a line"),
    "like": ("ACCOUNT", str, "an account to start from; repeat it for several"),
    "test": ("FILE", str, "test follows, in place of the seeded split"),
    "holdout": ("SHARE", float, "the share of follows to hold out (default 0.2)"),
    "seed": ("N", _whole, "of the split (default 0)"),
    "format": ("", str, "of the result (default parquet)"),
    "overwrite": (None, None, "replace an earlier result, once the new one is complete"),
    "fail_if_empty": (None, None, "fail, and keep any earlier result, if there are no rows"),
}


@dataclass(frozen=True)
class Invocation:
    input: str
    output: str | None
    options: Options

    def inputs(self) -> list[str]:
        options = self.options
        others = (options.test, options.names, options.only_accounts, options.only_users)
        return [self.input, *filter(None, others)]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CofollowError(f"{message}. See {self.prog} --help.")


def parse_job(arguments: list[str]) -> Invocation:
    command, *rest = arguments or [""]
    if command not in COMMAND_OPTIONS:
        explain_usage(arguments)
    parser = _parser(command)
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob or URI")
    optional: dict[str, Any] = {"nargs": "?"} if command in ("stats", "evaluate") else {}
    parser.add_argument("output", metavar="OUTPUT", help="a new folder for the result", **optional)
    allowed = (*COMMAND_OPTIONS[command], *OUTPUT_OPTIONS)
    for name in allowed:
        _add_flag(parser, name)
    given = vars(parser.parse_intermixed_args(rest))
    source, output = given.pop("input"), given.pop("output")
    if "" in (source, output, *given.values()):
        raise CofollowError("An argument is empty. Is a shell variable unset?")
    return Invocation(source, output, make_options(command, given, allowed))


def parse_show(arguments: list[str]) -> tuple[str, list[str], list[str], int]:
    parser = _parser("show")
    parser.add_argument("output", metavar="OUTPUT", help="a finished local Parquet run")
    parser.add_argument("accounts", metavar="ACCOUNT", nargs="*", help="one or two IDs or names")
    _add_flag(parser, "like")
    parser.add_argument("--top", metavar="N", type=_whole, help="rows to print (default 10)")
    given = parser.parse_intermixed_args(arguments)
    top = make_options("show", {"top": given.top}, ["top"]).top
    return given.output, given.accounts, given.like or [], top


def explain_usage(arguments: list[str]) -> NoReturn:
    parser = _Parser(
        prog="cofollow",
        usage="cofollow [spark-submit options] COMMAND ...",
        description="Find which accounts are followed together. Try: cofollow pairs INPUT OUTPUT",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cofollow {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command, purpose in COMMANDS.items():
        commands.add_parser(command, help=purpose)
    parser.parse_args(arguments)
    parser.error("show needs no Spark, so run it with submit.sh or cofollow")


def _parser(command: str) -> _Parser:
    return _Parser(prog=f"cofollow {command}", description=COMMANDS[command], allow_abbrev=False)


def _add_flag(parser: _Parser, name: str) -> None:
    metavar, kind, purpose = _FLAGS[name]
    settings: dict[str, Any] = {"metavar": metavar or "|".join(CHOICES.get(name, ())), "type": kind}
    if kind is None:
        settings = {"action": argparse.BooleanOptionalAction if name == "header" else "store_true"}
    elif name == "like":
        settings["action"] = "append"
    parser.add_argument(flag(name), help=purpose, default=None, **settings)
