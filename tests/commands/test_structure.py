"""The engine is a product of two matrices, and knows nothing of commands."""

import inspect

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import cofollow
from cofollow.commands.base import Command
from cofollow.commands.result import decoder_for, start_result
from cofollow.counting.data.product import Query
from cofollow.job import Job, run_job
from cofollow.output.decoding import ACCOUNT, Indexed
from oracle import F_EDGES
from support import rows, stored, write_edges


class Closest(Command):
    name = "closest"
    purpose = "give each account the one that shares most followers with it"
    takes = ("min_count",)

    def queries(self, inputs):
        return [Query(min_count=self.count_floor(), top=1)]

    def finish(self, counted):
        result, accounts = start_result(counted, None), counted.products[0].left

        def columns(lists):
            ids = accounts.vocabulary.ids
            return {"account": Indexed(ids, lists.account), "closest": Indexed(ids, lists.neighbor)}

        fields, lists = {"account": ACCOUNT, "closest": ACCOUNT}, counted.pairs[0]
        result.tables = [decoder_for(counted).table("closest", fields, lists, columns)]
        return result


def test_a_command_from_outside_the_package_runs_as_a_whole_job(spark, tmp_path):
    source, output = str(write_edges(tmp_path / "f.csv", F_EDGES)), tmp_path / "out"
    for given in ({}, {"min_count": "2", "overwrite": True}):
        record = run_job(spark, Job.of(Closest, source, str(output), given), print)
    assert stored(output / "closest") == [("a", "b"), ("b", "a"), ("c", "a")]
    assert (record["flags"], record["warnings"]) == (["--min-count", "2"], [])
    with pytest.raises(cofollow.CofollowError, match="closest has no option top"):
        Job.of(Closest, source, str(output), {"top": 1})


@pytest.mark.parametrize(("plan", "memory"), [("tiles", 40_000), ("blocks", 5_000)])
def test_two_different_matrices_multiply_as_in_scipy(spark, worker_memory, plan, memory):
    left, right = (
        sparse.random(60, size, 0.15, random_state=size).astype(bool).astype(int)
        for size in (23, 37)
    )
    log = pa.table(
        {
            "user": np.append(left.row, right.row),
            "item": np.append(left.col, right.col),
            "side": ["left"] * left.nnz + ["right"] * right.nnz,
        }
    )
    worker_memory(memory)
    sides = {"action_column": "side", "from_action": "left", "target_action": "right"}
    found, product = rows(cofollow.pairs(log, plan=plan, **sides)), (left.T @ right).tocoo()
    assert [row[:3] for row in found] == sorted(
        zip(product.row, product.col, product.data, strict=True)
    )


def test_an_editor_sees_real_keywords_with_their_help():
    assert inspect.signature(cofollow.similar).parameters["top"].default == 10
    assert "min_count: keep the pairs that at least N users" in cofollow.similar.__doc__


def test_the_librarys_errors_name_keywords_and_leave_the_users_text_alone(spark, tmp_path):
    (tmp_path / "f.csv").write_text("user,item\n--layout edges,\n")
    with pytest.raises(cofollow.CofollowError, match='"--layout edges".*pass skip_bad_rows=True'):
        cofollow.read_follows(spark, tmp_path)


@pytest.fixture
def cached(spark):
    """How many RDDs this test has cached. An earlier one's model may not be collected yet."""

    def every():
        return set(spark.sparkContext._jsc.getPersistentRDDs())

    earlier = every()
    return lambda: len(every() - earlier)


def test_a_whole_job_leaves_nothing_cached(spark, tmp_path, cached):
    cofollow.run(spark, "similar", write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out")
    assert cached() == 0


def test_a_second_call_reuses_the_counts_and_release_frees_them(spark, follows, cached):
    loaded = follows(F_EDGES)
    expected = rows(cofollow.pairs(loaded))
    with cofollow.measure(spark) as run:
        pairs = cofollow.pairs(loaded)
    assert sum(phase.tasks for phase in run.phases) == 0 < cached()
    cofollow.release(spark)
    assert (cached(), rows(pairs)) == (0, expected)


@pytest.mark.slow
def test_a_type_checker_knows_the_keywords(tmp_path):
    from mypy import api

    calls = [
        "cofollow.similar(frame, top=3).show()",
        "cofollow.similar(frame, tpo=3)",
        "cofollow.pairs(frame, min_count='2')",
    ]
    opening = "import cofollow\nfrom pyspark.sql import DataFrame\nframe: DataFrame\n"
    (tmp_path / "use.py").write_text(opening + "\n".join(calls))
    errors = [
        line for line in api.run([str(tmp_path / "use.py")])[0].splitlines() if "error:" in line
    ]
    assert [line.split(":")[1] for line in errors] == ["5", "6"]
