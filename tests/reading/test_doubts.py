"""Missing values are handled, and a doubt stops the run with a cure that gives the right answer."""

import json
import re
import shlex

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.common.doubts import DOUBTS, USUAL_MISSING
from cofollow.kernels import fields
from support import ROOT, public, read_alone, rows, stored, write_rows

pytestmark = pytest.mark.usefixtures("here")

TEA_AND_JAM = [("jam", "tea", 1)]
SHOP = "customer_id,product_id / 1,tea / 1,jam"
ACTIONS = "user,item,action / a,tea,buy / a,saw,buy / b,tea,buy / b,saw,{} / c,tea,buy / c,jam,buy"
BY_ACTION = ("--action-column", "action", "--target-action", "buy")


def cure(refusal):
    """The flags that a message offers first."""
    return shlex.split(re.search(r"(?i)pass (--.*?)(, or |\. To go on)", str(refusal.value))[1])


@pytest.mark.parametrize("word", USUAL_MISSING)
def test_a_word_for_a_missing_value_is_an_empty_field(word, tmp_path):
    source = write_rows(tmp_path / "f.csv", f"{SHOP} / {word},tea / {word},saw / 2,{word}")
    with pytest.raises(CofollowError, match="2 with no user.*line 4.*1 with no account"):
        read_alone(source)
    assert read_alone(source, skip_bad_rows=True)[0] == {("1", "tea"), ("1", "jam")}
    assert len(read_alone(source, missing="")[0]) == 5


def test_a_missing_user_is_a_guest_with_a_basket(job):
    text = "order,customer,item / 1,7,tea / 2,NULL,tea / 2,NULL,jam / 3,NULL,tea / 3,NULL,jam"
    words = ("--basket-column", "order", "--user-column", "customer")
    assert job("recommend", text, *words) == [(7, 1, "jam")]
    assert job("pairs", text, *words, "--min-users", 2) == []


def test_a_missing_account_is_nothing_inside_a_list(job, tmp_path):
    carts = [["tea", "(not set)", "jam"], ["(not set)"], ["NULL", "tea"]]
    lines = [{"id": at, "items": [{"item_id": one} for one in own]} for at, own in enumerate(carts)]
    text, words = " / ".join(map(json.dumps, lines)), ("--account-column", "items.item_id")
    assert job("pairs", text, *words, "--user-column", "id") == TEA_AND_JAM
    with pytest.raises(CofollowError, match="array_contains.items.item_id"):
        job("pairs", text, *words, "--user-column", "id", "--where", "items.item_id <> 'x'")
    assert job("pairs", "user,items / 1,tea|NaN|jam", "--list-separator", "|") == TEA_AND_JAM
    assert job("pairs", "tea,jam,rye / 1,1,NaN", "--layout", "matrix") == TEA_AND_JAM


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_a_condition_sees_missing_values_as_null(spark, here, tmp_path, form):
    source = pa.table({"user": [1, 1, 0, 2], "item": [*"abcd"], "n": ["0", "1", "1", "\\N"]})
    if form != "frame":
        path = write_rows(tmp_path / "f", "user,item,n / 1,a,0 / 1,b,1 / 0,c,1 / 2,d,\\N")
        source = pq.write_table(source, path) or path if form == "parquet" else path
    for where in ("user IS NOT NULL AND n >= 0", "length(n) > 0 AND abs(user) >= 0"):
        assert cofollow.run(spark, "stats", source, where=where, missing="0")["follows"] == 2
    named = {"where": "user = '0' OR item = 'a'", "missing": "0", "skip_bad_rows": True}
    assert cofollow.run(spark, "stats", source, **named)["bad_rows"][0]["rows"] == 1


@pytest.mark.parametrize(
    "word", ["NA", "guest", "Unknown", "0", "-1", "0" * 8 + "-0000" * 4 + "0" * 8]
)
def test_a_stand_in_for_the_user(job, word):
    text = " / ".join([SHOP, *(f"{word},p{number}" for number in range(7))])
    with pytest.raises(CofollowError, match="heaviest customer") as refusal:
        job("pairs", text)
    assert job("pairs", text, *cure(refusal)) == TEA_AND_JAM
    assert len(job("pairs", text, "--accept", "stand-in")) == 22
    assert job.record["options"]["accept"] == ["stand-in"]


