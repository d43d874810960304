"""An evaluator of ranking, by which `CrossValidator` can tell a good model from an empty one."""

from typing import Any, Self

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cofollow.api.params import column_of, with_accessors
from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.models.recommending.predicting import RANKED
from cofollow.where.condition import backticked

RANK_NOTES = "cofollow_rank"  # in the metadata of a rank's column: what a test row is


@with_accessors
class RecallEvaluator(Evaluator, DefaultParamsReadable["RecallEvaluator"], DefaultParamsWritable):
    """Judge a `CoFollowModel` by recall, so that `CrossValidator` can tune it.

        model = CoFollow(userCol="customer", itemCol="sku", rankCol="rank").fit(train)
        RecallEvaluator(userCol="customer", k=10).evaluate(model.transform(test))

    `evaluate` returns the share of a user's distinct test items that are among their first `k`,
    averaged over users. Test rows below the model's `minWeight`, or of weight 0, are left out.

    Args:
        userCol: The column of users.
        rankCol: The model's `rankCol`.
        k: The length of a list, up to 100.
    """

    userCol = Param(Params._dummy(), "userCol", "the column of users", TypeConverters.toString)
    rankCol = Param(Params._dummy(), "rankCol", "the model's rankCol", TypeConverters.toString)
    k = Param(Params._dummy(), "k", f"the length of a list, up to {RANKED}", TypeConverters.toInt)

    def __init__(self, *, userCol: str = "user", rankCol: str = "rank", k: int = 10) -> None:
        super().__init__()
        self.setParams(userCol=userCol, rankCol=rankCol, k=k)

    def setParams(self, **params: Any) -> Self:
        return self._set(**params)

    def _evaluate(self, dataset: DataFrame) -> float:
        if not 1 <= (k := self.getOrDefault(self.k)) <= RANKED:
            raise CofollowError(f"k must be from 1 to {RANKED}, not {k}.", "usage")
        name = self.getOrDefault(self.rankCol)
        if name.lower() not in map(str.lower, dataset.columns):
            message = f"There is no column {quoted(name)}. Give CoFollow rankCol={quoted(name)}."
            raise CofollowError(message, "usage")
        user, rank = (column_of(self, dataset, one) for one in ("userCol", "rankCol"))
        notes = dataset.select(rank).schema[0].metadata.get(RANK_NOTES, {})
        own = {name.lower(): dataset[backticked(name, True)] for name in dataset.columns}
        item, weight = (own.get(notes.get(one, "").lower()) for one in ("item", "weight"))
        if weight is not None:
            dataset = dataset.where((weight > 0) & (weight >= notes["least"]))
        item = F.monotonically_increasing_id() if item is None else item
        hit = F.coalesce(rank <= k, F.lit(False)).cast("double")
        rows = dataset.select(user.alias("user"), item.alias("item"), hit.alias("hit")).dropna()
        recalls = rows.distinct().groupBy("user").agg(F.avg("hit").alias("recall"))
        [[recall]] = recalls.agg(F.avg("recall")).collect()
        if recall is None:
            raise CofollowError("There are no test rows to evaluate.", "empty_result")
        return float(recall)
