"""From S3 to S3 through hadoop-aws, against moto's server on loopback."""

import json
import os
import signal
import subprocess
import time
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from pyarrow.fs import FileSelector, S3FileSystem
from services import (
    EDGES,
    PARTS,
    WHOLE_LISTS,
    assert_equals_oracle,
    confs,
    free_port,
    jars,
    running,
)

from support import SUBMIT

pytestmark = pytest.mark.lakehouse


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "log"
    address = f"http://127.0.0.1:{port}"
    words = [PARTS / "tools/bin/moto_server", "--host", "127.0.0.1", "--port", port]
    with running(words, log, lambda: "Running on" in log.read_text()):
        keys = {"access_key": "test", "secret_key": "test", "region": "us-east-1"}
        files = S3FileSystem(**keys, endpoint_override=address, allow_bucket_creation=True)
        files.create_dir("lake")
        for part in range(3):
            with files.open_output_stream(f"lake/follows/{part}.csv") as out:
                out.write(
                    "".join(f"{user},{account}\n" for user, account in EDGES[part::3]).encode()
                )
        s3a = {"endpoint": address, "endpoint.region": "us-east-1", "path.style.access": "true"}
        s3a |= {"access.key": "test", "secret.key": "test", "connection.ssl.enabled": "false"}
        s3a["aws.credentials.provider"] = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
        options = ["--driver-class-path", ":".join(jars("s3"))]
        options += confs({f"hadoop.fs.s3a.{key}": value for key, value in s3a.items()})
        yield SimpleNamespace(files=files, options=options, log=log)


def start(store, name, *words):
    line = [
        SUBMIT,
        *store.options,
        name,
        "s3a://lake/follows",
        "s3a://lake/out",
        *WHOLE_LISTS,
        *words,
    ]
    return subprocess.Popen(
        line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def objects(store):
    found = store.files.get_file_info(FileSelector("lake", recursive=True))
    return {one.path: store.files.open_input_file(one.path).read() for one in found if one.is_file}


def assert_right(store, run, name):
    log = run.communicate(timeout=300)[1]
    assert run.returncode == 0, log
    table = json.loads(objects(store)["lake/out/run.json"])["tables"][0]
    assert_equals_oracle(name, pq.read_table(f"lake/out/{table}", filesystem=store.files))


def test_a_run_killed_during_the_swap_is_undone_by_the_next(store):
    assert_right(store, start(store, "similar"), "similar")
    before = objects(store)

    with store.log.open() as requests:
        requests.read()
        run, seen = start(store, "recommend", "--overwrite"), ""
        while "PUT /lake/out/recommendations/" not in seen:  # the new result has begun to arrive
            assert run.poll() is None
            time.sleep(0.002)
            seen = seen[-200:] + requests.read()
    os.killpg(run.pid, signal.SIGKILL)
    run.communicate()
    assert "lake/out/run.json" not in objects(store)

    refused = start(store, "recommend")
    assert "holds a result" in refused.communicate(timeout=300)[1]
    assert objects(store) == before
    assert_right(store, start(store, "recommend", "--overwrite"), "recommend")