def test_a_stand_in_is_found_across_its_sessions(job):
    visits = [f"guest,p{day},2024-05-0{day}" for day in range(1, 8)]
    text = " / ".join(["user,item,day / 1,tea,2024-05-01 / 1,jam,2024-05-01", *visits])
    with pytest.raises(CofollowError, match='"guest", with 7 items'):
        job("pairs", text, "--time-column", "day", "--session-gap", "1h")


def test_a_stand_in_for_the_account(job):
    text = f"{SHOP} / 1,unknown / 2,unknown"
    with pytest.raises(CofollowError, match="commonest product") as refusal:
        job("pairs", text)
    assert job("pairs", text, *cure(refusal)) == TEA_AND_JAM


def test_a_light_stand_in_is_an_ordinary_id(job):
    text = f"{SHOP} / 1,0 / guest,0 / guest,none / 0,0 / 0,tea / 0,jam / 0,rye"
    assert (len(job("pairs", text)), job.record["warnings"]) == (7, [])


@pytest.mark.parametrize("id_type", [(), ("--id-type", "text")])
@pytest.mark.parametrize(
    "text",
    [
        "a,7 / a,8 / b,7.0 / b,8",
        "7,x / 7.0,y / 8,x / 8,y",
        "9.06E+17,x / 9.06E+17,y",
        "a,1e+05 / a,99999",
        "a,1.2345E7 / a,99",
    ],
)
def test_ids_that_went_through_a_float(job, text, id_type):
    with pytest.raises(CofollowError, match="Export the IDs as text"):
        job("pairs", f"user,item / {text}", *id_type)
    assert job("pairs", f"user,item / {text}", "--accept", "float-ids", *id_type)


def test_ids_that_only_resemble_floats(job):
    assert len(job("pairs", "user,item / 7.0,1.10 / 7.0,12e45 / 7.0,2.0 / 7.0,7")) == 6


@pytest.mark.parametrize(("heading", "zero"), [("quantity", "0"), ("Lineitem quantity", "0.0")])
def test_returns(job, heading, zero):
    text = f"customer_id,product_id,{heading} / a,tea,1 / a,jam,2 / a,saw,-1 / a,cot,{zero}"
    with pytest.raises(CofollowError, match="2 rows with a quantity of 0 or less") as refusal:
        job("pairs", text)
    assert job("pairs", text, *cure(refusal)) == TEA_AND_JAM


@pytest.mark.parametrize("minus_one", ["(1)", "1-", "−1", "-1E+00"])
def test_returns_in_another_spelling(tmp_path, minus_one):
    source = write_rows(tmp_path / "f.csv", f"user,item,qty / a,tea,1 / a,saw,{minus_one}")
    assert read_alone(source)[1].returns == 1


def test_returns_in_typed_rows_and_in_matrix_market(spark, job):
    log = pa.table({"user": [1, 1], "item": [2, 3], "Qty": [1.0, -0.5]})
    with pytest.raises(CofollowError, match="""where="Qty > 0".*accept='returns'"""):
        cofollow.pairs(log)
    text = "%%MatrixMarket matrix coordinate real general / 1 9 3 / 1 7 1 / 1 8 2 / 1 9 -1"
    with pytest.raises(CofollowError, match="1 row with a quantity") as refusal:
        job("pairs", text)
    assert job("pairs", text, *cure(refusal)) == [(7, 8, 1)]


@pytest.mark.parametrize("action", ["dislike", "Returned", "remove_from_cart", "orderCancelled"])
def test_a_negative_action(job, action):
    with pytest.raises(CofollowError, match="would count in favour") as refusal:
        job("recommend", ACTIONS.format(action), *BY_ACTION)
    found = job("recommend", ACTIONS.format(action), *BY_ACTION, *cure(refusal))
    assert [row for row in found if row[0] == "b"] == [("b", 1, "jam")]
    assert job("pairs", ACTIONS.format(action), *BY_ACTION)  # which counts only the target


