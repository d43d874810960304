"""Event logs: times, evaluation and serving."""

import json
import random
import shlex
import statistics
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.common.day_order import DayOrder
from cofollow.common.times import NO_TIME, read_times
from oracle import F_EDGES
from support import close_to, random_edges, read_alone, rows, stored, write_edges

pytestmark = pytest.mark.usefixtures("here")

DAYS = [datetime(2011, month, day, tzinfo=UTC) for month, day in ((12, 25), (2, 1), (11, 9))]
MICROSECONDS = [int(day.timestamp()) * 10**6 for day in DAYS]


@pytest.mark.parametrize(
    "spell",
    [
        *(
            lambda day, form=form: day.strftime(form)
            for form in ("%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y")
        ),
        *(lambda day, form=form: day.strftime(form) for form in ("%Y%m%d", "%Y/%m/%d %H:%M")),
        lambda day: day.strftime("%Y-%m-%dT02:00:00+02:00"),
        lambda day: day.strftime("%Y-%m-%d" if day.day > 9 else "%Y-%m-%dT00:00:00.000Z"),
        lambda day: int(day.timestamp()),
        lambda day: int(day.timestamp()) * 1000,
        lambda day: str(day.timestamp()),
        lambda day: day.date(),
        lambda day: day,
    ],
)
def test_each_spelling_gives_the_same_times(spell):
    column = pa.array([*map(spell, DAYS), None])
    assert read_times(column, None, False, DayOrder()).tolist() == [*MICROSECONDS, NO_TIME]


@pytest.mark.slow
def test_a_late_row_decides_whether_the_month_comes_first(command, tmp_path):
    lines = ["user,item,at", "1,a,01/02/2011", "1,b,03/01/2011", "2,a,03/04/2011", "2,b,03/04/2011"]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    words = ["pairs", tmp_path / "log.csv", tmp_path / "out", "--time-column", "at", "--overwrite"]
    with pytest.raises(CofollowError, match="ambiguous.*'%d/%m/%Y' or --time-format '%m/%d/%Y'"):
        command(*words)
    assert command(*words, "--time-format", "%d/%m/%Y")["now"].startswith("2011-04-03")
    (tmp_path / "log.csv").write_text("\n".join([*lines, "3,a,02/25/2011"]))
    assert command(*words)["now"].startswith("2011-03-04")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("soon,1", "a time that cannot be read"),
        ("2020-01-01,-1", "a weight that"),
        ("2020-01-01,", "a weight that"),
    ],
)
def test_a_bad_time_or_weight_is_a_bad_row_with_its_example(tmp_path, row, cause):
    (tmp_path / "log.csv").write_text(f"user,item,at,n\n1,a,2020-01-01,1\n2,b,{row}\n")
    with pytest.raises(CofollowError, match=f'1 with {cause}.*line 3 .user "2", account "b"'):
        read_alone(tmp_path / "log.csv", time_column="at", weight_column="n")


@pytest.mark.parametrize(
    "time",
    [
        "timestamp'2020-01-0{} 09:00:00+09:00'",
        "timestamp_ntz'2020-01-0{} 00:00'",
        "date'2020-01-0{}'",
    ],
)
def test_a_dataframes_times_are_read_in_utc_whatever_the_sessions_zone(spark, tmp_path, time):
    first, second = time.format(1), time.format(2)
    odd = "map(1, 2)" if spark.version < "4" else "parse_json('1')"
    log = spark.sql(
        f"select *, array(at) as visits, interval 1 year as age, {odd} as x from values "
        f"(1, 'a', {first}), (1, 'b', {second}), (1, 'c', {second}) as log(user, item, at)"
    )
    spark.conf.set("spark.sql.session.timeZone", "America/Chicago")
    try:
        record = cofollow.run(
            spark, "pairs", log, tmp_path / "out", time_column="at", since="2020-01-02"
        )
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert record["now"].startswith("2020-01-02T00:00")
    assert stored(tmp_path / "out" / "pairs") == [("b", "c", 1, 1, 1)]
    with pytest.raises(CofollowError, match='"at" holds .*, which is no weight'):
        cofollow.recommend(log, weight_column="at")


def test_a_target_that_never_occurs_lists_those_that_do(spark):
    log = pd.DataFrame(
        {"user": [1, 1, 2], "item": ["a", "b", "a"], "did": ["view", "view", "cart"]}
    )
    with pytest.raises(
        CofollowError, match='target_action="buy" never occurs. These do: "view", "cart"'
    ):
        cofollow.recommend(log, action_column="did", target_action="buy")


