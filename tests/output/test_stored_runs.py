"""A stored run gives what was written, of one night, or says that it is damaged."""

import json
import random
import shutil
import zlib

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.output import snapshot
from support import contents, random_edges, write_edges

EDGES = random_edges(1)


@pytest.fixture
def night(spark, here, tmp_path):
    def run(edges=EDGES, name="similar", place="", **options):
        source = write_edges(tmp_path / "f.csv", edges)
        return cofollow.run(
            spark, name, source, f"{place}{tmp_path}/out", overwrite=True, **options
        )

    return run


@pytest.mark.parametrize("place", ["", "viewfs://remote"])
def test_each_file_has_its_checksum(night, tmp_path, place, monkeypatch):
    monkeypatch.setattr("cofollow.output.checksums.BY_EXECUTORS", range(900, 10**6))
    record = night(place=place, significance=0.9)
    files = contents(tmp_path / "out").items()
    data = {name: own for name, own in files if "/part-" in name or name == "null_model.npz"}
    assert record["checksums"] == {name: [len(own), zlib.crc32(own)] for name, own in data.items()}


def test_a_flipped_bit_is_never_served(night, spark, tmp_path):
    night()
    part, chance = next(tmp_path.glob("out/similar/part-*")), random.Random(0)
    whole = part.read_bytes()
    for trial in range(30):
        flipped = bytearray(whole)
        flipped[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        part.write_bytes(flipped)
        with pytest.raises(CofollowError, match="damaged: its checksum"):
            cofollow.load(tmp_path / "out").table()
        if trial < 3:
            with pytest.raises(CofollowError, match="is missing or damaged"):
                cofollow.run(
                    spark,
                    "recommend",
                    tmp_path / "f.csv",
                    tmp_path / "lists",
                    from_run=tmp_path / "out",
                )


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("harm", ["deleted", "emptied", "doubled"])
def test_show_calls_no_damaged_run_healthy(night, launch, tmp_path, kind, harm):
    night(format=kind)
    part = next(tmp_path.glob("out/similar/part-*"))
    if harm == "deleted":
        shutil.rmtree(part.parent)
    else:
        part.unlink() if harm == "emptied" else shutil.copy(part, part.with_stem("part-00009"))
    status, _, error = launch("show", tmp_path / "out")
    assert (status, "is missing or damaged" in error) == (2, True)


def test_a_record_without_a_key_is_an_error_or_does_not_matter(night, launch, tmp_path):
    record, refused = night(), set()
    for key in record:
        (tmp_path / "out" / "run.json").write_text(
            json.dumps({k: v for k, v in record.items() if k != key})
        )
        refused |= {key} if launch("show", tmp_path / "out", "--verbose")[0] == 2 else set()
    assert {"format_version", "command", "options", "users", "rows"} <= refused


@pytest.mark.parametrize("copied_bytes", [0, 10**9])
def test_a_loaded_run_outlives_its_folder(night, tmp_path, monkeypatch, copied_bytes):
    monkeypatch.setattr(snapshot, "_MOST_COPIED_BYTES", copied_bytes)
    night()
    early, late = cofollow.load(tmp_path / "out"), cofollow.load(tmp_path / "out")
    expected = early.suggest([1, 5], fill=True), early.pair(0, 1)
    late.neighbors(1)
    night([(user, account + 9000) for user, account in EDGES[:99]])
    assert (late.suggest([1, 5], fill=True), late.pair(0, 1)) == expected


def test_a_run_that_is_replaced_as_it_is_opened(night, tmp_path, monkeypatch):
    night()
    files, nights = snapshot._files, [EDGES[:99]]

    def replaced_meanwhile(handle):
        while nights:
            night(nights.pop())
        return files(handle)

    monkeypatch.setattr(snapshot, "_files", replaced_meanwhile)
    run = cofollow.load(tmp_path / "out")
    assert (run.record["rows_read"], len(run.table())) == (99, run.record["rows"])


def test_show_names_the_users_that_the_record_does_not(night, launch, tmp_path):
    night([(f"person{user}", account) for user, account in EDGES], "audience", like=3)
    assert "person" in launch("show", tmp_path / "out")[1]
    assert "person" not in launch("show", tmp_path / "out", "--json")[1]


def test_the_folder_above_a_result_is_not_read(night, tmp_path):
    night()
    assert snapshot._at_one_moment(tmp_path) == ({}, None)
