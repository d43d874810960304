"""cofollow as a `pyspark.ml` Estimator, in place of ALS."""

import inspect
from typing import Any, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasPredictionCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, MLWritable
from pyspark.sql import DataFrame

from cofollow.api.evaluator import RANK_NOTES, RecallEvaluator
from cofollow.api.params import (
    OPTION_OF,
    column_of,
    default_of,
    no_such_param,
    param_errors,
    with_accessors,
    with_options,
)
from cofollow.api.persistence import Writer
from cofollow.api.trained import Trained
from cofollow.api.transforming import transformed
from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.models.recommending.predicting import RANKED

__all__ = ["CoFollow", "CoFollowModel", "RecallEvaluator"]
_DEFAULTS = {name: default_of(name) for name in OPTION_OF}
_DEFAULTS |= {"predictionCol": "prediction", "rankCol": None}


@with_options
class _Params(HasPredictionCol):
    rankCol: Param[str | None] = Param(
        Params._dummy(), "rankCol", f"the column for an item's place in its user's best {RANKED}"
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**{name: one for name, one in _DEFAULTS.items() if self.hasParam(name)})

    def write(self) -> Writer:
        return Writer(self)


@with_accessors
class CoFollow(Estimator["CoFollowModel"], _Params, DefaultParamsReadable["CoFollow"], MLWritable):
    """Recommend from what is followed, bought or liked together, as a `pyspark.ml` Estimator.

        model = CoFollow(userCol="customer", itemCol="sku").fit(train)
        model.recommendForAllUsers(10).show()

    `fit` takes a DataFrame with a row for each user and item, and returns a `CoFollowModel`.
    For ratings, pass `weightCol="rating"` and `minWeight=4`.

    Args:
        **params: Options of `recommend` in camel case, such as `timeCol` and `halfLife`. They are
            checked at `fit`. `explainParams` lists them.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        for name in params:
            if name not in _DEFAULTS:
                raise no_such_param(name, list(_DEFAULTS))
        return self._set(**params)

    def _fit(self, dataset: DataFrame) -> "CoFollowModel":
        options = {option: self.getOrDefault(name) for name, option in OPTION_OF.items()}
        if not options["same_ids"] and self._has_indexed_apart(dataset):
            options["separate_ids"] = True
        with param_errors():
            trained = Trained.fit(dataset, options)
        return self._copyValues(CoFollowModel(trained)._resetUid(self.uid))

    def _has_indexed_apart(self, dataset: DataFrame) -> bool:
        """A `StringIndexer` numbers each column from 0, so equal numbers are no equal IDs."""
        notes = {field.name.lower(): field.metadata for field in dataset.schema}
        user, item = (
            notes.get(str(self.getOrDefault(one)).lower(), {}).get("ml_attr", {}).get("vals")
            for one in ("userCol", "itemCol")
        )
        return bool(user != item)


CoFollow.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=v) for n, v in _DEFAULTS.items()]
)


class _Reader(DefaultParamsReader["CoFollowModel"]):
    def load(self, path: str, workDir: str | None = None) -> "CoFollowModel":
        with param_errors():
            trained, metadata = Trained.load(self.sparkSession, str(path), workDir)
        model = CoFollowModel(trained)._resetUid(metadata["uid"])
        self.getAndSetParams(model, metadata)
        return model._set(workDir=trained.options["work_dir"])


class CoFollowModel(Model, _Params, DefaultParamsReadable["CoFollowModel"], MLWritable):
    """What `CoFollow.fit` returns: each item's neighbours, and each user's history.

    `transform` adds to rows of users and items their `prediction`, and their place in the user's
    list if `rankCol` is set. `write().save(path)` stores the model. It has the Params of its fit,
    such as `getMinCount()`, and only its columns can be set. Its caches are freed when nothing
    refers to it.
    """

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self._trained = trained

    @property
    def neighbors(self) -> DataFrame:
        """Each item's neighbours, as a DataFrame of the item, `rank, neighbor, score, count`."""
        item = self._unlike("itemCol", "rank", "neighbor", "score", "count")
        return self._holding(self._trained.neighbors().withColumnRenamed("account", item))

    def hasParam(self, paramName: str) -> bool:
        """Here `neighbors` is the lists themselves, so only `getNeighbors` has their length."""
        return paramName != "neighbors" and super().hasParam(paramName)

    def getNeighbors(self) -> int | None:
        return self._trained.options.get("neighbors")

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        """Recommend items to every user whose history the model holds.

        Args:
            numItems: The length of a list.

        Returns:
            A DataFrame of the user and `recommendations`, an array of the item, `rating` and
            `because`, best first.
        """
        return self._recommendations(numItems, None)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        """Recommend items to some users. With `fill`, an unknown one gets the most followed.

        Args:
            dataset: A DataFrame with the column of users.
            numItems: The length of a list.

        Returns:
            A DataFrame like that of `recommendForAllUsers`.
        """
        users = dataset.select(column_of(self, dataset, "userCol").alias("user"))
        return self._recommendations(numItems, users.dropna().distinct())

    def withHistories(self, dataset: DataFrame | None) -> "CoFollowModel":
        """Serve other users, or fresher rows, from the same neighbour lists.

        Args:
            dataset: Rows like those of the fit. They are read by its Params, including any `where`,
                `since` and `until`. With None the model holds no user, and can go to a registry.

        Returns:
            A new `CoFollowModel`.
        """
        columns = {OPTION_OF[one]: self.getOrDefault(one) for one in ("userCol", "itemCol")}
        with param_errors():
            return self._copyValues(CoFollowModel(self._trained.with_histories(dataset, columns)))

    @classmethod
    def read(cls) -> _Reader:
        return _Reader(cls)

    @classmethod
    def load(cls, path: str, workDir: str | None = None) -> "CoFollowModel":
        """Read a saved model, and check its files.

        Args:
            path: The model's folder.
            workDir: A folder that the cluster can write, on a platform that forbids caching. The
                default is that of the fit.

        Returns:
            A `CoFollowModel`, which no longer needs its folder.
        """
        return cls.read().load(path, workDir)

    def _recommendations(self, top: int, users: DataFrame | None) -> DataFrame:
        user = self._unlike("userCol", "recommendations")
        item = self._unlike("itemCol", "rating", "because")
        with param_errors():
            return self._holding(self._trained.recommendations(top, users, [user, item]))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns = [str(self.getOrDefault(one)) for one in ("userCol", "itemCol")]
        for one in ("userCol", "itemCol"):
            column_of(self, dataset, one)  # which must be there
        prediction = self._unlike("predictionCol", *dataset.columns)
        rank = self.getOrDefault("rankCol") and self._unlike(
            "rankCol", prediction, *dataset.columns
        )
        with param_errors():
            rows = transformed(self._trained, dataset, columns, prediction, rank)
        if rank:
            weight, least = self.getOrDefault("weightCol"), self.getOrDefault("minWeight")
            notes = {"item": columns[1], "weight": str(weight or ""), "least": float(least or 0)}
            rows = rows.withMetadata(rank, {RANK_NOTES: notes})
        return self._holding(rows)

    def _unlike(self, param: str, *others: str) -> str:
        """A Param's column, which must not clash with the others of a result."""
        name = str(self.getOrDefault(param))
        if name.lower() in map(str.lower, others):
            raise CofollowError(
                f"{param} is {quoted(name)}, which is a column of the result already. Give the "
                f"model another, with set{param[0].upper()}{param[1:]}.",
                "usage",
            )
        return name

    def _holding(self, frame: DataFrame) -> DataFrame:
        """So that `fit(...).transform(...)` still finds the caches."""
        vars(frame)["_cofollow_model"] = self._trained
        return frame


with_accessors(CoFollowModel, "set", names=("userCol", "itemCol", "predictionCol", "rankCol"))
