"""How the threshold is chosen, how pairs are scored, and what a list holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from cofollow.kernels.scores import NEXT, RIDGE, SCORES
from cofollow.options.base import SCORING, THRESHOLD, Options, several
from cofollow.options.kinds import Choice, Int, ListOf, Real, Size, Switch

LARGEST_COUNT = 2**31 - 1
LONGEST_LIST = 1_000_000
USUAL_NEIGHBORS, RIDGE_NEIGHBORS = 500, 200
USUAL_ALPHA, USUAL_BETA = 0.7, 0.25


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Options):
    heading = THRESHOLD

    min_followers: Annotated[
        int | Sequence[int],
        ListOf(
            "keep the accounts that have at least N followers",
            Int("", 1, LARGEST_COUNT),
            metavar="N",
        ),
    ] = ()
    top_accounts: Annotated[
        int | None, Int("keep the N most followed accounts, and any that tie with the last")
    ] = None
    percentile: Annotated[
        float | None,
        Real("keep the accounts from this percentile of followers up", 0, 100, metavar="P"),
    ] = None
    max_occurrences: Annotated[
        int | None, Int("keep as many accounts as make at most N pairs, over all users", 0)
    ] = None
    max_disk: Annotated[
        int | str | None,
        Size("keep as many accounts as fit this much scratch disk, such as 2GB", metavar="SIZE"),
    ] = None
    plan: Annotated[
        str,
        Choice(
            "the way to count pairs; each gives the same counts",
            ("auto", "tiles", "blocks", "classic"),
        ),
    ] = "auto"

    def thresholds_given(self) -> list[str]:
        return self.given(
            "min_followers", "top_accounts", "percentile", "max_occurrences", "max_disk"
        )

    def conflicts(self) -> Iterator[str]:
        if len(self.thresholds_given()) > 1:
            yield f"{' and '.join(self.thresholds_given())} each set the threshold. Pass only one."

    def disk_budget(self) -> int | None:
        return None if self.max_disk is None else int(self.max_disk)


@dataclass(frozen=True, kw_only=True)
class MinUsers(Options):
    heading = SCORING

    min_users: Annotated[
        int,
        Int(
            "keep the pairs that at least N different users share, even if baskets are counted",
            1,
            LARGEST_COUNT,
            filters=True,
        ),
    ] = 1


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(Options):
    heading = SCORING

    score: Annotated[
        str | Sequence[str],
        ListOf(
            f"how to score a pair: {', '.join(SCORES)}",
            Choice("", (*SCORES, RIDGE, NEXT)),
            metavar="NAME",
        ),
    ] = ()
    min_count: Annotated[
        int | None, Int("keep the pairs that at least N users or baskets share", 1, LARGEST_COUNT)
    ] = None
    min_score: Annotated[
        float | None, Real("keep the pairs whose (first) score is at least X", filters=True)
    ] = None
    alpha: Annotated[
        float | Sequence[float],
        ListOf(
            f"for rp3: higher gives less weight to users who follow a lot (default {USUAL_ALPHA})",
            Real("", 0, 2),
            metavar="X",
        ),
    ] = ()
    beta: Annotated[
        float | Sequence[float],
        ListOf(
            f"for rp3: higher holds back popular accounts more (default {USUAL_BETA})",
            Real("", 0, 2),
            metavar="X",
        ),
    ] = ()
    significance: Annotated[
        float | None,
        Real(
            "keep the pairs that beat chance, at a false discovery rate such as 0.01",
            1e-12,
            1,
            metavar="Q",
            filters=True,
        ),
    ] = None

    def powers(self) -> tuple[float, float]:
        return (*several(self.alpha), USUAL_ALPHA)[0], (*several(self.beta), USUAL_BETA)[0]

    def conflicts(self) -> Iterator[str]:
        if self.min_score is not None and not self.score:
            yield "--min-score needs a --score to apply to."


@dataclass(frozen=True, kw_only=True)
class ListOptions(Options):
    top: Annotated[int, Int("how many entries a list has", 1, LONGEST_LIST)] = 10
    neighbors: Annotated[
        int | Sequence[int],
        ListOf(
            "how many neighbours of each account to use "
            f"(default {RIDGE_NEIGHBORS} with ridge, and otherwise {USUAL_NEIGHBORS})",
            Int("", 1, LONGEST_LIST),
            metavar="N",
        ),
    ] = ()
    fill: Annotated[bool, Switch("fill short lists with the most followed accounts")] = False
    repeats: Annotated[bool, Switch("predict the next basket, with what a user already has")] = (
        False
    )
    exclude_followed: Annotated[
        bool,
        Switch("leave out whom the account follows already: people you may know", filters=True),
    ] = False
    category_rule: Annotated[
        str | None,
        Choice(
            "with --categories: keep the pairs across categories (the default), or within one",
            ("across", "within"),
        ),
    ] = None
    max_per_category: Annotated[
        int | None,
        Int("allow at most N accounts of one category in a list", 1, LONGEST_LIST, filters=True),
    ] = None
    max_per_because: Annotated[
        int | None,
        Int("allow at most N suggestions in a list that stem from one account", 1, LONGEST_LIST),
    ] = None
    learn: Annotated[bool, Switch("reorder each list with a small learned ranker")] = False
    resolution: Annotated[float, Real("raise it for more and smaller groups", 0.001, 1000)] = 1.0
    seed: Annotated[int, Int("fixes the random choices", 0, 2**63 - 1)] = 0

    def neighbor_count(self, score: str) -> int:
        """Ridge gives little weight to the end of a list, so a shorter one loses little."""
        usual = RIDGE_NEIGHBORS if score == RIDGE else USUAL_NEIGHBORS
        return int((*several(self.neighbors), usual)[0])

    def conflicts(self) -> Iterator[str]:
        if self.fill and self.exclude_followed:
            yield "--fill could add what an account follows, against --exclude-followed. Drop one."


@dataclass(frozen=True, kw_only=True)
class RuleOptions(Options):
    heading = SCORING

    min_users: Annotated[
        int | None,
        Int(
            "keep the rules that hold for at least N different users (default 2 where baskets "
            "have users)",
            1,
            LARGEST_COUNT,
            filters=True,
        ),
    ] = None
    min_support: Annotated[
        float | None,
        Real("keep the rules that hold for at least this share of the users or baskets", 0, 1),
    ] = None
    min_confidence: Annotated[
        float,
        Real("keep the rules whose right side comes with at least this share of their left", 0, 1),
    ] = 0.0
    max_length: Annotated[int, Int("the most accounts in a rule, on both sides together", 2, 5)] = 3
