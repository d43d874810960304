"""Lists that go out every night: the guard, deletion, JSON Lines and serving."""

import json
import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.launcher.arguments import parse_job
from cofollow.report.summary import summary
from oracle import F_EDGES
from support import contents, random_edges, stored, write_edges

pytestmark = pytest.mark.usefixtures("here")
DELETED = "customer-7f3a"


def write_day(folder, day, customers):
    chance = random.Random(day)
    lines = [
        f"{customer},tea-{at % 4}-{chance.randrange(5)},2024-05-{day:02}"
        for at, customer in enumerate(customers)
        for _ in range(2)
    ]
    (folder / f"{day}.csv").write_text("\n".join(["user,item,time", *lines]))


def test_a_week_of_nights_with_a_late_day_a_collapsed_day_and_a_deletion(command, tmp_path):
    log, output, gone = tmp_path / "log", tmp_path / "out", tmp_path / "gone.txt"
    log.mkdir()
    customers = [DELETED, *(f"c{number}" for number in range(60))]

    def night(day, *more):
        words = ["--time-column", "time", "--until", f"2024-05-{day + 1:02}", "--recent", "3d"]
        words += ["--repeats", "--top", 4, "--format", "csv", "--overwrite", "--max-change", 0.6]
        return command("recommend", log, output, *words, *more)

    for day in (1, 2, 3):
        write_day(log, day, customers)
        record = night(day)
        assert (record["warnings"], "change" in record) == ([], day > 1)
    assert "from 2024-05-04T00:00:00, has no rows" in night(4)["warnings"][0]
    write_day(log, 4, customers)
    write_day(log, 5, customers)
    assert night(5)["change"]["users_before"] == 61

    good, before = contents(log), contents(output)
    assert any(DELETED.encode() in content for content in before.values())
    for day in range(1, 7):
        write_day(log, day, customers[:2])
    with pytest.raises(CofollowError, match="from 2 users, against 61") as failure:
        night(6)
    assert (failure.value.kind, contents(output)) == ("too_different", before)

    for name, content in good.items():
        (log / name).write_bytes(content)
    write_day(log, 7, customers)
    (log / "8.csv").write_text(f"user,item,time\nc1,tea-1-1,2024-05-07\n{DELETED},tea-0-0,x,y\n")
    gone.write_text(DELETED)
    asked = tmp_path / "asked.txt"
    asked.write_text("\n".join(customers))
    record = night(7, "--exclude-users", gone, "--skip-bad-rows", "--only-users", asked, "--fill")
    assert (record["removed"]["excluded_rows"], record["rows"]) == (14, 240)
    assert not any(DELETED.encode() in content for content in contents(output).values())


@pytest.mark.parametrize(
    ("name", "columns", "formats"),
    [
        ("similar", (0, 2), ("jsonl", "parquet")),
        ("recommend", (0, 2), ("csv", "jsonl")),
        ("pairs", (0, 1), ("parquet", "csv")),
    ],
)
def test_kept_is_the_share_of_earlier_rows_in_any_format(command, tmp_path, name, columns, formats):
    found, followers, output = [], [], tmp_path / "out"
    for seed, kind in enumerate(formats):
        source = write_edges(tmp_path / "f.csv", random_edges(seed, follows=50, spell="@{}".format))
        record = command(name, source, tmp_path / f"plain-{seed}")
        rows = stored(tmp_path / f"plain-{seed}" / record["tables"][0])
        found.append({tuple(row[at] for at in columns) for row in rows})
        followers.insert(0, dict(stored(tmp_path / f"plain-{seed}" / "accounts")))
        record = command(name, source, output, "--format", kind, "--overwrite")
    change, (before, now) = record["change"], found
    assert (change["rows_before"], change["kept"]) == (len(before), len(before & now) / len(before))
    assert f"{change['kept']:.1%} of the earlier result's" in summary(record)
    old, new = (Counter(x for row in own for x in row[name != "pairs" :]) for own in found)
    moves = zip((change["came"], change["went"]), (new - old, old - new), followers, strict=True)
    for movers, gains, own in moves:
        first, gain = movers[0], abs(movers[0]["now"] - movers[0]["before"])
        assert first["followers"] == own[first["account"]]
        assert (min(gain, first["followers"]), gain) == max(
            (min(rows, own[account]), rows) for account, rows in gains.items()
        )
        assert all(
            (one["before"], one["now"]) == (old[one["account"]], new[one["account"]])
            for one in movers
        )
    assert "What went" in (output / "report.html").read_text()


