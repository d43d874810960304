"""Plant markers in what is private, run every command, and search every byte that comes out."""

import json
import re

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.commands import COMMANDS
from cofollow.job import run_job
from cofollow.launcher.arguments import parse_job
from cofollow.report.privacy import for_storing
from cofollow.report.summary import summary
from support import contents, quick_if, random_edges, write_rows

USER, UNREAD, LITERAL, PASSWORD, FOLDER = "USERMARK UNREADMARK WHEREMARK PASSMARK DIRMARK".split()
HEADER = "customer_id,product_id,day,shop,address"
ROWS = [
    f'{USER}{user},p{item},2024-05-{1 + at % 28:02},north,"{UNREAD} St / {UNREAD}ton"'
    for at, (user, item) in enumerate(random_edges(2))
]
BAD_ROWS = [
    f"{USER}0,,2024-05-01,north,{UNREAD}",
    f"{USER}0,p1,soon,north,{UNREAD}",
    f"{USER}0,p1,2024-05-01,north,{UNREAD},{UNREAD}",
    f'{USER}0,p1,2024-05-01,"{UNREAD}"x,{UNREAD}',
    f"{USER}0,p1,2099-05-01,north,{UNREAD}",
]
OWN_WORDS = {
    "recommend": "--half-life 9d --only-users ASKED",
    "audience": "--like p0",
    "overlap": "--like p0",
    "evaluate": "--test-from 2024-05-20",
}


def markers(text):
    return set(
        re.findall(r"[A-Z]+MARK", text.decode("latin-1") if isinstance(text, bytes) else text)
    )


@pytest.fixture
def log(spark, tmp_path):
    spark.conf.set(f"fs.viewfs.mounttable.me:{PASSWORD}@remote.linkFallback", "file:///")
    path = write_rows(tmp_path / FOLDER / "log.csv", " / ".join([HEADER, *ROWS, *BAD_ROWS]))
    return f"viewfs://me:{PASSWORD}@remote{path}"


@pytest.mark.parametrize("name", quick_if(COMMANDS, lambda name: name in ("recommend", "evaluate")))
def test_each_marker_is_only_where_it_may_be(name, spark, here, log, tmp_path, monkeypatch):
    monkeypatch.setattr("cofollow.counting.threshold.warning_signs.NOTABLE_WORK", 0)
    asked = write_rows(tmp_path / FOLDER / "asked.txt", f"{USER}1 / {USER}2 / {USER}unknown")
    words = [name, log, tmp_path / "out", "--time-column", "day", "--skip-bad-rows"]
    words += ["--where", f"customer_id <> '{USER}3' AND shop <> '{LITERAL}' -- {USER}4"]
    words += [*OWN_WORDS.get(name, "").replace("ASKED", str(asked)).split(), "--format", "csv"]
    for again in ([], ["--overwrite"]):
        said = []
        record = run_job(spark, parse_job([*map(str, words), *again]), said.append)
        assert sum(one["rows"] for one in record["bad_rows"]) == 4
        terminal = markers(" ".join([*said, summary(record, verbose=True)]))
        assert terminal <= {USER, LITERAL, FOLDER}
        assert markers(json.dumps(for_storing(record), default=str)) == {FOLDER}
        found = {file: markers(own) for file, own in contents(tmp_path / "out").items()}
        assert (found.pop("run.json"), found.pop("report.html")) == ({FOLDER}, set())
        for file, own in found.items():
            assert own == (
                {USER} if file.startswith(("recommendations/p", "audience/p")) else set()
            )


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        *(([HEADER, ROWS[0], bad], {"time_column": "day"}) for bad in BAD_ROWS[:4]),
        ([HEADER, *ROWS, BAD_ROWS[4]], {"time_column": "day", "recent": "7d"}),
        ([HEADER, f'a,b,c,d,"{UNREAD}', f"a,b,c,d,{UNREAD}", f'a,b,c,d,{UNREAD}"'], {}),
        ([f"1,2,{UNREAD}", f"1,3,{UNREAD}"], {}),
        ([f"a,{UNREAD},1", "user,item,n", "a,b,1"], {}),
        ([f"x,y,{UNREAD}", "1,2,a", "1,3,b"], {}),
        (['{"user": 1, "item": 2}', f'{{"user": 1.5, "item": 2, "note": "{UNREAD}"}}'], {}),
        ([HEADER, ROWS[0]], {"names": f"nowhere://me:{PASSWORD}/x@host/names.csv"}),
        ([HEADER, ROWS[0]], {"names": f"viewfs://me:{PASSWORD}@remote/no/such/names.csv"}),
    ],
)
def test_an_error_has_no_unread_field_and_no_password(spark, here, tmp_path, rows, options):
    source = write_rows(tmp_path / "log.csv", " / ".join(rows))
    with pytest.raises(CofollowError) as failure:
        cofollow.run(spark, "stats", source, **options)
    assert markers(str(failure.value)) <= {USER}


def test_the_page_numbers_its_users_and_the_terminal_names_them(job, capsys, tmp_path):
    job("recommend", f"customer_id,product_id / {USER},tea / b,tea / b,jam")
    assert [row["user"] for row in job.record["first_rows"]] == ["customer 1"]
    assert "customer 1" in (tmp_path / "out" / "report.html").read_text()
    assert USER in capsys.readouterr().out


def test_a_dominant_user_is_named_only_to_whoever_runs_the_job(spark, here, tmp_path):
    rows = [f"{USER},{account}" for account in range(5000)] + ["ann,1", "ann,2"]
    job = spark, "stats", write_rows(tmp_path / "f.csv", " / ".join(rows))
    with pytest.warns(UserWarning, match="One user makes|That user is") as told:
        record = cofollow.run(*job)
    assert (markers(str(told[-1].message)), markers(str(record))) == ({USER}, set())
    assert cofollow.run(*job, max_follows=100)["warnings"] == []


@pytest.mark.parametrize("name", quick_if(COMMANDS, lambda name: name in ("similar", "overlap")))
def test_where_the_columns_are_swapped_the_accounts_are_kept_out(name, spark, here, log, tmp_path):
    options = {"user_column": "product_id", "item_column": "customer_id", "time_column": "day"}
    options |= {"skip_bad_rows": True, "until": "2024-06-01", "overwrite": True}
    if name in ("audience", "overlap"):
        options["like"] = [f"{USER}1", f"{USER}2"]
    if name == "similar":
        options |= {
            "only_accounts": [f"{USER}{n}" for n in range(30)],
            "names": {f"{USER}1": UNREAD},
        }
    for where in ("shop = 'north'", "product_id <> 'p0'"):
        record = cofollow.run(spark, name, log, tmp_path / "out", where=where, **options)
        found = contents(tmp_path / "out")
        assert markers(str(record).encode() + found["run.json"] + found["report.html"]) == {FOLDER}
