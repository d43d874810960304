"""Rivals on one machine: local_rivals.py similar|recommend|rules NAME INPUT OUTPUT THRESHOLD CORES.

All share one fast loader and writer. "kernel" is our own kernel on threads, without Spark.
"""

import json
import os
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
    """Account IDs, most followed first, and an accounts by users matrix."""
    accounts, by_account = load_edges(path)[1:] if has_edges(path) else _load_lists(path)
    followers = np.diff(by_account.indptr)
    order = np.argsort(-followers, kind="stable")[: np.count_nonzero(followers >= threshold)]
    return accounts.take(order), by_account[order]


def has_edges(path: str) -> bool:
    return Path(path).is_dir() or ".csv" in Path(path).name


def load_edges(path: str) -> tuple[pa.Array, pa.Array, sparse.csr_matrix]:
    table = pq.read_table(path) if Path(path).is_dir() else pyarrow.csv.read_csv(path)
    with ThreadPoolExecutor(2) as threads:
        users, accounts = threads.map(
            lambda column: column.dictionary_encode().combine_chunks(), table.columns[:2]
        )
    del table
    cells = accounts.indices.to_numpy(), users.indices.to_numpy()
    matrix = sparse.csr_matrix((np.ones(len(users), np.float32), cells))
    matrix.data[:] = 1  # repeats were added up
    return users.dictionary, accounts.dictionary, matrix


def _load_lists(path: str) -> tuple[pa.Array, sparse.csr_matrix]:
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
    indexes = encoded.indices.to_numpy()
    starts = np.append(0, np.cumsum(pc.list_value_length(lists).to_numpy()))
    by_account = sparse.csr_matrix((np.ones(len(indexes), np.float32), indexes, starts)).T.tocsr()
    return encoded.dictionary, by_account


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


def with_sp_matmul_rs(matrix: sparse.csr_matrix, cores: int) -> sparse.spmatrix:
    """Its default chunks suit long lists. Short ones want all their columns in one."""
    from sp_matmul_rs import sp_matmul_topn

    unit, has_short_lists = _unit_rows(matrix), matrix.nnz < 10 * matrix.shape[1]
    chunk = 1 << 18 if has_short_lists else None
    return sp_matmul_topn(unit, unit.T.tocsr(), TOP + 1, n_threads=cores, chunk_cols=chunk)


def with_our_kernel(matrix: sparse.csr_matrix, cores: int) -> sparse.spmatrix:
    from cofollow.kernels.csr import Csr
    from cofollow.kernels.heaps import Heaps, neighbor_and_count
    from cofollow.kernels.offering import RowSide
    from cofollow.kernels.scores import Scorer
    from cofollow.kernels.top import ColumnSide, Floors, offer_neighbors
    from cofollow.kernels.user_lists import UserLists, as_positions

    accounts, users = matrix.shape
    followers = np.diff(matrix.indptr).astype(np.int32)
    by_account = Csr.of(followers, matrix.indices)
    indexes = np.arange(accounts, dtype=np.int32)[::-1].copy()
    lists, positions = UserLists.of(by_account.transposed(users), np.empty(0, np.int64), accounts)
    columns = ColumnSide.of(lists, followers, indexes, Scorer.named("cosine", users))

    def rank(first: int) -> Entries:
        rows = np.arange(first, accounts, cores)
        best = Heaps.empty(len(rows), TOP)
        own = RowSide(
            as_positions(by_account.take(rows), positions),
            followers[rows],
            rows,
            np.full(len(rows), -1),
        )
        offer_neighbors(own, columns, Scorer.named("cosine", users), Floors(1, -np.inf), best)
        row, _, score, key = best.ranked(0, len(rows))
        return rows[row], indexes[neighbor_and_count(key)[0]], score

    with ThreadPoolExecutor(cores) as threads:
        parts = list(threads.map(rank, range(cores)))
    row, column, score = map(np.concatenate, zip(*parts, strict=True))
    return sparse.coo_matrix((score, (row, column)), shape=(accounts, accounts))


