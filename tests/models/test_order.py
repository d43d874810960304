"""Steps, sessions, `after`, and lists for what comes next."""

import math
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow.launcher.launching import answer
from cofollow.report.summary import summary
from job_oracle import Asked, Event, Model
from support import close_to, rows, stored

pytestmark = pytest.mark.usefixtures("here")

CAMERAS = """user,item,step
1,camera,1
1,card,2
1,strap,2
1,card,3
2,camera,5
2,rare,6
2,card,70
3,card,1
3,camera,1
3,strap,2
"""
ORDER = ("--order-column", "step")


def next_score(nearness, a, b, of_all_pairs, follows):
    return math.log(1 + nearness / (1 + 3 * a * b * of_all_pairs / follows**2) ** 0.4)


@pytest.fixture
def cameras(tmp_path, here):
    (tmp_path / "cameras.csv").write_text(CAMERAS)
    return tmp_path / "cameras.csv"


def test_a_card_follows_a_camera_and_not_the_other_way_round(command, cameras, tmp_path):
    record = command("after", cameras, tmp_path / "out", *ORDER, "--min-followers", 2)
    # The rare item is below the threshold, and still keeps user 2's card two steps away.
    totals = 5 + 2**-0.5, 8
    assert [row[:5] for row in stored(tmp_path / "out" / "after")] == close_to(
        [
            ("camera", 1, "strap", next_score(2, 3, 2, *totals), 2),
            ("camera", 2, "card", next_score(1 + 2**-0.5, 3, 3, *totals), 2),
            ("card", 1, "strap", next_score(1, 3, 2, *totals), 1),
            ("strap", 1, "card", next_score(1, 2, 3, *totals), 1),
        ]
    )
    assert (record["plan"], record["pair_occurrences"]) == ("sequences", 8)
    run = cofollow.load(tmp_path / "out")
    assert (run.pair("camera", "card")["count"], run.pair("card", "camera")) == (2, None)
    absent = answer(["show", str(tmp_path / "out"), "card", "camera"], False)
    assert "no user had the second within 10 steps after the first" in absent


@pytest.mark.slow
def test_suggest_takes_a_sequence_as_recommend_does(command, cameras, tmp_path):
    command("after", cameras, tmp_path / "model", *ORDER)
    history = ["strap", "unknown", "camera", "strap"]
    lines = [f"9,{item},{step}" for step, item in enumerate(history)]
    (tmp_path / "new.csv").write_text("\n".join(["user,item,step", *lines]))
    words = ("--sequence", *ORDER, "--from", tmp_path / "model")
    command("recommend", tmp_path / "new.csv", tmp_path / "out", *words)
    totals = 7 + 2**-0.5, 9
    card = (1 + 1 / 4) * next_score(1, 2, 3, *totals) + next_score(1 + 2**-0.5, 3, 3, *totals) / 2
    rare = next_score(1, 3, 1, *totals) / 2
    expected = close_to([("card", card, "strap"), ("rare", rare, "camera")])
    assert [one[:3] for one in cofollow.load(tmp_path / "model").suggest(history)] == expected
    assert [row[2:5] for row in stored(tmp_path / "out" / "recommendations")] == expected


@pytest.mark.slow
@pytest.mark.parametrize("times", [100_000, 20_000, 2])
def test_a_user_with_100_000_events_with_repeats_and_equal_times(here, times):
    chance = random.Random(times)
    events = [
        Event(user, chance.randrange(12), 0, None, None, 1, chance.randrange(times))
        for user in [0] * 100_000 + list(range(1, 40)) * 5
    ]
    log = pa.table(
        [*zip(*((e.user, e.account, e.position) for e in events), strict=True)], list("uin")
    )
    options = {"order_column": "n", "steps": 2}
    found = cofollow.after(
        log, user_column="u", account_column="i", top=20, accept="stand-in", **options
    )
    oracle = Model(events, Asked(options | {"sequence": True, "top": 20}))
    assert rows(found) == close_to(oracle.similar())


