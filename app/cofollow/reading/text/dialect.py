"""How the rows of one text file are written."""

from dataclasses import dataclass, field

import numpy as np

from cofollow.common.arrays import Array
from cofollow.common.units import plural
from cofollow.kernels import fields
from cofollow.reading.rows.columns import ColumnRoles

SEPARATOR_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", " ": "space"}
STAND_IN = "\x01"  # takes the place of a delimiter of several characters


@dataclass(frozen=True)
class Dialect:
    """A text file's layout, separator and header, as they were given or found."""

    layout: str
    delimiter: str
    long_delimiter: str = ""
    skipped_lines: int = 0  # comments, titles and the header
    titles: int = 0
    header: tuple[str, ...] = ()
    selection: ColumnRoles = field(default_factory=ColumnRoles)  # no roles for lists and baskets
    width: int = 2  # of an edge row
    unnamed: int = 0  # columns past those, which end the header without a name
    ignored: tuple[int, ...] = ()  # the columns of baskets that hold no account
    two_fields_assumed: bool = False
    list_separator: str = ""  # between a list's accounts, where that is not the delimiter
    quote: int = fields.QUOTE  # what a quote is to the splitter
    forbidden_separators: str = ""  # the sample lacked them, and they would change the reading
    # Of the sample, to compare it with the other files.
    accounts: frozenset[str] = frozenset()
    has_one_row_each: bool = False

    def own_roles(self) -> dict[str, int]:
        """Without the partition columns, which come after the file's own."""
        return {role: at for role, at in self.selection.roles.items() if at < self.width}

    def is_shifted_beside(self, other: "Dialect") -> bool:
        """Whether this could be a later piece of the other, cut off from its header."""
        shapes = [(one.layout, one.delimiter, one.width) for one in (self, other)]
        ids = [[one.selection.roles.get(r) for r in ("user", "account")] for one in (self, other)]
        return (
            bool(other.header) and not self.header and shapes[0] == shapes[1] and ids[0] != ids[1]
        )

    def is_catalogue_beside(self, other: "Dialect") -> bool:
        """Whether this looks like a list of things, which lies in a folder of follows."""
        is_apart = bool(other.accounts) and not self.accounts & other.accounts
        return bool(other.header) and not self.header and self.has_one_row_each and is_apart

    def byte_kinds(self) -> Array:
        kinds = np.full(256, fields.PLAIN, np.uint8)
        kinds[list(b" \t")] = fields.BLANK
        kinds[list(b"\r\n")] = fields.NEWLINE
        kinds[ord('"')] = self.quote
        if " " in (self.delimiter, self.list_separator):
            kinds[list(b" \t")] = fields.GAP
        separators = self.delimiter + self.list_separator + self.forbidden_separators
        kinds[list(separators.replace(" ", "").encode())] = fields.SEPARATOR
        return kinds

    def describe(self) -> str:
        signs = [self.long_delimiter or self.delimiter, *self.list_separator]
        names = [SEPARATOR_NAMES.get(sign, sign) for sign in signs]
        parts = [self.layout, f"{' then '.join(names)} separated"]
        parts += ["a header" if self.header else "no header", self.selection.describe()]
        if self.titles:
            parts.append(f"{plural(self.titles, 'title line')} skipped")
        return ", ".join(filter(None, parts))
