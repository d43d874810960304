"""Every plan, and both forms of blocks, against brute force."""

import io
import random
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from pyspark import Broadcast, cloudpickle

import cofollow
from cofollow import pipeline
from cofollow.counting.data.product import Query
from cofollow.counting.data.totals import add_up, adding_disk
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.plans.blocks import BlocksPlan
from cofollow.counting.plans.event_pieces import Batch
from cofollow.counting.plans.plan import Plan, ProblemSize
from cofollow.counting.plans.sequences import SequencesPlan
from cofollow.reading.shards import regrouping
from cofollow.spark import host_copy
from cofollow.spark.executor_memory import Container
from cofollow.spark.internals import scratch_folders
from cofollow.spark.runtime import Runtime
from cofollow.spark.sessions import start_runtime
from in_process import SENT, InProcess
from oracle import Oracle
from support import close_to, quick_if, random_edges, rows, stored, write_edges

FORMS = {
    "classic": ("classic", 1 << 29),
    "one tile": ("tiles", 1 << 29),
    "many tiles": ("tiles", 10_000),
    "one block": ("blocks", 1 << 29),
    "split blocks": ("blocks", 2_600),
    "sliced block": ("blocks", 2_600),
    "shared block": ("blocks", 2_600),
}


@pytest.fixture
def scattered(spark, tmp_path):
    """Edges dealt over three files, so that users and repeats span them."""

    def read(edges):
        for part in range(3):
            write_edges(tmp_path / f"{part}.csv", edges[part::3])
        return cofollow.read_follows(spark, tmp_path)

    return read


@pytest.mark.parametrize("seed", quick_if(range(3), lambda seed: seed == 1))
def test_all_plans_give_the_brute_force_result(seed, scattered, worker_memory, monkeypatch):
    chance = random.Random(seed)
    edges = random_edges(seed, spell=[int, "é{}".format, lambda n: (n - 9) * 2**58][seed])
    cuts = {"min_followers": [1, 4, 2][seed], "min_count": [1, 2, 1][seed]}
    oracle, score = Oracle(edges, **cuts), ["cosine", "rp3", "count"][seed]
    lists = {"top": 3, "exclude_followed": seed != 0}
    only = chance.sample(oracle.kept, 12) if seed == 2 else None
    worker_memory(2_600)
    follows = scattered(edges)
    plans, results, counts = [], [], pipeline.PlannedProduct
    monkeypatch.setattr(
        pipeline, "PlannedProduct", lambda *given: plans.append(given[1]) or counts(*given)
    )
    for form, (plan, memory) in FORMS.items():
        worker_memory(
            memory, keeps_lists_whole=form == "sliced block", shares=form == "shared block"
        )
        options = {**cuts, "plan": plan, "score": score, "only_accounts": only}
        similar = rows(cofollow.similar(follows, **options, **lists))
        assert form == "sliced block" or (plans[-1].cost.stripes > 1) == (
            form in ("many tiles", "split blocks")
        )
        assert plans[-1].cost.is_shared == (form == "shared block")
        results.append((rows(cofollow.pairs(follows, **options)), similar))
    assert all(result == results[0] for result in results)
    pairs = [pair for pair in oracle.pairs() if not only or {*pair[:2]} & {*only}]
    if score != "count":
        ways = 2 if score == "rp3" else 1
        pairs = [
            (a, b, *rest, *[oracle.score(score, a, b), oracle.score(score, b, a)][:ways])
            for a, b, *rest in pairs
        ]
    assert results[0][0] == close_to(pairs)
    expected = [row for row in oracle.similar(score, **lists) if not only or row[0] in only]
    assert results[0][1] == close_to(expected)


