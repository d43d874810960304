"""Hold sets of options as fields, and take them as flat keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar, Self

from cofollow.options.base import Options
from cofollow.options.counting import ThresholdOptions
from cofollow.options.kinds import Kind
from cofollow.options.reading import EventOptions


@dataclass(frozen=True, kw_only=True)
class HoldsOptions(Options):
    """Several sets of options, of which it takes those that `takes` names.

    An option that it does not take stays at its default.
    """

    takes: ClassVar[tuple[str, ...]] = ()  # besides the event options and the threshold's
    has_threshold: ClassVar[bool] = True
    defaults: ClassVar[Mapping[str, object]] = {}  # where they are not those declared
    helps: ClassVar[Mapping[str, str]] = {}  # likewise

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        given = {name: values[name] for name in cls.kinds() if values.get(name) is not None}
        return cls(**{name: one.among({**cls.defaults, **given}) for name, one in _sets(cls)})

    @classmethod
    @cache
    def kinds(cls) -> dict[str, Kind]:
        every = {name: kind for _, one in _sets(cls) for name, kind in one.kinds().items()}
        every |= {name: replace(every[name], help=text) for name, text in cls.helps.items()}
        taken = (
            *[*ThresholdOptions.kinds()] * cls.has_threshold,
            *EventOptions.kinds(),
            *cls.takes,
        )
        return {name: every[name] for name in taken}

    @classmethod
    def owner(cls, name: str) -> type[Options]:
        return next(one.owner(name) for _, one in _sets(cls) if name in one.kinds())

    @classmethod
    def default(cls, name: str) -> object:
        return cls.defaults.get(name, super().default(name))

    def values(self) -> dict[str, Any]:
        every = {k: v for name, _ in _sets(self) for k, v in getattr(self, name).values().items()}
        return {name: every[name] for name in self.kinds()}


def _sets(holder: Any) -> list[tuple[str, Any]]:
    return [(one.name, one.type) for one in fields(holder)]
