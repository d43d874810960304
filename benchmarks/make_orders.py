"""Write a synthetic shop log: many users with few follows each, in Parquet, in random order."""

import argparse
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ACCOUNTS = 200_000
AISLES = 400
STORES = 100
FILES = 8


def make(users: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A mean of 4 rows a user. Popularity follows a power law, and half the rows share an aisle."""
    user = np.repeat(np.arange(users), rng.geometric(0.25, users))
    account = (20 * (ACCOUNTS / 20 + 1) ** rng.random(len(user)) - 20).astype(np.int64)
    aisle = rng.integers(AISLES, size=users)[user]
    account = np.where(rng.random(len(user)) < 0.5, account // AISLES * AISLES + aisle, account)
    order = rng.permutation(len(user))
    return user[order], rng.permutation(ACCOUNTS)[account[order]]


def uuids(count: int, rng: np.random.Generator) -> pa.Array:
    raw = rng.bytes(16 * count)
    return pa.array(str(uuid.UUID(bytes=raw[at : at + 16])) for at in range(0, len(raw), 16))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--uuid", action="store_true", help="36-character IDs on both sides")
    parser.add_argument("--times", action="store_true", help="add a time within one year")
    parser.add_argument("--stores", action="store_true", help=f"add one of {STORES} stores")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    user, account = make(options.users, rng)
    names = (uuids(options.users, rng), uuids(ACCOUNTS, rng)) if options.uuid else None
    options.folder.mkdir(parents=True)
    for number, part in enumerate(
        zip(np.array_split(user, FILES), np.array_split(account, FILES), strict=True)
    ):
        columns = (
            [ids.take(at) for ids, at in zip(names, part, strict=True)] if names else list(part)
        )
        table = pa.table(columns, names=["user", "account"])
        if options.times:
            seconds = 1_700_000_000 + rng.integers(365 * 86_400, size=len(table))
            table = table.append_column("time", pa.array(seconds * 1000, pa.timestamp("ms")))
        if options.stores:  # users mostly keep to their own
            is_away = rng.random(len(table)) < 0.1
            stores = np.where(is_away, rng.integers(STORES, size=len(table)), part[0] % STORES)
            table = table.append_column("store", pa.array(stores))
        pq.write_table(table, options.folder / f"part-{number}.parquet", row_group_size=1 << 19)


if __name__ == "__main__":
    main()
