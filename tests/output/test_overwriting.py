"""Replacing a result loses nothing: not to a bad night, a second run, or wider permissions."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.output import lease, writer
from cofollow.output.publish import publishing
from cofollow.storage.paths import resolve
from oracle import F_EDGES, Oracle
from support import contents, random_edges, stored, write_edges

PLACES = pytest.mark.parametrize("place", ["", "viewfs://remote"], ids=["local", "remote"])
OURS = b'{"tool": "cofollow", "format_version": 1, "tables": ["t"]}'


@pytest.fixture
def quick_leases(monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.1)


def write_result(folder, mark):
    (folder / "t").mkdir()
    (folder / "t" / "part-0").write_bytes(mark)
    (folder / "run.json").write_bytes(OURS + mark)


def results(folder):
    return {own.removeprefix(OURS) for name, own in contents(folder).items() if ".crc" not in name}


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([(user, f"{user}{one}") for user in range(20) for one in "ab"], "The new result is empty"),
        ([(1, "a"), (1, "b"), (2, "a"), (2, "b")], "from 2 users, against 25"),
    ],
)
def test_a_bad_night_does_not_replace_a_good_one(command, here, tmp_path, edges, cause):
    words = ("similar", write_edges(tmp_path / "f.csv", random_edges(1)), tmp_path / "out")
    command(*words)
    before = contents(tmp_path / "out")
    write_edges(tmp_path / "f.csv", edges)
    with pytest.raises(CofollowError, match=f"{cause}.*--max-change 1") as refusal:
        command(*words, "--overwrite", "--fill")
    assert (refusal.value.kind, contents(tmp_path / "out")) == ("too_different", before)
    assert command(*words, "--overwrite", "--max-change", 1)["users"] < 25
    command(*words, "--overwrite")


@PLACES
def test_the_folder_stays_as_closed_as_it_was(spark, tmp_path, place):
    output = tmp_path / "out"
    output.mkdir(mode=0o700)
    for mode in (0o700, 0o750):
        output.chmod(mode)
        with publishing(resolve(spark, f"{place}{output}"), True) as draft:
            [staged] = tmp_path.glob(".out.cofollow/*/result")
            assert staged.stat().st_mode & 0o777 == mode
            write_result(draft.folder, b" ")
        assert output.stat().st_mode & 0o777 == mode


def test_its_files_keep_their_mode_and_group(tmp_path):
    group = 12345 if os.getuid() == 0 else os.getgroups()[-1]
    (output := tmp_path / "out").mkdir()
    write_result(output, b" ")
    for entry in (output, *output.rglob("*")):
        entry.chmod(0o750 if entry.is_dir() else 0o640)
        os.chown(entry, -1, group)
    with publishing(output, True) as draft:
        write_result(draft.folder, b"  ")
    found = {
        (one.stat().st_mode & 0o777, one.stat().st_gid) for one in (output, *output.rglob("*"))
    }
    assert found == {(0o750, group), (0o640, group)}


@PLACES
def test_of_runs_that_start_together_one_wins(spark, tmp_path, place, quick_leases):
    output, start, refused = resolve(spark, f"{place}{tmp_path}/out"), threading.Barrier(3), []

    def run(mark):
        start.wait()
        try:
            with publishing(output, True) as draft:
                write_result(draft.folder, mark)
                deadline = time.monotonic() + 20
                while len(refused) < 2 and time.monotonic() < deadline:
                    time.sleep(0.01)
            return mark
        except CofollowError as error:
            refused.append(error.kind)

    with ThreadPoolExecutor(3) as runs:
        [winner] = filter(None, runs.map(run, [b" ", b"  ", b"   "]))
    assert (refused, results(tmp_path)) == (["output_exists"] * 2, {winner})
    assert os.listdir(tmp_path) == ["out"]


@PLACES
def test_a_run_that_was_taken_for_dead_does_not_publish(spark, tmp_path, place, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.1)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.3)
    monkeypatch.setattr(lease, "_renew", lambda *_: None)
    output = resolve(spark, f"{place}{tmp_path}/out")

    def paused_run():
        with publishing(output, True) as paused:
            write_result(paused.folder, b" ")
            with publishing(output, True) as second:
                write_result(second.folder, b"  ")

    with pytest.raises(CofollowError, match="Another run is writing"):
        paused_run()
    assert results(tmp_path) == {b"  "}


def test_a_run_that_was_killed_on_this_host_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1e9)
    (staging := tmp_path / ".out.cofollow").mkdir()
    (staging / f"lease.{lease._host()}-{2**22 + 1}-0.7").touch()
    with publishing(tmp_path / "out", False) as draft:
        write_result(draft.folder, b" ")
    assert os.listdir(tmp_path) == ["out"]


def test_a_task_whose_report_was_lost_fails_nothing(spark, tmp_path, monkeypatch):
    values = writer.KeyedAccumulator.values

    def without_the_first(self):
        found = values(self)
        return found[1:] if found and isinstance(found[0], writer.Written) else found

    monkeypatch.setattr(writer.KeyedAccumulator, "values", without_the_first)
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    assert cofollow.run(spark, "pairs", source, f"viewfs://remote{tmp_path}/out")["rows"] == 4
    assert stored(tmp_path / "out" / "pairs") == Oracle(F_EDGES).pairs()


def test_a_mount_that_refuses_to_change_modes_is_still_written(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "chmod", refuse)
    for mark in (b" ", b"  "):
        with publishing(tmp_path / "out", True) as draft:
            write_result(draft.folder, mark)
    assert results(tmp_path) == {b"  "}
