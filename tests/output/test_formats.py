"""Every format that we write reads back as Parquet does, and SQLite serves by itself."""

import re
import sqlite3
from contextlib import closing
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from support import ROOT, quick_if, random_edges, write_edges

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
    file.chmod(0o644)
    file.write_bytes(file.read_bytes().replace(b"sourdough", b"sourdougH"))
    with pytest.raises(CofollowError, match="checksum"):
        cofollow.load(output).table("accounts")


def test_the_manuals_queries_serve_a_page_a_cart_and_a_new_visitor(command, here, tmp_path):
    [block] = re.findall(r"(?s)```sql\n(.*?)```", (ROOT / "docs/guides/serving.md").read_text())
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


def stored_as_sqlite(command, tmp_path, edges, name="similar", *words, place=""):
    source = write_edges(tmp_path / "f.csv", edges)
    command(name, source, f"{place}{tmp_path}/out", "--format", "sqlite", "--overwrite", *words)
    return tmp_path / "out" / "result.sqlite"


def answer_of(file, query, *given):
    with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as database:
        return database.execute(query, given).fetchall()


@pytest.mark.parametrize("odd", [7, "85123A", 1234567890123456789])
def test_a_cart_of_numbers_finds_ids_of_any_type(command, here, tmp_path, odd):
    cart = re.search(r"(?s)WITH cart.*?;", (ROOT / "docs/guides/serving.md").read_text())[0]
    edges = [(1, 10), (1, 20), (2, 10), (2, 20), (2, 30), (3, odd), (3, 30)]
    file = stored_as_sqlite(command, tmp_path, edges, "similar", "--score", "count")
    kind = int if odd == 7 else str
    assert answer_of(file, cart, "[10]") == [(kind(20), 2), (kind(30), 1)]
    run = cofollow.load(tmp_path / "out")
    assert [str(one.account) for one in run.suggest([10])] == ["20", "30"]
    assert (run.neighbors(30)[-1].account, run.neighbors("030")) == (
        max(type(odd)(20), odd),
        [],
    )


def test_javascript_gets_long_ids_whole(command, here, tmp_path):
    long = 2**53 + 1
    edges = [(user, account) for user in (1, 2, 3) for account in (5, long)]
    file = stored_as_sqlite(command, tmp_path, edges, "rules")
    found = answer_of(file, "SELECT antecedent, consequent FROM rules ORDER BY 1")
    assert found == [('["5"]', str(long)), (f'["{long}"]', "5")]
    assert sorted(cofollow.load(file.parent).table()["antecedent"].to_pylist()) == [[5], [long]]
    file = stored_as_sqlite(command, tmp_path, [(1, 5), (1, 6), (-long, 5)], "recommend")
    assert answer_of(file, "SELECT user, account FROM recommendations") == [(str(-long), 6)]


@pytest.mark.parametrize("name", ["similar", "pairs"])
def test_sqlite_is_read_through_its_indexes_and_outlives_its_folder(command, here, tmp_path, name):
    command(name, write_edges(tmp_path / "f.csv", random_edges(1)), tmp_path / "out")
    expected = cofollow.load(tmp_path / "out")
    stored_as_sqlite(command, tmp_path, random_edges(1), name)
    run, queries = cofollow.load(tmp_path / "out"), []
    stored_as_sqlite(command, tmp_path, random_edges(2), name)
    connection = run.files.database._connection
    connection.set_trace_callback(queries.append)
    assert (run.neighbors(3), run.pair(0, 1)) == (expected.neighbors(3), expected.pair(0, 1))
    connection.set_trace_callback(None)
    plans = [connection.execute(f"EXPLAIN QUERY PLAN {one}") for one in queries if "WHERE" in one]
    steps = [row[3] for plan in plans for row in plan if f" {name}" in row[3]]
    assert {one.split()[0] for one in steps} == {"SEARCH"}


@pytest.mark.parametrize("place", ["", "viewfs://remote"])
def test_a_damaged_database_is_replaced_and_never_compared(command, here, tmp_path, place):
    night = partial(stored_as_sqlite, command, tmp_path, random_edges(1), "similar", place=place)
    for harm in (lambda _: b"", lambda whole: whole[:-1] + bytes([whole[-1] ^ 1])):
        (file := night()).chmod(0o644)
        file.write_bytes(harm(file.read_bytes()))
        for stale in file.parent.glob(".*.crc"):
            stale.unlink()
        with pytest.raises(CofollowError, match="cannot compare.*damaged: its checksum"):
            night("--max-change", 0.5)
    assert "change" not in cofollow.load(night().parent).record
    assert cofollow.load(night().parent).record["change"]["kept"] == 1
