"""How the threshold is chosen, and how pairs are scored and cut."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from cofollow.kernels.scores import NEXT, ORDERED_SCORES, SCORES
from cofollow.options.base import SCORING, THRESHOLD, Options, several
from cofollow.options.kinds import Choice, Int, ListOf, Real, Size

LARGEST_COUNT = 2**31 - 1
LONGEST_LIST = 1_000_000
Scores = Annotated[
    str | Sequence[str],
    ListOf(f"how to score a pair: {', '.join(SCORES)}", Choice("", SCORES), metavar="NAME"),
]
OrderedScores = Annotated[
    str | Sequence[str],
    ListOf(
        "how to score a pair: next, which favours what comes soon after, or count",
        Choice("", ORDERED_SCORES),
        metavar="NAME",
    ),
]
AnyScores = Annotated[
    str | Sequence[str],
    ListOf(
        f"how to score a pair: {', '.join(SCORES)}; with --sequence, {' or '.join(ORDERED_SCORES)}",
        Choice("", (*SCORES, NEXT)),
        metavar="NAME",
    ),
]
ListLength = Annotated[int, Int("how many entries a list has", 1, LONGEST_LIST)]
Neighborhood = Annotated[int, Int("how many neighbours of each account to use", 1, LONGEST_LIST)]
MinCount = Annotated[
    int | None, Int("keep the pairs that at least N users or baskets share", 1, LARGEST_COUNT)
]
Seed = Annotated[int, Int("fixes the random choices", 0, 2**63 - 1)]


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
        yield from super().conflicts()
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
            cuts=True,
        ),
    ] = 1


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(MinUsers):
    heading = SCORING

    score: Scores = ()
    min_count: MinCount = 1
    min_score: Annotated[
        float | None, Real("keep the pairs whose (first) score is at least X", cuts=True)
    ] = None

    def scores(self) -> tuple[str, ...]:
        return several(self.score) or several(type(self).score)

    def count_floor(self) -> int:
        return self.min_count or 1

    def score_floor(self) -> float:
        return -math.inf if self.min_score is None else self.min_score

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.min_score is not None and not self.scores():
            yield "--min-score needs a --score to apply to."

    def powers(self) -> tuple[float, float]:
        return 0, 0


@dataclass(frozen=True, kw_only=True)
class Rp3Options(ScoreOptions):
    heading = SCORING

    alpha: Annotated[
        float, Real("for rp3: higher gives less weight to users who follow a lot", 0, 2)
    ] = 0.7
    beta: Annotated[float, Real("for rp3: higher holds back popular accounts more", 0, 2)] = 0.25

    def powers(self) -> tuple[float, float]:
        return self.alpha, self.beta

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.given("alpha", "beta") and "rp3" not in self.scores():
            yield "--alpha and --beta belong to --score rp3."
