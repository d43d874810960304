"""Options are fields of a dataclass, whose annotations give the flag, the help and the check."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, ClassVar, Self, get_type_hints

from cofollow.common.errors import CofollowError
from cofollow.options.kinds import Kind, Location

# The sections of --help, in their order.
RESULT = "what the result holds"
SCORING = "scores and floors"
THRESHOLD = "which accounts are counted (give at most one threshold), and how"
EVENTS = "times, baskets and actions"
READING = "reading the input"
WRITING = "writing the result"
HEADINGS = (RESULT, SCORING, THRESHOLD, EVENTS, READING, WRITING)
_KINDS: dict[type, dict[str, Kind]] = {}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base class of the sets of options. Each annotated field is one option.

    Checked as they are made, without Spark. None stands for an option's default.
    """

    heading: ClassVar[str] = RESULT

    def __post_init__(self) -> None:
        for name, kind in _declared_by(type(self)).items():
            value = getattr(self, name)
            try:
                value = self.default(name) if value is None else kind.checked(value)
            except ValueError as error:
                raise CofollowError(f"{self.flag(name)} {error}", "usage") from None
            object.__setattr__(self, name, value)
        conflict = next(self.conflicts(), None)
        if conflict:
            raise CofollowError(conflict, "usage")

    @classmethod
    def of(cls, given: Mapping[str, Any], owner: str, *others: str) -> Self:
        """`others` are options that its owner takes besides."""
        for name in sorted(given.keys() - cls.kinds().keys()):
            raise no_such_option(owner, name, [*cls.kinds(), *others])
        return cls.among(given)

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """From those of the values that it takes."""
        return cls(**{name: values[name] for name in cls.kinds() if name in values})

    @classmethod
    def kinds(cls) -> dict[str, Kind]:
        return _declared_by(cls)

    @classmethod
    def owner(cls, name: str) -> type["Options"]:
        """The class that declares an option."""
        return next(one for one in cls.__mro__ if name in vars(one))

    @classmethod
    def default(cls, name: str) -> object:
        return getattr(cls.owner(name), name)

    @classmethod
    def flag(cls, name: str) -> str:
        kind = cls.kinds().get(name)
        return (kind and kind.flag) or "--" + name.replace("_", "-")

    @classmethod
    def help(cls, name: str) -> str:
        default, text = cls.default(name), cls.kinds()[name].help
        if default is None or default is False or default == ():
            return text
        return f"{text} (default {','.join(map(str, several(default)))})"

    @classmethod
    def filters_in(cls, recorded: Mapping[str, object]) -> list[str]:
        """The flags that may have left something out of a stored run."""
        filtering = (name for name, kind in cls.kinds().items() if kind.filters)
        return [cls.flag(n) for n in filtering if recorded.get(n) not in (None, [], cls.default(n))]

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.kinds()}

    def conflicts(self) -> Iterator[str]:
        """What is wrong with the options together."""
        return iter(())

    def given(self, *names: str) -> list[str]:
        """The flags of those of these options that differ from their defaults."""
        values = self.values()
        return [self.flag(n) for n in names if n in values and _differs(values[n], self.default(n))]

    def recorded(self) -> dict[str, object]:
        """As run.json holds them. Data that the library was handed is only named."""
        values = self.values()
        for name, value in values.items():
            if isinstance(self.kinds()[name], Location) and not isinstance(value, str | None):
                values[name] = f"a {type(value).__name__}"
            elif isinstance(value, tuple):
                values[name] = list(value)
        return values

    def flags(self) -> list[str]:
        """The words of a command line that gives these options."""
        words = []
        for name, value in self.recorded().items():
            for flag in self.given(name) if self.kinds()[name].is_flag else ():
                words += self.kinds()[name].words(flag, value)
        return words

    def locations(self) -> list[object]:
        """The other inputs that these options give."""
        named = (v for name, v in self.values().items() if isinstance(self.kinds()[name], Location))
        return [value for value in named if value is not None]


def no_such_option(owner: str, name: str, known: Sequence[str]) -> CofollowError:
    meant = get_close_matches(name, known, 1, 0.7)
    advice = f"Did you mean {meant[0]}?" if meant else f"It takes {', '.join(known)}."
    return CofollowError(f"{owner} has no option {name}. {advice}", "usage")


def several(value: object) -> tuple[Any, ...]:
    """An option that takes one value or a list, as a tuple."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)


def _differs(value: object, default: object) -> bool:
    return value is not None if default is None else several(value) != several(default)


def _declared_by(options: Any) -> dict[str, Kind]:
    if options not in _KINDS:
        hints = get_type_hints(options, include_extras=True)
        marks = {one.name: getattr(hints[one.name], "__metadata__", ()) for one in fields(options)}
        _KINDS[options] = {name: own[0] for name, own in marks.items() if own}
    return _KINDS[options]
