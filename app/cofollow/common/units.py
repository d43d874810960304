"""Sizes, counts and times as people write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

_PREFIXES = "KMGTP"
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_size(text: str) -> int:
    """Read 500MB as decimal, and 500MiB or Spark's 500m as binary."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGTP])(I?B)?|B)?\s*", text.upper())
    if not match:
        raise ValueError(f"{quoted(text)} is not a size. Write it like 500MB or 2GB.")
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
    return f"{count:,} {noun if count == 1 else plural_of(noun)}"


def plural_of(noun: str) -> str:
    return f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"


def quoted(text: str, longest: int = 60) -> str:
    """Quote a user's text for a one-line message."""
    return '"' + printable(text[:longest]) + ('..."' if len(text) > longest else '"')


def shortened(text: str, longest: int = 60) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."


def printable(text: str) -> str:
    """Escape control characters, which a terminal would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def without_passwords(text: str) -> str:
    """Of any URI in it. A key may hold a slash, but a port is no password."""
    text = re.sub(r"(://[^\s/:@]*:)(?!\d+/)\S*@", r"\1***@", text)
    return re.sub(r"(?i)([?&;](?:password|secret\w*|token|sig)=)[^\s&;\"']+", r"\1***", text)


def listed(texts: Sequence[str], most: int = 12) -> str:
    more = ", ..." if len(texts) > most else ""
    return ", ".join(quoted(text, 30) for text in texts[:most]) + more


def parse_span(text: str) -> int:
    """Read 36h, 30d or 8w as microseconds."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([smhdw]|min)\s*", text.lower())
    if match and match[2] == "m":
        days = 30 * float(match[1])
        raise ValueError(
            f"{quoted(text)} could be minutes or months. Write {match[1]}min or {days:g}d."
        )
    span = int(float(match[1]) * _SECONDS[match[2]] * 1e6) if match else 0
    if not 0 < span < 2**62:
        raise ValueError(f"{quoted(text)} is not a span. Write it like 30min, 36h, 30d or 8w.")
    return span


def parse_iso_time(text: str) -> int:
    """Read ISO 8601 as microseconds since 1970. A time with no zone is UTC."""
    moment = datetime.fromisoformat(text.strip())
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def format_moment(microseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat()
