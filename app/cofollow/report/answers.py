"""What each command found, in words and small tables. It needs only the run's record."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from cofollow.common.contents import is_evaluation, main_table, names_users
from cofollow.common.record import Row, RunRecord, has_two_actions
from cofollow.common.units import plural
from cofollow.report.columns import meaning
from cofollow.report.details import COSTS, cost_table
from cofollow.report.evaluation import evaluation_sections, learning_sections, test_line
from cofollow.report.groups import groups_sections
from cofollow.report.sections import Section, label, rows_table
from cofollow.report.text_table import Table, cell
from cofollow.report.words import Words, counts_in_order

_SHOWN_ROWS = 20


def sections(record: RunRecord) -> list[Section]:
    words = Words.of(record)
    answer = (
        evaluation_sections
        if is_evaluation(record)
        else _BY_ROW.get(main_table(record)["row"], _pairs)
    )
    return answer(record, words) + _change(record, words)


def question(record: RunRecord) -> str:
    """The one that the run answers, as a title."""
    words = Words.of(record)
    return {
        "stats": f"How popular are the {words.accounts}, and what will counting them cost?",
        "pairs": f"Which {words.accounts} go together?",
        "similar": f"What goes with each {words.account}?",
        "after": f"What comes after each {words.account}?",
        "rules": f"Which {words.accounts} lead to which?",
        "recommend": f"What to suggest to each {words.user}?",
        "audience": f"Which {words.user}s would like these {words.accounts}?",
        "overlap": f"How many {words.counted}s do these {words.accounts} reach?",
        "groups": f"Which groups do the {words.accounts} form?",
        "evaluate": "How good are the recommendations?",
    }.get(record["command"], f"cofollow {record['command']}")


def about_table(record: RunRecord) -> str:
    """What the rows of the page's table are, and in which order they start."""
    words, row = Words.of(record), main_table(record)["row"]
    lists = f"The most popular {words.accounts} come first, each with its best entries first."
    if row == "rule":
        return (
            f"These rules hold for {_floors(record, words)}. They start in order of the confidence "
            "that they have at least, with 95% certainty. So a rule comes late if it rests on few "
            f"{words.counted}s, or on one {words.user}'s habit."
        )
    if record["options"].get("only_pairs"):
        return "These are the pairs that were given."
    return {
        "pair": f"The pairs start in order of llr, which {meaning('llr', words)}.",
        "neighbor": lists,
        "suggestion": f"Suggestions are summed from lists, whose heads are here. {lists}",
        "combination": f"A row counts the {words.counted}s with these and none of the others.",
        "member": "The largest group comes first. Rank 1 is a group's most central member.",
    }.get(row, f"The most popular {words.accounts} come first.")


def input_line(record: RunRecord) -> str:
    """What the result rests on."""
    words, options = Words.of(record), record["options"]
    if is_evaluation(record):
        return test_line(record, words)
    accounts = plural(record["accounts"], words.account)
    if options.get("from_run"):
        return f"The neighbour lists are those of {options['from_run']}, which counted {accounts}."
    window = f" in the last {options['recent'][0]}" if options.get("recent") else ""
    line = f"Counted {plural(record['users'], words.counted)} and {accounts}{window}."
    if count := record.get("segments"):
        line += f" The {plural(count, 'segment')} by {words.segment} each count theirs apart."
    if options.get("only_pairs"):
        line += f" The given pairs name {record['qualifying_accounts']:,} of those."
    elif record["qualifying_accounts"] < record["accounts"]:
        line += (
            f" The threshold keeps the {record['qualifying_accounts']:,} that have at least "
            f"{plural(record['min_followers'], words.follower)}"
        )
        kept = record.get("qualifying_follows")
        line += f", with {1000 * kept // record['follows'] / 10}% of the follows." if kept else "."
    return line


def remarks(record: RunRecord) -> list[str]:
    words = Words.of(record)
    found = [*record.get("notes", ()), *_choices(record)]
    if (test := record.get("significance")) and main_table(record)["row"] != "suggestion":
        found.append(
            f"{test['significant_pairs']:,} of {plural(test['tests'], 'possible pair')} beat "
            f"chance at a false discovery rate of {record['options']['significance']:g}."
        )
    found += _coverage(record, words)
    if change := record.get("change"):
        before = plural(change["rows_before"], "link" if "links" in record else "row")
        found.append(
            f"{change['kept']:.1%} of the earlier result's {before} "
            f"are still here. It rested on {plural(change['users_before'], words.counted)}."
        )
    return found


