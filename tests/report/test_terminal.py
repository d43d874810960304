"""The summary and --help."""

import re
import shlex

import pytest

from cofollow import CofollowError
from cofollow.commands import COMMANDS
from cofollow.launcher.arguments import parse_job
from cofollow.options.kinds import Choice
from cofollow.options.output import OutputOptions
from cofollow.report.summary import summary
from cofollow.report.words import Words
from support import ROOT

pytestmark = pytest.mark.usefixtures("here")

SHOP = [ROOT / "examples/orders.csv", "--user-column", "customer_id", "--time-column", "day"]
NAMED = ["--names", ROOT / "examples/products.csv"]
MANY_MODELS = ["--score", "count,lift,cosine,rp3", "--min-followers", "130,120,110,1"]


@pytest.mark.parametrize(
    ("words", "opening", "heading"),
    [
        (["stats"], "Customers for each product", "pair occurrences"),
        (["pairs", "--score", "lift", *NAMED], "Strongest pairs", "lift"),
        (["similar", "--score", "npmi", "--basket-column", "order_id"], "Best neighbours", "npmi"),
        (["after", *NAMED], "What comes next", "next"),
        (
            ["recommend", *NAMED],
            "Recommendations. The first rows, scored by summed ridge",
            "customer",
        ),
        (["audience", "--like", "p01"], "Audience. The customers most drawn to p01", "because"),
        (["evaluate", *MANY_MODELS], "Verdict", "* rp3"),
        (["groups", "--resolution", 20, *NAMED], "Groups", "led by"),
    ],
)
def test_the_answer_comes_first_and_fits_one_screen(
    words, opening, heading, command, here, tmp_path
):
    record = command(words[0], SHOP[0], tmp_path / "out", *SHOP[1:], *words[1:])
    text, verbose = (summary(record, one, "out") for one in (False, True))
    lines = text.splitlines()
    assert (text.startswith(opening), f"{heading} " in text.replace("\n", " ")) == (True, True)
    assert sum(len(line) // 101 + 1 for line in lines) <= 25
    assert ("2,216 orders" if "order_id" in words else "600 customers") + " and 41 products" in text
    cost = r"--min-followers \d+ \([\d,]+ pair occurrences\): [\d.]+ s, .*B shuffled, 0 B spilled."
    assert re.search(cost, lines[-2])
    assert [("spark." in one, "phase" in one) for one in (text, verbose)] == [(0, 0), (1, 1)]


@pytest.mark.parametrize(
    ("user", "account", "expected"),
    [
        ("CustomerID", "StockCode", ("customer", "product", "customer")),
        ("listenerid", "Track Name", ("listener", "track", "listener")),
        ("Email", "Lineitem sku", ("user", "SKU", "user")),
        ("product_id", "customer_id", ("product", "customer", "product")),
        ("src", "stage", ("user", "account", "follower")),
    ],
)
def test_the_words_come_from_the_columns(user, account, expected):
    columns = {"user": user, "account": account}
    words = Words.of({"command": "pairs", "columns": columns, "options": {}, "read_as": ""})
    assert (words.user, words.account, words.follower) == expected


@pytest.mark.parametrize(
    "words", ["stats --recent 2m", "after --within 2M", "evaluate --half-life 2m"]
)
def test_a_span_that_may_be_minutes_or_months_is_refused(launch, words):
    name, *span = words.split()
    status, _, error = launch(name, *SHOP, "out", *span)
    assert (status, error.endswith("minutes or months. Write 2min or 60d.\n")) == (2, True)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_opens_with_an_example_that_is_valid_and_the_common_options(name, launch):
    text = launch(name, "--help")[1]
    example = shlex.split(re.search(r"For example:\n\n  cofollow (.*)", text)[1])
    assert parse_job(example).command.name == name
    headings = re.findall(r"(?m)^(\S.*):\n  -", text)
    assert (headings[0], len(headings) >= 6) == ("common options", True)
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("name", COMMANDS)
def test_help_offers_just_the_values_that_the_command_takes(name, launch):
    command, text = COMMANDS[name], launch(name, "--help")[1]
    words = [name, "in", "out"] + ["--like", "a"] * (name == "audience")
    words += ["--time-column", "t"] + ["--user-column", "u"] * command.names_users
    words += ["--like", "a"] * (name == "overlap")

    def takes(flag, value):
        try:
            parse_job([*words, flag, value])
        except CofollowError:
            return False
        return True

    for option, kind in (command.kinds() | OutputOptions.kinds()).items():
        if isinstance(kind, Choice) and option not in ("category_rule", "level"):
            flag = command.flag(option)
            offered = re.search(rf"(?m)^  {flag} (\S+)", text)[1].split("|")
            assert offered == [one for one in kind.choices if takes(flag, one)]
