"""Parse the command line, and its --config file, into a checked job."""

import argparse
from typing import Any, NoReturn

from cofollow.commands import COMMANDS
from cofollow.commands.base import Command
from cofollow.common.errors import CofollowError
from cofollow.common.record import VERSION
from cofollow.config import read_config
from cofollow.job import Job
from cofollow.launcher.parser import SHOW_PURPOSE, Parser, command_parser
from cofollow.options.base import HEADINGS, Options
from cofollow.options.kinds import Choice, ListOf, Switch
from cofollow.options.output import OutputOptions

_COMMON = "common options"
COMMAND_NAMES = (*COMMANDS, "show")


def parse_job(arguments: list[str]) -> Job:
    name, *rest = arguments or [""]
    if name not in COMMANDS:
        _explain_usage(arguments)
    command = COMMANDS[name]
    given = {
        key: value
        for key, value in vars(_job_parser(command).parse_intermixed_args(rest)).items()
        if value is not None and key not in ("json", "verbose")
    }
    if any(value == "" for key, value in given.items() if key != "missing"):
        raise CofollowError("An argument is empty. Is a shell variable unset?", "usage")
    source, output = given.pop("input"), given.pop("output", None)
    if "config" in given:
        given = read_config(given.pop("config"), name) | given
    return Job.of(command, source, output, given)


def _explain_usage(arguments: list[str]) -> NoReturn:
    parser = Parser(
        prog="cofollow",
        usage="cofollow [spark-submit options] COMMAND ...",
        description="Find which accounts are followed together, or which products are bought "
        "together. For example:\n\n  cofollow similar orders.csv out/similar",
        epilog="cofollow COMMAND --help lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"cofollow {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        commands.add_parser(name, help=command.purpose)
    commands.add_parser("show", help=SHOW_PURPOSE)
    parser.parse_args(arguments)
    parser.error("name a command")


def _job_parser(command: type[Command]) -> Parser:
    places = "INPUT OUTPUT" if command.needs_output else "INPUT [OUTPUT]"
    parser = command_parser(command.name, places, command.purpose, [command.example])
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob, URI or table:NAME")
    optional: dict[str, Any] = {} if command.needs_output else {"nargs": "?"}
    parser.add_argument("output", metavar="OUTPUT", help="a new folder for the result", **optional)
    sections = {one: parser.add_argument_group(one) for one in (_COMMON, *HEADINGS)}
    owners = option_owners(command)
    common = ("user_column", "account_column", *command.common)
    for name in dict.fromkeys([*common, *owners]):
        heading = _COMMON if name in common else owners[name].owner(name).heading
        if owners[name].kinds()[name].is_flag:
            _add_flag(sections[heading], command, owners[name], name)
    last = parser.add_argument_group("the command line")
    last.add_argument(
        "--config", metavar="FILE", help="take options from this TOML file; flags win"
    )
    parser.add_printing_flags(last)
    return parser


def option_owners(command: type[Command]) -> dict[str, type[Options]]:
    """Each option of a whole job, with the class that takes it."""
    return {name: one for one in (command, OutputOptions) for name in one.kinds()}


def help_text(command: type[Command], name: str) -> str:
    text = option_owners(command)[name].help(name)
    return f"{text}; takes a comma list" if name in command.comma_lists else text


def _add_flag(section: Any, command: type[Command], owner: type[Options], name: str) -> None:
    kind = owner.kinds()[name]
    settings: dict[str, Any] = {"metavar": kind.metavar}
    if isinstance(kind, Switch):
        settings = {"action": argparse.BooleanOptionalAction if kind.negatable else "store_true"}
    elif isinstance(kind, Choice):
        settings["metavar"] = "|".join(command.offered(name, kind.choices))
    elif isinstance(kind, ListOf) and kind.repeated:
        settings["action"] = "append"
    text = help_text(command, name).replace("%", "%%")
    if name in command.refused:  # it is still parsed, so that the error can give the reason
        text = argparse.SUPPRESS
    section.add_argument(owner.flag(name), dest=name, help=text, default=None, **settings)
