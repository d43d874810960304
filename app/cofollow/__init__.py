"""Find which accounts are followed together, exactly and with little disk."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cofollow.defaults import spark_defaults
from cofollow.errors import CofollowError

if TYPE_CHECKING:
    from cofollow.api import audience, evaluate, pairs, read_follows, recommend, similar, stats
    from cofollow.spark.measure import measure

__version__ = "0.1.0"
__all__ = [
    "CofollowError",
    "audience",
    "evaluate",
    "measure",
    "pairs",
    "read_follows",
    "recommend",
    "similar",
    "spark_defaults",
    "stats",
]


def __getattr__(name: str) -> Any:
    """Import Spark on first use, since the launcher and `show` do without it."""
    if name not in __all__:
        raise AttributeError(f"module 'cofollow' has no attribute {name!r}")
    return getattr(
        import_module(f"cofollow.{'spark.measure' if name == 'measure' else 'api'}"), name
    )


def __dir__() -> list[str]:
    return __all__
