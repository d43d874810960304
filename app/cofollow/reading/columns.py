"""Find the user and the account among named columns."""

import re
from collections.abc import Sequence

from cofollow.errors import CofollowError
from cofollow.options import Options, flag
from cofollow.units import quoted

_WORDS = {
    "user_column": """user follower customer shopper buyer member listener visitor voter reviewer
        uid src source from fromnode basket order transaction session invoice cart playlist""",
    "account_column": """account followee followed following follow friend item product sku
        stockcode asin article song track artist movie book iid dst dest destination target to
        tonode""",
}
_SUFFIXES = ("", "id", "no", "number", "key", "name")
_KNOWN = {
    role: {word + end + s for word in words.split() for end in _SUFFIXES for s in ("", "s")}
    for role, words in _WORDS.items()
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def names_list(name: str) -> bool:
    """Whether a heading such as "friends" promises several accounts."""
    return _plain(name).endswith(("s", "following"))


def is_heading(name: str) -> bool:
    return any(_plain(name) in known for known in _KNOWN.values())


def is_header(names: Sequence[str], options: Options) -> bool:
    """Whether a row names both columns, or every column that was asked for by name."""
    asked = [role for role in _KNOWN if isinstance(getattr(options, role), str)]
    found = [_candidates(names, role, getattr(options, role) if asked else None) for role in _KNOWN]
    return all(hits for role, hits in zip(_KNOWN, found, strict=True) if role in asked or not asked)


def find_columns(names: Sequence[str], options: Options, source: str) -> tuple[int, int]:
    """The places of the user and the account. Unknown names mean the first two columns."""
    user, account = (_find(names, role, options, source) for role in _KNOWN)
    if user is None and account is None and (len(names) == 2 or options.layout):
        user = 0
    if len(names) == 2 or (options.layout and user == 0):
        user = 1 - account if user is None and account is not None else user
        account = 1 - user if account is None and user is not None else account
    if user is None or account is None or user == account or len(names) <= max(user, account):
        raise CofollowError(
            f"{source}: cannot tell the user and the account among the columns {_listed(names)}. "
            "Pass --user-column and --account-column, or --layout."
        )
    return user, account


def find_account_column(names: Sequence[str], options: Options, source: str) -> int:
    """The column that holds whole baskets."""
    account = 0 if len(names) == 1 else _find(names, "account_column", options, source)
    if account is None:
        raise CofollowError(f"{source}: pass --account-column, one of {_listed(names)}.")
    return account


def _find(names: Sequence[str], role: str, options: Options, source: str) -> int | None:
    asked = getattr(options, role)
    found = _candidates(names, role, asked)
    if asked is not None and not found:
        raise CofollowError(
            f"{source}: {flag(role)} {asked} is not among the columns {_listed(names)}."
        )
    if asked is None:
        other = next(other for other in _KNOWN if other != role)
        taken = _candidates(names, other, getattr(options, other)) if vars(options)[other] else []
        found = [place for place in found if place not in taken]
        # Beside product_id, product_name is a description.
        found = [place for place in found if "name" not in _plain(names[place])] or found
    if len(found) > 1:
        raise CofollowError(
            f"{source}: the {role.split('_')[0]} could be any of "
            f"{_listed([names[place] for place in found])}. Pass {flag(role)}."
        )
    return found[0] if found else None


def _candidates(names: Sequence[str], role: str, asked: str | int | None) -> list[int]:
    if isinstance(asked, int):
        return [asked - 1] if asked <= len(names) else []
    if asked in names:
        return [place for place, name in enumerate(names) if name == asked]
    wanted = _KNOWN[role] if asked is None else {_plain(asked)}
    return [place for place, name in enumerate(names) if _plain(name) in wanted]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(quoted(name, 30) for name in names[:12]) + (", ..." if len(names) > 12 else "")
