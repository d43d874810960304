"""Every option of every command, checked without Spark."""

import codecs
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from cofollow.errors import CofollowError
from cofollow.units import parse_size

SCORES = (
    *("count", "support", "jaccard", "cosine", "overlap"),
    *("confidence", "lift", "npmi", "llr", "rp3"),
)
ONE_WAY_SCORES = ("confidence", "rp3")
LONGEST_LIST = 1_000_000
CHOICES = {
    "layout": ("edges", "lists", "baskets"),
    "id_type": ("text", "integer"),
    "plan": ("auto", "tiles", "blocks", "classic"),
    "format": ("parquet", "csv", "mahout"),
}

TEXT_OPTIONS = ("delimiter", "header")
READING_OPTIONS = (
    *(
        "layout",
        *TEXT_OPTIONS,
        "encoding",
        "user_column",
        "account_column",
        "id_type",
        "skip_bad_rows",
    ),
    *("separate_ids", "drop_self_follows", "max_follows"),
)
THRESHOLD_OPTIONS = ("min_followers", "top_accounts", "percentile", "max_occurrences", "max_disk")
OUTPUT_OPTIONS = ("format", "overwrite", "fail_if_empty")
_EVERYWHERE = (*READING_OPTIONS, *THRESHOLD_OPTIONS, "plan")
_SCORED = (*_EVERYWHERE, "score", "min_count", "min_score", "alpha", "beta")
COMMAND_OPTIONS = {
    "stats": (*_EVERYWHERE, "names"),
    "pairs": (*_SCORED, "names", "only_accounts"),
    "similar": (*_SCORED, "names", "top", "exclude_followed", "only_accounts"),
    "recommend": (*_SCORED, "names", "top", "neighbors", "only_users"),
    "audience": (*_SCORED, "names", "top", "like"),
    "evaluate": (*_SCORED, "top", "neighbors", "test", "holdout", "seed"),
}
_DEFAULT_SCORE = {"similar": "cosine", "recommend": "rp3", "audience": "rp3", "evaluate": "rp3"}
_WHOLE_RANGES = {
    "min_followers": (1, 2**31 - 1),
    "min_count": (1, 2**31 - 1),
    "max_follows": (1, math.inf),
    "top_accounts": (1, math.inf),
    "max_occurrences": (0, math.inf),
    "max_disk": (1, math.inf),
    "top": (1, LONGEST_LIST),
    "neighbors": (1, LONGEST_LIST),
    "seed": (0, 2**63 - 1),
}
_REAL_RANGES = {
    "percentile": (0, 100),
    "min_score": (-math.inf, math.inf),
    "alpha": (0, 2),
    "beta": (0, 2),
    "holdout": (0.001, 0.999),
}
_DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Options:
    """`plan`, `format` and `overwrite` never change a result. The others can."""

    command: str = "pairs"

    layout: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    user_column: str | int | None = None
    account_column: str | int | None = None
    id_type: str | None = None
    skip_bad_rows: bool = False
    separate_ids: bool = False
    drop_self_follows: bool = False
    max_follows: int | None = None

    min_followers: tuple[int, ...] = ()
    top_accounts: int | None = None
    percentile: float | None = None
    max_occurrences: int | None = None
    max_disk: int | None = None

    score: tuple[str, ...] = ()
    min_count: int = 1
    min_score: float | None = None
    alpha: float = 0.7
    beta: float = 0.25
    top: int = 10
    neighbors: int = 500
    exclude_followed: bool = False
    only_accounts: Any = None
    only_users: Any = None
    like: tuple[str, ...] = ()
    names: Any = None
    test: Any = None
    holdout: float = 0.2
    seed: int = 0

    plan: str = "auto"
    format: str = "parquet"
    overwrite: bool = False
    fail_if_empty: bool = False


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def make_options(command: str, given: Mapping[str, Any], allowed: Iterable[str]) -> Options:
    """Check the options that were given, and fill in the command's defaults."""
    for name in given.keys() - set(allowed):
        raise CofollowError(f"{command} has no option {name}. It takes {', '.join(allowed)}.")
    values = {name: _checked(name, value) for name, value in given.items() if value is not None}
    options = Options(command, **values)
    if command in _DEFAULT_SCORE and not options.score:
        options = replace(options, score=(_DEFAULT_SCORE[command],))
    if command == "audience" and "top" not in values:
        options = replace(options, top=1000)
    _check_together(options, values.keys())
    return options


