"""The score of given pairs of a user and an account, and their places in the users' lists."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cofollow.common.arrays import NOTHING, Array, take
from cofollow.data.shard import BARRED, TEST, Shard
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import Heaps
from cofollow.kernels.keys import find_sorted
from cofollow.kernels.summing import NeighborLists, Users, Workspace, offer_candidates
from cofollow.models.recommending.lists import StripeReader
from cofollow.models.recommending.model import Model
from cofollow.models.recommending.suggestions import Suggester, Suggestions
from cofollow.output.decoding import Columns, Indexed
from cofollow.spark.dataset import Dataset

RANKED = 100  # the places of a list that have a rank


def predictions(model: Model, shards: Dataset[Shard], with_ranks: bool) -> Dataset[Columns]:
    """`user, account, score, rank`, for each test follow that has a score or a rank.

    A score is that of the user's list, also for an account that is too far down or is theirs
    already. A dislike has none. A rank is 0 past `RANKED`.
    """
    # Under a cap, a filler may have a sum too, and only the list tells that it scores 0.
    with_ranks |= model.rules.fill and model.rules.has_caps()
    index, rules = model.index, replace(model.rules, top=RANKED if with_ranks else 1)
    assert model.lists

    def start(shard: Shard, own: range) -> StripeReader[Columns]:
        accounts, suggester = index.accounts.value, Suggester(shard, index, rules, own)
        numbers, span = accounts.find(shard.accounts), (own.start, own.stop)
        asked = shard.matrix(TEST).renumbered(numbers)
        totals, ranks = np.zeros(len(asked.items)), np.zeros(len(asked.items), np.int32)
        listed = np.zeros_like(totals)
        history, nobody = suggester.lists.rows(*span), np.full(len(own), -1)
        users = Users(history, suggester.weights, asked.rows(*span), totals, nobody)
        cells = asked.keys(len(accounts))

        def read(lists: NeighborLists, is_last: bool) -> Iterator[Columns]:
            space = Workspace.of(len(accounts) // lists.stripes + 1)
            offer_candidates(users, lists, space, Heaps.empty(len(own), 1))
            for block in suggester.read_stripe(lists, is_last) if with_ranks or rules.again else ():
                at = _places(cells, block, len(accounts))
                ranks[at[at >= 0]], listed[at[at >= 0]] = block.rank[at >= 0], block.score[at >= 0]
            if is_last:
                scores = np.where(ranks > 0, listed, suggester.scores_of(asked, totals))
                scores[
                    _is_among(cells, shard.matrix(BARRED).renumbered(numbers), len(accounts))
                ] = 0
                is_own = np.zeros(len(scores), np.bool_)
                is_own[asked.starts[own.start] : asked.starts[own.stop]] = True
                found = np.flatnonzero(is_own & ((scores != 0) | (ranks > 0)))
                rows = np.arange(len(found))
                yield {  # only these IDs are sure to have the types of those that were asked
                    "user": Indexed(take(shard.users.ids(), asked.row_of_item()[found]), rows),
                    "account": Indexed(take(accounts.ids, asked.items[found]), rows),
                    "score": scores[found],
                    "rank": ranks[found],
                }

        return read

    return model.lists.brought_to(shards, replace(model, rules=rules).held_bytes(), start)


def _places(cells: Array, block: Suggestions, width: int) -> Array:
    """Where each suggestion is among the sorted cells, or -1."""
    wanted = block.user.astype(np.int64) * width + block.account
    at = np.searchsorted(cells, wanted)
    return np.where(np.append(cells, -1)[at] == wanted, at, -1)


def _is_among(cells: Array, matrix: Csr, width: int) -> Array:
    return np.asarray(find_sorted(matrix.keys(width), NOTHING, cells, NOTHING) >= 0)