def test_an_excluded_action_in_another_case(job):
    with pytest.raises(CofollowError, match='"Returning" is spelt "returning" here'):
        job("recommend", ACTIONS.format("returning"), *BY_ACTION, "--exclude-action", "Returning")


def test_a_return_needs_no_valid_weight_and_no_window_hides_it(job):
    bought = ["1,tea", "1,jam", "1,oats", "2,tea", "2,jam", "3,tea"]
    text = " / ".join(
        ["user,item,action,qty,day / 3,jam,return,-1,2020-01-01"]
        + [f"{row},buy,1,2024-05-01" for row in bought]
    )
    words = (*BY_ACTION, "--exclude-action", "return", "--score", "count", "--time-column", "day")
    for more in (("--weight-column", "qty"), ("--since", "2024-01-01")):
        assert job("recommend", text, *words, *more) == [(2, 1, "oats"), (3, 1, "oats")]
    with pytest.raises(CofollowError, match="input is empty") as late:
        job("recommend", text, *words, "--since", "2025-01-01")
    assert late.value.kind == "missing_input"


@pytest.mark.parametrize("text", ["a,tea / b,jam", "a,0 / a,1 / b,1"])
def test_one_each(job, text):
    text = f"customer_id,product_id / {text}"
    with pytest.raises(CofollowError, match="--accept one-each") as refusal:
        job("similar", text)
    assert refusal.value.kind == "bad_input"
    job("similar", text, "--accept", "one-each")
    job("similar", text, "--where", "customer_id <> 'c'")


@pytest.mark.parametrize("sign", ",\t")
def test_swallowed_rows(job, sign):
    text = 'user,item,note / a,tea,"big / a,jam,x / b,tea,x / b,jam,12" / c,tea,x / c,jam,x'
    with pytest.raises(CofollowError, match="opens in line 2 of .*--accept swallowed-rows"):
        job("pairs", text.replace(",", sign))
    assert job("pairs", text.replace(",", sign).replace('"', "")) == [("jam", "tea", 3)]
    with pytest.raises(CofollowError, match="swallowed-rows"):
        job("pairs", 'user,item / a,"tea / jam" / a,rye')


def test_an_address_may_span_lines(job):
    text = 'user,item,address / 1,tea,"12 Elm St / Flat 2, Leeds, UK" / 1,jam,"x / y"'
    assert (job("pairs", text), job.record["warnings"]) == (TEA_AND_JAM, [])


def test_what_read_follows_accepted_holds_for_later_calls(follows, here):
    read = follows([("guest", "a"), ("guest", "b"), ("x", "a")], accept="stand-in")
    assert rows(cofollow.pairs(read)) == rows(cofollow.pairs(read.where("user <> 'y'"))) != []


@pytest.mark.parametrize("title", ["Sales, week 12\n", "Sales\nWeek 12\n\n"])
def test_an_unknown_header_below_a_title_is_never_read_as_a_follow(title, tmp_path):
    file = tmp_path / "f.csv"
    file.write_text(f"{title}Who;What\n1;tea\n1;jam\n2;tea\n2;egg\n3;jam\n3;tea\n")
    with pytest.raises(CofollowError, match="may be a header"):
        read_alone(file, layout="edges", skip_bad_rows=True)
    follows, _ = read_alone(file, header=True)
    assert len(follows) == 6


def test_the_manual_has_every_doubt():
    page = (ROOT / "docs/reference/errors.md").read_text()
    assert [name for name in DOUBTS if f"| `{name}` |" not in page] == []


def test_a_bad_row_is_found_by_its_line_in_any_split(tmp_path):
    lines = ["# a comment", "user,item", *(f"{n},tea" for n in range(300)), "", "7,", "8,jam"]
    for end in ("\n", "\r\n", "\r"):
        (tmp_path / "f.csv").write_bytes(end.join(lines).encode())
        for parts in (1, 7):
            with pytest.raises(CofollowError, match=r'line 304 \(user "7", account ""\)'):
                read_alone(tmp_path / "f.csv", parts)


