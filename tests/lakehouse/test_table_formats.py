"""Delta, Iceberg and Avro, on the oldest Spark that is supported."""

import os
import subprocess

import pyarrow.parquet as pq
import pytest
from services import EDGES, PARTS, QUICK_JVM, WHOLE_LISTS, assert_equals_oracle, confs, jars

from support import ROOT, submit, write_edges

pytestmark = pytest.mark.lakehouse
CHANGED = [(user, 7 if account == 3 else account) for user, account in EDGES if user % 5]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    write_edges(folder / "follows.csv", EDGES)
    settings = {
        "sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.ice.type": "hadoop",
        "sql.catalog.ice.warehouse": folder / "ice",
        "sql.shuffle.partitions": 2,
        "databricks.delta.snapshotPartitions": 2,
        "ui.enabled": "false",
    }
    options = ["--driver-class-path", ":".join(jars("tables")), *confs(settings)]
    venv = PARTS / "spark-4.1"
    python = str(venv / "bin/python")
    environment = {**os.environ, "COFOLLOW_VENV": str(venv), "PYSPARK_PYTHON": python}
    environment |= {"PATH": f"{venv}/bin:{os.environ['PATH']}"}
    environment.pop("SPARK_HOME", None)

    def script(step):
        words = [venv / "bin/spark-submit", "--driver-java-options", QUICK_JVM, *options]
        words += [ROOT / "tests/lakehouse/table_steps.py", step, folder]
        done = subprocess.run(words, env=environment, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:]

    def cofollow(*words):
        done = submit(*options, *words, *WHOLE_LISTS, "--overwrite", env=environment, cwd=folder)
        assert done.returncode == 0, done.stderr

    script("create")
    return folder, script, cofollow


def test_deleted_and_updated_rows_do_not_count_from_table_to_table(lake):
    folder, script, cofollow = lake
    saved = f"delta.`{folder}/delta-similar`"
    cofollow("similar", folder / "delta", "out", "--save-table", saved, "--table-format", "delta")
    words = ["--save-table", "ice.shop.lists", "--table-format", "iceberg"]
    cofollow("recommend", "table:ice.shop.follows", "out", *words)
    script("export")
    assert_equals_oracle("similar", pq.read_table(folder / "from-delta"), CHANGED)
    assert_equals_oracle("recommend", pq.read_table(folder / "from-iceberg"), CHANGED)
    assert_equals_oracle("similar", pq.read_table(folder / "from-avro" / "similar"))
