"""`rules`: those who have some accounts also have another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa

from cofollow.commands.base import NAMES, SLICING, Command
from cofollow.commands.result import Result, decoder_for, start_result
from cofollow.common.record import RunRecord
from cofollow.counting.data.product import Query
from cofollow.counting.plans.plan import BATCH_CELLS
from cofollow.counting.threshold.choice import PAIRS_BUDGET
from cofollow.options.counting import RuleOptions
from cofollow.options.reading import Purpose
from cofollow.output import formats
from cofollow.output.decoding import ACCOUNT, ACCOUNTS, Columns, Indexed
from cofollow.output.writer import ResultTable
from cofollow.pipeline import Counted, Step
from cofollow.reading.inputs import Inputs
from cofollow.report.sample import LEADING_SETS
from cofollow.report.strongest import Ordering, Strongest
from cofollow.spark.dataset import Dataset
from cofollow.steps import rules as mining

_FIELDS = {
    "antecedent": ACCOUNTS,
    "consequent": ACCOUNT,
    "count": pa.int64(),
    **dict.fromkeys(("support", "confidence", "lift"), pa.float64()),
}
_OF_USERS = {"users": pa.int64(), "sample_size": pa.float64()}  # where baskets have any


@dataclass(frozen=True, kw_only=True)
class Rules(Command):
    """Find association rules, such as "those who have A and B also have C".

    Returns:
        The table `rules`, with one rule a row: `antecedent, consequent, count, support,
        confidence, lift`. Where baskets have users, `users` and `sample_size` follow.
    """

    name = "rules"
    purpose = 'find rules such as "A and B, so C"'
    example = "orders.csv out/rules --basket-column order_id --min-count 20 --max-length 4"
    common = ("basket_column", "min_count", *RuleOptions.kinds(), "names", "format", "overwrite")
    default_budget, budget_per_follow = PAIRS_BUDGET, 10
    shows_pairs = False
    defaults = {"min_users": None}
    takes = (*NAMES, *SLICING, "min_count", *RuleOptions.kinds())
    helps = {
        "min_count": "keep the rules that hold for at least N users or baskets (default: the "
        f"lowest from 2 that gives at most {mining.RULES_BUDGET:,} rules)"
    }

    limits: RuleOptions

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.given("min_count", "min_support")[1:]:
            yield "--min-count and --min-support each set the floor. Pass only one."
        if self.lookups.categories is not None and self.lookups.level != "category":
            yield "rules uses --categories only for --level category. Pass that too."
        if self.threshold.plan in ("tiles", "classic"):
            yield f"--plan {self.threshold.plan} counts only pairs. Leave it out."

    @classmethod
    def offered(cls, name: str, choices: tuple[str, ...]) -> tuple[str, ...]:
        return ("auto", "blocks") if name == "plan" else super().offered(name, choices)

    def reading_purpose(self) -> Purpose:
        return super().reading_purpose()._replace(counts_owners=True)

    def queries(self, inputs: Inputs) -> list[Query]:
        target, has_owners = inputs.target, inputs.rules.keeps_owners
        return [Query(target, target, carries_owners=has_owners, needs_whole_users=True)]

    def _least_users(self, inputs: Inputs) -> int:
        """One household's shopping list is no rule."""
        return self.limits.min_users or (2 if inputs.rules.keeps_owners else 1)

    def steps(self, inputs: Inputs) -> list[Step]:
        limits = self.limits.values() | {"min_users": self._least_users(inputs)}
        return [mining.RuleFinding(self.scoring.min_count, **limits)]

    def finish(self, counted: Counted) -> Result:
        blocks, floor, may_be_longer, keeps_none = counted.made(mining.FoundRules)
        length = self.limits.max_length
        product, all_users = counted.products[0], counted.followers.users
        side, last = product.left, _OF_USERS if counted.inputs.rules.keeps_owners else {}
        result, decoder = start_result(counted, None), decoder_for(counted)
        result.record["options"] = {
            "min_count": floor,
            "min_users": self._least_users(counted.inputs),
        }
        if not self.given("min_count", "min_support"):
            result.warnings.append(
                f"Chose --min-count {floor}: the lowest floor within the default budget."
                + f" {mining.NO_FLOOR}" * keeps_none
            )
        if may_be_longer and not self.given("max_length"):
            result.record["notes"].append(f"There may be longer rules than --max-length {length}.")

        def columns(rules: mining.RuleBlock) -> Columns:
            accounts = side.vocabulary  # by broadcast
            users = product.populations(rules.consequent).users if product.segments else all_users
            return {
                "antecedent": Indexed(accounts.ids, rules.antecedent),
                "consequent": Indexed(accounts.ids, rules.consequent),
                "count": rules.counts,
                "support": rules.counts / users,
                "confidence": rules.confidence,
                "lift": rules.confidence * users / accounts.followers[rules.consequent],
                "users": rules.users,
                "sample_size": rules.sample_sizes,
            }

        def table(own: Dataset[mining.RuleBlock] | list[mining.RuleBlock]) -> ResultTable:
            return decoder.table("rules", _FIELDS, own, columns, "rule", last)

        def sheet() -> ResultTable:
            ordered = mining.RuleBlock.joined(blocks.collect(), length).strongest_first()
            starts = range(0, len(ordered.counts), BATCH_CELLS)
            whole = table([ordered.take(slice(at, at + BATCH_CELLS)) for at in starts])
            assert not isinstance(whole.batches, Dataset)
            schema = formats.rule_sheet(pa.RecordBatch.from_pylist([], whole.schema)).schema
            return replace(whole, schema=schema, batches=map(formats.rule_sheet, whole.batches))

        ordering = Ordering(lambda rules, _: rules.strengths(), mining.RuleBlock.ties)
        best = Strongest.of(mining.RuleBlock, ordering, counted.inputs.shown_rows, counted.runtime)
        blocks = best.among(blocks)
        result.tables = [
            replace(table(blocks), sheet=sheet),
            decoder.accounts_table(side.vocabulary),
        ]
        result.strongest = strongest = cache(lambda: table(best.blocks()))
        result.after_writing = lambda _: RunRecord(
            leading_rows=strongest().head(LEADING_SETS).to_pylist()
        )
        return result
