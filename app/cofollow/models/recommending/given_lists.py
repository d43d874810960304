"""Lists that were made elsewhere, as suggestions that can be judged beside our own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cofollow.common.arrays import NOTHING
from cofollow.common.contents import main_table
from cofollow.common.errors import CofollowError
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.threshold.followers import count_followers
from cofollow.counting.threshold.qualifying import broadcast_qualifying
from cofollow.data.interactions import Interactions
from cofollow.data.shard import TEST, Layer, Shard
from cofollow.data.steps import Steps
from cofollow.models.recommending.suggestions import Suggestions
from cofollow.options.reading import HistoryOptions
from cofollow.output.checksums import verify
from cofollow.output.records import check_keys, check_rows, read_record
from cofollow.reading.inputs import Origin, read_rows
from cofollow.reading.shards.regrouping import group_by_user
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import resolve

_LISTS = "lists"  # the layer that holds them


def read_given_lists(runtime: Runtime, origin: Origin, options: HistoryOptions) -> Interactions:
    """From `user, rank, account` rows, or from a `recommend` run. A rank is a row's order."""
    options = replace(options, order_column="rank")
    is_folder = isinstance(origin, str) and not origin.startswith("table:")
    folder = resolve(runtime.spark, str(origin)) if is_folder else None
    record = read_record(folder) if folder and folder.is_dir() else None
    if not (folder and record):
        return read_rows(runtime, origin, options)
    check_keys(folder, record)
    if main_table(record)["row"] != "suggestion" or record["options"]["format"] != "parquet":
        raise CofollowError(f"--lists {origin} must be a recommend run in Parquet.", "usage")
    name = main_table(record)["name"]
    options = replace(options, user_column="user", account_column="account", item_column=None)
    lists = read_rows(runtime, f"{str(origin).rstrip('/')}/{name}", options)
    check_rows(folder / name, record, lists.record["rows_read"])
    verify(runtime.spark, folder, record, name)
    return lists


def as_suggestions(
    runtime: Runtime, lists: Interactions, tested: Dataset[Shard], tested_bytes: int, top: int
) -> tuple[Dataset[Suggestions], Shared[Vocabulary]]:
    """For the users of `tested`. Also the accounts that the lists hold."""
    [accounts] = broadcast_qualifying(count_followers(lists, runtime), 1, runtime).values()

    def without_weights(shard: Shard) -> Shard:
        return shard.with_layers(
            {name: Layer(layer.follows) for name, layer in shard.layers.items()}
        )

    def ranked(shard: Shard) -> Iterator[Suggestions]:
        layer = shard.layer(_LISTS)
        steps = Steps.of(layer)
        user = layer.follows.row_of_item()
        account = accounts.value.find(shard.accounts)[layer.follows.items[steps.rows]]
        if ((np.diff(steps.of_row) == 0) & (np.diff(account) != 0)).any():
            raise CofollowError("--lists gives one user two accounts at one rank. Keep one.")
        # An account counts where it first stands.
        firsts = np.sort(np.unique(user * len(accounts.value) + account, return_index=True)[1])
        user, account = user[firsts], account[firsts]
        rank = np.arange(len(user)) - np.searchsorted(user, user) + 1
        kept = (rank <= top) & (shard.matrix(TEST).lengths()[user] > 0)
        others = shard.with_layers(
            {name: own for name, own in shard.layers.items() if name != _LISTS}
        )
        yield Suggestions(others, user[kept], rank[kept], account[kept], NOTHING, NOTHING)

    own = lists.shards.map(lambda shard: shard.with_layers({_LISTS: shard.layer()}))
    both, size = tested.map(without_weights).union(own), tested_bytes + lists.peak_bytes
    shards, _ = group_by_user(runtime, both, size, "Matching the given lists with the test users")
    return shards.flat_map(ranked), accounts
