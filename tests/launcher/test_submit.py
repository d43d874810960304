"""The real submit.sh, with faults in the real process."""

import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import suppress

import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow.common.package_files import cache_folder
from support import (
    EXAMPLE,
    EXAMPLE_PAIRS,
    ROOT,
    SUBMIT,
    contents,
    random_edges,
    stored,
    submit,
    write_edges,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder with spaces")
    shutil.copy(EXAMPLE, folder / "my follows.csv")
    settings = ["--master", "local[1]", "--conf", "spark.memory.fraction=0.4"]
    settings += ["--conf", "spark.shuffle.memoryFraction=0.4"]
    return folder / "my result", submit(
        *settings, "pairs", "my follows.csv", "my result", cwd=folder
    )


@pytest.fixture
def earlier(finished, tmp_path):
    """An earlier result, which must be whole and alone in its folder when the test ends."""
    output = shutil.copytree(finished[0], tmp_path / "results" / "out")
    yield output
    assert contents(output) == contents(finished[0])


@pytest.fixture
def heavy(tmp_path):
    return write_edges(tmp_path / "heavy.csv", [("u", account) for account in range(3000)])


class Running:
    def __init__(self, *words):
        self.mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [SUBMIT, *map(str, words)],
            env={**os.environ, "TEST_RUN": self.mark},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def until(self, progress):
        assert any(line.startswith(progress) for line in self.process.stderr)
        return self

    def members(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * (process.environ().get("TEST_RUN") == self.mark)
        return found

    def end(self):
        """The last of stderr, once every process of the run has gone."""
        message = self.process.communicate(timeout=120)[1]
        deadline = time.monotonic() + 60
        while self.members() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert self.members() == []
        assert "Traceback" not in message
        return message


def test_a_run_from_another_folder_with_the_users_settings(finished):
    output, result = finished
    assert result.returncode == 0, result.stderr
    run = json.loads((output / "run.json").read_text())
    assert pq.read_table(output / "pairs").num_rows == run["rows"] == EXAMPLE_PAIRS
    keys = ("master", "memory.fraction", "shuffle.sort.bypassMergeThreshold")
    assert [run["settings"][f"spark.{key}"] for key in keys] == ["local[1]", "0.4", "0"]
    assert "The live setting is spark.memory.fraction" in result.stderr
    assert "telescopes" in result.stdout
    assert not re.search("WARN |Traceback", result.stdout + result.stderr)


def test_a_bad_row_ends_with_one_message(earlier, tmp_path):
    (tmp_path / "bad.csv").write_text("user,account\nu1,a\nu17,\n")
    result = submit("pairs", tmp_path / "bad.csv", earlier, "--overwrite")
    assert result.returncode == 2
    ending = 'line 3 (user "u17", account ""). Fix them, or pass --skip-bad-rows.\n'
    assert ending in result.stderr
    assert result.stderr.endswith(" --skip-bad-rows --overwrite\n")
    assert list(earlier.parent.iterdir()) == [earlier]


def test_ctrl_c_while_a_second_run_is_turned_away(earlier, heavy):
    run = Running("pairs", heavy, earlier, "--overwrite", "--plan", "classic").until("Reading")
    second = submit("pairs", EXAMPLE, earlier, "--overwrite")
    os.killpg(run.process.pid, signal.SIGINT)
    assert "Interrupted" in run.end()
    assert "Another run is writing" in second.stderr
    assert (run.process.returncode, second.returncode) == (130, 2)
    assert list(earlier.parent.iterdir()) == [earlier]


def test_sigkill_at_each_phase_and_then_the_next_run_works(finished, heavy, tmp_path):
    output, scratch = (
        shutil.copytree(finished[0], tmp_path / "results" / "out"),
        tmp_path / "scratch",
    )
    words = ["--conf", f"spark.local.dir={scratch}", "--driver-memory", "500m"]
    words += ["pairs", heavy, output, "--overwrite"]
    victims = {"Reading": "driver", "Counting followers": "JVM", "Counting pairs": "all"}
    for phase, victim in victims.items():
        run = Running(*words).until(phase)
        (jvm,) = (one for one in run.members() if one.name() == "java")
        os.kill({"driver": run.process.pid, "JVM": jvm.pid, "all": -run.process.pid}[victim], 9)
        run.end()
        assert run.process.returncode != 0
        assert contents(output) == contents(finished[0])
    assert submit(*words, "--max-change", 1).returncode == 0
    counts = pq.read_table(output / "pairs")["count"]  # one heavy user, in a small heap
    assert (len(counts), pc.max(counts).as_py()) == (4_498_500, 1)
    assert (list(output.parent.iterdir()), list(scratch.iterdir())) == ([output], [])


def test_a_sites_own_settings_and_java_flags_fail_nothing(tmp_path):
    (tmp_path / "spark-env.sh").write_text("SPARK_DRIVER_MEMORY=900m\n")
    site = {"SPARK_CONF_DIR": str(tmp_path), "JAVA_TOOL_OPTIONS": "-XX:+UseG1GC"}
    result = submit("pairs", EXAMPLE, tmp_path / "out", "--json", env={**os.environ, **site})
    assert result.returncode == 0, result.stderr
    record = json.loads(result.stdout)
    assert (record["rows"], record["settings"]["spark.driver.memory"]) == (EXAMPLE_PAIRS, "900m")


def test_a_terminal_gets_a_progress_bar(heavy, tmp_path):
    ours, theirs = pty.openpty()
    words = [SUBMIT, "pairs", heavy, tmp_path / "out", "--plan", "classic"]
    with subprocess.Popen(words, stderr=theirs) as run:
        os.close(theirs)
        shown = b""
        while not re.search(rb"\[[# ]+\] \d+ of \d+ tasks", shown):
            shown += os.read(ours, 1000)
        run.terminate()
    assert run.returncode == 130


def test_a_full_disk_is_named(earlier, heavy):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    words = ["pairs", heavy, earlier, "--overwrite", "--format", "csv"]
    result = submit(*words, preexec_fn=small_disk)
    assert result.returncode == 1
    assert "The disk of OUTPUT is full" in result.stderr.splitlines()[-1]


def test_running_out_of_memory_names_the_setting(earlier):
    huge_buffer = [
        "--driver-memory",
        "500m",
        "--conf",
        "spark.shuffle.spill.diskWriteBufferSize=900m",
    ]
    result = submit(*huge_buffer, "pairs", EXAMPLE, earlier, "--overwrite")
    assert (result.returncode, "Reading" in result.stderr) == (1, True)
    assert "Raise --driver-memory" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(("name", "budget"), [("similar", 400_000), ("recommend", 9_000_000)])
def test_max_disk_holds_as_seen_from_outside(tmp_path, name, budget):
    source = write_edges(tmp_path / "f.csv", sorted(random_edges(1, 2000, 40_000, 300_000)))
    scratch, sizes = tmp_path / "scratch", {}
    words = [name, source, tmp_path / "out", "--max-disk", budget]
    run = Running("--conf", f"spark.local.dir={scratch}", *words)
    while run.process.poll() is None:
        with suppress(OSError):
            for status in (file.stat() for file in scratch.rglob("*") if file.is_file()):
                sizes[status.st_ino] = max(sizes.get(status.st_ino, 0), status.st_size)
        time.sleep(0.05)
    facts = json.loads((tmp_path / "out" / "run.json").read_text())
    assert facts["min_followers"] > 1
    assert 100_000 < sum(sizes.values()) <= facts["predicted_disk_bytes"] <= budget


def test_damaged_caches_are_made_again(finished, tmp_path):
    cache = shutil.copytree(cache_folder(), tmp_path / "cofollow")
    for index in cache.glob("kernels-*/packing*.nbi"):
        index.write_bytes(b"")
    for archive in cache.glob("*.jsa"):
        with archive.open("r+b") as stream:
            stream.seek(archive.stat().st_size // 3)
            stream.write(bytes(archive.stat().st_size // 3))
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    result = submit("pairs", EXAMPLE, "out", "--json", env=environment, cwd=tmp_path)
    assert json.loads(result.stdout)["rows"] == EXAMPLE_PAIRS
    assert "Saving a cache" in result.stderr


def test_a_daily_table_needs_a_metastore(tmp_path):
    words = ["pairs", EXAMPLE, "out", "--save-table", "result", "--overwrite"]
    refused = submit(*words, cwd=tmp_path)
    assert (refused.returncode, "no metastore" in refused.stderr) == (2, True)
    cure = re.search("--conf [\\w.=]+", refused.stderr)[0].split()
    for least in (1, 100):
        result = submit(*cure, *words, "--min-count", least, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    assert stored(tmp_path / "spark-warehouse" / "result") == stored(tmp_path / "out" / "pairs")


def test_after_the_first_small_run_no_job_compiles_a_kernel(spark_with, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert submit("stats", EXAMPLE).returncode == 0
    compiled = sorted(tmp_path.rglob("*.nbc"))
    spark = spark_with({"spark.executorEnv.XDG_CACHE_HOME": str(tmp_path)})
    events = ROOT / "tests" / "releases" / "inputs" / "events.csv"
    follows = write_edges(tmp_path / "f.csv", random_edges(1, 90_000, 40, 300_000))
    timed = {"time_column": "at", "half_life": "9d", "fill": True, "repeats": True}
    for name, source, options in (
        ("similar", follows, {"plan": "blocks", "exclude_followed": True}),
        ("pairs", follows, {"plan": "blocks", "score": "rp3", "significance": 0.5}),
        ("groups", EXAMPLE, {}),
        ("evaluate", EXAMPLE, {"plan": "tiles"}),
        ("recommend", events, timed),
    ):
        cofollow.run(spark, name, source, tmp_path / name, **options)
    assert sorted(tmp_path.rglob("*.nbc")) == compiled != []
