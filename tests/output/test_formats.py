"""Every format that we write reads back as Parquet does, and SQLite serves by itself."""

import re
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from support import ROOT, quick_if, random_edges

ODD = ["=1+1", "'@x", 'a + "b"', "007", "é,\n;", "NULL ", "-x"]
JOBS = {
    "similar": {"fill": True, "significance": 1},
    "recommend": {"fill": True},
    "rules": {"min_count": 4},
    "pairs": {"score": "confidence,llr"},
    "groups": {},
    "audience": {"like": "8"},
    "stats": {},
}
CASES = [
    (name, kind, is_text)
    for name in JOBS
    for kind in ["csv", "sqlite", *["jsonl"] * (name in ("similar", "recommend"))]
    for is_text in (True, False)
]


@pytest.mark.parametrize("case", quick_if(CASES, lambda one: one[0] == "similar"), ids=str)
def test_load_gives_the_same_tables_in_any_format(case, spark, here, small, tmp_path):
    name, kind, is_text = case
    spell = (lambda n: ODD[n] if n < len(ODD) else str(n)) if is_text else int
    users, accounts = zip(*random_edges(1, spell=spell), strict=True)
    pq.write_table(pa.table({"user": users, "account": accounts}), tmp_path / "f.parquet")
    names = {spell(number): f"{ODD[number % 7]}{number}" for number in range(18)}
    options = JOBS[name] | {"names": names, "overwrite": True, "missing": ""}
    runs = []
    for one in ("parquet", kind):
        record = cofollow.run(
            spark, name, tmp_path / "f.parquet", tmp_path / "out", format=one, **options
        )
        runs.append(cofollow.load(tmp_path / "out"))
    assert record["change"]["kept"] == 1
    for table in record["tables"]:
        expected, found = (run.table(table) for run in runs)
        if (table, kind) == ("rules", "csv"):  # the sheet rounds, and has its own order
            expected = expected.drop_columns(["support", "confidence", "lift"])
            found = found.select(expected.column_names)
        assert len(found) > 0
        assert sorted(map(str, found.to_pylist())) == sorted(map(str, expected.to_pylist()))


@pytest.mark.parametrize("kind", ["csv", "jsonl", "sqlite"])
def test_an_empty_result_opens_and_a_changed_file_does_not(kind, command, here, launch, tmp_path):
    output = tmp_path / "out"
    command("similar", ROOT / "examples/follows.csv", output, "--min-count", 9999, "--format", kind)
    assert cofollow.load(output).neighbors("sourdough") == []
    assert "It has no neighbours" in launch("show", output, "sourdough")[1]
    [file] = [*output.glob("*.sqlite"), *output.glob("accounts/part-*")]
    file.write_bytes(file.read_bytes().replace(b"sourdough", b"sourdougH"))
    with pytest.raises(CofollowError, match="checksum"):
        cofollow.load(output).table("accounts")


def test_the_manuals_queries_serve_a_page_a_cart_and_a_new_visitor(command, here, tmp_path):
    [block] = re.findall(r"(?s)```sql\n(.*?)```", (ROOT / "docs/publishing.md").read_text())
    page, cart, visitor = block.strip().rstrip(";").split(";")
    words = "--user-column", "customer_id", "--score", "ridge", "--top", 500, "--fill"
    command("similar", ROOT / "examples/orders.csv", tmp_path, *words, "--format", "sqlite")
    run = cofollow.load(tmp_path)
    assert {one.name for one in tmp_path.iterdir()} == {"result.sqlite", "run.json", "report.html"}
    with closing(sqlite3.connect(tmp_path / "result.sqlite")) as database:

        def answer(query, *given):
            steps = [row[3] for row in database.execute(f"EXPLAIN QUERY PLAN {query}", given)]
            assert not {"SCAN similar", "SCAN accounts"} & set(steps)
            return database.execute(query, given).fetchall()

        assert answer(page, "p01") == [one[:1] for one in run.neighbors("p01")[:10]]
        assert answer(visitor) == [one[:1] for one in run.suggest([], fill=True)]
        for items in (["p01", "p22"], ["p41"], ["p03", "p16", "p36", "new"]):
            expected = [(one.account, pytest.approx(one.score)) for one in run.suggest(items)]
            assert answer(cart, str(items).replace("'", '"')) == expected