def test_a_basket_without_a_user_teaches_the_model_and_a_newcomer_is_filled(spark):
    log = pa.table({"customer": [None, None, 7], "order": [1, 1, 2], "item": ["a", "b", "a"]})
    found = cofollow.recommend(
        log, basket_column="order", score="count", fill=True, only_users=[7, 8]
    )
    assert rows(found) == [
        (7, 1, "b", 1.0, "a", "related"),
        (8, 1, "a", 0.0, None, "popular"),
        (8, 2, "b", 0.0, None, "popular"),
    ]


@pytest.mark.slow
def test_an_evaluation_in_time_equals_recommending_on_the_past(command, tmp_path, capsys):
    chance = random.Random(1)
    log = [
        (u, a, chance.randint(1, 28))
        for u, a in random_edges(2, users=70, accounts=30, follows=420)
    ]
    log += [(99, 1, 25), (98, 29, 26)]  # new users
    source = tmp_path / "log.csv"
    source.write_text("user,item,at\n" + "".join(f"{u},{a},2020-02-{d:02}\n" for u, a, d in log))
    options = [
        "--time-column",
        "at",
        "--recent",
        "7d,14d",
        "--half-life",
        "5d",
        "--fill",
        "--top",
        3,
    ]
    record = command("evaluate", source, *options, "--test-from", "2020-02-21")
    assert [(row["model"], row["recent"]) for row in record["metrics"]] == [
        *(("ridge", "7d"), ("ridge", "14d"), ("most followed", None)),
        *(("most followed lately", "7d"), ("most followed lately", "14d")),
    ]
    past = {(u, a) for u, a, day in log if day < 21}
    later = {(u, a) for u, a, day in log if day >= 21}
    assert record["unreachable_test_follows"] == len(past & later) > 0
    test = {u: {a for v, a in later - past if v == u} for u, _ in later - past}

    verdict = record["verdict"]
    _, *words = shlex.split(verdict["command"].replace("OUTPUT", str(tmp_path / "out")))
    (tmp_path / "users").write_text("\n".join(map(str, test)))
    command(*words, "--until", "2020-02-21", "--only-users", tmp_path / "users")
    listed = {(row[0], row[2]) for row in stored(tmp_path / "out" / "recommendations")}
    ours = {u: sum((u, a) in listed for a in own) / len(own) for u, own in test.items()}
    model, baseline = (record["metrics"][verdict[kind]] for kind in ("model", "baseline"))
    known = [recall for u, recall in ours.items() if u in dict(past)]
    assert (model["recall"], model["recall_known"]) == pytest.approx(
        (statistics.mean(ours.values()), statistics.mean(known))
    )

    first = 21 - int(baseline["recent"][:-1]) if baseline["recent"] else 0
    counted = [a for _, a in {(u, a) for u, a, day in log if first <= day < 21}]
    popular = sorted(set(counted), key=lambda a: (-counted.count(a), a))
    differences = [
        ours[u] - len(own & set([a for a in popular if (u, a) not in past][:3])) / len(own)
        for u, own in test.items()
    ]
    mean, error = (
        statistics.mean(differences),
        1.96 * statistics.stdev(differences) / len(test) ** 0.5,
    )
    assert (verdict["low"], verdict["high"]) == pytest.approx((mean - error, mean + error))
    assert ("A baseline wins" in capsys.readouterr().out) == (mean + error < 0)


@pytest.mark.slow
def test_buy_again_and_seen_stand_beside_the_model(command, tmp_path):
    train = "user,item,did\n1,a,buy\n1,b,view\n2,b,buy\n2,c,view\n3,c,buy\n3,a,buy\n"
    (tmp_path / "train.csv").write_text(train)
    (tmp_path / "test.csv").write_text("user,item\n1,a\n2,c\n3,b\n")
    words = ["--action-column", "did", "--target-action", "buy", "--repeats", "--top", 1]
    record = command("evaluate", tmp_path / "train.csv", "--test", tmp_path / "test.csv", *words)
    found = {row["model"]: (row["recall"], row["users_with_list"]) for row in record["metrics"]}
    assert (found["buy again"], found["seen"]) == ((1 / 3, 3), (1 / 3, 2))


def test_a_file_as_its_own_test_says_why_nothing_is_hit(command, tmp_path, capsys):
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    assert command("evaluate", source, "--test", source)["metrics"][0]["recall"] == 0
    assert "12 test follows can never be hit" in capsys.readouterr().out


