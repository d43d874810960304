"""Text as people save it. The reader runs here without Spark."""

import bz2
import gzip

import pytest

from cofollow import CofollowError
from cofollow.reading.text import streams
from support import lookup_rows, read_alone

FOLLOWS = {("1", "10"), ("1", "20"), ("2", "10")}
BASKETS = {("0", "whole milk"), ("0", "tea"), ("0", "jam"), ("1", "tea")}


@pytest.fixture
def read(tmp_path):
    def run(content, name="follows.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_alone(tmp_path / name, **options)[0]

    return run


@pytest.fixture
def names(tmp_path):
    def run(text, **options):
        (tmp_path / "names.txt").write_bytes(text.encode())
        return lookup_rows(tmp_path / "names.txt", **options)

    return run


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *((f"1{sign}10\n1{sign}20\n2{sign}10\n", {}) for sign in ",;\t| "),
        ("1,10\r\n1,20\r\n2,10", {}),
        ("1,10\r1,20\r2,10\r", {}),
        ("\ufeff1,10\n1,20\n\ufeff2,10\n", {}),
        (" 1 , 10 \n1,\xa020\xa0\n2,10,,\n", {}),
        ("1    10 \n1 \t20\n  2 10\n", {}),
        ('"1","10"\n"1", "20"\n2,"10"\n', {}),
        ("# a graph\n% of follows, 2 columns\n#\n1\t10\n1\t20\n2\t10\n", {}),
        ("\n\n1,10\n\n,\n1,20\n  \n2,10\n", {}),
        ("1,10\n\n1,20\n2,10\n1,10\n2,10\n", {}),
        ('{"user":1,"items":[10,20]}\r{"user":2,"items":[10]}\r', {}),
        ("user,account\n1,10\n1,20\n2,10\n", {}),
        ("When;Product ID;USER_ID\nx;10;1\ny;20;1\n;10;2\n", {}),
        ("user,account\n1,10\n1,20\nUser,Account\n2,10\n", {}),
        ("Follows, exported on Monday\n\nfollower,followee\n1,10\n1,20\n2,10\n", {}),
        ("Export of user and item data;\n;\nuser;item\n1;10\n1;20\n2;10\n", {}),
        ("sep=;\nuser;item\n1;10\n1;20\n2;10\n", {}),
        ('user,item,note\n1,10,"a, ""b""\n3,30,c"\n1,20,\n2,10,5" nail\n', {}),
        (",user,item\n0,1,10\n1,1,20\n2,2,10\n", {}),
        ("who,whom\n1,10\n1,20\n2,10\n", {"header": True}),
        ("x,Whom,Who\n0,10,1\n0,20,1\n0,10,2\n", {"user_column": "who", "account_column": "WHOM"}),
        ("10,1\n20,1\n10,2\n", {"user_column": 2}),
        ("1 10 .5 \n1 20 .8 \n2 10 1 \n", {"layout": "edges"}),
        ("1;10;0,5\n1;20;0,8\n2;10;1\n", {"layout": "edges"}),
        ("1::10::5\n1::20::3\n2::10::4\n", {"delimiter": "::", "layout": "edges"}),
        ("# note \r\n" * 60 + "# # " * 60 + "\r\n1,10\r\n1,20\r\n2,10\r\n", {}),
        ("User-ID,ISBN\n1,10\n1,20\n2,10\n", {}),
        ("userId,gameId,hours\n1,10,5\n1,20,5\n2,10,5\n", {}),
        ("Member_number,Date,itemDescription\n1,01-02-2020,10\n1,x,20\n2,y,10\n", {}),
        ("user,item\n1,\"[10, 20]\"\n2,['10']\n3,[]\n", {"list_separator": ","}),
        ("user,item\n1,10|20\n2,10\n3,\n", {"list_separator": "|"}),
        ("id,10,20\n1,1,2.5\n2,yes,0\n3,,no\n", {"layout": "matrix", "user_column": "id"}),
        ('{"user":1,"items":[10,20,null]}\n{"user":2,"items":[10,null,null]}\n', {}),
        ("1:10\n1:20\n2:10\n", {"delimiter": ":"}),
        ("1\t10,20\r\n2\t10\r\n3\t\r\n4\r\n", {}),
        ("user\tfriends\n1\t10, 20\n2\t10\n", {}),
        ('1\t"10,20"\n2\t10\n', {"layout": "lists"}),
        ('1,"10,20"\n2,10\n', {"layout": "lists"}),
        ('"1"\t"10","20"\n2\t"10"\n', {"layout": "lists"}),
        ("1;10,20\n2;10\n", {"layout": "lists"}),
        ("1\t10 20\n2\t10\n", {"layout": "lists"}),
        ("1 10 20 10\n2 10\n3\n", {"layout": "lists"}),
        (
            '{"user":1,"account":10}\n\n{"Account":20,"user":1}\n{"user":"2","account":10}',
            {},
        ),
        (
            '{"user":1,"items":[10,20]}\n{"user":2,"items":[10]}\n{"user":3,"items":[]}\n',
            {},
        ),
    ],
)
def test_each_form_gives_the_clean_files_follows(read, text, options):
    assert read(text, **options) == FOLLOWS


