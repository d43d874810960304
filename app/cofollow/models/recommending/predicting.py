"""The summed score of given pairs of a user and an account."""

from collections.abc import Iterator

import numpy as np

from cofollow.common.arrays import take
from cofollow.data.shard import TEST, Shard
from cofollow.kernels.heaps import Heaps
from cofollow.kernels.summing import NeighborLists, Users, Workspace, offer_candidates
from cofollow.models.recommending.histories import scaled
from cofollow.models.recommending.lists import StripeReader
from cofollow.models.recommending.model import Model
from cofollow.output.decoding import Columns, Indexed
from cofollow.spark.dataset import Dataset


def predictions(model: Model, shards: Dataset[Shard]) -> Dataset[Columns]:
    """`user, account, score`, for each test follow that some list of its user holds."""
    index = model.index
    assert model.lists

    def start(shard: Shard, own: range) -> StripeReader[Columns]:
        accounts, (history, weights) = index.accounts.value, index.lists(shard)
        weights, scale = scaled(history, weights)
        asked = shard.matrix(TEST).renumbered(accounts.find(shard.accounts))
        totals, span = np.zeros(len(asked.items)), (own.start, own.stop)
        users = Users(
            history.rows(*span), weights, asked.rows(*span), totals, np.full(len(own), -1)
        )

        def read(lists: NeighborLists, is_last: bool) -> Iterator[Columns]:
            space = Workspace.of(len(accounts) // lists.stripes + 1)
            offer_candidates(users, lists, space, Heaps.empty(len(own), 1))
            if is_last:
                found = np.flatnonzero(totals)
                user = asked.row_of_item()[found]
                yield {  # without the unknown users, whose IDs may not fit the model's type
                    "user": Indexed(take(shard.users.ids(), user), np.arange(len(user))),
                    "account": Indexed(accounts.ids, asked.items[found].astype(np.int64)),
                    "score": totals[found] * scale[user],
                }

        return read

    return model.lists.brought_to(shards, 0, start)
