"""Find which accounts are followed together, exactly and with little disk."""

from importlib import import_module
from typing import TYPE_CHECKING

from cofollow.common.errors import CofollowError
from cofollow.common.record import VERSION
from cofollow.spark.conf import spark_defaults

if TYPE_CHECKING:
    from cofollow.api.functions import (
        after,
        audience,
        evaluate,
        groups,
        overlap,
        pairs,
        read_follows,
        recommend,
        rules,
        run,
        similar,
        stats,
    )
    from cofollow.api.notebook import measure
    from cofollow.models.stored_run import load
    from cofollow.spark.sessions import release

__version__ = VERSION
__all__ = [
    "CofollowError",
    "after",
    "audience",
    "evaluate",
    "groups",
    "load",
    "measure",
    "overlap",
    "pairs",
    "read_follows",
    "recommend",
    "release",
    "rules",
    "run",
    "similar",
    "spark_defaults",
    "stats",
]


def __getattr__(name: str) -> object:
    """Import Spark on first use, as the launcher must first find out which Spark."""
    if name not in __all__:
        raise AttributeError(f"module 'cofollow' has no attribute {name!r}")
    homes = {"load": "models.stored_run", "measure": "api.notebook", "release": "spark.sessions"}
    return getattr(import_module(f"cofollow.{homes.get(name, 'api.functions')}"), name)


def __dir__() -> list[str]:
    return __all__