def test_50_000_accounts_at_one_time_make_no_work(command, here, tmp_path):
    log = {"user": [1] * 50_001, "item": range(50_001), "step": [1] * 50_000 + [2]}
    pq.write_table(pa.table({name: list(own) for name, own in log.items()}), tmp_path / "f.parquet")
    record = command("after", tmp_path / "f.parquet", tmp_path / "out", *ORDER)
    assert (record["pair_occurrences"], record["rows"]) == (50_000, 50_000)


def test_an_order_that_cannot_be_read_is_a_bad_row(command, cameras, tmp_path):
    cameras.write_text(CAMERAS + "4,card,first\n4,strap,\n4,camera, 1.5\n")
    with pytest.raises(cofollow.CofollowError, match="2 with an order that is missing or no num"):
        command("after", cameras, tmp_path / "out", *ORDER)
    cameras.write_text((CAMERAS + "4,card,10\n4,strap,1.200\n").replace(",", ";"))
    with pytest.raises(cofollow.CofollowError, match="1 with a number such as 1.200, whose"):
        command("after", cameras, tmp_path / "out", *ORDER)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("after", "after needs an order"),
        ("recommend --sequence", "--sequence needs an order"),
        ("evaluate --holdout last", "--holdout last needs an order"),
        ("evaluate --holdout first", "from 0.001 to 0.999, or last, not"),
        ("evaluate --histories h.csv", "--histories needs --test"),
        ("after --order-column step --within 1h", "--within needs --time-column"),
        ("similar --session-gap 30min", "--session-gap needs --time-column"),
        ("recommend --order-column step --steps 3", "--steps needs --sequence"),
        ("recommend --order-column step --sequence --score lift", "ranks by --score next or count"),
    ],
)
def test_what_needs_an_order_fails_before_spark_starts(launch, cameras, tmp_path, words, message):
    name, *flags = words.split()
    status, _, error = launch(name, cameras, tmp_path / "out", *flags)
    assert (status, message in error) == (2, True)


def test_new_sessions_need_their_histories(command, cameras, tmp_path):
    (tmp_path / "test.csv").write_text("user,item\n8,card\n9,camera\n")
    (tmp_path / "before.csv").write_text("user,item,step\n8,camera,1\n9,strap,1\n9,camera,2\n")
    words = ("evaluate", cameras, "--sequence", *ORDER, "--test", tmp_path / "test.csv")
    text = summary(command(*words))
    assert "cannot judge the model" in text
    assert ("--histories" in text, "cofollow recommend" in text) == (True, False)
    # If user 9's history were counted, a camera would come after a strap.
    model = command(*words, "--histories", tmp_path / "before.csv", "--repeats")["metrics"][0]
    assert (model["hit_rate"], model["known_users"]) == (1.0, 2)
    assert command(*words, "--histories", tmp_path / "before.csv")["metrics"][0]["mrr"] == 1 / 4


def test_a_recommend_run_is_judged_as_the_model_that_made_it(command, cameras, tmp_path):
    (tmp_path / "test.csv").write_text("user,item\n2,strap\n1,rare\n3,none\n")
    command("recommend", cameras, tmp_path / "lists")
    words = ("evaluate", cameras, "--test", tmp_path / "test.csv", "--lists")
    record = command(*words, tmp_path / "lists")
    model, *_, given = record["metrics"]
    assert given == model | {
        "model": "given lists",
        "min_followers": None,
        "neighbors": None,
        "baseline": True,
    }
    assert (model["recall"], record["given_lists"]["high"]) == (2 / 3, 0)
    (tmp_path / "tied.csv").write_text("user,rank,account\n2,1,strap\n2,1,card\n")
    with pytest.raises(cofollow.CofollowError, match="two items at one rank"):
        command(*words, tmp_path / "tied.csv")
