"""Names from the log itself: each account has the one that most of its rows give it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import take, to_arrow
from cofollow.common.errors import CofollowError
from cofollow.common.units import format_size
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.labels import LARGEST_LOOKUP, Labels

_UNMERGED_TALLIES = 8


def with_tally(tallies: list[pa.Table], accounts: pa.Array, names: pa.Array) -> list[pa.Table]:
    """A tally is `account, name, rows`. This adds one for a batch of rows."""
    import pyarrow.compute as pc

    names = pc.utf8_trim_whitespace(names.cast(ids.TEXT)).fill_null("")
    named = np.flatnonzero(ids.text_sizes(names))
    columns = take(accounts, named), take(names, named), to_arrow(np.ones(len(named), np.int64))
    own = _summed([pa.table(columns, ["account", "name", "rows"])])
    tallies = [*tallies, own.set_column(0, "account", own["account"].cast(ids.TEXT))]
    return [_summed(tallies)] if len(tallies) > _UNMERGED_TALLIES else tallies


def commonest_names(tallies: Sequence[pa.Table]) -> Labels:
    """Between equals, the name that sorts first."""
    ranked = _summed(tallies).sort_by([("rows", "descending"), ("name", "ascending")])
    accounts, indexes = IdSet.of(ranked["account"].combine_chunks(), keep_text=False)
    firsts = np.unique(indexes, return_index=True)[1]
    return Labels(accounts, take(ranked["name"].combine_chunks(), firsts))


def _summed(tallies: Sequence[pa.Table]) -> pa.Table:
    grouped = pa.concat_tables(tallies).group_by(["account", "name"], use_threads=False)
    sums = grouped.aggregate([("rows", "sum")])
    if sums.nbytes > LARGEST_LOOKUP:
        raise CofollowError(
            f"The names in --name-column are past the limit of {format_size(LARGEST_LOOKUP)}. "
            "Is it the right column?",
            "over_budget",
        )
    return sums.select(["account", "name", "rows_sum"]).rename_columns(["account", "name", "rows"])
