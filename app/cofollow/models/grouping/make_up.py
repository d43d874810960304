"""What a group is made of, by its members' categories, and a name that says so."""

from collections import Counter
from collections.abc import Sequence

from cofollow.common.record import Row

_LISTED_CATEGORIES = 5
_NAMING_SHARE = 0.6


def make_up(categories: Sequence[str | None]) -> Row:
    """The name is the one or two categories that hold most of the members that have any."""
    counts = Counter(filter(None, categories))
    commonest = sorted(counts.items(), key=lambda one: (-one[1], one[0]))[:_LISTED_CATEGORIES]
    name = "mixed" if counts else "no category"
    for leading in (commonest[:2], commonest[:1]):
        if leading and sum(count for _, count in leading) >= _NAMING_SHARE * counts.total():
            name = " and ".join(category for category, _ in leading)
    return {"name": name, "made_of": [{"category": c, "accounts": n} for c, n in commonest]}