@pytest.mark.parametrize("sampled", [8, 1 << 18], ids=["by the scan", "by the sample"])
def test_a_few_users_split_over_tasks_are_counted_once(
    spark, tmp_path, worker_memory, monkeypatch, sampled
):
    monkeypatch.setattr(regrouping, "SAMPLED_HASHES", sampled)
    edges = sorted(random_edges(5, users=60, follows=400))
    worker_memory(4_000)
    with cofollow.measure(spark) as run:
        follows = cofollow.read_follows(spark, write_edges(tmp_path / "sorted.csv", edges))
    worker_memory(1 << 29)
    assert run.phases[0].tasks > 4
    assert rows(cofollow.pairs(follows)) == Oracle(edges).pairs()


def test_reading_options_come_before_every_total(scattered):
    edges = random_edges(7)
    others = Oracle([(user, account) for user, account in edges if user != account]).follows
    kept = [(user, a) for user, accounts in others.items() if len(accounts) <= 5 for a in accounts]
    found = cofollow.similar(scattered(edges), score="lift", drop_self_follows=True, max_follows=5)
    assert rows(found) == close_to(Oracle(kept, min_count=2).similar("lift", 10))


def test_a_forced_plan_that_cannot_fit_is_refused_with_its_figures(follows, worker_memory):
    loaded = follows([("u", account) for account in range(2000)])
    worker_memory(1 << 20)
    with pytest.raises(cofollow.CofollowError, match="2,000 accounts make 1,999,000 cells"):
        cofollow.pairs(loaded, plan="tiles")


@pytest.mark.parametrize(("accounts", "score"), [(200, "ridge"), (2_000, "cosine")])
def test_too_many_accounts_to_broadcast_are_refused_with_the_way_out(
    here, follows, worker_memory, accounts, score
):
    loaded = follows([("u", account) for account in range(accounts)] + [("v", 1)])
    worker_memory(4_000)
    with pytest.raises(
        cofollow.CofollowError, match="min_followers=2, or the Spark setting spark.python"
    ):
        cofollow.similar(loaded, score=score)


@pytest.mark.parametrize("spell", quick_if([int, "é{}".format], lambda spell: spell is int))
def test_workers_share_one_copy_of_accounts_that_do_not_fit_each(
    command, spark, tmp_path, worker_memory, spell
):
    edges = random_edges(2, users=60, accounts=400, follows=500, spell=spell)
    source = write_edges(tmp_path / "f.csv", edges)
    worker_memory(6_000)
    folder = Path(scratch_folders(spark.sparkContext)[0])
    earlier = {*folder.glob("blockmgr-*/*.shared")}
    record = command("similar", source, tmp_path / "out", "--min-count", 1, "--top", 3)
    assert 48 * record["qualifying_accounts"] == 48 * record["accounts"] > 6_000
    assert [row[:5] for row in stored(tmp_path / "out" / "similar")] == close_to(
        [row[:5] for row in Oracle(edges).similar("cosine", 3)]
    )
    assert len({*folder.glob("blockmgr-*/*.shared")} - earlier) == 1


@pytest.mark.parametrize(
    "words",
    [
        "recommend --top 3",
        "similar --score ridge",
        "rules --min-count 3",
        "similar --action-column action --target-action 0 --from-action 1 --exclude-followed",
        "pairs --action-column action --target-action 0 --from-action 1 --score rp3",
    ],
)
def test_one_copy_gives_what_a_large_worker_gives(job, small, worker_memory, monkeypatch, words):
    chance, made, making = random.Random(1), [], host_copy._hand_to_holder
    lines = [f"{user},{account},{chance.randrange(2)}" for user, account in random_edges(4)]
    name, *flags = words.split()
    if "action" not in flags:
        lines = [line[:-2] for line in lines]
    text = "\n".join(["follower,followee" + ",action" * ("action" in flags), *lines])
    expected = job(name, text, *flags, "--plan", "blocks", columns=5)
    monkeypatch.setattr(host_copy, "_hand_to_holder", lambda *all: made.append(making(*all)))
    worker_memory(1_000, shares=True)
    assert job(name, text, *flags, "--plan", "blocks", columns=5) == expected != []
    assert job.record["plan_shares_follows"]
    assert len(made) == 1 + (name == "recommend") + ("ridge" in flags or name == "recommend")


