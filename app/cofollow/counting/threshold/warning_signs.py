"""Why a result that is right may still surprise: it is empty, or one user dominates it."""

from typing import NamedTuple

from cofollow.common.units import plural, quoted
from cofollow.counting.threshold.choice import Threshold
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.data.interactions import Interactions

NOTABLE_WORK = 10_000_000  # occurrences; below this, no one minds who makes them


def warning_signs(
    followers: FollowerCounts, threshold: Threshold, narrowing: list[str]
) -> list[str]:
    """`narrowing` are the flags that choose which rows count."""
    warnings = []
    if followers.most_follows == 1:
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
            "tests is empty."
        )
    if not narrowing:
        return "Check --user-column."
    return f"Only the rows that pass {' and '.join(narrowing)} count, so check that first."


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
