"""An evaluation in words: who won, by how much, and how sure that is."""

from cofollow.common.record import Row, RunRecord
from cofollow.common.units import plural
from cofollow.options.base import several
from cofollow.report.sections import Section
from cofollow.report.text_table import Table
from cofollow.report.words import Words

_COMPARED = ("alpha", "beta", "neighbors")
NO_KNOWN_USERS = (
    "No test user has a row in training, so this test cannot judge the model. If each test case is "
    "a new session, pass the rows that came before its answer as --histories."
)


def evaluation_sections(record: RunRecord, words: Words) -> list[Section]:
    sections = []
    if record["metrics"][0].get("known_users") == 0:
        sections.append(Section("Verdict", NO_KNOWN_USERS))
    elif "verdict" in record:
        text = f"{_verdict(record)} For the best model's lists:"
        command = record["verdict"]["command"]
        blanks = "Run it in the input's folder, with a new folder in place of OUTPUT."
        if "?" in (record["options"].get("where") or ""):
            blanks += " Each ? stands for a value of your --where, which this page leaves out."
        sections.append(Section("Verdict", text, None, command, blanks))
        if "given_lists" in record:
            sections.append(Section("The given lists", _against_given(record["given_lists"])))
    sections.append(_quality(record, words))
    return sections + learning_sections(record, words) + _unreachable(record, words)


def test_line(record: RunRecord, words: Words) -> str:
    """The whole input and the test. The record's other counts are those of the first model."""
    options, line = record["options"], ""
    if "input_users" in record:
        users = plural(record["input_users"], words.user)
        line = f"The input has {users} and {plural(record['input_accounts'], words.account)}. "
    if options.get("test_from"):
        test = f"the rows from {options['test_from']} on"
    elif "test_from" in record:
        test = f"the newest rows, from {record['test_from'][:19].removesuffix('T00:00:00')} on"
    elif options["test"]:
        test = options["test"]
    elif options["holdout"] == "last":
        test = f"each {words.user}'s last step"
    else:
        test = f"a random {options['holdout'] * 100:g}% of the follows"
    tested = plural(record["metrics"][0]["test_users"], words.user)
    return f"{line}The test is {test}, with {tested}."


def _quality(record: RunRecord, words: Words) -> Section:
    top, first = record["options"]["top"], record["metrics"][0]
    by_kind = ["recall_known", "recall_new"] if first.get("recall_new") is not None else []
    headings = {"recall": f"recall@{top}", "ndcg": f"NDCG@{top}", "hit_rate": "hit rate"}
    headings |= {"mrr": "MRR", "coverage": "coverage", "top_account_share": "top share"}
    headings = {key: heading for key, heading in headings.items() if key in first}
    header = ["model", "threshold", *headings.values()]
    header += [f"{name.removeprefix('recall_')} {words.user}s' recall" for name in by_kind]
    verdict = record.get("verdict", {}) if first.get("known_users") != 0 else {}
    rivals = [verdict[kind] for kind in ("model", "baseline") if verdict]
    winner = rivals[verdict["margin"] <= 0] if rivals and not _is_noise(verdict) else None
    rows = [
        [
            "* " * (at == winner) + _name(row, record),
            row["min_followers"],
            *(f"{row[name] or 0:.4f}" for name in (*headings, *by_kind)),
            f"{row['users_with_list']:,} of {row['test_users']:,}",
        ]
        for at, row in enumerate(record["metrics"])
    ]
    table = Table([*header, f"{words.user}s with a list"], rows, (0,), rivals, winner)
    text = f"Recall is the share of test {words.accounts} that a list found."
    explanation = (
        f"NDCG also rewards finding them early. Hit rate is the share of {words.user}s with a hit, "
        f"and MRR is the mean of 1 / the first hit's rank. Coverage is the share of "
        f"{words.accounts} that are in any list. Top share is the share of lists that hold the "
        "most suggested one."
    )
    return Section(
        "Quality", text + " * marks the winner." * (winner is not None), table, "", explanation
    )


