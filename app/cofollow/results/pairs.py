"""The tables of `pairs` and `similar`, and the table of accounts."""

import numpy as np
import pyarrow as pa
from pyspark import RDD

from cofollow.counting.request import Neighbors
from cofollow.kernels.cells import Cells
from cofollow.kernels.jit import Array
from cofollow.options import ONE_WAY_SCORES
from cofollow.reading import ids
from cofollow.results.setting import Columns, ResultTable, Setting


def pairs_table(setting: Setting, counts: RDD[Cells]) -> ResultTable:
    request = setting.request
    scorers = {name: setting.scorer(name) for name in setting.options.score}

    def scores(name: str, cells: Cells) -> dict[str, Array]:
        a, b = (request.table.value.followers[places] for places in (cells.row, cells.column))
        ways = zip(_score_columns(name), ((a, b), (b, a)), strict=False)
        return {column: scorers[name].of(cells.counts, *way, cells.weight) for column, way in ways}

    def each_pair_once(cells: Cells) -> Cells:
        """From here on, accounts are places."""
        if request.only is not None:
            cells = cells.where((cells.column < cells.row) | ~np.isin(cells.column, request.rows()))
        one, other = (request.table.value.place_of[ranks] for ranks in (cells.row, cells.column))
        cells = cells._replace(row=np.minimum(one, other), column=np.maximum(one, other))
        if request.min_score > -np.inf:
            first = scores(next(iter(scorers)), cells).values()
            cells = cells.where(np.maximum.reduce(list(first)) >= request.min_score)
        return cells

    def fill(cells: Cells) -> Columns:
        table = request.table.value
        return {
            **{
                column: values for name in scorers for column, values in scores(name, cells).items()
            },
            "account_a": ids.take(table.ids, cells.row),
            "account_b": ids.take(table.ids, cells.column),
            "count": cells.counts,
            "followers_a": table.followers[cells.row],
            "followers_b": table.followers[cells.column],
        }

    fields = {"account_a": "account", "account_b": "account"}
    fields |= dict.fromkeys(("count", "followers_a", "followers_b"), pa.int64())
    for column in (column for name in scorers for column in _score_columns(name)):
        fields.setdefault(column, pa.float64())
    pairs = setting.highlights.watch(counts.map(each_pair_once))
    return setting.table("pairs", pairs, fields, fill)


def similar_table(setting: Setting, lists: RDD[Neighbors]) -> ResultTable:
    table = setting.request.table

    def fill(block: Neighbors) -> Columns:
        return {
            "account": ids.take(table.value.ids, block.account),
            "rank": block.rank,
            "neighbor": ids.take(table.value.ids, block.neighbor),
            "score": block.score,
            "count": block.counts,
        }

    fields = {"account": "account", "rank": pa.int32(), "neighbor": "account"}
    fields |= {"score": pa.float64(), "count": pa.int64()}
    return setting.table("similar", setting.highlights.watch(lists), fields, fill)


def accounts_table(setting: Setting) -> ResultTable:
    """Its batches hold every account. `qualifying_accounts` gives just those that qualify."""
    return setting.table(
        "accounts",
        setting.followers.counts,
        {"account": "account", "followers": pa.int64()},
        lambda counted: {"account": counted[0], "followers": counted[1]},
    )


def qualifying_accounts(setting: Setting) -> pa.RecordBatch:
    table = setting.request.table.value
    places = np.flatnonzero(table.followers >= setting.threshold.chosen.threshold)
    return accounts_table(setting).to_batch((ids.take(table.ids, places), table.followers[places]))


def _score_columns(name: str) -> list[str]:
    return [f"{name}_ab", f"{name}_ba"] if name in ONE_WAY_SCORES else [name]
