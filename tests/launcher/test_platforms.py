"""What differs between machines, file systems and ways to start Spark."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.common.errors import StorageFault, raised_in_task
from cofollow.kernels import compiler
from cofollow.launcher import main as launcher
from cofollow.launcher.site import spark_home
from cofollow.reading.sources import files
from cofollow.spark import frames
from cofollow.spark.sessions import start_runtime
from cofollow.storage import hadoop, paths
from oracle import F_EDGES
from support import EXAMPLE, ROOT, submit, write_edges, write_rows


def test_a_local_session_listens_on_loopback_alone(spark, frame):
    frame(F_EDGES).count()
    jvm = psutil.Process(spark.sparkContext._gateway.proc.pid)
    listed = jvm.net_connections if hasattr(jvm, "net_connections") else jvm.connections
    addresses = {one.laddr.ip for one in listed() if one.status == "LISTEN"}
    assert {one.removeprefix("::ffff:") for one in addresses} == {"127.0.0.1"}
    local, cluster = map(cofollow.spark_defaults, ("local[*]", "yarn"))
    assert (local["spark.driver.bindAddress"], local["spark.ui.enabled"]) == ("127.0.0.1", "false")
    assert cluster == cofollow.spark_defaults() | {"spark.master": "yarn"}


@pytest.mark.slow
def test_python_files_in_the_current_folder_are_never_run(tmp_path):
    for name in ("random", "numpy", "uuid", "pickle"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    done = submit("similar", EXAMPLE, "out", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "ran").exists()) == (0, False), done.stderr


@pytest.mark.slow
def test_plain_spark_submit_gets_the_defaults_and_prints_only_json(tmp_path):
    def run(source):
        words = [spark_home() / "bin" / "spark-submit", "--master", "local[2]"]
        words += ["--conf", "spark.shuffle.spill.numElementsForceSpillThreshold=1"]
        words += ["--conf", "spark.io.compression.codec=zstd", ROOT / "app" / "main.py"]
        words += ["pairs", source, tmp_path / "out", "--plan", "classic", "--overwrite", "--json"]
        environment = {key: one for key, one in os.environ.items() if key != "PYTHONPATH"}
        return json.loads(subprocess.run(words, capture_output=True, env=environment).stdout)

    record = run(EXAMPLE)
    assert sum(phase["spill_bytes"] for phase in record["phases"]) > 0
    assert record["settings"]["spark.io.compression.codec"] == "zstd"
    assert run(tmp_path / "missing.csv")["error"]["kind"] == "missing_input"


def test_an_interrupt_that_was_swallowed_still_gives_130(monkeypatch, capsys):
    def compile_kernels(*_):
        with pytest.raises(KeyboardInterrupt):
            handlers[signal.SIGTERM](signal.SIGTERM, None)
        raise RuntimeError("no compiled object yet")

    handlers = {}
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    monkeypatch.setattr(launcher, "_answer", compile_kernels)
    assert (launcher.main(), "Interrupted" in capsys.readouterr().err) == (130, True)


def test_what_will_not_pass_by_itself_is_a_usage_error(spark, here, tmp_path, monkeypatch):
    assert raised_in_task(RuntimeError("... No module named 'numba'")).kind == "usage"
    elsewhere = SimpleNamespace(path=SimpleNamespace(exists=lambda _: False))
    monkeypatch.setattr(files, "os", elsewhere)
    with pytest.raises(CofollowError, match="executors cannot see") as failure:
        cofollow.read_follows(spark, write_edges(tmp_path / "f.csv", F_EDGES))
    assert failure.value.kind == "usage"


def test_parquet_is_read_where_a_seek_to_the_end_is_refused(tmp_path):
    class AsOnGoogleStorage:
        def seek(self, position):
            assert position < size
            file.seek(position)

        def readNBytes(self, count):
            return file.read(count)

        def close(self):
            pass

    pq.write_table(pa.table({"n": [1, 2]}), tmp_path / "f")
    size = (tmp_path / "f").stat().st_size
    with (tmp_path / "f").open("rb") as file:
        found = pq.ParquetFile(hadoop._Reader(AsOnGoogleStorage(), size)).read()
    assert found["n"].to_pylist() == [1, 2]


def test_an_input_needs_no_rights_above_a_folder_named_data(tmp_path, monkeypatch):
    def only_below_data(folder):
        if not folder.is_relative_to(tmp_path / "data"):
            raise StorageFault(f"{folder}: 403")

    source = write_rows(tmp_path / "data" / "follows" / "f.csv", "1,2")
    monkeypatch.setattr(paths, "table_kind", only_below_data)
    assert [one.path for one in paths.data_files(source.parent, "in")] == [str(source)]


def test_a_cached_kernel_of_another_signature_is_compiled_again(tmp_path, monkeypatch):
    def kernel():
        return compiler.kernel(lambda values: values[0])

    monkeypatch.setattr(compiler, "_FOLDER", tmp_path)
    arrays = [pa.array([7], kind).to_numpy() for kind in (pa.uint8(), pa.uint16())]
    assert list(map(kernel(), arrays)) == [7, 7]
    first, second = sorted(tmp_path.glob("*.nbc"))
    shutil.copy(first, second)  # as when two workers take one number
    assert kernel()(arrays[1]) == 7
    monkeypatch.setattr(compiler, "_FOLDER", Path("/dev/null/full"))
    assert kernel()(arrays[0]) == 7


@pytest.mark.slow
def test_workers_that_start_together_compile_a_kernel_once(tmp_path):
    script = """
