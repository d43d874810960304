"""Count how often each account is bought again. It takes one pass, and no pair."""

from dataclasses import dataclass

import numpy as np

from cofollow.common.arrays import Array
from cofollow.counting.data.totals import add_up, adding_disk
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.threshold.forecast import Forecast
from cofollow.data.shard import Shard
from cofollow.models.recommending.blending import Rates
from cofollow.pipeline import Counted, Step
from cofollow.reading.cleaning import without_heavy
from cofollow.reading.inputs import Inputs
from cofollow.spark.dataset import Shared
from cofollow.spark.runtime import Runtime

PRIOR_CHANCES = 300  # that an account is taken to have offered already, at the usual rate
_UNSEEN_TAKEN, _UNSEEN_OFFERED = 1, 10  # likewise for the usual rate, as a log may offer no chance
_UNIT = 2**24  # chances are added as integers, so that the order of adding cannot matter


@dataclass(frozen=True)
class CountingRates(Step):
    """Make the `Rates` of the accounts that qualify."""

    inputs: Inputs

    def forecast(self, before: Forecast) -> Forecast:
        rows, length = self.inputs.log.by_user, 3 * before.plans[0].size.columns + 1
        adding = adding_disk(rows.shard_count, length, 3 * rows.rows + rows.shard_count)
        return before.writing(adding + before.runtime.broadcast_bytes(6 * length + 500))

    def run(self, counted: Counted) -> Counted:
        accounts = counted.qualifying[self.inputs.target]
        return counted.having_made(count_rates(self.inputs, accounts, counted.runtime))


def count_rates(inputs: Inputs, accounts: Shared[Vocabulary], runtime: Runtime) -> Rates:
    """From the rows that the model counts: those within --recent, of users who are not heavy."""
    rows, rules = without_heavy(runtime, inputs.log.by_user), inputs.rules
    width = len(accounts.value)

    def sums(shard: Shard) -> Array:
        numbers, steps = accounts.value.find(shard.accounts) + 1, 0
        totals = np.zeros((3, len(shard.accounts)))
        for purchases in rules.purchases(shard):
            found = purchases.chances(rules.window_start())
            columns = np.rint(found.offered * _UNIT), found.taken, found.is_bought
            for total, column in zip(totals, columns, strict=True):
                total += np.bincount(purchases.follows.items, column, len(total))
            steps += found.steps
        by_account = np.zeros((3, width + 1), np.int64)
        by_account[:, numbers] = totals
        return np.append(by_account[:, 1:], steps)

    totals = add_up(rows.shards.map(sums), rows.shard_count, 3 * width + 1, runtime)
    offered, taken, buyers = totals[:-1].reshape(3, width)
    offered = offered / _UNIT
    usual = (taken.sum() + _UNSEEN_TAKEN) / (offered.sum() + _UNSEEN_OFFERED)
    again = (taken + PRIOR_CHANCES * usual) / (offered + PRIOR_CHANCES)
    return Rates(again, buyers / max(totals[-1], 1))
