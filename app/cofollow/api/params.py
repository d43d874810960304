"""The declared options as `pyspark.ml` Params: --min-followers is minFollowers."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import date
from typing import Any, TypeVar

import numpy as np
from pyspark.ml.param import Param, Params

from cofollow.api.keywords import as_keywords, keyword_errors
from cofollow.commands.recommend import Recommend
from cofollow.options.base import several

Holder = TypeVar("Holder", bound=type[Params])
# A Param must be a plain value, and a saved model has one action and no ranker.
_TAKEN = """user_column account_column score neighbors alpha beta min_count min_score min_users
    min_followers top_accounts percentile max_occurrences max_disk plan fill repeats max_per_because
    weight_column min_weight time_column time_format since until recent half_life session_gap
    basket_column baskets_per_user max_basket sequence order_column steps within where max_follows
    same_ids missing accept skip_bad_rows work_dir""".split()
_OWN_DEFAULTS = {"user_column": "user", "account_column": "item", "fill": True}  # as with ALS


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


def default_of(name: str) -> object:
    option = OPTION_OF[name]
    default = _OWN_DEFAULTS.get(option, Recommend.default(option))
    return next(iter(several(default)), None)


def with_params(*names: str) -> Callable[[Holder], Holder]:
    """Give a class these Params, each with its setter and getter."""

    def add(holder: Holder, name: str) -> None:
        def setter(self: Any, value: object) -> Any:
            return self._set(**{name: value})

        text = as_params(Recommend.kinds()[OPTION_OF[name]].help)
        setattr(holder, name, Param(Params._dummy(), name, text, _plain))
        setattr(holder, f"set{name[0].upper()}{name[1:]}", setter)
        setattr(holder, f"get{name[0].upper()}{name[1:]}", lambda self: self.getOrDefault(name))

    def decorate(holder: Holder) -> Holder:
        for name in names:
            add(holder, name)
        return holder

    return decorate


def _plain(value: object) -> object:
    """Such as JSON can hold. It is checked at `fit`, beside the other Params."""
    if isinstance(value, date):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value
