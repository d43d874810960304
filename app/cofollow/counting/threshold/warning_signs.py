"""Why a result that is right may still surprise: it is empty, or one user dominates it."""

from typing import NamedTuple

from cofollow.common.doubts import Evidence, check_doubts
from cofollow.common.units import plural, quoted
from cofollow.counting.threshold.choice import Threshold
from cofollow.counting.threshold.followers import SIZES, FollowerCounts
from cofollow.data.interactions import Interactions
from cofollow.options.base import several
from cofollow.options.reading import HistoryOptions

_FEW = 0.05
NOTABLE_WORK = 10_000_000  # occurrences; below this, no one minds who makes them


def check_counts(followers: FollowerCounts, options: HistoryOptions) -> None:
    """The doubts that follower counts can raise."""
    evidence = Evidence(
        users=followers.user_standing,
        accounts=followers.account_standing,
        most_follows=followers.most_follows,
        some_accounts=followers.examples,
        is_filtered=options.has_filter() or followers.follows.is_filtered,
        may_hold_lists=options.layout != "edges" and not options.list_separator,
    )
    check_doubts(evidence, [*several(options.accept), *followers.follows.accepted])


def warning_signs(
    followers: FollowerCounts, threshold: Threshold, narrowing: list[str]
) -> list[str]:
    """`narrowing` are the flags that choose which rows count."""
    warnings = []
    if followers.most_follows == 1 and narrowing:
        warnings.append(
            f"Every user has one account, such as {quoted(followers.examples[0])}, so there is no "
            f"pair. {_why_one_each(followers.follows, narrowing)}"
        )
    if not threshold.chosen.row["accounts"]:
        highest = max(histogram.highest for histogram in followers.histograms.values())
        warnings.append(
            f"No account has {threshold.value:,} followers. "
            f"The highest follower count is {highest:,}."
        )
    elif threshold.is_by_default and threshold.value > 1:
        warnings.append(f"Chose --min-followers {threshold.value}: {threshold.reason}.")
    return warnings


def _why_one_each(follows: Interactions, narrowing: list[str]) -> str:
    if follows.undecided_rows:
        return (
            f"--where left out {plural(follows.undecided_rows, 'row')} in which a field that it "
            "tests is empty. If only an order's first line has that field, fill it down, or add "
            "OR COLUMN IS NULL."
        )
    return f"Only the rows that pass {' and '.join(narrowing)} count, so check that first."


def large_baskets(followers: FollowerCounts) -> list[str]:
    """A wholesaler's invoice pairs everything with everything."""
    baskets, work = followers.above.tolist()
    for size, count, own in reversed(list(zip(SIZES, baskets, work, strict=True))):
        if count <= _FEW * baskets[0] and own > work[0] / 2:
            return [
                f"{count:,} of {plural(baskets[0], 'basket')} hold more than {size:,} each, and "
                f"make {own / work[0]:.0%} of the work. --max-basket {size} leaves them out."
            ]
    return []


class DominantUser(NamedTuple):
    user: str
    warning: str  # which does not name the user


def dominant_user(followers: FollowerCounts, threshold: Threshold) -> DominantUser | None:
    work, level = threshold.survey.work[0], threshold.survey.thresholds.index(threshold.value)
    for at in (level, max(level - 1, 0)):  # the user may be why the threshold is not lower
        total, own = int(work.occurrences[at]), int(work.heaviest[at])
        if total >= NOTABLE_WORK and own > total / 2:
            user = followers.follows.spell_user(int(work.heaviest_user[at]))
            return DominantUser(
                user,
                f"One user makes {min(own / total, 1):.1%} of the "
                f"{plural(total, 'pair occurrence')} at a threshold of "
                f"{threshold.survey.thresholds[at]}. --max-follows leaves out such users.",
            )
    return None
