"""Top 10 by cosine on one machine: local_rivals.py NAME INPUT OUTPUT THRESHOLD CORES.

All share one fast loader and writer. "kernel" is our own kernel on threads, without Spark.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from scipy import sparse

TOP = 10
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # account, neighbour and score


def load(path: str, threshold: int = 1) -> tuple[pa.Array, sparse.csr_matrix]:
    """A file of lists as account IDs, most followed first, and an accounts by users matrix."""
    lines = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=["line"], block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter="\x01"),
    )["line"]
    with pa.input_stream(path) as stream:
        start = stream.read(4096)
    if b"\t" in start:
        lines = pc.list_element(pc.split_pattern(lines, "\t"), 1)
        lists = pc.split_pattern(lines.filter(pc.not_equal(lines, "")), ",")
    else:
        lists = pc.list_slice(pc.split_pattern(lines, " "), 1)
    accounts = pc.list_flatten(lists)
    if b"_" not in start:
        accounts = accounts.cast(pa.int64())
    encoded = accounts.combine_chunks().dictionary_encode()
    places = encoded.indices.to_numpy()
    starts = np.append(0, np.cumsum(pc.list_value_length(lists).to_numpy()))
    by_account = sparse.csr_matrix((np.ones(len(places), np.float32), places, starts)).T.tocsr()
    followers = np.diff(by_account.indptr)
    order = np.argsort(-followers, kind="stable")[: np.count_nonzero(followers >= threshold)]
    return encoded.dictionary.take(order), by_account[order]


def _unit_rows(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    followers = np.diff(matrix.indptr)
    matrix.data = np.repeat(followers**-0.5, followers).astype(np.float32)
    return matrix


def _without_self(best: sparse.spmatrix) -> Entries:
    """Rivals keep TOP + 1 entries. Where ties crowded out the account itself, all tie at 1."""
    best = sparse.coo_matrix(best)
    other = (best.row != best.col) & (best.data > 0)
    row, column, score = best.row[other], best.col[other], best.data[other]
    order = np.argsort(row, kind="stable")
    row, column, score = row[order], column[order], score[order]
    keep = np.append(np.ones(TOP, bool), row[TOP:] != row[:-TOP])[: len(row)]
    return row[keep], column[keep], score[keep]


def with_similaripy(matrix: sparse.csr_matrix, cores: int) -> sparse.spmatrix:
    import similaripy

    return similaripy.cosine(matrix, k=TOP + 1, verbose=False, num_threads=cores)


def with_implicit(matrix: sparse.csr_matrix, cores: int) -> sparse.spmatrix:
    from implicit.nearest_neighbours import all_pairs_knn

    by_user = _unit_rows(matrix).T.tocsr().astype(np.float64)
    return all_pairs_knn(by_user, TOP + 1, show_progress=False, num_threads=cores)


def with_sparse_dot_topn(matrix: sparse.csr_matrix, cores: int) -> sparse.spmatrix:
    from sparse_dot_topn import sp_matmul_topn

    unit = _unit_rows(matrix)
    return sp_matmul_topn(unit, unit.T.tocsr(), TOP + 1, n_threads=cores)


def with_our_kernel(matrix: sparse.csr_matrix, cores: int) -> sparse.spmatrix:
    from cofollow.kernels.lists import Lists

    from cofollow.kernels.heaps import LAST_PLACE, Heaps
    from cofollow.kernels.scores import Scorer
    from cofollow.kernels.top import Columns, Cut, Rows, offer_neighbors

    accounts, users = matrix.shape
    followers = np.diff(matrix.indptr).astype(np.int32)
    by_account = Lists.of(followers, matrix.indices)
    places = np.arange(accounts, dtype=np.int32)[::-1].copy()
    columns = Columns(by_account.inverted(users), np.empty(0, np.int64), followers, places)

    def rank(first: int) -> Entries:
        rows = np.arange(first, accounts, cores)
        best = Heaps.empty(len(rows), TOP)
        own = Rows(by_account.take(rows), followers[rows], rows, np.full(len(rows), -1))
        offer_neighbors(own, columns, Scorer.named("cosine", users), Cut(1, -np.inf), best)
        row, _, score, key = best.ranked(0, len(rows))
        return rows[row], places[LAST_PLACE - (key & LAST_PLACE)], score

    with ThreadPoolExecutor(cores) as threads:
        parts = list(threads.map(rank, range(cores)))
    row, column, score = map(np.concatenate, zip(*parts, strict=True))
    return sparse.coo_matrix((score, (row, column)), shape=(accounts, accounts))


KERNELS = {
    "similaripy": with_similaripy,
    "implicit": with_implicit,
    "sparse_dot_topn": with_sparse_dot_topn,
    "kernel": with_our_kernel,
}


def main() -> None:
    name, path, output, threshold, cores = sys.argv[1:]
    accounts, matrix = load(path, int(threshold))
    if name == "kernel":  # numba's start is an import too, and no one's imports are timed
        with_our_kernel(matrix[:: max(1, len(accounts) // 20)], 1)
    else:
        import_module(name)
    started = time.perf_counter()
    best = KERNELS[name](matrix, int(cores))
    seconds = time.perf_counter() - started
    row, column, score = _without_self(best)
    Path(output, "similar").mkdir(parents=True)
    table = {"account": accounts.take(row), "neighbor": accounts.take(column), "score": score}
    pq.write_table(pa.table(table), f"{output}/similar/part-0.parquet")
    Path(output, "run.json").write_text(json.dumps({"kernel_seconds": seconds}))


if __name__ == "__main__":
    main()