def test_a_large_result_is_compared_on_a_sample(command, monkeypatch, tmp_path):
    monkeypatch.setattr("cofollow.output.change.MOST_COMPARED_ROWS", 40)
    source = write_edges(tmp_path / "f.csv", random_edges(1))
    command("similar", source, tmp_path / "out")
    again = ("similar", source, tmp_path / "out", "--overwrite")
    assert command(*again, "--max-change", 0)["change"]["kept"] == 1
    assert command(*again, "--top", 5)["change"]["kept"] == pytest.approx(0.5, abs=0.2)


def test_a_result_that_has_grown_much_is_read_only_for_the_guard(command, monkeypatch, tmp_path):
    words = ("similar", write_edges(tmp_path / "f.csv", random_edges(1)), tmp_path / "out")
    trial = (*words, "--overwrite", "--top", 1, "--max-change", 1)
    command(*trial)
    size = sum(file.stat().st_size for file in tmp_path.glob("out/similar/part-*"))
    monkeypatch.setattr("cofollow.output.change.UNASKED_BYTES", size)
    monkeypatch.setattr("cofollow.output.change.MOST_COMPARED_ROWS", 20)
    assert "change" not in command(*words, "--overwrite")
    command(*trial)
    assert command(*words, "--overwrite", "--max-change", 0)["change"]["kept"] == 1


def test_a_result_that_cannot_be_compared_fails_only_the_guard(command, tmp_path):
    source, output = write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out"
    command("pairs", source, output, "--max-change", 0)
    with pytest.raises(CofollowError, match="it is of pairs, and this run is similar"):
        command("similar", source, output, "--overwrite", "--max-change", 0.9)
    assert "change" not in command("similar", source, output, "--overwrite", "--max-change", 1)
    next((output / "similar").glob("part-*")).write_bytes(b"cut short")
    with pytest.raises(CofollowError, match="similar/.* is missing or damaged"):
        command("similar", source, output, "--overwrite", "--max-change", 0.9)
    assert "change" not in command("similar", source, output, "--overwrite")


def test_a_deleted_user_is_not_shown_as_an_account_that_went(command, tmp_path):
    source = write_edges(
        tmp_path / "f.csv", [(DELETED, "a"), ("a", "b"), ("b", "c"), ("c", DELETED)]
    )
    (tmp_path / "gone.txt").write_text(DELETED)
    words = ("similar", source, tmp_path / "out", "--undirected", "--format", "csv", "--overwrite")
    words += ("--min-count", 1)
    command(*words)
    assert command(*words, "--exclude-users", tmp_path / "gone.txt")["change"]["kept"] == 0.5
    assert not any(DELETED.encode() in one for one in contents(tmp_path / "out").values())


def test_one_customers_five_orders_are_no_pattern(command, tmp_path):
    orders = [(1, bill, "ab") for bill in range(5)] + [(2, 5, "cd"), (3, 6, "cd"), ("", 7, "ab")]
    orders += [(2, 8, "a"), (2, 9, "b")]  # who has both, but never in one basket
    lines = [f"{user},{item},{bill}" for user, bill, items in orders for item in items]
    (tmp_path / "f.csv").write_text("\n".join(["user,item,bill", *lines]))
    command(
        "pairs", tmp_path / "f.csv", tmp_path / "out", "--basket-column", "bill", "--min-users", 2
    )
    assert stored(tmp_path / "out" / "pairs") == [("c", "d", 2, 2, 2)]


