"""Cut the first lines of a file into rows and cells, before its dialect is known."""

import csv
import re
from collections.abc import Sequence
from itertools import takewhile

SIGNS = "\t,;|"
LONGEST_TITLE = 10  # in lines
_SAMPLE_ROWS = 2000
COMMENT = re.compile(r'"?[#%]([\s,;|]|$)|%%|##+\s|sep=.$')
_EMPTY = re.compile(r'[\s,;|"]*')
QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
INTEGER = re.compile(r"-?\d+")
Lines = list[tuple[int, str]]  # each row's text, with the number of lines above it


def numbered_rows(sample: str, delimiter: str | None) -> Lines:
    """The rows below the opening comments."""
    rows: Lines = []
    physical = re.split(r"\r\n?|\n", sample.replace("\ufeff", "").replace("\xa0", " "))
    resume = 0
    for number, line in enumerate(physical):
        if number < resume or _EMPTY.fullmatch(line.replace(delimiter or ",", ",")):
            continue
        if not rows and _is_comment(physical[number : number + 100], delimiter):
            continue
        if re.search(r'(?<![^\s,;|])"', QUOTED.sub("q", line)):  # a line break within quotes?
            for stop in range(number + 2, min(number + 100, len(physical) + 1)):
                if '"' in physical[stop - 1]:
                    joined = " ".join(physical[number:stop])
                    if '"' not in QUOTED.sub("q", joined):
                        line, resume = joined, stop
                        break
        rows.append((number, line))
        if len(rows) == _SAMPLE_ROWS:
            break
    return rows


def _is_comment(lines: list[str], delimiter: str | None) -> bool:
    """Of the first line. #python is an ID, unless a plain comment comes after it."""
    marked = [lines[0], *takewhile(lambda line: line.startswith("#"), lines[1:])]
    marked = marked if lines[0].startswith("#") else lines[:1]
    return any(COMMENT.match(line.lstrip().replace(delimiter or ",", ",")) for line in marked)


def cells_of(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line or len(line) > csv.field_size_limit():
        cells = re.split(" +", line) if delimiter == " " else line.split(delimiter)
    else:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def trimmed(row: list[str]) -> list[str]:
    last = max((place for place, cell in enumerate(row) if cell), default=-1)
    return row[: last + 1]


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether a column only numbers the rows, from 0 or from 1."""
    return any(list(cells) == [str(n) for n in range(one, one + len(cells))] for one in (0, 1))
