"""Give the highlights of a run their IDs and names, for run.json and the report."""

from collections import defaultdict
from typing import Any

import numpy as np

from cofollow.reading import ids
from cofollow.results.highlights import SEARCHABLE_NEIGHBORS, Seen
from cofollow.results.setting import Setting
from cofollow.summary import label, name_or_id


def strongest_pairs(setting: Setting, seen: Seen) -> list[dict[str, Any]]:
    best = seen.best_pairs()
    accounts = _accounts(setting, [place for pair, _ in best for place in pair])
    return [
        {
            **{key.replace("account", "account_a"): value for key, value in accounts[a].items()},
            **{key.replace("account", "account_b"): value for key, value in accounts[b].items()},
            "count": count,
            "llr": llr,
        }
        for (a, b), (llr, count) in best
    ]


def search_index(setting: Setting, seen: Seen) -> dict[str, Any]:
    """Labels, and for the most followed accounts their best neighbours, as places in the labels."""
    table = setting.request.table.value
    found: dict[int, list[Any]] = defaultdict(list)
    for account, *entry in sorted(seen.neighbors, key=lambda row: (-row[2], -row[3], row[1])):
        found[account].append(entry)
    lists = {account: entries[:SEARCHABLE_NEIGHBORS] for account, entries in found.items()}
    shown = {*lists, *(entry[0] for entries in lists.values() for entry in entries)}
    accounts = _accounts(setting, sorted(shown))
    number = {place: index for index, place in enumerate(accounts)}
    return {
        "labels": [label(account, "account") for account in accounts.values()],
        "lists": [
            [
                number[account],
                int(table.followers[account]),
                [[number[other], float(f"{score:.4g}"), count] for other, score, count in entries],
            ]
            for account, entries in sorted(lists.items(), key=lambda item: table.rank_of[item[0]])
        ],
    }


def head_labels(setting: Setting, size: int) -> list[str]:
    accounts = _accounts(setting, setting.request.table.value.place_of[:size].tolist())
    return [name_or_id(account, "account") for account in accounts.values()]


def _accounts(setting: Setting, places: list[int]) -> dict[int, dict[str, Any]]:
    accounts = ids.take(setting.request.table.value.ids, np.array(places, np.int64))
    rows = [{"account": account} for account in accounts.to_pylist()]
    if setting.names:
        for row, name in zip(rows, setting.names.value.of(accounts).to_pylist(), strict=True):
            row["account_name"] = name
    return dict(zip(places, rows, strict=True))
