"""From the users of some sets of accounts to those who also follow one more."""

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.cells import Cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import kernel
from cofollow.kernels.row_counting import users_of
from cofollow.kernels.user_lists import AHEAD, UserLists, accounts_of, ask_for, weight_of


def users_of_cells(followers: Csr, lists: UserLists, cells: Cells) -> Csr:
    """A row of followers for each cell. The cells are as `count_cells` gave them, or fewer."""
    found = Csr.of(cells.counts, np.zeros(int(cells.counts.sum()) + AHEAD, np.uint32))
    ends = np.full(int(cells.column.max()) + 1, -1, np.int64)
    rows, columns = typed(cells.row, np.int64), typed(cells.column, np.int64)
    _deal_users(followers, lists, rows, columns, ends, found)
    return found


def owners_of_cells(baskets: Csr, lists: UserLists) -> tuple[Array, Array]:
    """For each row of `users_of_cells`: its distinct owners, and the sum of their baskets squared.

    A basket's weight is the hash of its owner.
    """
    table = np.empty((2 << int(baskets.lengths().max()).bit_length(), 2), np.int64)
    owners, squares = np.zeros((2, baskets.row_count()), np.int64)
    _count_owners(baskets, lists, table, owners, squares)
    return owners, squares


@kernel
def _count_owners(
    baskets: Csr, lists: UserLists, table: Array, owners: Array, squares: Array
) -> None:
    for cell in range(len(owners)):
        own, size = baskets.items[baskets.starts[cell] : baskets.starts[cell + 1]], 2
        while size < 2 * len(own):
            size *= 2
        table[:size, 1] = 0
        for basket in own:
            owner = weight_of(lists, basket)
            slot = owner & size - 1
            while table[slot, 1] and table[slot, 0] != owner:
                slot = slot + 1 & size - 1
            owners[cell] += table[slot, 1] == 0
            squares[cell] += 2 * table[slot, 1] + 1
            table[slot, 0], table[slot, 1] = owner, table[slot, 1] + 1


@kernel
def _deal_users(
    followers: Csr, lists: UserLists, rows: Array, columns: Array, ends: Array, found: Csr
) -> None:
    first = 0
    while first < len(rows):
        stop = width = 0
        for cell in range(first, len(rows)):
            if rows[cell] != rows[first]:
                break
            ends[columns[cell]] = found.starts[cell]
            stop, width = cell + 1, max(width, columns[cell] + 1)
        users = users_of(followers.starts, followers.items, rows[first])
        for turn in range(len(users.own)):
            ask_for(lists, users.later[turn])
            for column in accounts_of(lists, users.own[turn]):
                if column >= width:
                    break
                if ends[column] >= 0:
                    found.items[np.uint64(ends[column])] = users.own[turn]
                    ends[column] += 1
        for cell in range(first, stop):
            ends[columns[cell]] = -1
        first = stop
