"""The models and baselines of one evaluation, all judged on the same test users."""

import math
import shlex
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from cofollow import pipeline
from cofollow.commands.base import POWERS
from cofollow.commands.recommend import Recommend
from cofollow.commands.result import Result, start_result
from cofollow.commands.suggesting import Suggesting
from cofollow.common.errors import CofollowError
from cofollow.common.record import Row
from cofollow.counting.threshold.followers import count_followers
from cofollow.counting.threshold.qualifying import most_followed
from cofollow.data.events import PURCHASES, WEIGHT
from cofollow.data.interactions import Interactions
from cofollow.data.shard import Layer, Shard
from cofollow.models.learning.validation import Learned
from cofollow.models.recommending import metrics
from cofollow.models.recommending.fitting import AccountLists, Summing, fit
from cofollow.models.recommending.given_lists import as_suggestions
from cofollow.models.recommending.metrics import Hits
from cofollow.models.recommending.model import Model
from cofollow.options.base import several
from cofollow.options.counting import ThresholdOptions
from cofollow.output.decoding import IdDecoder
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.evaluation import NO_KNOWN_USERS
from cofollow.report.sample import ReportSample
from cofollow.spark.runtime import Runtime

GIVEN = "given lists"
_LABELS = ("recent", "half_life", *POWERS, "neighbors")


class _Entry(NamedTuple):
    row: Row
    hits: Hits
    model: Recommend | None  # None for a baseline


def _merit(entry: _Entry) -> tuple[float, bool]:
    """Between equals, no ranker is better than one."""
    return entry.row["recall"], not (entry.model and entry.model.listing.learn)


def _by_frequency(inputs: Inputs) -> Inputs:
    """With histories in which an account weighs as much as its purchases are many."""
    histories, target = inputs.histories, inputs.target

    def counted(shard: Shard) -> Shard:
        follows, values = shard.matrix(target), shard.layer(target).values
        weights = {WEIGHT: values[PURCHASES].astype(float)} if values else {}
        return shard.with_layers({**shard.layers, target: Layer(follows, weights)})

    return replace(inputs, histories=replace(histories, shards=histories.shards.map(counted)))


