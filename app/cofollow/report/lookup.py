"""The neighbour lists that a page holds."""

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

    known: list[tuple[str, str | None, int | None]]  # each ID with its name and its followers
    lists: list[tuple[int, int, list[tuple[float, ...]]]]
    columns: list[str]  # of the figures
    length: int | None  # at which lists are cut, if the result has longer ones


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
    known: dict[str, tuple[int, str | None, int]] = {}  # each ID's position, name and followers
    entries = _best(entries)

    def numbered(side: Side, accounts: list[int]) -> dict[int, int]:
        rows = sample.named(side, np.array(accounts, np.int64), "account")
        places = {}
        for at, row in zip(accounts, rows, strict=True):
            entry = len(known), row.get("account_name"), int(side.vocabulary.followers[at])
            key = f"{row['account']} in {row['segment']}" if "segment" in row else row["account"]
            places[at] = known.setdefault(str(key), entry)[0]
        return places

    owner = numbered(left, owners.tolist())
    other = numbered(right, sorted({int(entry[1]) for entry in entries}))
    lists: dict[int, list[tuple[float, ...]]] = {account: [] for account in owner}
    for account, neighbor, *figures in entries:
        lists[int(account)].append((other[int(neighbor)], *map(_rounded, figures)))
    followers, top = left.vocabulary.followers, sample.product.query.top
    return Lookup(
        known=[
            (shown(key), name and shown(name), count) for key, (_, name, count) in known.items()
        ],
        lists=[(owner[one], int(followers[one]), own) for one, own in lists.items()],
        columns=columns,
        length=SEARCHABLE_NEIGHBORS if not top or top > SEARCHABLE_NEIGHBORS else None,
    )


def shown(text: str) -> str:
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
