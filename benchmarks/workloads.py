"""Make the synthetic workloads, once each."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from make_follows import USERS, follow_lists


def workload(folder: Path, scale: float, form: str = "lists") -> Path:
    """`form` is lists, text-ids, or edges, whose rows are shuffled."""
    path = folder / f"follows-{scale:g}-{form}.txt"
    unfinished = path.with_suffix(".part")
    if not path.exists():
        if form == "edges":
            _write_shuffled_edges(unfinished, scale)
        else:
            maker = [sys.executable, Path(__file__).with_name("make_follows.py"), unfinished]
            subprocess.run(
                [*maker, f"--scale={scale}", *["--text-ids"] * (form != "lists")], check=True
            )
        unfinished.rename(path)
    return path


def _write_shuffled_edges(path: Path, scale: float) -> None:
    users, lists = zip(*follow_lists(round(USERS * scale), seed=1), strict=True)
    user, account = np.repeat(users, [len(one) for one in lists]), np.concatenate(lists)
    del lists
    order = np.random.default_rng(1).permutation(len(user))
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    with path.open("wb") as out:
        for part in np.array_split(order, 20):
            pyarrow.csv.write_csv(pa.table({"u": user[part], "a": account[part]}), out, options)
