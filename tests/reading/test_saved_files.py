"""Follows, names and ID lists, saved again as spreadsheets and Windows save them."""

import csv
import io
import itertools
from contextlib import suppress

import pytest

from cofollow import CofollowError
from support import lookup_rows, read_alone

TABLES = {
    "follows": [
        ["user", "account"],
        ["zoë", "007"],
        ["zoë", "a, b"],
        ["ann", "007"],
        ["bob", "x y"],
    ],
    "names": [["id", "name"], ["007", 'Big "Hits", Live'], ["12", "Café; bar"], ["x y", "Plain"]],
    "ids": [["id"], ["007"], ["zoë"], ["x y"], ["12"]],
}
CHANGES = {
    "none": lambda rows: rows,
    "capitals": lambda rows: [[cell.upper() for cell in rows[0]], *rows[1:]],
    "title": lambda rows: [["Export of Monday"] + [""] * (len(rows[0]) - 1), [], *rows],
    "empty rows": lambda rows: [*rows[:2], [""] * len(rows[0]), *rows[2:], [], []],
    "empty column": lambda rows: [[*row, ""] for row in rows],
}


def read(kind, path, encoding):
    if kind == "follows":
        return sorted(read_alone(path, encoding=encoding)[0])
    return sorted(lookup_rows(path, "name" if kind == "names" else None, encoding=encoding))


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("change", CHANGES)
def test_they_read_as_the_clean_file_does(kind, change, tmp_path):
    path, expected = tmp_path / "saved.csv", sorted(map(tuple, TABLES[kind][1:]))
    for delimiter, ending, quoting, encoding in itertools.product(
        ",;\t",
        ("\r\n", "\r"),
        (csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        ("utf-8-sig", "cp1252", "utf-16"),
    ):
        out = io.StringIO()
        writer = csv.writer(out, delimiter=delimiter, lineterminator=ending, quoting=quoting)
        writer.writerows(CHANGES[change](TABLES[kind]))
        path.write_bytes(out.getvalue().encode(encoding))
        assert read(kind, path, encoding.removesuffix("-sig")) == expected, out.getvalue()
        with suppress(CofollowError):  # without its --encoding, it may only be refused
            assert read(kind, path, "utf-8") == expected