def test_what_a_user_dislikes_is_never_suggested(command, tmp_path):
    rows = "1,tea,like 1,jam,like 2,tea,like 2,jam,like 2,bun,like 3,tea,like 3,jam,dislike"
    (tmp_path / "f.csv").write_text("\n".join(["user,item,did", *rows.split()]))
    words = ("--action-column", "did", "--target-action", "like", "--exclude-action", "dislike")
    command("recommend", tmp_path / "f.csv", tmp_path / "out", *words, "--fill")
    found = [(row[0], row[2]) for row in stored(tmp_path / "out" / "recommendations")]
    assert found == [(1, "bun"), (3, "bun")]


def test_json_lines_hold_the_lists_in_order_with_ids_as_strings(command, tmp_path):
    edges = [(2**62 + user, 2**61 + account) for user, account in random_edges(1, follows=40)]
    (tmp_path / "names.tsv").write_text(f'{2**61}\tA "\\quote\x01" é\n')
    words = ("--fill", "--top", 3, "--names", tmp_path / "names.tsv", "--separate-ids")
    for kind in ("jsonl", "parquet"):
        command(
            "recommend",
            write_edges(tmp_path / "f.csv", edges),
            tmp_path / kind,
            *words,
            "--format",
            kind,
        )
    [file] = (tmp_path / "jsonl" / "recommendations").glob("part-*.jsonl")
    lines = list(map(json.loads, file.read_text().splitlines()))
    assert len(lines) == len({user for user, _ in edges})
    expected = pq.read_table(tmp_path / "parquet" / "recommendations").to_pylist()
    for row in expected:
        row |= {name: row[name] and str(row[name]) for name in ("user", "account", "because")}
    assert [{"user": line["user"], **one} for line in lines for one in line["entries"]] == expected


@pytest.mark.slow
def test_suggest_applies_the_rules_of_recommend(command, tmp_path):
    edges = random_edges(3, follows=60)
    source, model = write_edges(tmp_path / "f.csv", edges), tmp_path / "model"
    (tmp_path / "names.csv").write_text("\n".join(f"{x},The {x}" for x in range(0, 18, 2)))
    (tmp_path / "stock.txt").write_text("\n".join(map(str, range(2, 18))))
    names = ("--names", tmp_path / "names.csv", "--separate-ids")
    command("similar", source, model, *names, "--fill")
    rules = ("--fill", "--max-per-because", 2, "--top", 6, "--candidates", tmp_path / "stock.txt")
    command("recommend", source, tmp_path / "out", "--from", model, *names, *rules)
    run, found = cofollow.load(model), []
    for user in sorted({user for user, _ in edges}):
        cart = [account for one, account in edges if one == user]
        for rank, one in enumerate(
            run.suggest(cart, 6, exclude=[0, "1"], fill=True, max_per_because=2), 1
        ):
            found.append(
                (
                    user,
                    rank,
                    one.account,
                    pytest.approx(one.score),
                    *one[2:],
                )
            )
    assert [row[:7] for row in stored(tmp_path / "out" / "recommendations")] == found
    followers = Counter(account for _, account in set(edges))
    bestsellers = [(x, 0, None) for x in sorted(followers, key=lambda x: (-followers[x], x))[:3]]
    for cart in ([], ["new"]):
        assert [one[:3] for one in run.suggest(cart, 3, fill=True)] == bestsellers
    filler = next(row for row in stored(model / "similar") if row[-1] == "popular")
    assert run.pair(filler[0], filler[2]) is None


def test_a_top_level_key_holds_for_every_command_that_takes_it(tmp_path):
    (tmp_path / "job.toml").write_text("fill = true\nseed = 3")
    jobs = [
        parse_job([name, "in", "out", "--config", str(tmp_path / "job.toml")])
        for name in ("similar", "recommend")
    ]
    assert [job.command.listing.fill for job in jobs] == [True, True]


def test_a_damaged_record_gives_no_change_and_fails_the_guard(command, here, tmp_path):
    words = ["pairs", write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out", "--overwrite"]
    command(*words)
    (tmp_path / "out" / "run.json").write_text('{"tool": "cofollow", "format_version": 1}')
    with pytest.raises(CofollowError, match="cannot compare .* its run.json is damaged"):
        command(*words, "--max-change", 0.5)
    assert "change" not in command(*words)
