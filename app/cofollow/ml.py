"""cofollow as a `pyspark.ml` Estimator, in place of ALS."""

import inspect
from typing import Any, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.param.shared import HasPredictionCol
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWriter,
    MLWritable,
)
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cofollow.api.params import OPTION_OF, default_of, param_errors, with_params
from cofollow.api.trained import TABLES, Trained
from cofollow.common.errors import CofollowError
from cofollow.common.units import listed, quoted
from cofollow.options.base import no_such_option
from cofollow.where.condition import backticked

__all__ = ["CoFollow", "CoFollowModel"]
_FORMAT_VERSION = 1  # of a saved model


class _Writer(DefaultParamsWriter):
    def save(self, path: str) -> None:
        """An empty table claims the path, or empties it, on any file system and over Connect."""
        mode = "overwrite" if self.shouldOverwrite else "error"
        self.sparkSession.range(0).write.parquet(str(path), mode)
        self.saveImpl(str(path))


class _ModelWriter(_Writer):
    instance: "CoFollowModel"

    def saveImpl(self, path: str) -> None:
        trained, spark = self.instance._trained, self.sparkSession
        for name, frame in trained.tables().items():
            frame.write.parquet(f"{path}/{name}")
        # Last, so that half a model never loads.
        own = {"formatVersion": _FORMAT_VERSION, "serving": trained.serving}
        self.saveMetadata(self.instance, path, spark if spark.version >= "4" else self.sc, own)


class _ModelReader(DefaultParamsReader["CoFollowModel"]):
    def load(self, path: str) -> "CoFollowModel":
        spark = self.sparkSession
        metadata = self.loadMetadata(str(path), spark if spark.version >= "4" else self.sc)
        if metadata.get("formatVersion") != _FORMAT_VERSION:
            raise CofollowError(f"{path} is no CoFollowModel, or that of a newer cofollow.")
        tables = {name: spark.read.parquet(f"{path}/{name}") for name in TABLES}
        with param_errors():
            model = CoFollowModel(Trained.restore(tables, metadata["serving"]))
        self.getAndSetParams(model._resetUid(metadata["uid"]), metadata)
        return model


@with_params("userCol", "itemCol")
class _Columns(HasPredictionCol):
    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def _column(self, dataset: DataFrame, param: str) -> Any:
        name = self.getOrDefault(param)
        if str(name).lower() not in map(str.lower, dataset.columns):
            columns = listed(dataset.columns, 20)
            raise CofollowError(f"{param} is {quoted(str(name))}, but the columns are {columns}.")
        return dataset[backticked(name)]


@with_params(*OPTION_OF)
class CoFollow(Estimator["CoFollowModel"], _Columns, DefaultParamsReadable["CoFollow"], MLWritable):
    """Recommend from what is followed, bought or liked together.

        model = CoFollow(userCol="customer", itemCol="sku").fit(train)
        model.recommendForAllUsers(10).show()

    For ratings, pass weightCol="rating" and minWeight=4. The other Params are options of
    `recommend`, such as timeCol, recent, halfLife and repeats. `explainParams` has all.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**{name: default_of(name) for name in OPTION_OF})
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        names = [param.name for param in self.params]
        for name in params.keys() - set(names):
            raise no_such_option("CoFollow", name, names)
        return self._set(**params)

    def write(self) -> _Writer:
        return _Writer(self)

    def _fit(self, dataset: DataFrame) -> "CoFollowModel":
        options = {option: self.getOrDefault(name) for name, option in OPTION_OF.items()}
        with param_errors():
            trained = Trained.fit(dataset, options | {"separate_ids": not options["same_ids"]})
        return self._copyValues(CoFollowModel(trained)._resetUid(self.uid))


CoFollow.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=default_of(n)) for n in OPTION_OF]
    + [inspect.Parameter("predictionCol", inspect.Parameter.KEYWORD_ONLY, default="prediction")]
)


class CoFollowModel(Model, _Columns, DefaultParamsReadable["CoFollowModel"], MLWritable):
    """Neighbour lists and users' histories. Its caches are freed when nothing refers to it."""

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self._trained = trained

    @property
    def neighbors(self) -> DataFrame:
        """Each item's list: the item, `rank, neighbor, score, count`."""
        lists = self._trained.neighbors()
        return self._holding(lists.withColumnRenamed("account", self.getOrDefault("itemCol")))

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        """The user, and `recommendations`: the item, `rating` and `because`, best first."""
        return self._recommendations(numItems, None)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        """For the users in `dataset`. With `fill`, an unknown one gets the most followed."""
        users = dataset.select(self._column(dataset, "userCol").alias("user"))
        return self._recommendations(numItems, users.dropna().distinct())

    def write(self) -> _ModelWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> _ModelReader:
        return _ModelReader(cls)

    def _recommendations(self, top: int, users: DataFrame | None) -> DataFrame:
        names = [self.getOrDefault("userCol"), self.getOrDefault("itemCol")]
        with param_errors():
            return self._holding(self._trained.recommendations(top, users, names))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        user, item = self._column(dataset, "userCol"), self._column(dataset, "itemCol")
        if (prediction := self.getPredictionCol()) in dataset.columns:
            raise CofollowError(
                f"predictionCol is {quoted(prediction)}, which is a column already."
            )
        pairs = dataset.select(user.alias("user"), item.alias("account")).dropna()
        with param_errors():
            scores = self._trained.scores(pairs)
        own = [f"_{self.uid}_{name}" for name in scores.columns]
        keys = [
            F.col(name).cast(field.dataType) for name, field in zip(own, pairs.schema, strict=False)
        ]
        joined = dataset.join(scores.toDF(*own), (user == keys[0]) & (item == keys[1]), "left")
        return self._holding(
            joined.withColumn(prediction, F.coalesce(own[2], F.lit(0.0))).drop(*own)
        )

    def _holding(self, frame: DataFrame) -> DataFrame:
        """So that `fit(...).transform(...)` still finds the caches."""
        vars(frame)["_cofollow_model"] = self._trained
        return frame