def learning_sections(record: RunRecord, words: Words) -> list[Section]:
    found = record.get("learning")
    if not found:
        return []
    if "signals" not in found:
        text = (
            f"Only {plural(found['users'], words.user)} had a held-out row among their candidates"
        )
        return [Section("The ranker", f"{text}, too few to learn from. The lists are plain.")]
    text = (
        f"On {plural(found['checked_users'], words.user)} that it did not learn from, its NDCG was "
        f"{found['learned_ndcg']:.4f}, against {found['plain_ndcg']:.4f} for the plain list. "
    )
    if not found["used"]:
        return [Section("The ranker", f"{text}That is no clear gain, so the lists are plain.")]
    if margin := record.get("ranker_margin"):
        outcome = f"{'leads' if margin['margin'] > 0 else 'trails'} {_margin(margin)}"
        text += f"On the test it {'ties.' if _is_tie(margin) else outcome} "
    rows = [[name, f"{share:.0%}"] for name, share in list(found["signals"].items())[:5]]
    table = Table(["signal", "share of its gain"], rows, text_columns=(0,))
    return [Section("The ranker", f"{text}These signals mattered most.", table)]


def _unreachable(record: RunRecord, words: Words) -> list[Section]:
    count = record.get("unreachable_test_follows")
    if not count:
        return []
    is_by_time = "test_from" in record or record["options"].get("test_from")
    is_by_order = is_by_time or record["options"]["holdout"] == "last"
    fate = "are left out" if is_by_order else "count as misses"
    text = (
        f"{plural(count, 'test follow')} can never be hit, as the {words.user} has the "
        f"{words.account} in training too. Such follows {fate}. --repeats lets lists hold them."
    )
    return [Section("Repeats", text)]


def _verdict(record: RunRecord) -> str:
    verdict = record["verdict"]
    model, baseline = (
        _name(record["metrics"][verdict[kind]], record) for kind in ("model", "baseline")
    )
    if _is_tie(verdict):
        return (
            f'A tie. The best model, "{model}", has the recall of the best baseline, "{baseline}".'
        )
    if _is_noise(verdict):
        lead = "leads" if verdict["margin"] > 0 else "trails"
        return (
            f'The best model, "{model}", is no better than the best baseline, "{baseline}". '
            f"It {lead} {_margin(verdict)}"
        )
    if verdict["margin"] > 0:
        return f'"{model}" wins. It beats the best baseline, "{baseline}", {_margin(verdict)}'
    return f'A baseline wins. "{baseline}" beats the best model, "{model}", {_margin(verdict)}'


def _against_given(verdict: Row) -> str:
    if _is_tie(verdict):
        return "They tie with the best model in recall."
    if verdict["margin"] > 0:
        return f"The best model leads them {_margin(verdict)}"
    return f"They lead the best model {_margin(verdict)}"


def _is_tie(verdict: Row) -> bool:
    return not round(verdict["margin"], 4)


def _is_noise(verdict: Row) -> bool:
    """Whether the interval of the margin holds 0."""
    return _is_tie(verdict) or verdict["low"] <= 0 <= verdict["high"]


def _margin(verdict: Row) -> str:
    """As seen from the winner."""
    margin, low, high = verdict["margin"], verdict["low"], verdict["high"]
    if margin <= 0:
        margin, low, high = abs(margin), -high, -low
    noise = "beyond noise" if low > 0 else "within noise"
    return f"by {margin:.4f} in recall (95% interval {low:.4f} to {high:.4f}), which is {noise}."


def _name(row: Row, record: RunRecord) -> str:
    """With its spans, and the settings of which several were compared."""
    compared = [key for key in _COMPARED if len(several(record["options"].get(key))) > 1]
    keys = [key for key in ("recent", "half_life", *compared) if row.get(key) is not None]
    return ", ".join([row["model"], *(f"{key.replace('_', '-')} {row[key]}" for key in keys)])
