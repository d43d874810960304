"""The RDDs, and the stand-in for them that most tests use, keep one contract. So does Connect."""

import gc

import pytest
from pyspark import accumulators

from cofollow.spark.sessions import start_runtime
from dataset_contract import CONTRACT


@pytest.mark.parametrize("check", CONTRACT)
@pytest.mark.parametrize("kind", ["rdd", "in process"])
def test_the_contract_of_a_dataset(check, kind, spark, request):
    if kind == "in process":
        request.getfixturevalue("here")
    check(start_runtime(spark))


def test_a_long_session_does_not_keep_what_tasks_reported(spark):
    runtime = start_runtime(spark)
    shared = runtime.accumulator()._shared
    gc.collect()
    before = len(accumulators._accumulatorRegistry), len(shared.value)
    for _ in range(3):
        CONTRACT[-1](runtime)
    gc.collect()
    assert (len(accumulators._accumulatorRegistry), len(shared.value)) == before
