"""What a column's heading says about its contents. Case, spaces and signs do not matter."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple


def _spellings(words: str, suffixes: str = "id no number key name") -> frozenset[str]:
    ends = ["", *suffixes.split()]
    return frozenset(word + end + s for word in words.split() for end in ends for s in ("", "s"))


_ORDERS, _VISITS = "basket order invoice cart", "transaction session playlist"
_PEOPLE = "user follower customer shopper buyer member listener visitor voter reviewer uid"
_FOLLOWED = (
    "account followee followed following follow friend dst dest destination target to tonode"
)
_THINGS = "item product sku stockcode asin article song track artist movie book iid"
_MORE_THINGS = f"{_THINGS} isbn game film video"

BASKETS = _spellings(f"{_ORDERS} {_VISITS}")
FOLLOWED = _spellings(_FOLLOWED)
SOURCES = _spellings("src source from fromnode")  # of a graph's edge, or else of a shop's traffic
USERS = _spellings(_PEOPLE) | SOURCES | BASKETS
ACCOUNTS = FOLLOWED | _spellings(_THINGS)
# These count only where no column has a heading from above.
LESS_SURE_USERS = _spellings("household client person player reader subscriber")
LESS_SURE_ACCOUNTS = _spellings(_MORE_THINGS, "id code description title")
THINGS = _spellings(_THINGS) | LESS_SURE_ACCOUNTS

_OWNER = f"({'|'.join(_MORE_THINGS.split())}|lineitem|account|user|node|display|full|screen)"
# For each role, patterns of plain headings. The first that any column matches decides.
_PATTERNS = {
    "basket": [
        f"({'|'.join(_ORDERS.split())})(id|no|number|key)?",
        "(transaction|receipt)(id|no)?",
    ],
    "id": [
        f"({_OWNER}|vertex)(id|code|key|no|number)s?|(variant)?sku|handle|isbn|asin|stockcode",
        "ids?|code|ean|upc|gtin|barcode",
        "(user|account|item|product)s?",
    ],
    "person": ["(customer|buyer|billing|user)?e?mail(address|billing)?", "ids?|account"],
    "name": [f"{_OWNER}name", "name", f"{_OWNER}?title", f"{_OWNER}?description"],
    "category": [f"{_OWNER}?categor(y|ies)(name)?", "categoryid|genres?"],
    "quantity": ["(order|line)?(item)?(quantity|qty)(ordered|sold|purchased|shipped)?"],
    "rating": [
        "(user|movie|item|product|book|review|star)?(ratings?|stars)",
        "(is|has)?(clicked|click|liked|like|thumbsup)",
    ],
    "action": ["(user)?(action|event|behaviou?r|interaction|feedback|reaction)(type|name)?"],
}
# These only suggest an answer to a question, so they may be loose.
_HINTS = {
    "basket": "order|invoice|receipt|bill|ticket|bestell|rechnung|commande|pedido|factur",
    "user": "cust|user|member|buyer|client|kunde|usuario|household|mail",
    "account": "sku|item|prod|artic|artik|stock|title|titel",
}
_MEASURE = re.compile(
    r".*(date|time|timestamp|day|year|rating|quantity|qty|price|cost|amount|total|value|revenue"
    r"|score|weight|step|position|action|status|country)|index|count|hours|money|createdat"
)
_INDEX = re.compile(r"|#|(Unnamed: |\.\.\.)[\d.]+|__index_level_\d+__")  # of pandas, and of R
_NUMBERED = re.compile(r"(?i)(item|product)[\W_]?\d+")
_LINE_NUMBER = re.compile(r"(?i)item[\W_]*(#|no\.?|number)")  # or else a product's number


class Export(NamedTuple):
    """A shop's export whose headings would mislead, known by a `mark` that others lack."""

    mark: str
    basket: str
    user: str
    account: str


