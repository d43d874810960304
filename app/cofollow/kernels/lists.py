"""Many lists of small integers in two arrays, and the loops that rearrange them."""

from typing import NamedTuple

import numpy as np

from cofollow.kernels.jit import Array, kernel, typed


class Lists(NamedTuple):
    """List i is `items[starts[i]:starts[i + 1]]`. Unsigned items spare numba a sign check."""

    starts: Array
    items: Array

    @classmethod
    def of(cls, lengths: Array, items: Array) -> "Lists":
        starts = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=starts[1:])
        return cls(starts, typed(items, np.uint32))

    def size(self) -> int:
        return len(self.starts) - 1

    def lengths(self) -> Array:
        return np.diff(self.starts)

    def owners(self) -> Array:
        """For each item, the list that holds it."""
        return np.repeat(np.arange(self.size()), self.lengths())

    def item_counts(self, size: int) -> Array:
        """How many lists hold each item below `size`."""
        counts = np.zeros(size, np.int64)
        _count_all(self.items, counts)
        return counts

    def take(self, chosen: Array) -> "Lists":
        """The chosen lists in their given order; -1 gives an empty list."""
        chosen = typed(chosen, np.int64)
        lengths = np.append(self.lengths(), 0)[chosen]
        taken = Lists.of(lengths, np.empty(lengths.sum(), np.uint32))
        _take(self, chosen, taken)
        return taken

    def inverted(self, size: int) -> "Lists":
        """For each item below `size`, the lists that hold it, in rising order."""
        return self.inverted_as(np.arange(self.size()), np.arange(size), size)

    def inverted_as(self, list_names: Array, item_names: Array, size: int) -> "Lists":
        """Invert while renumbering both sides. What is named -1 is left out."""
        list_names, item_names = (typed(x, np.int32) for x in (list_names, item_names))
        lengths = np.zeros(size, np.int64)
        _count_items(self, list_names, item_names, lengths)
        inverse = Lists.of(lengths, np.empty(lengths.sum(), np.uint32))
        _scatter(self, list_names, item_names, inverse.starts.copy(), inverse.items)
        return inverse

    def keys(self, width: int) -> Array:
        """One rising integer for each item, when the lists are sorted: list * width + item."""
        keys = np.repeat(np.arange(self.size()) * width, self.lengths())
        keys += self.items
        return keys


def group_keys(keys: Array, width: int) -> tuple[Array, Lists]:
    """Undo `Lists.keys`, dropping repeats: the lists that have items, and those items."""
    names, starts = np.empty(len(keys), np.int64), np.empty(len(keys) + 1, np.int64)
    items = np.empty(len(keys), np.uint32)
    size = _group(keys, width, names, starts, items)
    return names[:size].copy(), Lists(starts[: size + 1].copy(), items[: starts[size]])


def occurrences_added(followers: Lists, users: int) -> Array:
    """For each account in turn, the pair occurrences that it adds to the accounts before it."""
    added = np.zeros(followers.size(), np.int64)
    _add_occurrences(followers, np.zeros(users, np.int64), added)
    return added


@kernel
def _take(lists: Lists, chosen: Array, taken: Lists) -> None:
    for index in range(len(chosen)):
        for offset in range(taken.starts[index + 1] - taken.starts[index]):
            item = lists.items[lists.starts[chosen[index]] + offset]
            taken.items[taken.starts[index] + offset] = item


@kernel
def _count_all(items: Array, counts: Array) -> None:
    for item in items:
        counts[item] += 1


@kernel
def _count_items(lists: Lists, list_names: Array, item_names: Array, lengths: Array) -> None:
    for index in range(len(list_names)):
        if list_names[index] >= 0:
            for at in range(lists.starts[index], lists.starts[index + 1]):
                item = item_names[lists.items[at]]
                if item >= 0:
                    lengths[item] += 1


@kernel
def _scatter(lists: Lists, list_names: Array, item_names: Array, ends: Array, out: Array) -> None:
    for index in range(len(list_names)):
        if list_names[index] >= 0:
            for at in range(lists.starts[index], lists.starts[index + 1]):
                item = item_names[lists.items[at]]
                if item >= 0:
                    out[ends[item]] = list_names[index]
                    ends[item] += 1


@kernel
def _group(keys: Array, width: int, names: Array, starts: Array, items: Array) -> int:
    size = kept = base = 0
    previous = -1
    for key in keys:
        if key == previous:
            continue
        if previous < 0 or key - base >= width:
            names[size], starts[size] = key // width, kept
            base = names[size] * width
            size += 1
        items[kept] = key - base
        kept += 1
        previous = key
    starts[size] = kept
    return size


@kernel
def _add_occurrences(followers: Lists, follows_so_far: Array, added: Array) -> None:
    for account in range(len(added)):
        for at in range(followers.starts[account], followers.starts[account + 1]):
            added[account] += follows_so_far[followers.items[at]]
            follows_so_far[followers.items[at]] += 1