class Comparison:
    """With `drop_had`, a test follow that the user has already is left out."""

    def __init__(self, options: Suggesting, everything: Inputs, runtime: Runtime, drop_had: bool):
        self._options, self._runtime, self._drop_had = options, runtime, drop_had
        self._users = metrics.count_test_users(everything.histories, everything.target, drop_had)
        histogram = count_followers(everything.model, runtime).histograms[everything.target]
        self._accounts = histogram.accounts_from(1)
        spans = options.reading.recent, options.reading.half_life
        self._models = len(self._settings()) * math.prod(len(several(one)) or 1 for one in spans)
        self._share = 0  # of the disk, for each model
        self._entries: list[_Entry] = []
        self._results: list[Result] = []

    def _settings(self) -> list[Row]:
        """Each model's share of the comma lists."""
        given, found = self._options.values(), []
        for score in self._options.scores():
            names = ["min_followers", "neighbors", *POWERS * (score == "rp3")]
            for values in product(*(several(given[name]) or [None] for name in names)):
                found.append(dict.fromkeys(POWERS) | dict(zip(names, values, strict=True)))
                found[-1]["score"] = score
        return found

    def try_models(self, inputs: Inputs, recent: str | None, half_life: str | None) -> None:
        options, labels = self._options, {"recent": recent, "half_life": half_life}
        for number, setting in enumerate(self._settings()):
            own = labels | setting | ({} if options.listing.learn else {"seed": None})
            command = Recommend.among(options.values() | own)
            plain = self._judge_model(command, labels, self._counted(command, inputs))
            baseline = {"min_followers": self._results[-1].record["min_followers"]}
            is_first_half_life = half_life in (None, *several(options.reading.half_life)[:1])
            if plain.rules.again and not number and is_first_half_life:
                frequent = plain.baseline(seen=False, seen_boost=0, fill=True)
                hits = self._hits(frequent, _by_frequency(inputs))
                self._add({"model": "buy again"} | baseline, {"recent": recent}, hits, None)
            if plain.rules.seen and not number and is_first_half_life:
                hits = self._hits(plain.baseline(again=False, seen_boost=0), inputs)
                self._add({"model": "seen"} | baseline, {"recent": recent}, hits, None)

    def try_most_followed(self, name: str, inputs: Inputs, recent: str | None) -> None:
        runtime, listing, sizes = self._runtime, self._options.listing, self._users.history_sizes
        followers = count_followers(inputs.model, runtime)
        enough = self._accounts if listing.max_per_category else listing.top + sizes.longest + 1
        head = most_followed(followers, inputs.target, enough, inputs.lookups.candidates)
        found = AccountLists({inputs.target: runtime.broadcast(head)})
        model = fit(found, inputs, listing, sizes, runtime)
        hits = self._hits(model.baseline(again=False, seen=False, fill=True), inputs)
        self._add({"model": name, "min_followers": 1}, {"recent": recent}, hits, None)

    def try_given(self, lists: Interactions, inputs: Inputs) -> None:
        histories, top = inputs.histories, self._options.listing.top
        shards = metrics.test_histories(histories, inputs.target, self._drop_had)
        found, accounts = as_suggestions(self._runtime, lists, shards, histories.peak_bytes, top)
        hits = metrics.judge(found, accounts, self._users, self._runtime)
        self._add({"model": GIVEN, "min_followers": None}, {}, hits, None)
        if not hits.users_with_list:
            raise CofollowError(
                "--lists has no list for any test user. Spell its users as INPUT does."
            )

    def result(self, input_name: str) -> Result:
        """Its counts are the first model's."""
        result = self._results[0]
        models = [entry for entry in self._entries if entry.model]
        baselines = [entry for entry in self._entries if not entry.model]
        baselines.sort(key=lambda entry: not entry.row["model"].startswith("most followed"))
        rows = [entry.row for entry in models + baselines]
        given = baselines.pop() if baselines[-1].row["model"] == GIVEN else None
        best, rival = (max(own, key=_merit) for own in (models, baselines))

        def against(other: _Entry) -> Row:
            both = {"model": rows.index(best.row), "baseline": rows.index(other.row)}
            return both | self._margin(best.hits, other.hits)

        assert best.model
        command = shlex.join(["cofollow", "recommend", input_name, "OUTPUT", *best.model.flags()])
        result.record["verdict"] = against(rival) | {"command": command}
        if given:
            result.record["given_lists"] = against(given)
        if not self._users.known:
            result.warnings.append(NO_KNOWN_USERS)
        result.record["predicted_disk_bytes"] = self._runtime.spent()
        result.record["unreachable_test_follows"] = (
            0 if self._options.listing.repeats else self._users.unreachable
        )
        result.record["metrics"], result.record["rows"] = rows, len(rows)
        return result

    def _margin(self, one: Hits, other: Hits) -> Row:
        """In recall, with its 95% interval."""
        margin = self._figures(one)["recall"] - self._figures(other)["recall"]
        error = metrics.margin_error(one, other, self._users)
        return {"margin": margin, "low": margin - error, "high": margin + error}

    def _figures(self, hits: Hits) -> Row:
        return metrics.figures(hits, self._users, self._options.listing.top, self._accounts)

    def _counted(self, command: Recommend, inputs: Inputs) -> Counted:
        """As by `recommend`, but for the test users, and with no pairs for the report."""
        workload, sizes = command.workload(replace(inputs, shown_rows=0)), self._users.history_sizes
        steps = [
            replace(step, sizes=sizes) if isinstance(step, Summing) else step
            for step in workload.steps
        ]
        options = self._within_its_share(command.threshold)
        workload = replace(workload, steps=steps, options=options, extra=None)
        return pipeline.run(inputs, workload, self._runtime, command.approve)

    def _judge_model(self, command: Recommend, labels: Row, counted: Counted) -> Model:
        """Judge the lists that `recommend` would write."""
        inputs, listing, threshold = counted.inputs, command.listing, counted.threshold.value
        result = start_result(counted, counted.made(ReportSample))
        model = plain = counted.made(Model)
        name = {"model": command.scores()[0], "min_followers": threshold}
        labels = labels | {"neighbors": command.neighbor_count()}
        if name["model"] == "rp3":
            labels |= zip(POWERS, command.scoring.powers(), strict=True)
        if command.threshold.max_disk:  # alone, it would have the whole budget
            fixed = replace(command.threshold, max_disk=None, min_followers=threshold)
            command = replace(command, threshold=fixed)
        if listing.learn:
            model, result.record["learning"] = counted.made(Learned)
        plain_hits = self._hits(plain, inputs)
        if listing.learn:
            hits = self._hits(model, inputs) if model.ranker else plain_hits
            self._add(name | {"model": f"{name['model']} + ranker"}, labels, hits, command)
            result.record["ranker_margin"] = self._margin(hits, plain_hits)
            command = replace(command, listing=replace(listing, learn=False, seed=0))
        self._add(name, labels, plain_hits, command)
        self._runtime.charge(result.record["predicted_disk_bytes"] - self._runtime.spent())
        result.tables = [counted.made(IdDecoder).accounts_table(plain.index.accounts.value)]
        self._results.append(result)
        return plain

    def _within_its_share(self, options: ThresholdOptions) -> ThresholdOptions:
        """The files of earlier models stay on the disk, so all share --max-disk."""
        budget, spent = options.disk_budget(), self._runtime.spent()
        if budget is None or budget <= spent:
            return options
        self._share = self._share or (budget - spent) // self._models
        return replace(options, max_disk=min(spent + self._share, budget))

    def _hits(self, model: Model, inputs: Inputs) -> Hits:
        shards = metrics.test_histories(inputs.histories, inputs.target, self._drop_had)
        return metrics.judge(
            model.suggest(shards), model.index.accounts, self._users, self._runtime
        )

    def _add(self, name: Row, labels: Row, hits: Hits, model: Recommend | None) -> None:
        kind = dict.fromkeys(_LABELS) | labels | {"baseline": model is None}
        self._entries.append(_Entry(name | self._figures(hits) | kind, hits, model))