def _choices(record: RunRecord) -> Iterator[str]:
    """Options that do something which their user may not expect."""
    options = record["options"]
    flags = record.get("flags", ())
    if has_two_actions(record) and not counts_in_order(record):
        yield "--from-action pairs rows whichever came first. To keep their order, use after."
    if large := record["removed"].get("large_baskets"):
        yield f"--max-basket left out {plural(large, Words.of(record).counted)}."
    if options.get("category_rule") and "--category-rule" not in flags:
        yield "--categories left out the pairs within one category. See --category-rule."
    is_floor_ours = "accounts_without_neighbors" in record and "--min-count" not in flags
    if is_floor_ours and options["min_count"] > 1:
        bare = plural(record["accounts_without_neighbors"], Words.of(record).account)
        yield f"This score has --min-count 2 by default. That leaves {bare} with no neighbour."
    is_by_time = options.get("test_from") or options.get("test") or "test_from" in record
    if is_evaluation(record) and options.get("time_column") and not is_by_time:
        yield "Training has rows from after the test's, which flatters a model. See --test-from."
    is_assumed = not (
        record["separate_ids"] or record.get("columns", True) or options.get("same_ids")
    )
    if is_assumed and (names_users(record) or "excluded_follows" in record["removed"]):
        yield "With no header, user 7 and account 7 are taken as one. See --separate-ids."


def _stats(record: RunRecord, words: Words) -> list[Section]:
    spread = ", ".join(f"{name} {cell(value)}" for name, value in record["followers"].items())
    percentiles = (
        f"p90 is the number that 90% of the {words.accounts} do not exceed, and p50 is the median."
    )
    return [
        Section(
            f"{words.follower.capitalize()}s for each {words.account}",
            f"{spread}.",
            explanation=percentiles,
        ),
        Section(
            "The cost of pairs",
            "* marks the recommended threshold.",
            cost_table(record),
            "",
            words.spoken(COSTS),
        ),
    ]


def _pairs(record: RunRecord, words: Words) -> list[Section]:
    rows = record.get("leading_rows") or record["strongest_pairs"]
    strongest = [one._replace(is_of_result=True) for one in _strongest(record, rows, words)]
    return strongest + _coincidences(record, words)


def _strongest(record: RunRecord, rows: list[Row], words: Words) -> list[Section]:
    if not rows:
        return []
    table = rows_table(rows[:10], words, with_ids=False)
    text = f"Count is the {words.counted}s that have both."
    if counts_in_order(record):
        table = replace(table, header=[words.account, words.neighbor, *table.header[2:]])
        text = f"Count is the {words.counted}s that had the one and then the other."
    explanation = (
        f"llr says how far a count is above chance, if all {words.counted}s were equally active. "
        "Unlike cosine or lift, it does not put rare coincidences first."
    )
    if "expected" in rows[0]:
        explanation += (
            " Expected is the count by chance, given everyone's real activity, and p_value is "
            "how likely so high a count then is."
        )
    return [Section("Strongest pairs", f"{text} The order is by llr.", table, "", explanation)]


def _lists(record: RunRecord, words: Words) -> list[Section]:
    strongest = _strongest(record, record["strongest_pairs"], words)
    if not (rows := record.get("leading_rows")):
        return strongest + _coincidences(record, words)
    table, score = rows_table(rows, words, with_ids=False), record["options"]["score"][0]
    title = "What comes next" if counts_in_order(record) else "Best neighbours"
    table = replace(table, header=[score if one == "score" else one for one in table.header])
    text = f"For the most popular {words.accounts}, by {score}. Count is in {words.counted}s."
    return [
        Section(title, text, table, "", _score_meaning(score, words), is_of_result=True),
        *(one._replace(in_summary=False) for one in strongest),
        *_coincidences(record, words),
    ]


def _score_meaning(score: str, words: Words) -> str:
    clause = meaning(score, words)
    return f"The score {score} {clause}." if clause else ""


def _coincidences(record: RunRecord, words: Words) -> list[Section]:
    if 2 * record["single_user_rows"] <= record["rows"]:
        return []
    share = record["single_user_rows"] / record["rows"]
    text = f"{share:.0%} of the rows rest on one {words.counted}. To leave them out:"
    flags = [*record.get("flags", ()), "--min-count", "2"]
    command = shlex.join(["cofollow", record["command"], record["input"], "OUTPUT", *flags])
    return [Section("Coincidences", text, command=command)]


def _recommend(record: RunRecord, words: Words) -> list[Section]:
    if not (rows := record["first_rows"][:_SHOWN_ROWS]):
        return learning_sections(record, words)
    score = record["options"]["score"][0]
    source = "the ranker" if record.get("learning", {}).get("used") else f"summed {score}"
    text = f"The first rows, scored by {source}. Because is the {words.account} that added most."
    table = rows_table(rows, words, with_ids=False)
    more = f"{_score_meaning(score, words)} {_any_user(words)}"
    return [Section("Recommendations", text, table, "", more), *learning_sections(record, words)]


