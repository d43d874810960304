"""--where on a rating, for users' lists.

Leaving out a low rating would take it from its user's history too, and the film that they hated
could then be suggested to them. So such a row is read, and is a dislike.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa

from cofollow.common.day_order import DayOrder
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.columns import RATING, ColumnRoles
from cofollow.where.condition import Condition, all_of
from cofollow.where.judge import Judge

RatingTest: TypeAlias = Callable[[pa.Array], pa.Array]  # true, false or null for each rating


def apart_from_ratings(
    selection: ColumnRoles, options: HistoryOptions
) -> tuple[RatingTest | None, HistoryOptions]:
    """The parts of --where that compare only the rating with numbers, and the options without."""
    rating = selection.named().get(RATING, "").lower()
    if not (rating and options.where):
        return None, options

    def judge_of(condition: Condition) -> Judge:
        return Judge(condition, {rating: pa.float64()}, {})

    def tests_rating(part: Condition) -> bool:
        if {".".join(name) for name in part.names} != {rating}:
            return False
        kinds = {value.kind for use in part.uses([rating]) for value in use.values}
        return kinds == {"number"} and judge_of(part).is_plain

    parts = options.condition().conjuncts()
    if not (own := all_of([one for one in parts if tests_rating(one)])):
        return None, options
    judge, others = judge_of(Condition(own)), [one for one in parts if not tests_rating(one)]

    def is_liked(ratings: pa.Array) -> pa.Array:
        return judge.plain_verdicts({rating: ratings}, False, DayOrder())

    return is_liked, replace(options, where=all_of(others))
