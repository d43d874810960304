"""How the rows of one text file are written."""

from dataclasses import dataclass

import numpy as np

from cofollow.kernels import fields
from cofollow.kernels.jit import Array
from cofollow.units import plural, quoted

SEPARATOR_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", " ": "space"}


@dataclass(frozen=True)
class Dialect:
    layout: str
    delimiter: str
    skipped_lines: int = 0  # comments, titles and the header
    titles: int = 0
    header: tuple[str, ...] = ()
    user: int = 0
    account: int = 1
    width: int = 2  # of an edge row
    two_fields_assumed: bool = False
    inner: str = ""  # between a list's accounts, where that is not the delimiter
    quoted_lists: bool = False
    suspects: str = ""  # separators that the sample lacked, and that would change the reading

    def byte_kinds(self) -> Array:
        kinds = np.full(256, fields.PLAIN, np.uint8)
        kinds[list(b" \t")] = fields.BLANK
        kinds[list(b"\r\n")] = fields.NEWLINE
        kinds[ord('"')] = fields.BLANK if self.quoted_lists else fields.QUOTE
        if " " in (self.delimiter, self.inner):
            kinds[list(b" \t")] = fields.GAP
        for separator in (self.delimiter + self.inner + self.suspects).replace(" ", ""):
            kinds[ord(separator)] = fields.SEPARATOR
        return kinds

    def describe(self) -> str:
        names = [SEPARATOR_NAMES.get(sign, sign) for sign in self.delimiter + self.inner]
        parts = [self.layout, f"{' then '.join(names)} separated"]
        parts.append("a header" if self.header else "no header")
        if self.layout == "edges":
            for role, place in (("user", self.user), ("account", self.account)):
                name = quoted(self.header[place]) if self.header else place + 1
                parts.append(f"{role} in column {name}")
        if self.titles:
            parts.append(f"{plural(self.titles, 'title line')} skipped")
        return ", ".join(parts)
