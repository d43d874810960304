"""Seeded fuzzing: the reader gives the oracle's answer or one of our own errors."""

import csv
import io
import random
import re
from contextlib import suppress

import pytest

from cofollow import CofollowError
from cofollow.reading.text import streams
from support import quick_if, read_alone

_PLAIN = ["7", "007", "-3", "12", "NA", "#tag", "é", "x.y", "9223372036854775808"]
_NEEDING_QUOTES = ["a b", "a,b", "a;b", 'say "hi"', "two\nlines", "a|b"]


def saved(chance, layout):
    """A table as the csv module writes it, and the follows in it."""
    words = _PLAIN + _NEEDING_QUOTES * chance.randrange(2)
    widths = {"edges": (2, 2), "lists": (1, 5), "baskets": (1, 5)}[layout]
    table = [chance.choices(words, k=chance.randint(*widths)) for _ in range(chance.randint(1, 30))]
    delimiter, out = chance.choice(",;\t| "), io.StringIO()
    awkward = any(cell in _NEEDING_QUOTES for row in table for cell in row)
    writer = csv.writer(
        out,
        delimiter=delimiter,
        lineterminator=chance.choice(["\n", "\r\n", "\n\n"]),
        quoting=csv.QUOTE_ALL if awkward or chance.random() < 0.2 else csv.QUOTE_MINIMAL,
    )
    writer.writerows([["User", "Item"]] * (layout == "edges" and chance.random() < 0.5) + table)
    if layout == "baskets":
        table = [[str(number), *row] for number, row in enumerate(table)]
    text = chance.choice(["", "\ufeff", "# note\n"]) + out.getvalue()
    return text, delimiter, {(row[0], account) for row in table for account in row[1:]}


@pytest.mark.parametrize("layout", quick_if(["edges", "lists", "baskets"], "edges".__eq__))
def test_saved_tables_are_read_exactly_however_they_are_cut(layout, tmp_path, monkeypatch):
    path, answered = tmp_path / "fuzz.txt", 0
    for seed in range(400):
        chance = random.Random(seed)
        text, delimiter, expected = saved(chance, layout)
        path.write_bytes(text.encode())
        monkeypatch.setattr(streams, "CHUNK_BYTES", chance.choice([3, 17, 1 << 20]))
        options = {"layout": layout, "delimiter": chance.choice([delimiter, None])}
        with suppress(CofollowError):
            assert read_alone(path, chance.randint(1, 9), **options)[0] == expected, (seed, text)
            answered += 1
    assert answered > 360


def test_damaged_files_never_crash_and_never_invent_an_id(tmp_path):
    path, answered = tmp_path / "fuzz.txt", 0
    for seed in range(1500):
        chance = random.Random(seed)
        layout = chance.choice(["edges", "lists", "baskets"])
        data = bytearray(saved(chance, layout)[0].encode()[: chance.choice([4, 20, 999])])
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.randrange(3)] = [chance.choice(b'",;\t \r\n#{[\xff\0a1')]
        path.write_bytes(data)
        options = {"layout": chance.choice([layout, None]), "skip_bad_rows": seed % 2 == 0}
        with suppress(CofollowError):
            follows = read_alone(path, chance.randint(1, 3), **options)[0]
            text = data.decode().replace('"', " ").replace("\ufeff", " ")
            found = {one for follow in follows for one in follow[options["layout"] == "baskets" :]}
            for one in found:  # between separators, and never part of a longer field
                spelt = " +".join(map(re.escape, re.split('["\ufeff]+', one))) or "never empty"
                assert re.search(rf"(?<![^\s,;|]){spelt}(?![^\s,;|])", text), (seed, one)
            answered += 1
    assert answered > 200
