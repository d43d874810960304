"""argparse, with our errors and our layout of --help."""

import argparse
import textwrap
from collections.abc import Sequence
from typing import Any, NoReturn

from cofollow.common.errors import CofollowError

SHOW_PURPOSE = "look into a finished run, without Spark"


class _HelpFormatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=28, width=100)

    def _split_lines(self, text: str, width: int) -> list[str]:
        return textwrap.wrap(text, width, break_on_hyphens=False)  # so that flags stay whole


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, formatter_class=_HelpFormatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise CofollowError(f"{message}. See {self.prog} --help.", "usage")

    def add_printing_flags(self, section: Any) -> None:
        for flag, text in (
            ("--verbose", "print every row of the summary, and the phases and Spark settings"),
            ("--json", "print one JSON object in place of the summary or the error"),
        ):
            section.add_argument(flag, action="store_true", help=text)
        section.add_argument("-h", "--help", action="help", help="print this help")


def command_parser(name: str, arguments: str, purpose: str, examples: Sequence[str]) -> Parser:
    lines = "\n".join(f"  cofollow {name} {example}" for example in examples)
    return Parser(
        prog=f"cofollow {name}",
        usage=f"cofollow {name} {arguments} [options]",
        description=f"{purpose[0].upper()}{purpose[1:]}. For example:\n\n{lines}",
        add_help=False,
    )
