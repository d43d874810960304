"""`recommend`: each user's best accounts, from the neighbour lists of that user's history."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from cofollow.commands.base import NAMES
from cofollow.commands.result import (
    Result,
    check_lookups,
    examples,
    record_without_pairs,
    start_result,
)
from cofollow.commands.suggesting import Suggesting
from cofollow.common.record import RunRecord
from cofollow.common.units import plural
from cofollow.counting.data.product import Neighbors
from cofollow.counting.threshold.followers import count_followers
from cofollow.models.learning.validation import Learned
from cofollow.models.recommending.fitting import AccountLists
from cofollow.models.recommending.model import Model
from cofollow.models.storing.recommender import Recommender
from cofollow.models.storing.stored_model import StoredModel
from cofollow.options.base import several
from cofollow.output.decoding import LIST_FIELDS, Columns, IdDecoder, list_columns
from cofollow.output.writer import Written
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs, Origin
from cofollow.report.page import Figures, Shown
from cofollow.report.sample import ReportSample
from cofollow.report.strongest import Strongest
from cofollow.spark.runtime import Runtime

_GIVEN = "given scores"
_SCORING = ("score", "min_count", "min_score", "alpha", "beta")
_FOR_COUNTING = "plan recent basket_column session_gap steps within learn min_users".split()
_OF_ITS_RESULT = """rows significance change coverage leading_rows accounts_without_neighbors
    checksums excluded_digest""".split()


class Recommend(Suggesting):
    """Suggest accounts to each user, from the neighbours of those that the user has.

    Returns:
        The table `recommendations`: `user, rank, account, score, because, reason`. `because` is the
        account in the user's history that added most to the score.
    """

    name = "recommend"
    purpose = "suggest accounts to each user"
    example = "orders.csv out/lists --time-column time --recent 90d --fill"
    common = ("top", "time_column", "recent", "fill", "names", "format", "overwrite")
    formats = ("parquet", "csv", "sqlite", "jsonl")
    takes = (*NAMES, *Suggesting.takes, "only_users", "from_run")

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        unused = self.given(*_SCORING, *_FOR_COUNTING) + self.threshold.thresholds_given()
        if self.lookups.from_run is not None and unused:
            yield f"--from takes lists that are counted already, so leave out {unused[0]}."

    def finish(self, counted: Counted) -> Result:
        recommender, result = self.fitted(counted)
        plain, product = result.figures, counted.products[0]

        def columns(lists: Neighbors) -> Columns:
            return list_columns(lists, product.left.vocabulary, product.right.vocabulary)

        def with_neighbors() -> Figures:
            """The page has no user, so it shows what their lists are summed from."""
            blocks = counted.made(Strongest).blocks()
            heads = recommender.decoder.table("", LIST_FIELDS, blocks, columns)
            total = sum(len(one.rank) for one in blocks)
            shown = Shown(heads.head(counted.inputs.shown_rows), "the strongest", total)
            return replace(plain(), shown=shown)

        result.figures = with_neighbors
        return self._with_lists(recommender, result)

    def fitted(self, counted: Counted) -> tuple[Recommender, Result]:
        """The result has no tables yet."""
        model, result = counted.made(Model), start_result(counted, counted.made(ReportSample))
        if self.listing.learn:
            model, result.record["learning"] = counted.made(Learned)
        lists, decoder = AccountLists.of(counted), counted.made(IdDecoder)
        return Recommender(model, lists, counted.inputs, decoder, counted.runtime), result

    def run(self, runtime: Runtime, origin: Origin, shown_rows: int = 0) -> Result:
        """With --from, nothing is counted, so the record's counts are those of the stored run."""
        if self.lookups.from_run is None:
            return super().run(runtime, origin, shown_rows)
        stored = StoredModel.of(runtime, self.lookups.from_run)  # first, as it is quick to refuse
        inputs, listing = self.inputs(runtime, origin), self.listing
        earlier = stored.record or RunRecord()
        score = (*several(earlier.get("options", {}).get("score")), _GIVEN)[0]
        length = listing.neighbor_count(score)
        loaded, notes = Recommender.load(stored, inputs, listing, length, runtime)
        accounts, read = loaded.model.index.accounts.value, inputs.model.record
        if "users" not in earlier:
            earlier = _of_given_lists(inputs, len(accounts), runtime)
        kept = {key: value for key, value in earlier.items() if key not in _OF_ITS_RESULT}
        record = cast(RunRecord, kept) | read
        record["options"] = {key: one for key, one in earlier["options"].items() if key in _SCORING}
        record["options"]["neighbors"] = [length]
        record["notes"] = [*read["notes"], *notes]
        record["separate_ids"] = not inputs.histories.users_are_accounts()
        record["input_users"] = loaded.model.sizes.users
        warnings = [*inputs.model.warnings, *check_lookups(inputs.lookups, accounts.ids)]
        return self._with_lists(loaded, Result([], record, warnings))

    def rehearse(self, runtime: Runtime, origin: Origin) -> None:
        if self.lookups.from_run is None:
            return super().rehearse(runtime, origin)
        self.inputs(runtime, origin)

    def _with_lists(self, recommender: Recommender, result: Result) -> Result:
        only = recommender.inputs.lookups.users
        asked = recommender.asked(only)
        result.record["users_asked"] = asked.users
        if only is not None:
            result.record["unknown_users"] = asked.strangers
        if count := len(asked.unserved):
            result.warnings.append(
                f"--only-users has {plural(count, 'user')} with no follows here."
            )
            some = examples(asked.unserved.ids()[:5].to_pylist())
            result.personal_warnings.append(f"Those users include {some}.")

        def count_left_out(written: Written) -> RunRecord:
            coverage = written.coverage(asked.users)
            return RunRecord(
                first_rows=written.first_rows,
                users_without_recommendations=coverage["none"],
                coverage=coverage,
            )

        result.after_writing = count_left_out
        lists = recommender.suggestions(asked.shards, self.listing.top)
        result.tables = [lists, recommender.accounts()]
        return result


def _of_given_lists(inputs: Inputs, accounts: int, runtime: Runtime) -> RunRecord:
    """Lists from elsewhere have no record, so it gives the input's totals, and no threshold."""
    followers, reason = count_followers(inputs.model, runtime), "the lists were given"
    record = record_without_pairs(inputs, followers, reason, reason)
    return record | RunRecord(options={"score": [_GIVEN]}, qualifying_accounts=accounts)
