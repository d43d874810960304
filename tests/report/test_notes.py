"""Some surprises are choices and not faults. The summary names each just where it acts."""

import pytest

import cofollow
from cofollow.report.answers import remarks
from support import write_rows

LOG = "user,item,did,status,n / a,cam,buy,paid,1 / a,bag,view,,0 / a,pen,buy,paid,1"
LOG += " / b,cam,buy,paid,1"
ACTIONS = "--action-column did --target-action buy"


@pytest.mark.parametrize(
    ("text", "words", "quiet", "note"),
    [
        (LOG.replace(",n /", ",rating /"), "pairs", "--where rating>0", "A low rating counts"),
        (LOG, "pairs --where status<>'void'", "--where n>0", "left out 1 row in which a field"),
        ("a,b,c,d / a,b,c,d / a", "rules --layout baskets", "--max-length 4", "longer rules"),
        (LOG, f"pairs {ACTIONS} --from-action view", "--from-action buy", "whichever came first"),
        (LOG, "pairs --categories FILE", "--category-rule across", "within one category"),
        ("1,5 / 1,7 / 7,5", "recommend", "--separate-ids", "are taken as one"),
    ],
)
def test_a_choice_is_named_where_it_acts(job, tmp_path, text, words, quiet, note):
    categories = str(write_rows(tmp_path / "categories.csv", "cam,photo / bag,photo"))
    name, *flags = words.replace("FILE", categories).split()
    job(name, text, *flags)
    assert [note in line for line in remarks(job.record)].count(True) == 1
    job(name, text, *flags, *quiet.split())
    assert note not in " ".join(remarks(job.record))


def test_a_frames_own_source_may_leave_out_nulls_too(spark, frame, here):
    log = frame([("a", "x"), ("a", "y")])
    notes = [cofollow.run(spark, "stats", log, where=one)["notes"] for one in ("user <> 'b'", None)]
    assert ("any row in which a field" in notes[0][0], notes[1]) == (True, [])