import sys, numpy as np
from cofollow.kernels import compiler, packing
print(flush=True); sys.stdin.read()
packing.pack_sorted(np.arange(9))
print(sum(packing._encode.stats.cache_misses.values()))
"""
    settings = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    settings["env"] = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    workers = [subprocess.Popen([sys.executable, "-c", script], **settings) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()
    assert sorted(int(worker.stdout.read()) for worker in workers) == [0, 0, 1]
    assert [worker.wait() for worker in workers] == [0] * 3
    assert len(list(tmp_path.glob("cofollow/kernels-*-generic-*"))) == 1


def test_a_remote_folder_of_too_many_files_is_refused(spark, tmp_path, monkeypatch):
    for number in range(3):
        write_rows(tmp_path / f"{number}.csv", "user,item / 1,2")
    folder = hadoop.HadoopPath(spark, f"viewfs://remote{tmp_path}")
    assert len(list(folder.files())) == 3
    monkeypatch.setattr(hadoop, "MOST_FILES", 2)
    with pytest.raises(cofollow.CofollowError, match="has 3 files.*table:"):
        cofollow.read_follows(spark, str(folder))


def test_a_large_cluster_keeps_several_copies_of_what_every_task_reads(spark):
    runtime, copies = start_runtime(spark), []
    for runtime.cores in (2, 300, 5_000):
        runtime.is_local = False
        copies.append(
            runtime.cache_for_all(runtime.distribute([1])).rdd.getStorageLevel().replication
        )
    assert copies == [1, 3, 8]


def test_which_kernel_folders_are_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("SPARK_LOCAL_DIRS", raising=False)
    folder = compiler._usable_folder()
    folder.chmod(0o777)
    assert compiler._usable_folder() is None
    folder.chmod(0o555)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    assert compiler._usable_folder() is None
    folder.chmod(0o755)
    (folder / "compiled").touch()
    assert compiler._usable_folder() == folder


@pytest.mark.parametrize(
    ("version", "is_taken"), [((3, 14), True), ((3, 15), False), ((3, 10), False)]
)
def test_only_a_python_that_the_lock_has_wheels_for_is_taken(version, is_taken):
    script = (ROOT / "conf" / "with-env.sh").read_text()
    test = script.split("-c '")[1].split("'")[0].replace("sys.version_info", f"{(*version, 0)}")
    assert (subprocess.run([sys.executable, "-c", test]).returncode == 0) == is_taken


def test_what_spark_3_needs_for_arrow_is_named(monkeypatch):
    spark = SimpleNamespace(version="3.5.10", sparkContext=None)
    monkeypatch.setattr(frames, "java_version", lambda _: 21)
    for found, cure in ((None, "needs setuptools"), (True, "Use Java 17")):
        monkeypatch.setattr(frames, "find_spec", lambda _, found=found: found)
        with pytest.raises(CofollowError, match=cure):
            frames._check_arrow(spark)