@pytest.fixture
def on_yarn(monkeypatch):
    def pretend(**sizes):
        def start(runtime):
            plain(runtime)
            runtime.container = Container(python=0, cores=4, counts_pages_once=False, **sizes)

        monkeypatch.setattr(Runtime, "_start", start)

    plain = Runtime._start
    return pretend


def test_an_executor_too_small_for_its_workers_is_refused_with_the_overhead(here, follows, on_yarn):
    loaded = follows(random_edges(1))
    on_yarn(heap=1 << 30, overhead=384 << 20)
    with pytest.raises(cofollow.CofollowError, match="4 cores.*memoryOverhead=6896m"):
        cofollow.similar(loaded)
    on_yarn(heap=8 << 30, overhead=384 << 20)
    assert rows(cofollow.similar(loaded))


def test_yarn_must_have_room_for_the_accounts_in_every_worker(
    here, follows, on_yarn, worker_memory
):
    loaded = follows([(user, account) for user in "uv" for account in range(200)])
    worker_memory(4_000)
    on_yarn(heap=1 << 30, overhead=(2800 << 20) + 8 * 4_000 + 7 * 6_000)
    with pytest.raises(cofollow.CofollowError, match="Pass .*memoryOverhead=2801m"):
        cofollow.similar(loaded, min_followers=1)
    on_yarn(heap=1 << 30, overhead=2801 << 20)
    assert len(rows(cofollow.similar(loaded, min_followers=1))) == 2_000


def test_on_paper_an_executors_fetch_does_not_grow_with_its_cores():
    def cost(cores, room):
        sizes = (10**7, *[10**7] * 4, *[3 * 10**8] * 3, 10**11, None, 100, 1 << 29, 10 * cores)
        size = ProblemSize(Query(top=10), *sizes, room_for_a_copy=lambda: room, executors=10)
        return BlocksPlan.estimate(size)

    assert cost(1, 2 << 30).fetch_bytes == cost(16, 2 << 30).fetch_bytes
    assert (cost(8, 2 << 30).stripes, cost(8, 1 << 30).is_shared) == (1, False)
    assert 5 * cost(8, 2 << 30).fetch_bytes < cost(8, 1 << 30).fetch_bytes


def test_on_paper_short_windows_go_only_to_the_tasks_that_need_them():
    def cost(cores, may_trade_disk=True):
        sizes = (10**8, *[10**7] * 4, *[5 * 10**9] * 3, 5 * 10**9, None, cores, 2 << 30, cores)
        return SequencesPlan.estimate(ProblemSize(Query(top=10, steps=1), *sizes, may_trade_disk))

    assert 100 * cost(2_000).fetch_bytes < cost(2_000, False).fetch_bytes
    assert cost(3_200).fetch_bytes < 5 * cost(200).fetch_bytes


@pytest.mark.parametrize(
    "words",
    [
        "after --order-column step --steps 2 --min-count 1",
        "after --order-column step --steps 3 --exclude-followed",
        "pairs --basket-column step --min-users 2 --baskets-per-user",
    ],
)
def test_routed_events_give_the_same_result_within_their_prediction(
    job, small, in_a_grid, monkeypatch, words
):
    chance = random.Random(1)
    lines = [f"{user},{account},{chance.randrange(4)}" for user, account in random_edges(4)]
    name, *flags = words.split()
    text, found = "\n".join(["follower,followee,step", *lines]), []
    expected = job(name, text, *flags, columns=5)
    routing = Batch.for_each
    monkeypatch.setattr(Batch, "for_each", lambda *all: found.append(all[2]) or routing(*all))
    in_a_grid(2)
    assert job(name, text, *flags, columns=5) == expected != []
    assert min(found) > 1
    shuffled = sum(phase["shuffle_bytes"] for phase in job.record["phases"])
    assert shuffled <= job.record["predicted_disk_bytes"]


