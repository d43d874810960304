"""The input's accounts, which show where a table beside it has its IDs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_mask
from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.reading.rows import headings
from cofollow.reading.rows.roles import matching
from cofollow.reading.rows.spellings import EXPONENT, loosely, matches
from cofollow.reading.side_tables.cells import TextCells
from cofollow.reading.text.first_lines import counts_rows

MOST_MATCHED = 2_000_000  # of the most followed accounts, which the driver holds for this
_COUNTED_ROWS = 1000  # that show whether a column numbers the rows


@dataclass(frozen=True)
class InputAccounts:
    heading: str  # of their column, or "" if it has none
    ids: pa.Array  # as text

    def has(self, account: str) -> bool:
        import pyarrow.compute as pc

        return bool(pc.any(pc.equal(self.ids, account)).as_py())

    def found_in(self, column: pa.Array) -> Array:
        """A mask of the accounts that a column has."""
        return _found(self.ids, column)

    def id_columns(self, cells: TextCells, free: list[int]) -> list[int]:
        """The one column that has the accounts, or several that could, or none."""
        names = cells.names()
        alike = [at for at in matching(names, self.heading) if at in free] if self.heading else []
        if len(alike) == 1 and self.found_in(cells.columns[alike[0]]).any():
            return alike
        free = [at for at in free if not headings.is_measure(names[at])] or free
        found = {at: int(self.found_in(cells.columns[at]).sum()) for at in free}
        if 2 * max(found.values(), default=0) < len(self.ids):  # they may be spelt in another way
            loose = {at: int(_found(self._loose, loosely(cells.columns[at])).sum()) for at in free}
            found = max(found, loose, key=lambda one: max(one.values(), default=0))
        ranked = sorted(filter(found.get, free), key=lambda at: -found[at])
        if not ranked:
            return alike or headings.headed(names, "id", free)
        best, column = ranked[0], cells.columns[ranked[0]]
        if len(cells.columns) == 2 and best == 0 and not cells.header:
            return [best]  # an ID and then its label, which may be a number too
        # Row numbers and small amounts match numbered accounts by chance.
        is_suspect = counts_rows(column[:_COUNTED_ROWS].to_pylist())
        is_suspect = is_suspect or len(column.unique()) < len(column)
        rivals = [at for at in ranked if is_suspect or 2 * found[at] >= found[best]]
        return sorted(rivals)

    def refuse_near_misses(self, listed: pa.Array, flag: str) -> None:
        """An ID that a spreadsheet has changed would silently lose its account."""
        lacking = np.flatnonzero(~self.found_in(listed))
        if not len(lacking):
            return
        import pyarrow.compute as pc

        idle = listed.filter(pc.invert(pc.is_in(listed, self.ids)))
        meant = pc.index_in(loosely(idle), take(self._loose, lacking))
        for at in np.flatnonzero(to_mask(meant.is_valid()))[:1]:
            account = self.ids[lacking[meant[at].as_py()]].as_py()
            raise CofollowError(
                f"{flag} has the ID {quoted(idle[at].as_py())}, where the input has "
                f"{quoted(account)}. Spell its IDs as the input does, and save them as text. If "
                "these are two accounts, list both or neither."
            )
        for at in np.flatnonzero(matches(idle, EXPONENT))[:1]:
            raise CofollowError(
                f"{flag} has the ID {quoted(idle[at].as_py())}, which went through a float and has "
                "lost digits. Export the IDs as text."
            )

    @cached_property
    def _loose(self) -> pa.Array:
        return loosely(self.ids)


def _found(wanted: pa.Array, column: pa.Array) -> Array:
    import pyarrow.compute as pc

    is_found = np.zeros(len(wanted), np.bool_)
    is_found[pc.index_in(column, wanted).drop_null().to_numpy()] = True
    return is_found
