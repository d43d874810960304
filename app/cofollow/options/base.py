"""Options are fields of a dataclass, whose annotations give the flag, the help and the check."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar, get_type_hints

from cofollow.common.errors import CofollowError
from cofollow.options.kinds import Kind, Location

T = TypeVar("T")
# The groups of --help, in their order.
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
    """Checked as they are made, without Spark. None stands for an option's default."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), self.kinds()[field.name]
            try:
                value = field.default if value is None else kind.checked(value)
            except ValueError as error:
                raise CofollowError(f"{self.flag(field.name)} {error}", "usage") from None
            object.__setattr__(self, field.name, value)
        conflict = next(self.conflicts(), None)
        if conflict:
            raise CofollowError(conflict, "usage")

    @classmethod
    def of(cls, given: Mapping[str, Any], owner: str) -> Self:
        unknown = sorted(given.keys() - cls.kinds().keys())
        if unknown:
            known = ", ".join(cls.kinds())
            raise CofollowError(f"{owner} has no option {unknown[0]}. It takes {known}.", "usage")
        return cls(**given)

    @classmethod
    def kinds(cls) -> dict[str, Kind]:
        return _kinds(cls)

    @classmethod
    def flag(cls, name: str) -> str:
        kind = cls.kinds().get(name)
        return (kind and kind.flag) or "--" + name.replace("_", "-")

    @classmethod
    def help(cls, name: str) -> str:
        default, text = getattr(cls, name), cls.kinds()[name].help
        if default is None or default is False or default == ():
            return text
        return f"{text} (default {','.join(map(str, several(default)))})"

    @classmethod
    def heading_of(cls, name: str) -> str:
        """That of the class which first declared the option."""
        owner = [one for one in cls.__mro__ if name in vars(one)][-1]
        return str(vars(owner).get("heading", RESULT))

    @classmethod
    def cuts_in(cls, recorded: Mapping[str, object]) -> list[str]:
        """The flags that may have left something out of a stored run."""
        cutting = (name for name, kind in cls.kinds().items() if kind.cuts)
        values = {name: recorded.get(name) for name in cutting}
        given = {
            name: one for name, one in values.items() if one not in (None, [], getattr(cls, name))
        }
        return list(map(cls.flag, given))

    def conflicts(self) -> Iterator[str]:
        """What is wrong with the options together. Each subclass adds its own."""
        return iter(())

    def given(self, *names: str) -> list[str]:
        """The flags of those of these options that differ from their defaults."""
        return [self.flag(n) for n in names if _differs(getattr(self, n), getattr(type(self), n))]

    def part(self, group: type[T], **changes: object) -> T:
        """Just the options of one group, which tasks can be sent."""
        own = {name: getattr(self, name) for name in _kinds(group) if name in self.kinds()}
        return group(**own | changes)

    def recorded(self) -> dict[str, object]:
        """As run.json holds them. Data that the library was handed is only named."""
        values = {name: getattr(self, name) for name in self.kinds()}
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
        named = [name for name, kind in self.kinds().items() if isinstance(kind, Location)]
        return [getattr(self, name) for name in named if getattr(self, name) is not None]


def several(value: object) -> tuple[Any, ...]:
    """An option that takes one value or a list, as a tuple."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)


def _differs(value: object, default: object) -> bool:
    return value is not None if default is None else value != default


def _kinds(group: Any) -> dict[str, Kind]:
    if group not in _KINDS:
        hints = get_type_hints(group, include_extras=True)
        _KINDS[group] = {field.name: hints[field.name].__metadata__[0] for field in fields(group)}
    return _KINDS[group]
