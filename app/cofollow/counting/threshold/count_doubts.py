"""The doubts that the follower counts, and then the threshold, can raise."""

from collections.abc import Mapping
from math import comb

import numpy as np

from cofollow.common.doubts import Evidence, Excess, check_doubts
from cofollow.counting.threshold.choice import Threshold
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.options.reading import HistoryOptions

_HUGE = 10  # times the median size of a basket
_FEW_USERS = 20


def check_counts(followers: FollowerCounts, options: HistoryOptions) -> None:
    follows = followers.follows
    counts_baskets = follows.baskets or options.groups_rows()
    evidence = Evidence(
        users=followers.user_standing,
        accounts=followers.account_standing,
        most_follows=followers.most_follows,
        some_accounts=followers.examples,
        counted="basket" if counts_baskets else "user",
        is_filtered=options.has_filter() or follows.is_filtered,
        may_hold_lists=options.layout != "edges" and not options.list_separator,
        huge_baskets=huge_baskets(followers, options),
        basket_column=None if counts_baskets else follows.order_heading,
    )
    _check(evidence, followers, options)


def check_accounts(followers: FollowerCounts, options: HistoryOptions) -> None:
    """Only the doubts about the accounts' IDs."""
    _check(Evidence(accounts=followers.account_standing), followers, options)


def check_threshold(
    followers: FollowerCounts, threshold: Threshold, budget: int, options: HistoryOptions
) -> None:
    """A few bots must not decide which accounts everyone else gets pairs for."""
    if not threshold.is_by_default or threshold.value == 1 or options.sequence:
        return
    if not (heavy := _heavy_users(followers.sizes, budget)):
        return
    others = {size: users for size, users in followers.sizes.items() if size <= heavy.size}
    work, level = threshold.survey.work[0], threshold.survey.thresholds.index(threshold.value)
    # Either all would fit without them, or they make most of the work at the next lower threshold.
    is_theirs = (
        level > 0 and 2 * heavy.number * work.heaviest[level - 1] > work.occurrences[level - 1]
    )
    if _work(others) <= budget < _work(followers.sizes) or is_theirs:
        counted = "basket" if followers.follows.baskets or options.basket_column else "user"
        evidence = Evidence(heavy_users=heavy, threshold=threshold.value, counted=counted)
        _check(evidence, followers, options)


def huge_baskets(followers: FollowerCounts, options: HistoryOptions) -> Excess | None:
    """A wholesaler's invoice pairs everything with everything. None unless such make most pairs."""
    follows, sizes = followers.follows, sorted(one for one in followers.sizes if one > 1)
    are_baskets = follows.baskets or options.groups_rows() or follows.order_heading
    if not (are_baskets and sizes) or options.max_basket or options.sequence:
        return None
    reached = np.cumsum([followers.sizes[one] for one in sizes])
    middle = np.searchsorted(reached, [(reached[-1] + 1) // 2, reached[-1] // 2 + 1])
    return _above(followers.sizes, int(_HUGE * np.mean(np.array(sizes)[middle])))


def _heavy_users(sizes: Mapping[int, int], budget: int) -> Excess | None:
    """The few who make most of the work. A smaller cut is taken while the rest would not fit."""
    ranked, found, most = (
        sorted(sizes, reverse=True),
        None,
        min(_FEW_USERS, sum(sizes.values()) // 2),
    )
    for size in ranked[1 : most + 1]:
        if size < 2 or sum(users for own, users in sizes.items() if own > size) > most:
            break
        found = _above(sizes, size)
        if found and (1 - found.share) * _work(sizes) <= budget:
            break
    return found


def _above(sizes: Mapping[int, int], size: int) -> Excess | None:
    """Those with more accounts, if they make over half of the pair occurrences."""
    larger = {own: users for own, users in sizes.items() if own > size}
    share = _work(larger) / max(_work(sizes), 1)
    return Excess(sum(larger.values()), size, share) if share > 0.5 else None


def _work(sizes: Mapping[int, int]) -> int:
    return sum(users * comb(size, 2) for size, users in sizes.items())


def _check(evidence: Evidence, followers: FollowerCounts, options: HistoryOptions) -> None:
    check_doubts(
        evidence, lambda name: options.minds(name) and name not in followers.follows.accepted
    )
