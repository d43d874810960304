"""A result's columns for people: in the input's own words, with what each of them means."""

from typing import Literal, NamedTuple

from cofollow.common.record import RunRecord
from cofollow.output.formats import RULE_FIGURES
from cofollow.output.parsing import ID_COLUMNS
from cofollow.report.words import Words

Kind = Literal["id", "text", "count", "share", "score"]
_SHARES = ("support", "confidence", "confidence_ab", "confidence_ba")
_COUNTS = ("count", "rank", "group", "users", "followers", "followers_a", "followers_b")


class ShownColumn(NamedTuple):
    key: str  # as the result has it
    heading: str
    kind: Kind
    meaning: str  # a clause that follows the heading, or "" if that says it all


def reader_columns(keys: list[str], record: RunRecord) -> list[ShownColumn]:
    """Those of a result's columns that are no names, in the order in which they are shown."""
    words, is_rule = Words.of(record), "antecedent" in keys
    keys = [one for one in keys if not one.endswith("_name")]
    if is_rule:
        keys = [
            one for one in ("segment", "antecedent", "consequent", *RULE_FIGURES) if one in keys
        ]
    score = next(iter(record["options"].get("score") or ()), "score")
    headings = {"account_b": f"with {words.account}", "sample_size": "sample size"}
    headings |= {"followers_a": f"{words.follower}s of the first", "p_value": "p-value"}
    headings |= {"followers_b": f"{words.follower}s of the second", "count": f"{words.counted}s"}
    if "neighbor" in keys:
        headings["score"] = score
    if words.neighbor == "then":
        headings["account_b"] = "then"

    def column(key: str) -> ShownColumn:
        heading = headings.get(key) or words.heading(key, is_rule)
        heading = heading.replace("_ab", ", first to second").replace("_ba", ", second to first")
        measure = (
            score
            if key == "score" and "neighbor" in keys
            else key.removesuffix("_ab").removesuffix("_ba")
        )
        return ShownColumn(key, heading, _kind(key), meaning(measure, words, is_rule))

    return list(map(column, keys))


def meaning(measure: str, words: Words, is_of_rules: bool = False) -> str:
    """What a score or a figure is, as a clause that follows its name."""
    counted, popular = f"{words.counted}s", f"popular {words.accounts}"
    both = "had the two in this order" if words.neighbor == "then" else "have both"
    meanings = {
        "count": f"counts those that {both}",
        "support": f"is the share of all {counted} that {both}",
        "confidence": f"is the share of the {counted} with the one that also have the other",
        "lift": f"is the count as a multiple of chance, if all {counted} were equally active",
        "cosine": f"runs from 0, for no {words.counted} in common, to 1, for all",
        "jaccard": f"is the {counted} that have both, as a share of those that have either",
        "overlap": f"is the {counted} that have both, as a share of the rarer one's",
        "npmi": "runs from -1, for never together, through 0, for chance, to 1, for always",
        "llr": "says how far a count is above chance, and does not put rare coincidences first",
        "rp3": f"adds up the {counted} in common, with less for very active ones and for {popular}",
        "ridge": "is a weight from 0 to 1, in which near-identical neighbours share their credit",
        "next": f"grows with the {counted} who had the two in this order, the sooner the more",
        "expected": "is the count by chance, given everyone's real activity",
        "p_value": "is how likely so high a count is by chance",
        "reason": f"is related where {counted} were counted, and else says what filled the list",
    }
    if is_of_rules:
        meanings |= {
            "count": "counts those that have all of the rule",
            "support": f"is their share of all {counted}",
            "confidence": f'is the share of the {counted} with the "if" that also have the "then"',
            "lift": "is the confidence as a multiple of chance",
            "users": f"counts the different ones behind those {counted}",
            "sample_size": f"is the {counted}, but less where the same {words.user}s repeat",
        }
    return meanings.get(measure, "")


def _kind(key: str) -> Kind:
    if key in ("segment", "reason"):
        return "text"
    if key in ID_COLUMNS:
        return "id"
    return "count" if key in _COUNTS else "share" if key in _SHARES else "score"
