"""`transform`: add a model's figures to rows that are read once, and stay in their order."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cofollow.api.trained import Trained
from cofollow.common.errors import CofollowError
from cofollow.where.condition import backticked


def transformed(
    trained: Trained, dataset: DataFrame, columns: list[str], prediction: str, rank: str | None
) -> DataFrame:
    """`columns` are those of the user and the item."""
    if dataset.isStreaming:
        raise CofollowError(
            "A stream cannot be scored, as rows are brought to their users' histories. Call "
            "transform on each batch, in writeStream.foreachBatch.",
            "usage",
        )
    place = "_cofollow_place"
    rows = trained.runtime.hold_rows(dataset.withColumn(place, F.monotonically_increasing_id()))
    ids = [rows[backticked(name, True)] for name in columns]
    pairs = rows.select(ids[0].alias("user"), ids[1].alias("account")).dropna()
    for name, kind in pairs.dtypes:
        pairs = pairs.where(F.col(name) != "") if kind == "string" else pairs
    score: Column = F.lit(None).cast("double")
    position: Column = F.lit(None).cast("int")
    joined = rows
    if not pairs.isEmpty():
        found = trained.scores(pairs, bool(rank))
        found = found.toDF(*(f"_cofollow_{name}" for name in found.columns))
        user, item, score, position = (found[name] for name in found.columns)
        kinds = [one.dataType for one in pairs.schema]
        is_same = (ids[0] == user.cast(kinds[0])) & (ids[1] == item.cast(kinds[1]))
        joined = rows.join(found, is_same, "left")
    added = {prediction: F.coalesce(score, F.lit(0.0))}
    if rank:
        added[rank] = F.when(position > 0, position)
    own = [name for name in joined.columns if name.startswith("_cofollow_")]
    return joined.withColumns(added).orderBy(place).drop(*own)
