"""`overlap`: how many users some accounts reach together, and how they share them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cofollow.commands.base import NAMES, Command
from cofollow.commands.result import Result, check_lookups, record_without_pairs
from cofollow.common.arrays import Array
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import quoted
from cofollow.counting.data.product import Query
from cofollow.counting.data.totals import add_up
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.threshold.count_doubts import check_counts
from cofollow.counting.threshold.followers import FollowerCounts, count_followers
from cofollow.counting.threshold.qualifying import most_followed
from cofollow.data import ids
from cofollow.data.shard import Shard
from cofollow.options.base import several
from cofollow.output.decoding import ACCOUNTS, Columns, IdDecoder, Indexed
from cofollow.output.writer import ResultTable
from cofollow.reading.inputs import Inputs, Origin
from cofollow.report.sample import LEADING_SETS
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

MOST_LIKED = 20  # there is a counter for each combination


class Overlap(Command):
    """Count the users that up to 20 accounts reach, together and alone.

    Returns:
        The table `overlap`: `accounts, users`. A row has the users who follow exactly that
        combination, so the rows add up to the reach.
    """

    name = "overlap"
    purpose = "count the users that some accounts reach, together and alone"
    example = "follows.csv --like sourdough --like compost --like telescopes"
    common = ("like", "names")
    needs_output = has_threshold = False
    counts_people = True
    takes = (*NAMES, "like")
    helps = {"like": f"an account's ID or name; repeat it for up to {MOST_LIKED}"}

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if not 0 < len(several(self.lookups.like)) <= MOST_LIKED:
            yield f"overlap needs from 1 to {MOST_LIKED} accounts, each given by --like ACCOUNT."

    def queries(self, inputs: Inputs) -> list[Query]:
        return []

    def inputs(self, runtime: Runtime, origin: Origin) -> Inputs:
        """Reach is in people, unless an option says that baskets are meant."""
        inputs = super().inputs(runtime, origin)
        if inputs.model.user_doubt and not inputs.counts_baskets():
            raise inputs.model.user_doubt
        return inputs

    def run(self, runtime: Runtime, origin: Origin, shown_rows: int = 0) -> Result:
        """It makes no pair, so stage 1 is all that it needs of the five."""
        inputs = self.inputs(runtime, origin)
        followers = count_followers(inputs.model, runtime)
        check_counts(followers, inputs.options)
        liked = self._liked(inputs, followers)
        begin_phase("combinations")
        has, users = _combinations(inputs, liked, runtime)
        decoder = IdDecoder.of(runtime, inputs.model, inputs.lookups.names, [liked.ids])

        def columns(rows: slice) -> Columns:
            members = np.where(has[rows], np.arange(len(liked), dtype=np.int8), np.int8(-1))
            return {"accounts": Indexed(liked.ids, members), "users": users[rows]}

        def first(count: int | None) -> ResultTable:
            fields = {"accounts": ACCOUNTS, "users": pa.int64()}
            return decoder.table("overlap", fields, [slice(count)], columns, "combination")

        accounts, order = decoder.accounts_table(liked), liked.most_followed()
        shared = np.array([has[one].T @ users[one] for one in has.T])[order][:, order]
        is_alone, described = has.sum(axis=1) == 1, accounts.rows()
        reasons = "overlap needs none", "one pass over the follows, and no pair"
        record = record_without_pairs(inputs, followers, *reasons) | RunRecord(
            predicted_disk_bytes=runtime.spent(),
            rows=len(users),
            reach=int(users.sum()),
            leading_rows=first(LEADING_SETS).rows(),
            liked=[
                described[at] | {"alone": int(users[is_alone & has[:, at]].sum()), "shared": own}
                for at, own in zip(order.tolist(), shared.tolist(), strict=True)
            ],
        )
        warnings = [*inputs.model.warnings, *check_lookups(inputs.lookups, liked.ids, followers)]
        table = first(None)
        return Result([table, accounts], record, warnings, strongest=lambda: table)

    def _liked(self, inputs: Inputs, followers: FollowerCounts) -> Vocabulary:
        liked = most_followed(followers, inputs.target, MOST_LIKED, inputs.lookups.accounts)
        known = liked.ids.cast(ids.TEXT).to_pylist()
        for account in inputs.lookups.liked:
            if account not in known:
                message = f"--like {quoted(account)} is no ID or name that anyone follows."
                raise CofollowError(message)
        return liked


def _combinations(inputs: Inputs, liked: Vocabulary, runtime: Runtime) -> tuple[Array, Array]:
    """Each combination that occurs, as a mask of accounts, and its users. Commonest first."""
    layer, length = inputs.target, 1 << len(liked)

    def tally(shard: Shard) -> Array:
        own = shard.matrix(layer).renumbered(liked.find(shard.accounts), sort=False)
        masks = np.bincount(own.row_of_item(), np.exp2(own.items.astype(np.float64)))
        return np.bincount(masks.astype(np.int64), minlength=length)

    users = add_up(inputs.model.shards.map(tally), inputs.model.shard_count, length, runtime)
    masks = np.flatnonzero(users[1:]) + 1
    masks = masks[np.argsort(-users[masks], kind="stable")]
    return np.column_stack([masks >> bit & 1 > 0 for bit in range(len(liked))]), users[masks]