def refuse_baskets(options: Options) -> None:
    """Refuse whatever needs to know who a user is."""
    uses = [flag(name) for name in ("exclude_followed", "drop_self_follows") if vars(options)[name]]
    if options.command in ("recommend", "audience", "evaluate"):
        uses.append(options.command)
    if uses:
        raise CofollowError(
            f"{uses[0]} needs user IDs, and baskets have none. "
            "Start each line with an ID, and pass --layout lists."
        )


def _checked(name: str, value: Any) -> Any:
    if name == "score":
        names = value.split(",") if isinstance(value, str) else _several(value)
        return tuple(dict.fromkeys(_choice(name, str(one).strip(), SCORES) for one in names))
    if name == "min_followers":
        return tuple(dict.fromkeys(_number(name, one) for one in _several(value)))
    if name == "like":
        return tuple(dict.fromkeys(str(one) for one in _several(value)))
    if name == "max_disk" and isinstance(value, str):
        value = parse_size(value)
    if name in CHOICES:
        return _choice(name, str(value), CHOICES[name])
    if name in _WHOLE_RANGES or name in _REAL_RANGES:
        return _number(name, value)
    if name == "delimiter":
        return _delimiter(str(value))
    if name == "encoding":
        return _encoding(str(value))
    if name.endswith("_column") and str(value).lstrip("-").isdecimal():
        if int(value) < 1:
            raise CofollowError(f"{flag(name)} counts columns from 1, so it cannot be {value}.")
        return int(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value.lower() not in choices:
        raise CofollowError(f'{flag(name)} cannot be "{value}". Choose from {", ".join(choices)}.')
    return value.lower()


def _number(name: str, value: Any) -> float:
    whole = name in _WHOLE_RANGES
    low, high = (_WHOLE_RANGES if whole else _REAL_RANGES)[name]
    number: Any = value
    valid = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (valid and abs(number) < 1e300 and low <= number <= high and not (whole and number % 1)):
        span = f" from {low:,} to {high:,}" if high < math.inf else f" of at least {low}"
        kind = f"a {'whole ' * whole}number{span * (low > -math.inf)}"
        raise CofollowError(f"{flag(name)} must be {kind}, not {value!r}.")
    return int(number) if whole else float(number)


def _delimiter(value: str) -> str:
    value = {**_DELIMITER_WORDS, "pipe": "|"}.get(value.lower(), value)
    if len(value) != 1 or not value.isascii() or value.isalnum() or value in '"\r\n':
        raise CofollowError(
            f'--delimiter must be one ASCII sign such as ";", or tab or space, not {value!r}.'
        )
    return value


def _encoding(value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise CofollowError(f'--encoding "{value}" is unknown. Try cp1252 or utf-16.') from None
    return codecs.lookup(value).name


def _check_together(options: Options, given: Iterable[str]) -> None:
    command = options.command
    thresholds = [flag(name) for name in THRESHOLD_OPTIONS if name in given]
    by_name = isinstance(options.user_column, str) or isinstance(options.account_column, str)
    conflicts = {
        f"{' and '.join(thresholds)} each set the threshold. Pass only one.": len(thresholds) > 1,
        f"{command} takes one --min-followers. Only evaluate compares several.": (
            len(options.min_followers) > 1 and command != "evaluate"
        ),
        f"{command} takes one --score. Only pairs and evaluate take several.": (
            len(options.score) > 1 and command not in ("pairs", "evaluate")
        ),
        "--min-score needs a --score to apply to.": "min_score" in given and not options.score,
        "--alpha and --beta belong to --score rp3.": (
            ("alpha" in given or "beta" in given) and "rp3" not in options.score
        ),
        "--exclude-followed and --drop-self-follows match users with accounts, "
        "which --separate-ids rules out.": (
            options.separate_ids and (options.exclude_followed or options.drop_self_follows)
        ),
        "--format mahout holds neighbour lists, so it is for similar only.": (
            options.format == "mahout" and command != "similar"
        ),
        "audience needs at least one --like ACCOUNT.": command == "audience" and not options.like,
        "--test replaces the seeded split, so leave out --holdout and --seed.": (
            "test" in given and ("holdout" in given or "seed" in given)
        ),
        "--user-column and --account-column name the same column.": (
            options.user_column is not None and options.user_column == options.account_column
        ),
        "A column can be named only in a header, so leave out --no-header.": (
            by_name and options.header is False
        ),
        "Baskets have no user column.": options.layout == "baskets" and "user_column" in given,
    }
    for message, applies in conflicts.items():
        if applies:
            raise CofollowError(message)
    if options.layout == "baskets":
        refuse_baskets(options)
