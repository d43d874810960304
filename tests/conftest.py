import json
import os
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings
from pyspark import SparkContext
from pyspark.sql import SparkSession

import cofollow
import in_process
import small_sizes
from cofollow.counting.plans import partitioning, sequences
from cofollow.job import run_job
from cofollow.launcher import main as launcher
from cofollow.launcher.arguments import parse_job
from cofollow.report.summary import summary
from cofollow.spark.runtime import Runtime
from support import QUICK_SPARK, ROOT, offered, stored, write_rows

pytest.register_assert_rewrite("job_checks", "estimator_checks", "dataset_contract")
pytest_plugins = ["pages"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["PYTHONPATH"] = os.pathsep.join(
    [
        str(ROOT / "app"),
        str(ROOT / "tests" / "helpers"),
        *filter(None, [os.environ.get("PYTHONPATH")]),
    ]
)
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["OMP_NUM_THREADS"] = "1"  # LightGBM's threads spin while another test has their core
os.environ["COFOLLOW_VENV"] = sys.prefix

_REMOTE_MOUNT = {"spark.hadoop.fs.viewfs.mounttable.remote.linkFallback": "file:///"}
_WAREHOUSE = tempfile.TemporaryDirectory()


def _start(extra):
    chosen = {**cofollow.spark_defaults("local[2]"), **QUICK_SPARK, **_REMOTE_MOUNT, **extra}
    chosen["spark.sql.warehouse.dir"] = _WAREHOUSE.name
    return SparkSession.builder.config(map=chosen).getOrCreate()


def _stop():
    if SparkContext._active_spark_context:
        SparkSession.builder.getOrCreate().stop()


@pytest.fixture
def spark():
    """One session serves every test, unless a test of settings has replaced it."""
    session = SparkSession.getActiveSession() or _start({})
    yield session
    if SparkSession.getActiveSession() is session:
        cofollow.release(session)


@pytest.fixture
def spark_with():
    def restart(extra):
        if not SparkContext._gateway:
            _start({})  # or the JVM would start with these settings, and keep them
        _stop()
        return _start(extra)

    yield restart
    _stop()


@pytest.fixture
def frame(spark):
    def make(edges, schema="user string, account string"):
        return spark.createDataFrame(spark.sparkContext.parallelize(edges, 3), schema)

    return make


@pytest.fixture
def follows(spark, tmp_path):
    """Read edges from a file, which is quicker than from a DataFrame."""

    def read(edges, **options):
        path = tmp_path / "edges.csv"
        path.write_text(
            "user,account\n" + "".join(f"{user},{account}\n" for user, account in edges)
        )
        return cofollow.read_follows(spark, path, **options)

    return read


@pytest.fixture
def command(spark):
    """Run a command as the driver would, in the shared session. Returns its run.json."""

    def run(*words):
        job = parse_job(list(map(str, words)))
        record = run_job(spark, job, print)
        print(summary(record))
        assert not any("report failed" in warning for warning in record["warnings"])
        if job.output:
            folder = Path(job.output.removeprefix("viewfs://remote"))
            return json.loads((folder / "run.json").read_text())
        return record

    return run


@pytest.fixture
def job(command, here, tmp_path):
    """Run a command line on some rows. Returns its result's first columns, and keeps `record`."""

    def run(name, text, *words, columns=3, file="f.csv"):
        source, output = write_rows(tmp_path / file, text), tmp_path / "out"
        shutil.rmtree(output, ignore_errors=True)
        run.record = command(name, source, output, *words)
        return [row[:columns] for row in stored(output / run.record["tables"][0])]

    return run


@pytest.fixture
def second_try(job, command, tmp_path):
    """Run a job that is refused with a message, and then the command that the refusal offers."""

    def run(message, name, text, *words, columns=3):
        with pytest.raises(cofollow.CofollowError, match=message) as refusal:
            job(name, text, *words)
        run.record = command(*offered(refusal))
        return [row[:columns] for row in stored(tmp_path / "out" / run.record["tables"][0])]

    return run


@pytest.fixture
def worker_memory(monkeypatch):
    """Force blocks smaller than any real setting gives."""

    def force(size, keeps_lists_whole=False, shares=False):
        monkeypatch.setattr(Runtime, "room_for_a_copy", (1 << 30) * shares)
        monkeypatch.setattr(
            "cofollow.counting.plans.partitioning._MORE_TASKS_IF_WHOLE", 3 * keeps_lists_whole
        )
        monkeypatch.setattr("cofollow.spark.internals.worker_memory", lambda _: size)
        monkeypatch.setattr("cofollow.spark.runtime._MOST_BORROWED", 1)
        monkeypatch.setattr(
            "cofollow.counting.plans.partitioning._MOST_FOLLOWS_IN_A_STRIPE", size / 50
        )

    return force


@pytest.fixture
def cache_room(monkeypatch):
    """What the runtime takes the cache to hold."""
    return lambda size: monkeypatch.setattr("cofollow.spark.internals.cache_bytes", lambda _: size)


@pytest.fixture
def in_a_grid(monkeypatch):
    """Plan the blocks for so many cores, and take a grid or routed events if there are any."""

    def force(cores):
        def estimate(size):
            may_have_one = size.may_trade_disk and not size.query.needs_whole_users
            grid = may_have_one and partitioning._grid(replace(size, cores=cores, memory=1 << 29))
            found.append(grid)
            return grid or partitioning.cheapest_partitioning(size)

        monkeypatch.setattr("cofollow.counting.plans.blocks.cheapest_partitioning", estimate)

        def for_all(size):
            cost = unrouted(size)
            return replace(cost, reread_bytes=2**62) if cores > 1 and size.may_trade_disk else cost

        monkeypatch.setattr(sequences, "_cost_for_all", for_all)
        return found

    found, unrouted = [], sequences._cost_for_all
    return force


@pytest.fixture
def small(spark, monkeypatch):
    """Several row groups, buckets, batches, groups and files from a few rows."""
    for module, name in small_sizes.places():
        monkeypatch.setattr(module, name, small_sizes.SMALL[name])
    monkeypatch.setitem(spark.sparkContext.environment, small_sizes.SWITCH, "1")
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 13)
    yield
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


@pytest.fixture
def here(spark, monkeypatch, tmp_path_factory):
    """For tests of what tasks compute, to which it does not matter where they run."""
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path_factory.mktemp("scratch")))
    in_process.run_tasks_here(monkeypatch)


@pytest.fixture
def launch(monkeypatch, capsys):
    """The command line in this process, for what needs no JVM: the status, stdout and stderr."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.delenv("SPARK_HOME", raising=False)  # at a site, plain paths may not be local

    def run(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["cofollow", *map(str, words)])
        try:
            status = launcher.main()
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