def with_duckdb(path: str, output: str, cores: int) -> None:
    """On the order workload. Each pair is counted once, and a heap keeps each account's best."""
    import duckdb

    user, account = pq.ParquetDataset(path).schema.names[:2]
    settings = {"threads": cores, "memory_limit": "12GB", "preserve_insertion_order": False}
    settings["temp_directory"] = os.environ["SPARK_LOCAL_DIRS"]
    database = duckdb.connect(config=settings | {"autoinstall_known_extensions": False})
    follows = database.read_parquet(f"{path}/*.parquet")
    follows.select(f"{user} AS u, {account} AS a").distinct().to_table("follows")
    Path(output, "similar").mkdir(parents=True)
    database.sql(f"""
        WITH sizes AS MATERIALIZED (SELECT a, count(*) AS n FROM follows GROUP BY a),
        pairs AS (
            SELECT x.a AS a, y.a AS b, count(*) AS c
            FROM follows x JOIN follows y ON x.u = y.u AND x.a < y.a GROUP BY ALL),
        scored AS (
            SELECT unnest([p.a, b]) AS account, unnest([b, p.a]) AS neighbor,
                c / sqrt(x.n * y.n) AS score
            FROM pairs p JOIN sizes x ON x.a = p.a JOIN sizes y ON y.a = b)
        SELECT account, unnest(max_by(neighbor, score, {TOP})) AS neighbor,
            unnest(max(score, {TOP})) AS score
        FROM scored GROUP BY account
    """).to_parquet(f"{output}/similar/part-0.parquet")
    Path(output, "run.json").write_text("{}")


KERNELS = {
    "similaripy": with_similaripy,
    "implicit": with_implicit,
    "sparse_dot_topn": with_sparse_dot_topn,
    "sp_matmul_rs": with_sp_matmul_rs,
    "kernel": with_our_kernel,
}


def recommend(name: str, path: str, output: str, _: str, cores: str) -> None:
    """Each tool's own neighbour model with 500 neighbours, and the top 10 for every user."""
    users, accounts, by_account = load_edges(path)
    by_user, threads = by_account.T.tocsr(), int(cores)
    if name == "similaripy":
        import similaripy

        quiet = {"verbose": False, "num_threads": threads, "format_output": "csr"}
        lists = similaripy.rp3beta(by_account, alpha=0.7, beta=0.25, k=500, **quiet)

        def best(rows: sparse.csr_matrix) -> Entries:
            found = similaripy.dot_product(rows, lists, k=TOP, filter_cols=rows, **quiet).tocoo()
            return found.row, found.col, found.data
    else:
        from implicit.nearest_neighbours import CosineRecommender

        model, by_user = CosineRecommender(K=500, num_threads=threads), by_user.astype(np.float64)
        model.fit(by_user, show_progress=False)

        def best(rows: sparse.csr_matrix) -> Entries:
            found, scores = model.recommend(np.arange(rows.shape[0]), rows, TOP)
            return np.nonzero(found >= 0)[0], found[found >= 0], scores[found >= 0]

    Path(output, "recommendations").mkdir(parents=True)
    for start in range(0, len(users), 1 << 20):  # in parts, to stay within the memory cap
        row, column, score = best(by_user[start : start + (1 << 20)])
        table = {"user": users.take(row + start), "account": accounts.take(column), "score": score}
        pq.write_table(pa.table(table), f"{output}/recommendations/part-{start}.parquet")
    Path(output, "run.json").write_text("{}")


def similar(name: str, path: str, output: str, threshold: str, cores: str) -> None:
    """The top 10 by cosine."""
    if name == "duckdb":
        return with_duckdb(path, output, int(cores))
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


def rules(_: str, path: str, output: str, floor: str, _cores: str) -> None:
    """fastapriori's rules of two and three accounts. Giving it the pairs only slows the triples."""
    from fastapriori import find_associations

    rows = pq.read_table(path).to_pandas()
    user, account = rows.columns[:2]
    settings = {"min_support": (int(floor) - 0.5) / rows[user].nunique(), "sorted_by": None}
    pairs, triples = (find_associations(rows, user, account, k, **settings) for k in (2, 3))
    Path(output, "rules").mkdir(parents=True)
    for name, found in (("pairs", pairs), ("triples", triples)):
        found.to_parquet(f"{output}/rules/{name}.parquet")
    Path(output, "run.json").write_text(json.dumps({"rows": len(pairs) + len(triples)}))


if __name__ == "__main__":
    {"similar": similar, "recommend": recommend, "rules": rules}[sys.argv[1]](*sys.argv[2:])
