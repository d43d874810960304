"""Reach, large baskets, a catalog and a config file, by hand."""

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.report.summary import summary
from support import ROOT, stored, write_rows

FOLLOWS = "user,account / u,a / u,b / v,a / w,b / w,c / x,a / y,d"


def test_overlap_gives_the_reach_and_what_each_adds(job, launch, tmp_path):
    found = job("overlap", FOLLOWS, "--like", "c", "--like", "a", "--like", "b")
    assert found == [(["a"], 2), (["a", "b"], 1), (["b", "c"], 1)]
    lines = [line.split() for line in summary(job.record).splitlines()]
    assert lines[0][:5] == ["Reach.", "4", "of", "5", "users"]
    assert ["1", "a", "3", "2", "3", "1", "0"] in lines
    assert launch("show", tmp_path / "out", "c")[1].splitlines()[2].split() == ["b", "+", "c", "1"]
    assert '"d" is not in this run: no --like named it.' in launch("show", tmp_path / "out", "d")[2]


@pytest.mark.parametrize(
    ("liked", "message"),
    [(["a", "A"], '"A" is no ID or name that'), ([], "from 1 to 20"), (range(21), "1 to 20")],
)
def test_overlap_refuses_an_unknown_account_and_too_few_or_many(job, liked, message):
    with pytest.raises(CofollowError, match=message):
        job("overlap", FOLLOWS, *(f"--like={one}" for one in liked))


def test_a_few_huge_baskets_are_told_of_and_can_be_left_out(job):
    text = " / ".join(["a,b"] * 30 + [",".join(["a", *(f"x{n}" for n in range(59))])])
    assert len(job("pairs", text, "--layout", "baskets")) == 1771
    assert job.record["notes"] == [
        "98% of the work comes from 1 basket of more than 20. "
        "--max-basket 20 leaves out such baskets."
    ]
    assert job("pairs", text, "--layout", "baskets", "--max-basket", 50) == [("a", "b", 30)]
    assert "--max-basket left out 1 basket.\nCounted 30 baskets and 2 items." in summary(job.record)
    with pytest.raises(CofollowError, match="For users, pass --max-follows"):
        job("pairs", FOLLOWS, "--max-basket", 50)


def test_a_catalog_gives_every_product_a_page_and_lists_no_other(job, launch, tmp_path):
    catalog = "id,name / a,Red Mug / b,Tea / new,Blue MUG / lone,Kite / nameless,"
    words = "--catalog", write_rows(tmp_path / "c.csv", catalog), "--score", "count", "--top", 2
    found = job("similar", FOLLOWS, *words, "--fill", columns=8)
    assert [(row[0], row[2], row[-1]) for row in found] == [
        ("a", "b", "related"),
        ("a", "new", "alike"),
        ("b", "a", "related"),
        ("b", "lone", "popular"),
        ("lone", "a", "popular"),
        ("lone", "b", "popular"),
        ("nameless", "a", "popular"),
        ("nameless", "b", "popular"),
        ("new", "a", "alike"),
        ("new", "b", "popular"),
    ]
    line = "5 accounts: 2 with their own list, 1 with a borrowed list, 2 with only fillers."
    assert line in summary(job.record)
    assert "Red Mug (a)" in launch("show", tmp_path / "out", "Blue MUG")[1]
    assert "its --catalog leaves it out" in launch("show", tmp_path / "out", "c")[2]
    served = cofollow.load(tmp_path / "out").suggest(["new"], fill=True)
    assert [one.account for one in served] == ["a", "b", "lone", "nameless"]


def test_a_catalog_of_other_ids_is_refused(job, tmp_path):
    with pytest.raises(CofollowError, match="matches no item"):
        job("similar", "user,item / u,1 / u,2", "--catalog", write_rows(tmp_path / "c", "8,Mug"))


def test_run_takes_a_config_file_and_its_keywords_win(spark, here, tmp_path):
    text = 'item_column = "product_id" / user_column = "order_id" / top = 5 / [similar] / top = 4'
    config, source = write_rows(tmp_path / "shop.toml", text), ROOT / "examples/orders.csv"
    for top, given in ((4, {}), (2, {"top": 2})):
        cofollow.run(spark, "similar", source, tmp_path / str(top), config=config, **given)
        assert max(row[1] for row in stored(tmp_path / str(top) / "similar")) == top