PUBLIC = {
    "amazon-sequences/beauty.csv.gz amazon-sequences/toys.csv.gz diginetica/train.csv.gz": "",
    "microsoft-sar/demoUsage.csv.gz snap-ego-twitter/follows.csv.gz ta-feng/baskets.csv.gz": "",
    "snap-wiki-vote/Wiki-Vote.txt.gz cs246-livejournal/soc-LiveJournal1Adj.txt.gz": "",
    "taobao-3-actions/buy.csv.gz taobao-3-actions/cart.csv.gz taobao-3-actions/view.csv.gz": "",
    "twitter-olympics/follows.csv twitter-us-politicians/follows.csv.gz": "",
    "congress-twitter/congress.edgelist konect-advogato/out.advogato.gz": "--layout edges",
    "cs246-browsing/browsing.txt.gz groceries/groceries.csv.gz": "--layout baskets",
    "gowalla-lightgcn/train.txt.gz gowalla-ngcf/train.txt.gz": "--layout lists",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"), [(name, words) for names, words in PUBLIC.items() for name in names.split()]
)
def test_real_data_raises_no_doubt(command, here, tmp_path, name, words):
    """Between them, these commands mind every doubt."""
    given = ["--score", "count", "--top", 1, *words.split()]
    assert command("similar", public(name), tmp_path / "similar", *given)["warnings"] == []
    if "baskets" not in words:
        given += ["--neighbors", 1, "--separate-ids"]
        assert command("recommend", public(name), tmp_path / "lists", *given)["rows"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("online-retail/online-retail.csv.gz", "--user-column InvoiceNo --item-column StockCode"),
        ("complete-journey/transactions.parquet", "--basket-column basket_id"),
    ],
)
def test_real_shops_raise_only_the_doubts_of_shops(command, here, tmp_path, name, words):
    given = ("similar", public(name), tmp_path / "out", *words.split())
    with pytest.raises(CofollowError, match="--accept returns"):
        command(*given)
    assert command(*given, "--accept", "returns", "--accept", "huge-baskets")["rows"]


@pytest.mark.slow
def test_a_real_shop_with_returns_and_with_guests_as_customer_0(command, here, tmp_path):
    def similar(source, name, *words):
        command("similar", source, tmp_path / name, "--user-column", "CustomerID", *words)
        return stored(tmp_path / name / "similar")

    source = public("online-retail/online-retail.csv.gz")
    with pytest.raises(CofollowError, match='pass --where "Quantity > 0"'):
        similar(source, "returns", "--skip-bad-rows")
    log = pyarrow.csv.read_csv(source).select(["CustomerID", "StockCode", "Quantity"])
    zeros = log.set_column(0, "CustomerID", log["CustomerID"].fill_null(0))
    pyarrow.csv.write_csv(zeros, tmp_path / "zeros.csv")
    sold = ("--where", "Quantity > 0 AND CustomerID IS NOT NULL")
    with pytest.raises(CofollowError, match='heaviest customer is "0"'):
        similar(tmp_path / "zeros.csv", "stopped", *sold)
    cured = similar(tmp_path / "zeros.csv", "cured", *sold, "--missing", 0)
    assert cured == similar(source, "original", *sold)


def test_a_quote_that_is_never_closed_is_refused_without_reading_on(job, monkeypatch):
    def counted(text, *others):
        sizes.append(len(text))
        return split(text, *others)

    sizes, split = [], fields.split_fields
    monkeypatch.setattr(fields, "split_fields", counted)
    monkeypatch.setattr("cofollow.reading.text.streams.CHUNK_BYTES", 1000)
    monkeypatch.setattr("cofollow.reading.text.chunks.LONGEST_LINE", 3000)
    with pytest.raises(CofollowError, match="never closed, the first being line 2"):
        job("pairs", 'user,item / 1,"tea' + " / 2,jam" * 50_000)
    assert sum(sizes) < 30_000