_EXPORTS = (
    Export("lineitemname", "name", "email", "lineitemname"),  # Shopify, whose Name is the order
    Export("lineitemname", "orderid", "email", "lineitemname"),  # Squarespace
    Export("listingid", "orderid", "buyer", "itemname"),  # Etsy, whose SKU is often empty
    Export("emailbilling", "ordernumber", "emailbilling", "itemname"),  # WooCommerce
)


def plain(name: str) -> str:
    """The spelling in which headings are compared. RecBole's end in a type: user_id:token."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name).casefold()


def among(names: Sequence[str], columns: Iterable[int], *tiers: frozenset[str]) -> list[int]:
    """The columns with a heading of the first tier that has any."""
    spelt = {at: plain(names[at]) for at in columns}
    for words in tiers:
        if found := [at for at, one in spelt.items() if one in words]:
            # Beside product_id, product_name is a description.
            return [at for at in found if "name" not in spelt[at]] or found
    return []


def headed(names: Sequence[str], role: str, columns: Iterable[int] | None = None) -> list[int]:
    """The columns whose headings say that they have a role."""
    spelt = {at: plain(names[at]) for at in (range(len(names)) if columns is None else columns)}
    for pattern in _PATTERNS[role]:
        if found := [at for at, one in spelt.items() if re.fullmatch(pattern, one)]:
            return found
    return []


def hinted(names: Sequence[str], role: str, columns: Iterable[int]) -> list[int]:
    """The columns whose headings resemble those of a role."""
    return [
        at
        for at in columns
        if re.search(_HINTS[role], plain(names[at])) and not is_measure(names[at])
    ]


def export_columns(names: Sequence[str]) -> dict[str, int]:
    """The basket, the user and the account of a known export. Empty for any other header."""
    spelt = list(map(plain, names))
    for export in _EXPORTS:
        if {export.mark, export.basket, export.account} <= set(spelt):
            roles = {"basket": export.basket, "user": export.user, "account": export.account}
            return {role: spelt.index(one) for role, one in roles.items() if one in spelt}
    return {}


def order_column(names: Sequence[str]) -> int | None:
    """The column that looks like an order's number."""
    return export_columns(names).get("basket", next(iter(headed(names, "basket")), None))


def placeholders(width: int) -> list[str]:
    """What stands for the headings of a table that has none, as in Spark."""
    return [f"_c{at}" for at in range(width)]


def is_headless(names: Sequence[str]) -> bool:
    """Partition folders may add headings of their own at the end."""
    return list(names[:2]) == placeholders(2)[: len(names)]


def is_index(names: Sequence[str], at: int) -> bool:
    """Whether a column only numbers the rows. Spark calls one without a heading _c0."""
    return bool(_INDEX.fullmatch(names[at])) or (names[at] == "_c0" and not is_headless(names))


def is_measure(name: str) -> bool:
    """Whether it is a time, an amount or the like, which is neither an ID nor a name."""
    return bool(_MEASURE.fullmatch(plain(name)))


def is_numbered(name: str) -> bool:
    """As Item 1 and Item 2 are, in a table with a basket in each row."""
    return bool(_NUMBERED.fullmatch(name))


def may_number_lines(name: str) -> bool:
    return bool(_LINE_NUMBER.fullmatch(name))


def names_list(name: str) -> bool:
    """Whether a heading such as "friends" promises several accounts."""
    return plain(name).endswith(("s", "following"))


def names_people(name: str) -> bool:
    spelt = plain(name)
    is_mail = re.fullmatch(_PATTERNS["person"][0], spelt)
    return bool(is_mail) or spelt in _spellings(_PEOPLE) | LESS_SURE_USERS


def is_heading(name: str) -> bool:
    """Whether it names the users or the accounts of a log."""
    return plain(name) in USERS or plain(name) in ACCOUNTS


def is_sure_heading(name: str) -> bool:
    """Whether it is a heading and hardly a value. "book" alone could well be an ID."""
    is_id = is_heading(name) and plain(name).endswith(("id", "key", "number", "customer"))
    return is_id or any(headed([name], role) for role in ("id", "person", "name", "category"))
