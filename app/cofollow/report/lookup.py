"""What the page's search box can find: some accounts with their neighbours."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from cofollow.common.arrays import Array
from cofollow.common.units import printable, shortened
from cofollow.counting.data.product import Side
from cofollow.counting.significance.chance import ChanceTest
from cofollow.report.sample import SEARCHABLE_ACCOUNTS, SEARCHABLE_NEIGHBORS, ReportSample


class Lookup(TypedDict):
    """A list is its owner, its followers and its entries. An entry is an ID and its figures.

    Owners and IDs are positions in `known`.
    """

    known: list[tuple[str, str | None]]  # each ID with its name
    lists: list[tuple[int, int, list[tuple[float, ...]]]]
    columns: list[str]


def neighbor_lookup(sample: ReportSample, chance: ChanceTest | None) -> Lookup:
    """For the most followed accounts, also those that have no neighbour."""
    product = sample.product
    left, right = product.left.vocabulary, product.right.vocabulary
    entries: list[Sequence[float]] = list(_best(sample.entries()))
    columns = [product.query.score if product.query.top else "llr", "count"]
    if chance:
        columns += ["expected", "p_value"]
        for at, (a, b, _, count) in enumerate(entries):
            tested = chance.of(int(count), left.followers[int(a)], right.followers[int(b)])
            entries[at] = (*entries[at], tested.expected, tested.p_value)
    if product.query.score == "count" and product.query.top:
        entries, columns = [(*one[:2], *one[3:]) for one in entries], columns[1:]
    return account_lookup(sample, left.by_popularity[:SEARCHABLE_ACCOUNTS], entries, columns)


def account_lookup(
    sample: ReportSample, owners: Array, entries: Iterable[Sequence[float]], columns: list[str]
) -> Lookup:
    """An entry is an account, a neighbour, and figures of which the first decides the order."""
    left, right = sample.product.left, sample.product.right
    known: dict[str, tuple[int, str | None]] = {}  # each ID's position and name
    entries = _best(entries)

    def numbered(side: Side, accounts: list[int]) -> dict[int, int]:
        rows = sample.named(side, np.array(accounts, np.int64), "account")
        places = (
            known.setdefault(str(r["account"]), (len(known), r.get("account_name"))) for r in rows
        )
        return {at: place for at, (place, _) in zip(accounts, places, strict=True)}

    owner = numbered(left, owners.tolist())
    other = numbered(right, sorted({int(entry[1]) for entry in entries}))
    lists: dict[int, list[tuple[float, ...]]] = {account: [] for account in owner}
    for account, neighbor, *figures in entries:
        lists[int(account)].append((other[int(neighbor)], *map(_rounded, figures)))
    followers = left.vocabulary.followers
    return Lookup(
        known=[(_shown(key), name and _shown(name)) for key, (_, name) in known.items()],
        lists=[(owner[one], int(followers[one]), own) for one, own in lists.items()],
        columns=["neighbour", *columns],
    )


def _shown(text: str) -> str:
    return printable(shortened(text, 200))


def _best(entries: Iterable[Sequence[float]]) -> list[Sequence[float]]:
    """Each account's first few."""
    kept, counts = [], dict[float, int]()
    for entry in sorted(entries, key=lambda one: ([-figure for figure in one[2:4]], one[1])):
        counts[entry[0]] = counts.get(entry[0], 0) + 1
        if counts[entry[0]] <= SEARCHABLE_NEIGHBORS:
            kept.append(entry)
    return kept


def _rounded(figure: float) -> float:
    return figure if isinstance(figure, int) else float(f"{figure:.4g}")
