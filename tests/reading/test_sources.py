"""Folders, globs, typed input and remote file systems."""

import gzip
import subprocess
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow.storage.paths import data_files
from oracle import F_EDGES, F, Oracle
from support import rows, stored, write_edges

PAIRS = Oracle(F_EDGES).pairs()


def remote(path):
    """Hadoop's viewfs, mounted on the local disk, takes the same route as HDFS or S3."""
    return f"viewfs://remote{path}"


def test_files_in_different_forms_and_with_awkward_names(spark, tmp_path):
    folder = tmp_path / "my data [1]"
    (folder / "deep").mkdir(parents=True)
    (folder / "_first.csv").write_text("user,account\nu1,a\nu1,b\n")
    (folder / "a b[2].tsv").write_text("ITEM\tUSER\nc\tu1\n")
    (folder / "deep" / "c:d,e.gz").write_bytes(gzip.compress(b"u2\ta,b\nu3\ta,b\n"))
    pq.write_table(pa.table({"user": ["u4", "u4"], "item": ["a", "c"]}), folder / "part")
    (folder / "rest.jsonl").write_text(
        '{"user":"u5","items":["c","d"]}\n{"user":"u6","items":["e"]}'
    )
    for ignored in ("_SUCCESS", ".hidden", "empty.csv"):
        (folder / ignored).write_text("junk" * ("csv" not in ignored))
    assert rows(cofollow.read_follows(spark, folder)) == F_EDGES
    assert rows(cofollow.read_follows(spark, f"file://{folder}/*.{{csv,tsv}}")) == F_EDGES[:3]


def test_ids_match_by_spelling_across_files(spark, tmp_path, worker_memory):
    write_edges(tmp_path / "numbers.csv", [(1, account) for account in range(7, 90)])
    write_edges(tmp_path / "words.csv", [(1, 7), (1, "x"), ("ann", 7), ("ann", "x")] * 30)
    worker_memory(2_000)
    follows = cofollow.read_follows(spark, tmp_path)
    assert rows(cofollow.pairs(follows, min_followers=2)) == [("7", "x", 2, 2, 2)]


def test_id_type_keeps_the_schema_from_drifting(follows):
    edges = [(1, 9), (1, 10)]
    assert rows(cofollow.pairs(follows(edges)))[0][:2] == (9, 10)
    assert rows(cofollow.pairs(follows(edges, id_type="text")))[0][:2] == ("10", "9")


@pytest.mark.parametrize(
    ("kind", "spell"), [("int", int), ("string", str), ("decimal(9,0)", Decimal)]
)
def test_typed_input_keeps_its_type(frame, kind, spell):
    found = cofollow.pairs(frame([(1, spell(3)), (1, spell(4))], f"user long, account {kind}"))
    assert found.dtypes[0] == ("account_a", kind)
    assert rows(found) == [(spell(3), spell(4), 1, 1, 1)]


def test_truth_values_are_no_ids(frame):
    with pytest.raises(cofollow.CofollowError, match="must be integers or strings"):
        cofollow.pairs(frame([(1, True)], "user long, account boolean"))


def test_array_columns(spark, frame, tmp_path):
    lists = [(user, list(accounts)) for user, accounts in F.items()] + [("u7", None), ("u8", [])]
    table = frame(lists, "`the.user` string, items array<string>")
    assert rows(cofollow.pairs(table)) == PAIRS
    table.select("items").write.parquet(str(tmp_path / "baskets"))
    assert rows(cofollow.pairs(cofollow.read_follows(spark, tmp_path / "baskets"))) == PAIRS


def test_remote_text_archives_and_parquet(spark, tmp_path):
    text = "# note\r\nuser,item\r\n" + "".join(f"{user},{account}\r\n" for user, account in F_EDGES)
    (tmp_path / "a b[1].csv").write_bytes(text.encode())
    (tmp_path / "wide.csv.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    pq.write_table(
        pa.table(list(zip(*F_EDGES, strict=True)), ["src", "dst"]), tmp_path / "t.parquet"
    )
    for name, options in (("a b[1].csv", {}), ("*.gz", {"encoding": "utf-16"}), ("t.parquet", {})):
        assert rows(cofollow.read_follows(spark, remote(tmp_path / name), **options)) == F_EDGES


@pytest.mark.slow
def test_a_remote_output_is_replaced_whole(command, tmp_path):
    source, output = remote(write_edges(tmp_path / "f.csv", F_EDGES)), tmp_path / "out"
    command("pairs", source, remote(output), "--min-count", 3)
    command("pairs", source, remote(output), "--overwrite")
    assert stored(output / "pairs") == PAIRS
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.csv", "out"]


def test_an_unknown_file_system_is_one_clear_error(spark):
    with pytest.raises(cofollow.CofollowError, match='No FileSystem for scheme "nowhere"'):
        cofollow.read_follows(spark, "nowhere:///follows.csv")


def test_a_union_keeps_the_baskets_of_two_inputs_apart(spark, tmp_path):
    (tmp_path / "mon").write_text("tea,jam\n")
    (tmp_path / "tue").write_text("oats,rye\n")
    mon, tue = (
        cofollow.read_follows(spark, tmp_path / day, layout="baskets") for day in ("mon", "tue")
    )
    assert [row[:2] for row in rows(cofollow.pairs(mon.union(tue)))] == [
        ("jam", "tea"),
        ("oats", "rye"),
    ]


def test_false_spelt_as_in_spark_means_no(spark, tmp_path):
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    assert rows(cofollow.read_follows(spark, source, header="false")) == F_EDGES
    with pytest.raises(cofollow.CofollowError, match="must be true or false"):
        cofollow.read_follows(spark, source, header="maybe")


def test_a_line_break_in_quotes_is_read_whole_in_a_file_that_would_be_split(
    spark, tmp_path, worker_memory
):
    note = '"first\n9,9,second"'
    (tmp_path / "f.csv").write_text(
        "user,item,note\n" + "".join(f"{n},1,{note}\n" for n in range(200))
    )
    worker_memory(4_000)
    found = cofollow.read_follows(spark, tmp_path, accept="swallowed-rows")
    assert rows(found) == [(user, 1) for user in range(200)]


def test_padded_arrays(frame):
    baskets = [(["tea", "jam", "oats"],), (["tea", "jam", None],), (["tea", None, None],)]
    found = rows(cofollow.pairs(frame(baskets, "items array<string>")))
    assert found == [("jam", "oats", 1, 2, 1), ("jam", "tea", 2, 2, 3), ("oats", "tea", 1, 1, 3)]


def test_folders_of_any_depth(tmp_path):
    folder = tmp_path
    for _ in range(1100):
        (folder := folder / "d").mkdir()
    write_edges(folder / "f.csv", F_EDGES)
    try:
        assert len(data_files(tmp_path, "deep")) == 1
    finally:  # pytest's own clean-up is recursive
        subprocess.run(["rm", "-r", tmp_path / "d"], check=True)
