"""--exclude-users. A person who should be gone and is not is a leak, so near misses are refused."""

import hashlib
import secrets
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.spellings import EXPONENT, loosely, matches


@dataclass(frozen=True)
class Exclusion:
    """The listed IDs, and the other ways in which each entry could have been meant."""

    listed: IdSet
    readings: IdSet  # in their loose spelling
    pairs: Array  # each is an index of `listed` and one of `readings`

    @classmethod
    def of(cls, entries: pa.Array, may_be_rows: Array) -> "Exclusion":
        """`may_be_rows` is a mask of the entries that could be several cells."""
        import pyarrow.compute as pc

        listed, indexes = IdSet.of(entries)
        rows = np.flatnonzero(may_be_rows)
        cells = pc.split_pattern_regex(take(entries, rows), r"""[\s,;|"']+""")
        owners = np.append(indexes, indexes[rows[to_numpy(pc.list_parent_indices(cells))]])
        spelt = loosely(pa.concat_arrays([entries, cells.flatten()]))
        readings, places = IdSet.of(spelt, keep_text=False)
        return cls(listed, readings, np.unique(np.stack([owners, places]), axis=1))

    def digest(self, salt: str | None = None) -> str:
        """By which a later run knows the same list. Salted and slow, as IDs can be guessed."""
        salt, listed = salt or secrets.token_hex(8), self.listed
        keys = listed.keys.tobytes() + listed.every_high_hash().tobytes()
        return f"{salt}:{hashlib.pbkdf2_hmac('sha256', keys, salt.encode(), 100_000).hex()}"

    def is_covered_by(self, digest: str | None) -> bool:
        """Whether a run with that digest had left out everyone who is listed here."""
        if not len(self.listed):
            return True
        return digest is not None and self.digest(digest.partition(":")[0]) == digest

    def among(self, column: pa.Array, stats: ReadStats) -> Array:
        """A mask of the IDs that are listed. It notes which entries matched, and which nearly."""
        distinct, indexes = IdSet.of(column)
        found = self.listed.find(distinct)
        stats.matched.update(found[found >= 0].tolist())
        stats.has_text_users |= bool(distinct.high_hashes.any())
        others = distinct.take(np.flatnonzero(found < 0))
        near = (
            self.readings.find(others)
            if others.text is None
            else self.readings.locate(loosely(others.text))
        )
        stats.nearly_matched.update(near[near >= 0].tolist())
        return np.asarray(found[indexes] >= 0)

    def refuse_misread(self, stats: ReadStats) -> None:
        """An entry that matches nobody may be someone who is gone already."""
        is_unmatched = np.ones(len(self.listed), np.bool_)
        is_unmatched[list(stats.matched)] = False
        entries, readings = self.pairs
        near = entries[np.isin(readings, list(stats.nearly_matched)) & is_unmatched[entries]]
        spelt = self.listed.ids().cast(ids.TEXT)
        floats = np.flatnonzero(matches(spelt, EXPONENT) & is_unmatched)
        is_all_text = len(spelt) and self.listed.every_high_hash().all()
        if len(near):
            at, cause = near[0], "would match one in another spelling, or as several columns"
        elif len(floats):
            at, cause = floats[0], "went through a float, and has lost digits"
        elif is_all_text and is_unmatched.all() and not stats.has_text_users:
            at, cause = 0, "is text, while every user is a number"
        else:
            return
        raise CofollowError(
            f"--exclude-users lists {quoted(spelt[at].as_py())}, which matches no user, but "
            f"{cause}. Write one ID a line, as the input spells it. If that person is gone, drop "
            "the line."
        )