def test_a_local_task_may_borrow_only_what_the_machine_has(spark, monkeypatch):
    monkeypatch.setattr("cofollow.spark.runtime._MOST_BORROWED", 10**6)
    runtime = start_runtime(spark)
    assert 0 < 4 * (runtime.memory + runtime.spare_memory) < psutil.virtual_memory().total


def test_on_paper_spare_memory_saves_stripes_only_where_they_are_many():
    def stripes(follows, spare):
        sizes = (follows // 30, *[follows // 30] * 4, *[follows] * 3, 400 * follows, None, 100)
        size = ProblemSize(Query(top=10), *sizes, 1 << 29, 2, spare_memory=lambda: spare)
        return BlocksPlan.estimate(size).stripes

    assert stripes(10**8, 1 << 30) == stripes(10**8, 0) > 1
    assert stripes(10**9, 1 << 30) <= 16 < stripes(10**9, 0) / 2


def on_paper(users=10**8, accounts=10**7, follows=5 * 10**9, cores=2000, may_trade_disk=True):
    sizes = (users, *[accounts] * 4, *[follows] * 3, 100 * follows, None)
    return BlocksPlan.estimate(
        ProblemSize(Query(top=10), *sizes, cores, 2 << 30, cores, may_trade_disk)
    )


def traffic(cost):
    return cost.reread_bytes + cost.shuffle_bytes


def test_on_paper_traffic_grows_with_the_root_of_the_cores():
    assert 10 * traffic(on_paper()) < traffic(on_paper(may_trade_disk=False))
    for cores in (64, 500):
        few, many = (on_paper(10**7, 10**6, 5 * 10**8, n) for n in (cores, 16 * cores))
        assert traffic(many) < 5 * traffic(few)
        assert 14 * cores < many.tasks <= 16 * cores
    assert on_paper(cores=2).groups == 1


@pytest.mark.parametrize(
    "cuts",
    quick_if([{}, {"exclude_followed": True}, {"max_per_category": 1}], lambda cuts: not cuts),
)
def test_a_grid_gives_the_lists_of_whole_rows(follows, small, in_a_grid, cuts):
    loaded = follows(random_edges(5))
    if "max_per_category" in cuts:
        cuts = cuts | {"categories": {account: "xyz"[account % 3] for account in range(18)}}
    expected = rows(cofollow.similar(loaded, top=4, plan="tiles", **cuts))
    grids = in_a_grid(6)
    assert rows(cofollow.similar(loaded, top=4, plan="blocks", **cuts)) == expected
    assert {(cost.stripes, cost.groups) for cost in grids if cost} == {(3, 2)}


@pytest.mark.parametrize(
    "words",
    ["recommend", "similar --basket-column bill --min-users 2", "after --order-column bill"],
)
def test_tasks_stay_and_driver_bytes_keep_in_step_as_accounts_grow(
    command, here, tmp_path, monkeypatch, words
):
    tasks, found = [], []
    plan = Plan.__init__
    monkeypatch.setattr(
        Plan, "__init__", lambda *both: plan(*both) or tasks.append(both[0].cost.tasks)
    )
    for accounts in (3_000, 30_000):
        lines = (f"{n // 4},{n % accounts},{n // 2}\n" for n in range(2 * accounts))
        (tmp_path / "f.csv").write_text("user,item,bill\n" + "".join(lines))
        name, *flags = words.split()
        SENT.clear()
        command(name, tmp_path / "f.csv", tmp_path / str(accounts), *flags, "--plan", "blocks")
        found.append(SENT["driver_bytes"])
    assert max(tasks) <= 2
    assert found[1] < 11 * found[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("grown", "most"),  # tasks, fetch and driver bytes, as multiples
    [("rows", (10, 12, 2)), ("accounts", (1, 2, 11)), ("cores", (10, 10**0.5 * 1.2, 2))],
)
def test_what_grows_with_tenfold_rows_accounts_and_cores(
    command, here, tmp_path, monkeypatch, grown, most
):
    monkeypatch.setattr("cofollow.counting.plans.plan._INCREMENTS_FOR_A_TASK", 1)
    monkeypatch.setattr("cofollow.counting.plans.partitioning.on_disk", lambda size, _: int(size))
    start, found = Runtime._start, []
    fewest = 400 if grown == "cores" else 100  # a core without an account would fetch nothing
    for sizes in ({}, {grown: 10}):
        count, accounts = 200_000 * sizes.get("rows", 1), fewest * sizes.get("accounts", 1)
        chance, cores = np.random.default_rng(1), 36 * sizes.get("cores", 1)
        edges = {"user": np.arange(count) // 10, "item": chance.integers(accounts, size=count)}
        pd.DataFrame(edges).to_parquet(tmp_path / "f.parquet", row_group_size=count)
        monkeypatch.setattr(
            Runtime, "_start", lambda one, n=cores: start(one) or setattr(one, "cores", n)
        )
        SENT.clear()
        words = ("--plan", "blocks", "--top", 1, "--overwrite")
        record = command("similar", tmp_path / "f.parquet", tmp_path / "out", *words)
        fetched = record["phases"][-1]["fetch_bytes"]
        assert fetched <= record["predicted_fetch_bytes"]
        found.append((record["plan_tasks"], fetched, SENT["driver_bytes"]))
    growth = np.divide(found[1], found[0])
    assert (growth <= most).all(), (found, growth)


def test_the_driver_gets_no_more_sums_by_account_as_tasks_grow(spark, here, monkeypatch):
    monkeypatch.setattr("cofollow.counting.data.totals.MOST_COLLECTED_BYTES", 10_000)
    runtime, found = start_runtime(spark), []
    for tasks in (20, 200):
        partials = np.random.default_rng(1).integers(0, 3, (tasks, 5_000))
        SENT.clear()
        total = add_up(runtime.distribute(list(partials), tasks), tasks, 5_000, runtime)
        assert total.tolist() == partials.sum(axis=0).tolist()
        assert SENT["shuffle_bytes"] <= adding_disk(tasks, 5_000, np.count_nonzero(partials))
        found.append(SENT["driver_bytes"])
    assert found[1] < 1.2 * found[0] < 60_000


@pytest.mark.parametrize(
    "words",
    [
        "pairs --significance 0.5",
        "similar --fill --significance 0.5",
        "similar --catalog {}",
        "similar --categories {} --basket-column bill --min-users 2",
        "after --order-column bill",
        "rules --min-count 2",
        "recommend --fill",
        "groups",
    ],
)
def test_tasks_get_the_accounts_only_by_broadcast(command, here, tmp_path, monkeypatch, words):
    """Spark writes a large closure to scratch, where no prediction expects a second copy."""

    class Shipping(cloudpickle.Pickler):
        def persistent_id(self, value):
            assert not isinstance(value, Vocabulary)
            return "left behind" if isinstance(value, Broadcast | InProcess) else None

    def map_tasks(blocks, work, plain=InProcess.map_tasks):
        Shipping(io.BytesIO()).dump(work)
        return plain(blocks, work)

    monkeypatch.setattr(InProcess, "map_tasks", map_tasks)
    lines = (f"{n // 4},p{n % 7},{n // 2}\n" for n in range(200))
    (tmp_path / "f.csv").write_text("user,item,bill\n" + "".join(lines))
    (tmp_path / "names.csv").write_text("item,kind\np1,red mug\np2,red cup\n")
    name, *flags = (word.format(tmp_path / "names.csv") for word in words.split())
    assert command(name, tmp_path / "f.csv", tmp_path / "out", *flags)["accounts"] == 7
