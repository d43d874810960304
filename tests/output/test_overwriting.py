"""Replacing a result loses nothing: not to a bad night, a second run, or wider permissions."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.output import lease, swapping, writer
from cofollow.output.publish import publishing, tidy
from cofollow.storage.hadoop import HadoopPath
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


@pytest.mark.parametrize("stall", range(6))
@pytest.mark.parametrize("way", ["exchange", "mounted bucket", "hdfs"])
def test_a_run_that_wakes_late_leaves_the_later_result_whole(
    spark, tmp_path, monkeypatch, way, stall
):
    """It stalls just before one of its renames, and another run publishes meanwhile."""
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.01)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    monkeypatch.setattr(lease, "_renew", lambda *_: None)
    output = resolve(spark, f"{'viewfs://remote' * (way == 'hdfs')}{tmp_path}/out")
    steps, published, rename, exchanged = [], [], swapping._rename, swapping._exchanged

    def publish(mark):
        with publishing(output, True) as draft:
            write_result(draft.folder, mark)
            published.append(mark)
            steps[:] = range(stall, -1, -1) if mark == b"  " else []

    def stalling(step):
        def run(source, target):
            if "probe" not in source.name and steps and not steps.pop(0):
                publish(b"   ")
            return step(source, target)

        return run

    def as_a_bucket_does(source, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        rename(source, target)

    is_bucket = way == "mounted bucket"
    monkeypatch.setattr(swapping, "_rename", stalling(as_a_bucket_does if is_bucket else rename))
    monkeypatch.setattr(
        swapping, "_exchanged", (lambda *_: False) if is_bucket else stalling(exchanged)
    )
    publish(b" ")
    with suppress(CofollowError):
        publish(b"  ")
    found = contents(tmp_path / "out")
    assert (found["run.json"], found["t/part-0"]) == (OURS + published[-1], published[-1])
    assert b"   " in published or stall > 0


def test_a_swap_that_an_earlier_release_left_half_done_is_undone(tmp_path):
    (previous := tmp_path / ".out.cofollow" / "previous").mkdir(parents=True)
    write_result(previous, b" ")
    (previous.parent / "lease.x-1-y.3.tmp").touch()  # as a copying tool leaves them
    tidy(tmp_path / "out")
    assert (os.listdir(tmp_path), results(tmp_path / "out")) == (["out"], {b" "})


def test_a_run_in_another_container_on_this_host_is_turned_away(tmp_path, quick_leases):
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("needs a namespace of processes")
    second = "import sys, pathlib, cofollow.output.publish as p; p.tidy(pathlib.Path(sys.argv[1]))"
    with publishing(tmp_path / "out", False) as draft:
        words = [*apart, sys.executable, "-c", second, tmp_path / "out"]
        assert (
            "Another run is writing" in subprocess.run(words, capture_output=True).stderr.decode()
        )
        write_result(draft.folder, b" ")
    assert results(tmp_path) == {b" "}


@PLACES
def test_a_table_that_was_closed_stays_closed_also_in_another_format(spark, tmp_path, place):
    def mode(path):
        return path.stat().st_mode & 0o777

    (folder := tmp_path / "out").mkdir()
    write_result(folder, b" ")
    (folder / "t").chmod(0o700)
    output = resolve(spark, f"{place}{folder}")
    with publishing(output, True) as draft:
        write_result(draft.folder, b"  ")
        assert [mode(one.parent) for one in tmp_path.glob(".out.cofollow/*/result")] == [0o700]
    assert [mode(one) for one in (folder, folder / "t", folder / "run.json")] == [
        0o755,
        0o700,
        0o644,
    ]
    for _ in range(2):
        with publishing(output, True) as draft:
            (draft.folder / "result.sqlite").write_bytes(b"")
            (draft.folder / "run.json").write_bytes(OURS[:-1] + b', "files": ["result.sqlite"]}')
        assert (mode(folder / "result.sqlite"), mode(folder / "run.json")) == (0o400, 0o644)
        (folder / "result.sqlite-shm").touch()  # of a server that turned on WAL


def test_the_root_of_an_encryption_zone_is_not_replaced(spark, tmp_path, monkeypatch):
    (tmp_path / "zone").mkdir()
    zone = resolve(spark, f"viewfs://remote{tmp_path}/zone")
    assert not zone.is_zone_root()
    monkeypatch.setattr(HadoopPath, "is_zone_root", lambda path: path.name == "zone")
    with pytest.raises(CofollowError, match="encryption zone"), publishing(zone, True):
        pass
