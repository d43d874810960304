"""Check that results agree with each other, and with brute force on a sample."""

import math
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset as ds

from local_rivals import TOP, load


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
    wanted = pc.field("account").isin(accounts.take(sample))
    stored = ds.dataset(output / "similar").to_table(filter=wanted).sort_by("rank").to_pylist()
    for row in sample:
        counts = matrix[row] @ by_user
        others = counts.indices[counts.indices != row]
        count = counts.data[counts.indices != row].astype(np.int64)
        score = np.sqrt(count * count / (followers[row] * followers[others]))
        best = np.lexsort((id_order[others], -count, -score))[:TOP]
        expected = list(zip(accounts.take(others[best]).to_pylist(), score[best], strict=True))
        account = accounts[row].as_py()
        found = [(one["neighbor"], one["score"]) for one in stored if one["account"] == account]
        if found != expected:
            raise AssertionError(f"{account} has {found}, and brute force gives {expected}")
