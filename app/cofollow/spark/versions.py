"""The versions of Spark that work, checked without importing it."""

from cofollow.common.errors import CofollowError

OLDEST = (3, 5)


def check_version(version: str, whose: str) -> tuple[int, int]:
    major, minor = map(int, version.split(".")[:2])
    if (major, minor) < OLDEST:
        raise CofollowError(
            f"{whose} is Spark {version}, and cofollow needs 3.5 or later.", "usage"
        )
    return major, minor