@pytest.mark.parametrize("spell", ["n{}".format, int])
@pytest.mark.slow
def test_stored_lists_serve_what_recommend_gives(command, tmp_path, spell):
    edges = random_edges(3, users=40, accounts=30, follows=260, spell=spell)
    source, model = write_edges(tmp_path / "f.csv", edges), tmp_path / "model"
    command("similar", source, model, "--score", "ridge", "--top", 7)
    command("recommend", source, tmp_path / "fewer", "--neighbors", 2)
    command("recommend", source, tmp_path / "cut", "--from", model, "--neighbors", 2)
    assert stored(tmp_path / "cut" / "recommendations") == stored(
        tmp_path / "fewer" / "recommendations"
    )
    command("recommend", source, tmp_path / "counted", "--neighbors", 7, "--separate-ids")
    command("recommend", source, tmp_path / "served", "--from", model, "--separate-ids")
    expected = stored(tmp_path / "counted" / "recommendations")
    assert stored(tmp_path / "served" / "recommendations") == expected != []
    run = cofollow.load(model)
    suggested = [
        (user, rank, *one[:3], "related")
        for user in dict(edges)
        for rank, one in enumerate(run.suggest(a for u, a in edges if u == user), 1)
    ]
    assert sorted(suggested) == close_to(expected)
    first = stored(model / "similar")[0]
    assert run.neighbors(first[0])[0] == first[2:5]
    assert (run.pair(first[0], first[2])["count"], run.pair("n0", "nobody")) == (first[4], None)
    assert (run.neighbors("nobody"), run.table().num_rows) == ([], run.record["rows"])


def test_day_numbers_and_one_action_in_two_spellings_are_refused(command, tmp_path):
    (tmp_path / "log.csv").write_text("user,item,at,did\n1,a,40575.375,buy\n1,b,40576,Buy\n")
    words = ["stats", tmp_path / "log.csv", "--time-column", "at"]
    with pytest.raises(CofollowError, match="day number.*--time-format '%s'"):
        command(*words)
    assert command(*words, "--time-format", "%s")["now"].startswith("1970-01-01T11:16:16")
    with pytest.raises(CofollowError, match='"buy", "Buy" look like one'):
        command(*words[:2], "--action-column", "did", "--target-action", "buy")


def test_a_model_without_checksums_is_held_to_its_rows(command, tmp_path):
    source, model = write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "model"
    record = command("similar", source, model, "--min-count", 1)
    del record["checksums"]
    (model / "run.json").write_text(json.dumps(record))
    part = next((model / "similar").glob("part-*"))
    pq.write_table(pq.read_table(part)[1:], part)
    with pytest.raises(CofollowError, match="it has 7 rows, and run.json says 8"):
        command("recommend", source, tmp_path / "out", "--from", model)
    with pytest.raises(CofollowError, match="it has 7 rows, and run.json says 8"):
        cofollow.load(model).neighbors("a")


def test_an_empty_model_still_fills_and_an_account_without_a_list_suggests_nothing(
    command, tmp_path
):
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    command("similar", source, tmp_path / "empty", "--min-count", 9)
    command(
        "recommend", source, tmp_path / "out", "--from", tmp_path / "empty", "--fill", "--top", 1
    )
    assert [row[2] for row in stored(tmp_path / "out" / "recommendations")] == [*"dccbaa"]
    (tmp_path / "one").write_text("a\n")
    command("similar", source, tmp_path / "model", "--only-accounts", tmp_path / "one")
    assert cofollow.load(tmp_path / "model").suggest(["b"]) == []


def test_a_text_id_in_the_test_leaves_the_order_of_ties_alone(command, tmp_path):
    source = write_edges(tmp_path / "f.csv", [(1, 9), (2, 10), (3, 5)])
    test = write_edges(tmp_path / "test.csv", [(3, 9), (3, "X9")])
    record = command(
        "evaluate", source, "--test", test, "--top", 1, "--no-header", "--accept", "one-each"
    )
    assert record["metrics"][-1]["recall"] == 0.5


@pytest.mark.slow
def test_the_models_of_an_evaluation_share_the_disk_budget(command, tmp_path):
    source = write_edges(tmp_path / "f.csv", random_edges(1, users=300, accounts=400, follows=5000))
    alone = command("evaluate", source)["predicted_disk_bytes"]
    record = command("evaluate", source, "--score", "rp3,cosine,lift", "--max-disk", alone)
    assert (
        sum(one["shuffle_bytes"] for one in record["phases"])
        < record["predicted_disk_bytes"]
        <= alone
    )
    assert all(row["min_followers"] > 1 for row in record["metrics"][:3])
    assert "--min-followers" in record["verdict"]["command"]
