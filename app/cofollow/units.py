"""Sizes and counts as people write them."""

import re

from cofollow.errors import CofollowError

_PREFIXES = "KMGTP"


def parse_size(text: str) -> int:
    """Read 500MB as decimal, and 500MiB or Spark's 500m as binary."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGTP])(I?B)?|B)?\s*", text.upper())
    if not match:
        raise CofollowError(f'"{text}" is not a size. Write it like 500MB or 2GB.')
    number, prefix, suffix = match.groups()
    power = _PREFIXES.index(prefix) + 1 if prefix else 0
    return int(float(number) * (1000 if suffix == "B" else 1024) ** power)


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} PB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str, longest: int = 60) -> str:
    """Quote a user's text for a one-line message."""
    return '"' + printable(text[:longest]) + ('..."' if len(text) > longest else '"')


def printable(text: str) -> str:
    """Escape control characters, which a terminal would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
