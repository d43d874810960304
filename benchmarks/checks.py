"""Check that results agree with each other, and with brute force on a sample."""

import math
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from local_rivals import TOP, load
from make_network import public_id, rank_of


def digest(output: Path) -> tuple[float, ...]:
    """For pairs, an exact checksum. For lists, the sum of scores, which ties leave alone."""
    if (output / "similar").exists():
        scores = ds.dataset(output / "similar").to_table(["score"])["score"]
        return len(scores), pc.sum(scores.cast("double")).as_py()
    rows = checksum = 0
    for batch in ds.dataset(output / "pairs").to_batches(["account_a", "account_b", "count"]):
        a, b, count = (column.to_numpy().astype(np.uint64) for column in batch.columns)
        rows, checksum = rows + len(a), checksum + int((a * (b + 12345) * count).sum())
    return rows, checksum % 2**64


def agree(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Rivals score in 32-bit floats."""
    return all(
        math.isclose(x, y, rel_tol=1e-5) if isinstance(x, float) else x == y
        for x, y in zip(one, other, strict=True)
    )


def check_sample(path: Path, output: Path, threshold: int, size: int = 200) -> None:
    """Compare whole lists, ties included, for accounts from every level of popularity."""
    accounts, matrix = load(str(path), threshold)
    followers, by_user = np.diff(matrix.indptr).astype(np.int64), matrix.T.tocsr()
    id_order = np.argsort(pc.sort_indices(accounts).to_numpy())
    sample = np.unique(np.geomspace(1, len(accounts), size).astype(int) - 1)
    stored = _stored_lists(output, accounts.take(sample))
    for row in sample:
        counts = matrix[row] @ by_user
        others = counts.indices[counts.indices != row]
        count = counts.data[counts.indices != row].astype(np.int64)
        best, scores = _best(count, followers[row] * followers[others], id_order[others])
        _require(stored, accounts[row].as_py(), accounts.take(others[best]).to_pylist(), scores)


def check_network(path: Path, output: Path, most_follows: int, size: int = 200) -> None:
    """The same for a network that is too large for one matrix. Accounts are their ranks."""
    groups = [
        _whole_users(list(files), most_follows)
        for _, files in groupby(sorted(path.iterdir()), lambda file: file.name[:8])
    ]
    width = max(int(follows.max()) for _, follows in groups) + 1
    followers = sum(np.bincount(follows, minlength=width) for _, follows in groups)
    by_followers = np.argsort(-followers)[: np.count_nonzero(followers)]
    sample = by_followers[
        np.append(0, np.geomspace(300, len(by_followers) - 1, size - 1).astype(int))
    ]
    if ds.dataset(output / "accounts").count_rows() != len(by_followers):
        raise AssertionError(f"The result has not all {len(by_followers):,} accounts")
    stored, is_sampled = _stored_lists(output, public_id(sample)), np.zeros(width, bool)
    is_sampled[sample] = True
    places = [np.flatnonzero(is_sampled[follows]) for _, follows in groups]
    for account in sample:
        counts = np.zeros(width, np.int32)
        for (starts, follows), at in zip(groups, places, strict=True):
            for user in np.searchsorted(starts, at[follows[at] == account], "right").tolist():
                counts[follows[starts[user - 1] : starts[user]]] += 1
        counts[account] = 0
        others = np.flatnonzero(counts)
        count, names = counts[others].astype(np.int64), public_id(others)
        best, scores = _best(count, followers[account] * followers[others], names)
        _require(stored, int(public_id(account)), names[best].tolist(), scores)
    print(f"{len(set(sample))} lists equal brute force.")


def _whole_users(files: list[Path], most_follows: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each user's follows start, and those."""
    keys = np.concatenate(
        [
            rank_of(table[0].to_numpy()) << 32 | rank_of(table[1].to_numpy())
            for table in map(pq.read_table, files)
        ]
    )
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    lengths = np.bincount(keys >> 32)
    follows = keys.astype(np.int32)[np.repeat(lengths <= most_follows, lengths)]
    return np.append(0, np.cumsum(lengths[(lengths > 0) & (lengths <= most_follows)])), follows


def _best(count: np.ndarray, products: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, ...]:
    score = np.sqrt(count * count / products)
    near = np.flatnonzero(score >= (np.partition(score, -TOP)[-TOP] if len(score) > TOP else 0))
    best = near[np.lexsort((ids[near], -count[near], -score[near]))[:TOP]]
    return best, score[best]


def _stored_lists(output: Path, accounts: Any) -> list[dict[str, Any]]:
    wanted = pc.field("account").isin(accounts)
    return ds.dataset(output / "similar").to_table(filter=wanted).sort_by("rank").to_pylist()


def _require(stored: list[dict[str, Any]], account: Any, neighbors: list[Any], scores: Any) -> None:
    found = [(one["neighbor"], one["score"]) for one in stored if one["account"] == account]
    if found != (expected := list(zip(neighbors, scores, strict=True))):
        raise AssertionError(f"{account} has {found}, and brute force gives {expected}")
