"""`stats`: the follower counts, and what `pairs` would cost at each threshold."""

from functools import cache

import numpy as np
import pyarrow as pa

from cofollow.commands.base import NAMES, Command
from cofollow.commands.result import Result, start_result
from cofollow.counting.data.product import Query
from cofollow.counting.threshold.choice import PAIRS_BUDGET
from cofollow.counting.threshold.followers import AccountCounts
from cofollow.counting.threshold.qualifying import most_followed
from cofollow.output.decoding import ACCOUNT, Columns, IdDecoder, Indexed
from cofollow.output.writer import ResultTable
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs


class Stats(Command):
    """Describe the input, and predict what counting its pairs would cost at each threshold.

    It makes no pair, so it is a cheap first look at new data.

    Returns:
        The follower statistics, the cost table and the threshold that `pairs` would choose. Its
        table is `accounts`, with `account, followers` for every account.
    """

    name = "stats"
    purpose = "print follower statistics, and what each threshold would cost"
    example = "follows.csv --max-disk 2GB"
    common = ("max_disk",)
    default_budget, budget_per_follow = PAIRS_BUDGET, 0
    needs_output = False
    is_dry_run = True
    takes = (*NAMES, "from_action")

    def queries(self, inputs: Inputs) -> list[Query]:
        return [self.query(inputs)]

    def finish(self, counted: Counted) -> Result:
        result, inputs, target = start_result(counted, None), counted.inputs, counted.inputs.target

        def columns(counts: AccountCounts) -> Columns:
            followed = np.flatnonzero(counts.followers[target])
            return {
                "account": Indexed(counts.ids, followed),
                "followers": counts.followers[target][followed],
            }

        decoder = IdDecoder.of(counted.runtime, inputs.model, inputs.lookups.names, None)
        fields = {"account": ACCOUNT, "followers": pa.int64()}
        counts = counted.followers.counts
        result.tables = [decoder.table("accounts", fields, counts, columns, "account")]

        def most_followed_first() -> pa.Table:
            head = most_followed(counted.followers, target, inputs.shown_rows, None)
            return decoder.accounts_table(head).whole().take(head.most_followed())

        result.accounts = accounts = cache(most_followed_first)
        result.strongest = lambda: ResultTable("", accounts().schema, accounts().to_batches())
        result.record["rows"], result.writing_phase = result.record["accounts"], "write"
        return result