@pytest.mark.parametrize(
    "text",
    [
        "whole milk,tea,jam\ntea\n",
        "whole milk ;tea;jam\r\n\r\ntea;;\r\n",
        '"whole milk" tea jam \ntea ',
        '{"items": ["whole milk", "tea", "jam"]}\n{"items": ["tea"]}\n',
    ],
)
def test_baskets(read, text):
    assert read(text, layout="baskets") == BASKETS


def test_a_header_over_baskets_costs_no_basket(read):
    assert read("items\nwhole milk,tea,jam\ntea\n", layout="baskets", header=True) == BASKETS
    assert len(read("whole milk,tea\ncart,book\n", layout="baskets")) == 4


def test_odd_ids_are_ids(read):
    text = '#python,NA\nnull,"a,""b"""\n007,-0\n" x ",None\n"#",%d\n'
    expected = {("#python", "NA"), ("null", 'a,"b"'), ("007", "-0"), (" x ", "None"), ("#", "%d")}
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 2 3\n4 5 6\n", {}, "--layout edges, --layout lists or --layout baskets"),
        ("who,whom\n1,10\n1,20\n", {}, "--header to skip it"),
        ("user,thing\nann,x\nbob,y\n", {}, "--header to skip it"),
        ("Weekly sales\n\na,b\nc\nd,e,f\n", {"layout": "baskets"}, "header or a title"),
        ("order_id,user_id,item\n1,2,3\n", {}, "Pass --user-column"),
        ("user,item\n1,2\n", {"account_column": "song"}, "--account-column song is not among"),
        ('1\t"10,20"\n2\t10\n', {}, "--layout edges or --layout lists"),
        ("a,b;c\nd;e,f\n", {"layout": "baskets"}, "Pass --delimiter"),
        ("alpha\nbeta\n", {}, "one field"),
        (
            "1,10\n17,\n18,\n2,20\n3,30\n",
            {},
            '2 rows cannot be read: 2 with no account, the first being line 2 .user "17"',
        ),
        ("1,10\n,20\n", {}, "1 with no user"),
        ("1,10\n2,20\n3,30,40\n", {}, "other than two fields"),
        ("user,item\n1,10\n2,Smith, J\n", {}, "different number of fields"),
        ('1,10\n2,"20\n3,30\n', {}, "never closed"),
        ('1,10\n2,"20"x\n', {}, "text after a closing quote"),
        ("1 10\n# done\n", {}, "comment mark"),
        ("1,10\n2,007\n", {"id_type": "integer"}, "not a plain 64-bit integer"),
        (f"1,{'x' * 5000}\n", {}, "limit of 4,096 bytes"),
        ('[{"user": 1, "item": 2}]', {}, "not JSON Lines"),
        (
            '{"user": 1, "item": 2}\n{"user": 1.5, "item": 2}\n{"user": 1',
            {},
            "2 with no JSON object",
        ),
        ("user,item\n", {}, "empty"),
        ("1,café\n".encode("cp1252"), {}, "--encoding"),
        ("1,10\n".encode("utf-16"), {}, "--encoding"),
    ],
)
def test_what_cannot_be_read_names_its_cause(read, text, options, message):
    with pytest.raises(CofollowError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("start", "late", "options"),
    [
        ("1\t10\n", "2\t10,20\n", {}),
        ("tea\n", "tea;jam\n", {"layout": "baskets"}),
        ("1\t10,20\n", "2\t10\t2024\n", {}),
    ],
)
def test_a_change_of_form_below_the_sample_stops_the_run(read, start, late, options):
    with pytest.raises(CofollowError, match="another separator"):
        read(start * 40_000 + late, **options)


