"""The input's own words for users and accounts, such as customers and products."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cofollow.common.contents import main_table
from cofollow.common.record import RunRecord
from cofollow.common.units import plural_of

_BASKETS = "basket order invoice cart transaction session playlist"
_USERS = f"""customer shopper buyer client household member subscriber listener viewer reader player
    visitor voter reviewer {_BASKETS} """
_ACCOUNTS = """product SKU article song track album artist movie film video book game page place
    item """
_SYNONYMS = {"stock": "product", "asin": "product", "isbn": "book"}
_NOUN = re.compile(
    r"""\"[^"]*"|(?<!\w)'[^']*'|--[\w-]+-column \S+|(?P<article>\b[Aa]n? )?(?<![\w/.=-])"""
    r"(?P<noun>user|account|follower|basket)(?P<end>s?)(?![\w/:=-]|\.\w)(?<!layout baskets)"
)


class Words(NamedTuple):
    """Each is singular."""

    user: str = "user"
    account: str = "account"
    counted: str = "user"  # what a pair's count counts: users, baskets or sessions
    neighbor: str = "neighbour"  # as a heading
    segment: str = "segment"  # the column or period of --by

    @classmethod
    def of(cls, record: RunRecord) -> "Words":
        columns, options = record.get("columns", {}), record["options"]
        counted = user = _noun(columns.get("user", ""), _USERS + _ACCOUNTS) or "user"
        if options.get("basket_column") is not None or ": baskets" in record["read_as"]:
            counted = _noun(columns.get("basket", ""), _BASKETS) or "basket"
        elif options.get("session_gap") and not counts_in_order(record):
            counted = "session"
        neighbor = "then" if counts_in_order(record) else "neighbour"
        is_item = options.get("item_column") is not None or counted not in (user, "session")
        account = _noun(columns.get("account", ""), _ACCOUNTS + _USERS)  # the two may be swapped
        account = "category" if options.get("level") == "category" else account
        segment = columns.get("segment") or str(options.get("by") or "segment")
        return cls(user, account or ("item" if is_item else "account"), counted, neighbor, segment)

    @classmethod
    def of_columns(cls, columns: Mapping[str, str]) -> "Words":
        """For a run that has no record yet, from its columns' headings by role."""
        user = _noun(columns.get("user", ""), _USERS + _ACCOUNTS) or "user"
        counted = (_noun(columns["basket"], _BASKETS) or "basket") if "basket" in columns else user
        account = _noun(columns.get("account", ""), _ACCOUNTS + _USERS)
        return cls(user, account or ("item" if "basket" in columns else "account"), counted)

    def spoken(self, message: str) -> str:
        """A message about users and accounts in these words. Flags, paths and quotes stay."""
        nouns = {"user": self.user, "account": self.account, "follower": self.follower}
        if self.counted != self.user:
            nouns["basket"] = self.counted

        def respelt(found: re.Match[str]) -> str:
            if not found["noun"]:
                return found[0]
            noun, article = nouns.get(found["noun"], found["noun"]), found["article"] or ""
            if article and noun != found["noun"]:
                article = article[0] + ("n " if noun[0] in "aeioS" else " ")
            return article + noun + found["end"]

        if self.account != "account":
            message = re.sub(r"(?<=\d) follow(s?)\b", r" account\1", message)
            message = message.replace("most followed account", "commonest account")
            message = message.replace("holds no follows", "holds no rows")
        return _NOUN.sub(respelt, message)

    @property
    def accounts(self) -> str:
        return plural_of(self.account)

    @property
    def follower(self) -> str:
        """An account has followers, and a product has customers or orders."""
        return "follower" if (self.account, self.counted) == ("account", "user") else self.counted

    def heading(self, column: str, is_of_rules: bool = False) -> str:
        if is_of_rules and column == "users":  # those behind the baskets
            return f"{self.user}s"
        own = {"user": self.user, "followers": f"{self.follower}s", "neighbor": self.neighbor}
        own |= {"antecedent": "if", "consequent": "then", "segment": self.segment}
        own |= {"accounts": f"{self.accounts}", "users": f"{self.counted}s"}
        own |= dict.fromkeys(("account", "account_a", "account_b"), self.account)
        return own.get(column, column)


def counts_in_order(record: RunRecord) -> bool:
    return main_table(record)["direction"] == "time" or bool(record["options"].get("sequence"))


def _noun(column: str, nouns: str) -> str | None:
    """CustomerID and customer_no both name a customer."""
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)
    stems = {re.sub(r"(s|id|no|code)$", "", part.lower()) for part in parts}
    known = {noun.lower(): noun for noun in nouns.split()}
    known |= _SYNONYMS if "product" in known else {}
    return next((noun for stem, noun in known.items() if stem in stems), None)
