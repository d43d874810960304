"""A DataFrame's files are read without Spark only where that gives the DataFrame's own rows."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow.reading.sources import plain_parquet
from oracle import Oracle
from support import quick_if, random_edges, rows

EDGES = sorted(set(random_edges(5)))
WIDE = "user long, item long, other long"
# Each frame, and whether its plan proves that it is only its files.
FRAMES = {
    "plain": (lambda read, folder: read.parquet(folder).select("user", "item"), True),
    "renamed": (
        lambda read, folder: read.parquet(folder).selectExpr("other item", "item user"),
        True,
    ),
    "filtered": (lambda read, folder: read.parquet(folder).where("user > 3"), False),
    "computed": (
        lambda read, folder: read.parquet(folder).selectExpr("user % 9 user", "item"),
        False,
    ),
    "limited": (lambda read, folder: read.parquet(f"{folder}/0.parquet").limit(30), False),
    "cached": (lambda read, folder: read.parquet(folder).cache(), False),
    "some files": (lambda read, folder: read.parquet(folder, pathGlobFilter="0*"), False),
    "another case": (lambda read, folder: read.schema(WIDE.upper()).parquet(folder), False),
}


@pytest.mark.parametrize("name", quick_if(FRAMES, lambda name: name in ("renamed", "some files")))
def test_a_frame_gives_its_own_pairs(name, spark, here, tmp_path, monkeypatch):
    def noting(*given):
        read_directly.append(name)
        return local_source(*given)

    read_directly, local_source = [], plain_parquet.local_source
    monkeypatch.setattr(plain_parquet, "local_source", noting)
    (folder := tmp_path / "a log").mkdir()
    for part in (0, 1):
        own = [{"user": u, "item": a, "other": u % 7} for u, a in EDGES[part::2]]
        pq.write_table(pa.Table.from_pylist(own), folder / f"{part}.parquet")
    make, is_bare = FRAMES[name]
    frame = make(spark.read, str(folder))
    expected = Oracle(rows(frame.select("user", "item"))).pairs()
    assert rows(cofollow.pairs(frame)) == expected
    assert bool(read_directly) == is_bare
    frame.unpersist()