def _audience(record: RunRecord, words: Words) -> list[Section]:
    if not (rows := record["first_rows"][:_SHOWN_ROWS]):
        return []
    options = record["options"]
    liked = [label(one, "account") for one in record.get("liked", ())] or options["like"]
    named = ", ".join(map(str, liked[:3])) + (f" and {len(liked) - 3} more" if liked[3:] else "")
    text = (
        f"The {words.user}s most drawn to {named}, by summed {options['score'][0]}. None of them "
        f"has {'those' if liked[1:] else 'it'} yet. Because is the {words.account} that added most."
    )
    return [Section("Audience", text, rows_table(rows, words), "", _any_user(words))]


def _floors(record: RunRecord, words: Words) -> str:
    options = record["options"]
    floors = f"at least {plural(options['min_count'], words.counted)}"
    if options.get("min_users", 1) > 1:
        floors += f" of at least {plural(options['min_users'], words.user)}"
    if options["min_confidence"]:
        floors += f" with a confidence of at least {options['min_confidence']:g}"
    return floors


def _rules(record: RunRecord, words: Words) -> list[Section]:
    floors, counted = _floors(record, words), f"{words.counted}s"
    if not (rows := record["leading_rows"]):
        return [Section("No rule", f"None holds for {floors}.")]
    text = (
        f"Of {record['rows']:,} that hold for {floors}. Confidence is the share of the {counted} "
        'with the "if" that have the "then", and lift is that as a multiple of chance.'
    )
    table = rows_table(rows, words, with_ids=False)
    return [Section("Strongest rules", text, table, is_of_result=True)]


def _overlap(record: RunRecord, words: Words) -> list[Section]:
    liked, counted = record["liked"], f"{words.counted}s"
    text = (
        f"{record['reach']:,} of {plural(record['users'], words.counted)} have at least one of "
        f"these, where their {words.follower}s add up to {sum(x['followers'] for x in liked):,}. "
        f'"Alone" is the {counted} that only this one brings, and "with 1" those that it shares '
        "with the first."
    )
    rows = [
        [number, label(one, "account"), one["followers"], one["alone"], *one["shared"]]
        for number, one in enumerate(liked, 1)
    ]
    header = ["no.", words.account, f"{words.follower}s", "alone"]
    header += [f"with {row[0]}" for row in rows]
    table = rows_table(record["leading_rows"], words, with_ids=False)
    commonest = f"The {counted} that have exactly these, and none of the others."
    return [
        Section("Reach", text, Table(header, rows, text_columns=(1,))),
        Section("Combinations", commonest, table, is_of_result=True),
    ]


def _coverage(record: RunRecord, words: Words) -> list[str]:
    if not (lists := record.get("coverage")) or not (total := sum(lists.values())):
        return []
    owners = plural(total, words.user if names_users(record) else words.account)
    kinds = ("their own list", "a borrowed list", "only fillers", "no list")
    if lists["own"] == total:
        return [f"All {owners} have a list of their own."] * (total > 1)
    parts = [f"{n:,} with {kind}" for n, kind in zip(lists.values(), kinds, strict=True) if n]
    cure = " See --fill." if lists["none"] and not record["options"]["fill"] else ""
    return [f"{owners}: {', '.join(parts)}.{cure}"]


def _any_user(words: Words) -> str:
    return f"To see any {words.user}, search for their ID below."


def _change(record: RunRecord, words: Words) -> list[Section]:
    change, found, earlier = record.get("change", {}), [], "the last run"
    if when := change.get("written_before"):
        earlier = f"the result of {when[:10]} at {when[11:16]} UTC"
    for title, verb, movers in (
        ("What came", "gained", change.get("came")),
        ("What went", "lost", change.get("went")),
    ):
        if movers:
            figures = ("followers", "before", "now")
            rows = [[label(one, "account"), *map(one.get, figures)] for one in movers]
            header = [words.account, f"{words.follower}s", "rows before", "rows now"]
            table = Table(header, rows, text_columns=(0,))
            text = (
                f"The {words.accounts} that {verb} most rows since {earlier}. "
                f"A row is one place in a list, a pair or a rule. The {words.accounts} with few "
                f"{words.follower}s count for less here."
            )
            found.append(Section(title, text, table, in_summary=False))
    return found


_BY_ROW: dict[str, Callable[[RunRecord, Words], list[Section]]] = {
    "account": _stats,
    "neighbor": _lists,
    "suggestion": _recommend,
    "user": _audience,
    "rule": _rules,
    "combination": _overlap,
    "member": groups_sections,
}