def test_one_mangled_number_among_integers_is_pointed_out(tmp_path):
    (tmp_path / "f.csv").write_text("1,10\n" * 20 + "1,1.2E+15\n")
    assert read_alone(tmp_path / "f.csv")[1].exponents == {"account": "1.2E+15"}


def test_skipping_loses_only_the_bad_rows(tmp_path):
    (tmp_path / "f.csv").write_text('1,10\n9,"open\n1,20\n8,\n2,10\n')
    follows, found = read_alone(tmp_path / "f.csv", skip_bad_rows=True)
    assert (follows, found.bad.total()) == (FOLLOWS, 2)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_other_encodings(read, encoding):
    assert read("user,item\nzoë,café\n".encode(encoding), encoding=encoding) == {("zoë", "café")}


@pytest.mark.parametrize(("codec", "name"), [(gzip, "f.csv.gz"), (bz2, "f.csv.bz2")])
def test_an_archive_is_read_whole_or_not_at_all(read, codec, name):
    text = "".join(f"{user},{user * 7919 % 100_003}\n" for user in range(200_000)).encode()
    archive = codec.compress(text, 1)
    assert len(read(archive, name)) == 200_000
    for cut in (len(archive) * 9 // 10, len(archive) - 2):
        with pytest.raises(CofollowError, match="truncated"):
            read(archive[:cut], name)


def test_an_endless_line_is_refused_at_the_limit():
    blocks = iter(lambda: b"x" * streams.CHUNK_BYTES, None)
    with pytest.raises(CofollowError, match="line longer than the limit of 64 MB"):
        list(streams.whole_lines(blocks, "endless.txt"))


@pytest.mark.parametrize(
    "text",
    [
        'ID,Name,Kind\n1,"Big ""Hits"", Live",x\n2,Plain,y\n',
        '1\tBig "Hits", Live\t\n2\t"Plain"\n',
        '# names\nname;id\n"Big ""Hits"", Live";1\n\nPlain;2',
        'sep=,\nMy names,\nid,name\n1,"Big ""Hits"", Live"\n2,Plain\n',
        '1 Big "Hits", Live\r\n2 Plain\r\n',
        'product_id,maker_id,name\n1,69,"Big ""Hits"", Live"\n2,69,Plain\n',
    ],
)
def test_names_as_people_have_them(names, text):
    assert names(text) == [("1", 'Big "Hits", Live'), ("2", "Plain")]


def test_without_a_header_the_name_is_not_guessed_among_several_columns(names):
    text = '1::Big "Hits", Live::Drama\n2::Plain::Red Kite: The Return\n'
    with pytest.raises(CofollowError, match="Pass --name-column"):
        names(text, accounts="12")
    assert names(text, accounts="12", column=2) == [("1", 'Big "Hits", Live'), ("2", "Plain")]


def test_a_stray_quote_in_a_tsv_of_names_swallows_nothing(names):
    assert names('1\t"Open\n2\t12" Mix\n') == [("1", '"Open'), ("2", '12" Mix')]


def test_names_without_ids_are_refused(names):
    with pytest.raises(CofollowError, match="needs an ID and then a name"):
        names("first\nsecond\n")
