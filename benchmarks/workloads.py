"""Make the synthetic workloads, once each."""

import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from make_follows import USERS, follow_lists
from make_orders import ACCOUNTS, AISLES


def workload(folder: Path, scale: float, form: str = "lists") -> Path:
    """`form` is lists, text-ids, or edges, whose rows are shuffled."""
    path = folder / f"follows-{scale:g}-{form}.txt"
    unfinished = path.with_suffix(".part")
    if not path.exists():
        if form == "edges":
            _write_shuffled_edges(unfinished, scale)
        else:
            maker = [sys.executable, Path(__file__).with_name("make_follows.py"), unfinished]
            flags = [] if form == "lists" else ["--text-ids"]
            subprocess.run([*maker, f"--scale={scale}", *flags], check=True)
        unfinished.rename(path)
    return path


def orders(folder: Path, users: int, *flags: str) -> Path:
    return _made(folder / f"orders-{users}{''.join(flags)}", "orders", f"--users={users}", *flags)


def network(folder: Path, scale: float) -> Path:
    return _made(folder / f"network-{scale:g}", "network", f"--scale={scale}")


def _made(path: Path, kind: str, *flags: str) -> Path:
    if not path.exists():
        shutil.rmtree(unfinished := path.with_suffix(".part"), ignore_errors=True)
        maker = [sys.executable, Path(__file__).with_name(f"make_{kind}.py"), unfinished]
        subprocess.run([*maker, *flags], check=True)
        unfinished.rename(path)
    return path


def categories(folder: Path) -> Path:
    """As many as the order workload has aisles."""
    rows = (f"{account},c{account % AISLES}\n" for account in range(ACCOUNTS))
    (folder / "categories.csv").write_text("id,category\n" + "".join(rows))
    return folder / "categories.csv"


def given_pairs(orders: Path, count: int) -> Path:
    """Beside some orders: distinct pairs of accounts, of which half are drawn by popularity."""
    path = orders.with_name(f"{orders.name}-given.parquet")
    if not path.exists():
        rng, sold = np.random.default_rng(1), pq.read_table(orders)["account"].to_numpy()
        drawn = np.hstack([rng.choice(sold, (2, count)), rng.integers(ACCOUNTS, size=(2, count))])
        keys = rng.permutation(np.unique(drawn[0] * ACCOUNTS + drawn[1]))[:count]
        table = pa.table(list(np.divmod(keys, ACCOUNTS)), ["account_a", "account_b"])
        pq.write_table(table, path, row_group_size=1 << 19)
    return path


def long_ids(folder: Path) -> Path:
    """Two users who follow the same 1,500 accounts, whose IDs are as long as they may be."""
    rows = (f"u{user},{account:x>4096}\n" for user in range(2) for account in range(1500))
    (folder / "long-ids.csv").write_text("user,account\n" + "".join(rows))
    return folder / "long-ids.csv"


def many_names(folder: Path) -> Path:
    """Just under the limit for a lookup file."""
    with (folder / "names.tsv").open("w") as out:
        out.writelines(f"{number:<8}\tProduct number {number:07}\n" for number in range(7_990_000))
    return folder / "names.tsv"


def _write_shuffled_edges(path: Path, scale: float) -> None:
    users, lists = zip(*follow_lists(round(USERS * scale), seed=1), strict=True)
    user, account = np.repeat(users, [len(one) for one in lists]), np.concatenate(lists)
    del lists
    order = np.random.default_rng(1).permutation(len(user))
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    with path.open("wb") as out:
        for part in np.array_split(order, 20):
            pyarrow.csv.write_csv(pa.table({"u": user[part], "a": account[part]}), out, options)


def day_folders(folder: Path, users: int, days: int) -> Path:
    """The last so many days of the timed orders, as day=DATE/part-0.parquet."""
    path = folder / f"days-{users}-{days}"
    if not path.exists():
        table = pq.read_table(orders(folder, users, "--times"))
        day = pc.cast(table["time"], pa.date32(), safe=False)
        first = pc.max(day).as_py() - timedelta(days)
        table = table.append_column("day", day).filter(pc.field("day") >= first).sort_by("day")
        unfinished = path.with_suffix(".part")
        pq.write_to_dataset(table, unfinished, ["day"], existing_data_behavior="delete_matching")
        unfinished.rename(path)
    return path


def as_text(folder: Path, users: int) -> Path:
    """Orders as one CSV file, with an action in each row."""
    path = folder / f"orders-{users}.csv"
    if not path.exists():
        table = pq.read_table(orders(folder, users))
        actions = np.random.default_rng(1).choice(["view", "buy", "buy", "buy"], len(table))
        pyarrow.csv.write_csv(table.append_column("action", pa.array(actions)), path)
    return path
