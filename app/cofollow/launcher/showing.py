"""`show`, which answers at once, and so imports neither Spark nor the engine."""

import json

from cofollow.common.errors import CofollowError
from cofollow.launcher.parser import SHOW_PURPOSE, Parser, command_parser
from cofollow.models.stored_run import StoredRun
from cofollow.options.counting import LONGEST_LIST
from cofollow.options.kinds import Int
from cofollow.report import show
from cofollow.report.summary import summary

_EXAMPLES = (
    "out/pairs                        # the summary again",
    "out/pairs Sourdough              # an account's neighbours, or a user's list",
    "out/pairs Sourdough Compost      # a pair's counts and scores, or why it is absent",
    "out/similar --like Sourdough     # suggestions for a new user",
)


def show_parser() -> Parser:
    parser = command_parser("show", "OUTPUT [ACCOUNT [ACCOUNT]]", SHOW_PURPOSE, _EXAMPLES)
    parser.add_argument("output", metavar="OUTPUT", help="a finished local run")
    parser.add_argument("accounts", metavar="ACCOUNT", nargs="*", help="an ID or a name")
    options = parser.add_argument_group("options")
    like = "suggest from this account; repeat it for several"
    options.add_argument("--like", metavar="ACCOUNT", action="append", help=like)
    options.add_argument("--segment", metavar="VALUE", help="of a run with --by: which to look in")
    options.add_argument("--top", metavar="N", default=10, help="rows to print (default 10)")
    parser.add_printing_flags(options)
    return parser


def answer_show(arguments: list[str]) -> str:
    parser = show_parser()
    given = parser.parse_intermixed_args(arguments)
    if len(given.accounts) > 2 or (given.accounts and given.like):
        parser.error("show takes one account, two accounts, or --like")
    try:
        top = Int("", 1, LONGEST_LIST).checked(given.top)
    except ValueError as error:
        raise CofollowError(f"--top {error}", "usage") from None

    run = StoredRun(given.output)
    if given.segment is not None:
        if not (given.accounts or given.like):
            parser.error("--segment needs an account to look up")
        run = run.segment(given.segment)
    elif given.accounts or given.like:
        run.check_unsegmented("Pick one with --segment.")
    if given.like:
        found = show.suggestions(run, given.like, top)
    elif given.accounts and run.result["row"] in ("rule", "combination"):
        found = show.sets(run, given.accounts, top)
    elif len(given.accounts) == 2:
        found = show.pair(run, given.accounts, lambda: _filters(run))
    elif given.accounts:
        found = show.one(run, given.accounts[0], top)
    else:
        run.check()
        if given.json:
            return json.dumps(run.record)
        return summary(run.record | {"first_rows": run.first_rows()}, given.verbose)
    return json.dumps(found._asdict(), default=str) if given.json else found.text


def _filters(run: StoredRun) -> list[str]:
    from cofollow.commands import COMMANDS  # only a pair that is absent needs them

    return COMMANDS[run.record["command"]].filters_in(run.record["options"])
