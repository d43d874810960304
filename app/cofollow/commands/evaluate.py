"""`evaluate`: run the five stages on training rows for each model, and judge its lists."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from os import PathLike
from typing import Annotated, cast

import pyarrow as pa

from cofollow.commands.comparison import Comparison
from cofollow.commands.matching import matched
from cofollow.commands.result import Result
from cofollow.commands.suggesting import Suggesting
from cofollow.common.errors import CofollowError, MissingColumn, Question
from cofollow.common.record import RunRecord
from cofollow.common.units import format_moment, parse_span
from cofollow.counting.threshold.count_doubts import check_counts
from cofollow.counting.threshold.followers import count_followers
from cofollow.data.interactions import Interactions
from cofollow.models.recommending import holdout
from cofollow.models.recommending.given_lists import read_given_lists
from cofollow.options.base import Options, several
from cofollow.options.kinds import Location, Real, RealOrWord, Text
from cofollow.options.reading import HistoryOptions, Purpose, ReadingOptions
from cofollow.output.writer import ResultTable
from cofollow.reading.inputs import Inputs, Log, Origin, read_rows
from cofollow.reading.lookups import Lookups
from cofollow.reading.sources.opening import open_source
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

LAST = "last"
USUAL_LATELY = "30d"
USUAL_HOLDOUT, NEWEST_SHARE = 0.2, 0.1
_FOR_LISTS = ("encoding", "id_type", "missing", "accept")
_COLUMNS = pa.schema(
    {"model": pa.string(), "baseline": pa.bool_(), "min_followers": pa.int64()}
    | {"neighbors": pa.int64(), "alpha": pa.float64(), "beta": pa.float64()}
    | {"recent": pa.string(), "half_life": pa.string()}
    | dict.fromkeys(
        ("recall", "ndcg", "hit_rate", "mrr", "recall_known", "recall_new"), pa.float64()
    )
    | dict.fromkeys(("coverage", "top_account_share"), pa.float64())
    | dict.fromkeys(("test_users", "known_users", "users_with_list"), pa.int64())
)


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Options):
    test: Annotated[
        Origin | PathLike[str] | None,
        Location("test on the rows of this file, and train on all of INPUT"),
    ] = None
    test_from: Annotated[
        str | date | None,
        Text("train before this time, and test from it on", metavar="TIME"),
    ] = None
    holdout: Annotated[
        float | str | None,
        RealOrWord(
            "test on this random share of the follows, or on each user's last step (default: the "
            f"newest tenth of the rows with --time-column, and otherwise {USUAL_HOLDOUT})",
            number=Real("", 0.001, 0.999),
            word=LAST,
            metavar="SHARE|last",
        ),
    ] = None
    histories: Annotated[
        Origin | PathLike[str] | None,
        Location("with --test: more rows of the test users, which feed their lists but no count"),
    ] = None
    lists: Annotated[
        Origin | PathLike[str] | None,
        Location("also judge the lists in this file (user, rank, account) or recommend run"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Evaluate(Suggesting):
    """Measure recommendations on held-out rows, beside baselines such as the bestsellers.

    Give an option a list of values to compare models.

    Returns:
        A row for each model and baseline: `model, baseline, min_followers, neighbors, alpha, beta,
        recent, half_life, recall, ndcg, hit_rate, mrr, recall_known, recall_new, coverage,
        top_account_share, test_users, known_users, users_with_list`. In a run's folder, they are
        the `metrics` of `run.json`.
    """

    name = "evaluate"
    purpose = "measure recommendations on held-out follows"
    example = "orders.csv --time-column time --test-from 2024-06-01 --recent 30d,90d"
    common = ("time_column", "test_from", "holdout", "score", "recent", "top")
    needs_output = False
    comma_lists = ("min_followers", "score", "recent", "half_life", "alpha", "beta", "neighbors")
    takes = ("exclude_users", "exclude_items", *Suggesting.takes, *SplitOptions.kinds())

    split: SplitOptions

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.split.holdout == LAST and not self.reading.columns().keys() & {"time", "order"}:
            yield "--holdout last needs an order. Pass --time-column or --order-column."
        yield from self.reading.against_time("--test-from", self.split.test_from)
        seed = [] if self.listing.learn else self.given("seed")
        splits = self.given("test", "test_from") + (self.given("holdout") + seed)[:1]
        if len(splits) > 1:
            yield f"{splits[0]} replaces the seeded split, so leave out {splits[1]}."
        if self.split.holdout == LAST and seed:
            yield "--holdout last draws nothing by chance, so leave out --seed."
        if self._tests_on_newest() and seed:
            yield "With times, nothing is drawn by chance. Leave out --seed, or pass --holdout 0.2."
        if self.split.histories is not None and self.split.test is None:
            yield "--histories needs --test."
        is_by_time = self.given("test", "test_from") or self._tests_on_newest()
        if self.reading.basket_column is not None and not (
            is_by_time or self.split.holdout == LAST
        ):
            yield (
                "A seeded split would leave test follows in the baskets. Pass --test-from or "
                "--holdout last."
            )

    def reading_purpose(self) -> Purpose:
        is_last = self.split.holdout == LAST
        return super().reading_purpose()._replace(holds_out_last=is_last, describes_purchases=True)

    def recorded(self) -> dict[str, object]:
        is_drawn = not (self.given("test", "test_from", "holdout") or self._tests_on_newest())
        return super().recorded() | ({"holdout": USUAL_HOLDOUT} if is_drawn else {})

    def _tests_on_newest(self) -> bool:
        """A random split would train on the future."""
        chosen = self.given("test", "test_from", "holdout")
        return self.reading.time_column is not None and not chosen

    def run(self, runtime: Runtime, origin: Origin, shown_rows: int = 0) -> Result:
        (log, tables), now = self.read(runtime, origin), self.reading.moment(self.split.test_from)
        given = None if self.split.lists is None else self._read_lists(runtime)
        counted = log.counted(runtime)
        check_counts(count_followers(counted, runtime), self.reading)
        lookups = matched(tables, counted, runtime)
        totals = _totals(log, runtime) if shown_rows else RunRecord()
        if self._tests_on_newest():
            now = holdout.newest_rows_start(log.by_user, NEWEST_SHARE)
            if now is None:
                raise CofollowError(
                    "Every row has one time, so none is newest. Pass --holdout 0.2."
                )
            totals["test_from"] = format_moment(now)
        log = self._split(runtime, log, lookups, now)

        def inputs_for(
            recent: str | None, half_life: str | None, is_asked_for: bool = True
        ) -> Inputs:
            options = replace(self.reading, recent=several(recent), half_life=several(half_life))
            moment = now
            if moment is None and not is_asked_for and self.reading.until is None:
                moment = log.times().outliers(parse_span(USUAL_LATELY) / 2)[1]  # no need to stop
            inputs = Inputs.of(log, options, lookups, runtime, moment)
            return replace(inputs, shown_rows=shown_rows)

        everything = inputs_for(None, None)
        is_by_order = now is not None or self.split.holdout == LAST
        comparison = Comparison(self, everything, runtime, is_by_order and not self.listing.repeats)
        recents, half_lives = several(self.reading.recent), several(self.reading.half_life)
        comparison.try_most_followed("most followed", everything, None)
        for recent in recents or [USUAL_LATELY] * (self.reading.time_column is not None):
            lately = inputs_for(recent, None, is_asked_for=bool(recents))
            comparison.try_most_followed("most followed lately", lately, recent)
        for recent, half_life in product(recents or [None], half_lives or [None]):
            inputs = inputs_for(recent, half_life) if recent or half_life else everything
            comparison.try_models(inputs, recent, half_life)
        if given:
            comparison.try_given(given, everything)
        result = comparison.result(origin if isinstance(origin, str) else "INPUT")
        result.record.update(totals)
        return result

    def _split(self, runtime: Runtime, log: Log, lookups: Lookups, moment: int | None) -> Log:
        action = self.reading.target_action
        if self.split.test is not None:
            test = self._read_test(runtime, lookups)
            histories = self._read_histories(runtime, lookups)
            begin_phase("split")
            joined = holdout.join_with_test(log.by_user, test, histories, action, runtime)
            log = log._replace(is_split=True)
            return log._replace(served=joined) if histories else log._replace(by_user=joined)
        begin_phase("split")
        if moment is not None:
            return holdout.split(log, holdout.from_time(moment), action, runtime, moment)
        if self.split.holdout == LAST:
            return holdout.split_at_last_steps(log, action, runtime)
        drawn = holdout.by_seed(
            action, float(self.split.holdout or USUAL_HOLDOUT), self.listing.seed
        )
        return holdout.split(log, drawn, action, runtime)

    def _read_histories(self, runtime: Runtime, lookups: Lookups) -> Interactions | None:
        if self.split.histories is None:
            return None
        options = replace(self.reading, max_follows=None, basket_column=None, baskets_per_user=None)
        return _read_without(lookups, runtime, cast(Origin, self.split.histories), options)

    def _read_lists(self, runtime: Runtime) -> Interactions:
        options = HistoryOptions.among({name: self.values()[name] for name in _FOR_LISTS})
        try:
            return read_given_lists(runtime, cast(Origin, self.split.lists), options)
        except Question as question:  # its answers would apply to INPUT
            cure = "--lists needs the columns user, rank and account."
            raise CofollowError(
                f"{str(question).partition('. Pass ')[0].rstrip('.')}. {cure}"
            ) from None

    def _read_test(self, runtime: Runtime, lookups: Lookups) -> Interactions:
        """Only the user and the account matter, and any action or weight that the rows have."""
        origin = cast(Origin, self.split.test)  # `Location` has made a path a string
        options = HistoryOptions.among(
            ReadingOptions.among(self.values()).values() | {"max_follows": None}
        )
        for names in (("action_column", "target_action"), ("weight_column", "min_weight")):
            if self.given(names[0]):
                with suppress(MissingColumn):
                    more = replace(options, **{name: self.values()[name] for name in names})
                    open_source(runtime, origin, more)
                    options = more
        if self.reading.exclude_action and options.action_column is not None:
            options = replace(options, exclude_action=self.reading.exclude_action)
        return _read_without(lookups, runtime, origin, options)

    def main_table(self, result: Result) -> ResultTable:
        rows = pa.RecordBatch.from_pylist(result.record["metrics"], _COLUMNS)
        return ResultTable("metrics", _COLUMNS, [rows])


def _totals(log: Log, runtime: Runtime) -> RunRecord:
    """Of the whole input, before any row is held out."""
    followers = count_followers(log.by_user, runtime)
    accounts = followers.histograms[log.by_user.layers[0]].accounts_from(1)
    return RunRecord(input_users=followers.users, input_accounts=accounts)


def _read_without(
    lookups: Lookups, runtime: Runtime, origin: Origin, options: HistoryOptions
) -> Interactions:
    """The excluded users and accounts."""
    return read_rows(
        runtime, origin, options, excluded=lookups.excluded, excluded_items=lookups.excluded_items
    )
