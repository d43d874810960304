"""The options of `recommend` as `pyspark.ml` Params: --min-followers is minFollowers."""

import re
from contextlib import AbstractContextManager
from datetime import date
from typing import Any, TypeVar

import numpy as np
from pyspark.ml.param import Param, Params
from pyspark.sql import Column, DataFrame

from cofollow.api.keywords import as_keywords, keyword_errors
from cofollow.commands.recommend import Recommend
from cofollow.common.errors import CofollowError
from cofollow.common.units import listed, quoted
from cofollow.options.base import no_such_option, several
from cofollow.options.kinds import Location
from cofollow.where.condition import backticked

Holder = TypeVar("Holder", bound=type[Params])
# Every option is a Param, but for these and for those that name a file.
_NO_PARAMS = {
    "about a file's form": "layout delimiter list_separator header encoding ignore_column",
    "about a table of names": "name_column id_column category_column max_per_category",
    "not in a saved model": "action_column target_action exclude_action learn seed",
    "said in another way": "item_column top",
}
_TAKEN = [
    name
    for name, kind in Recommend.kinds().items()
    if not isinstance(kind, Location) and name not in " ".join(_NO_PARAMS.values()).split()
]
_OWN_DEFAULTS = {"user_column": "user", "account_column": "item", "fill": True}  # as with ALS
_NO_FACTORS = "Leave it out, as there are no factors to fit"
_OF_ALS = {
    "ratingCol": "It is weightCol here, with minWeight for ratings that can be bad",
    "rank": "The nearest is neighbors, the length of an item's list",
    "coldStartStrategy": "Leave it out. An unknown user or item scores 0, and fill gives a list",
    "implicitPrefs": "Leave it out, as follows are always implicit",
    **dict.fromkeys(
        """regParam maxIter nonnegative seed numUserBlocks numItemBlocks blockSize
        checkpointInterval intermediateStorageLevel finalStorageLevel""".split(),
        _NO_FACTORS,
    ),
}


def _camel_case(option: str) -> str:
    name = option.replace("account_column", "item_column").replace("_column", "_col")
    return re.sub("_(.)", lambda found: found[1].upper(), name)


OPTION_OF = {_camel_case(option): option for option in _TAKEN}


def as_params(message: str) -> str:
    def respelt(found: re.Match[str]) -> str:
        return _camel_case(found[0]) if found[0] in _TAKEN else found[0]

    # Users' own text is in double quotes, and stays as it is.
    return re.sub(r'"[^"]*"|\w+(?==)', respelt, as_keywords(message))


def param_errors() -> AbstractContextManager[None]:
    return keyword_errors(as_params)


def no_such_param(name: str, names: list[str]) -> CofollowError:
    if name in _OF_ALS:
        return CofollowError(f"{name} is a Param of ALS. {_OF_ALS[name]}.", "usage")
    return no_such_option("CoFollow", name, names)


def default_of(name: str) -> object:
    option = OPTION_OF[name]
    default = _OWN_DEFAULTS.get(option, Recommend.default(option))
    return next(iter(several(default)), None)


def column_of(holder: Params, dataset: DataFrame, param: str) -> Column:
    """The column that a Param names."""
    name = str(holder.getOrDefault(param))
    if name.lower() not in map(str.lower, dataset.columns):
        columns = listed(dataset.columns, 20)
        raise CofollowError(f"{param} is {quoted(name)}, but the columns are {columns}.")
    return dataset[backticked(name, True)]


def with_options(holder: Holder) -> Holder:
    """Give a class a Param for each option, with its getter."""
    for name, option in OPTION_OF.items():
        text = as_params(Recommend.kinds()[option].help)
        setattr(holder, name, Param(Params._dummy(), name, text, _plain))
    return with_accessors(holder, "get")


def with_accessors(holder: Holder, *kinds: str, names: tuple[str, ...] = ()) -> Holder:
    """Give a class a getter and a setter for each of its Params, or only some of those."""

    def add(name: str) -> None:
        def setter(self: Any, value: object) -> Any:
            return self._set(**{name: value})

        methods = {"set": setter, "get": lambda self: self.getOrDefault(name)}
        for kind in kinds or methods:
            setattr(holder, f"{kind}{name[0].upper()}{name[1:]}", methods[kind])

    for name in names or [one for one in dir(holder) if isinstance(getattr(holder, one), Param)]:
        add(name)
    return holder


def _plain(value: object) -> object:
    """Such as JSON can hold. It is checked at `fit`, beside the other Params."""
    if isinstance(value, date):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value
