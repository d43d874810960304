"""Why an account or a pair is not in a stored run."""

from cofollow.common.record import Row
from cofollow.common.units import plural, printable, quoted
from cofollow.counting.significance.chance import FILE_NAME, ChanceTest
from cofollow.models.stored_run import StoredRun
from cofollow.options.reading import EventOptions
from cofollow.report.sections import count_floor, label
from cofollow.report.words import Words

# These can leave a pair out of one account's list, and in the other's.
_ONE_SIDED_FILTERS = (
    "only_accounts",
    "candidates",
    "catalog",
    "exclude_followed",
    "max_per_category",
    "min_score",
)


def why_no_account(run: StoredRun, text: str) -> str:
    threshold, near = run.record["min_followers"], run.near_matches(text)
    cause = f"it is unknown, or has fewer followers than --min-followers {threshold}"
    if near:
        matches = printable("; ".join(label(row, "account") for row in near[:8]))
        return f"No ID or name in this run is exactly {quoted(text)}. Near matches: {matches}."
    if run.result["row"] == "combination":
        return f"{quoted(text)} is not in this run: no --like named it."
    if run.record["options"].get("catalog"):
        return f"{quoted(text)} is not in this run: its --catalog leaves it out."
    if run.table("accounts").num_rows == run.record["accounts"]:
        cause = "no one follows it"
    if filters := EventOptions.filters_in(run.record["options"]):
        cause += f" in the rows that pass {' and '.join(filters)}"
    return f"{quoted(text)} is not in this run: {cause}."


def why_no_pair(run: StoredRun, a: Row, b: Row, filters: list[str]) -> str:
    """`filters` are the run's flags that can leave a pair out, but for its floor and its length."""
    options, counted = run.record["options"], Words.of(run.record).counted
    if run.result["row"] == "neighbor" and _lists_are_full(run, a, b):
        filters = [f"--top {options['top']}", *filters]
    if options.get("significance"):
        return _against_chance(run, a, b, filters)
    filters = count_floor(run.record) + filters
    cause = f"no {counted} has both"
    if run.result["direction"] == "time":
        cause = f"no user had the second within {plural(options['steps'], 'step')} after the first"
    if not filters:
        return f"The pair is absent because {cause}."
    return f"The pair is absent. Either {cause}, or one of these cut it: {', '.join(filters)}."


def _lists_are_full(run: StoredRun, a: Row, b: Row) -> bool:
    """A list with room to spare has lost nothing to --top. One that was not asked for is empty."""
    options, owners = run.record["options"], [a] if run.is_ordered() else [a, b]
    lists = (run.table(account=[str(one["account"])])["count"].to_pylist() for one in owners)
    full = [sum(map(bool, counts)) >= options["top"] for counts in lists]
    is_one_sided = any(options.get(name) for name in _ONE_SIDED_FILTERS)
    return any(full) if is_one_sided else all(full)


def _against_chance(run: StoredRun, a: Row, b: Row, filters: list[str]) -> str:
    """The count of a pair that was cut is not stored, but the count that it needed is known."""
    options, counted = run.record["options"], Words.of(run.record).counted
    test = f"--significance {options['significance']:g}"
    others = [
        one for one in filters if one not in ("--significance", *EventOptions.filters_in(options))
    ]
    chance, needed, opening = None, 1, ""
    if FILE_NAME in run.record.get("files", ()):
        chance = ChanceTest.from_bytes(run.file(FILE_NAME))
        followers = a["followers"], b["followers"]
        expected, least = chance.of(0, *followers).expected, chance.least_passing(*followers)
        opening = f"Expected by chance: {expected:.4g} {counted}s with both. "
        if least is None:
            return f"{opening}No count that these two could have would pass {test}."
        opening, needed = f"{opening}To pass {test}, they need {least:,}.\n", least
    others = count_floor(run.record, needed) + others
    if others:
        verdict = (
            f"Either the pair did not pass {test}, or one of these cut it: {', '.join(others)}."
        )
    elif chance:
        verdict = "They have fewer, so their overlap is not shown to be more than chance."
    else:
        verdict = f"The pair did not pass {test}."
    missing = (
        "" if chance else " This run stored no null model; a new run gives the expected count."
    )
    return opening + verdict + missing
