"""The models and baselines of one evaluation, all judged on the same test users."""

import math
import shlex
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from cofollow import pipeline
from cofollow.commands.recommend import Recommend
from cofollow.commands.result import Result, decoder_for, start_result
from cofollow.commands.suggesting import Suggesting
from cofollow.common.errors import CofollowError
from cofollow.common.record import Row
from cofollow.counting.data.interactions import Interactions
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.threshold.costs import Workload
from cofollow.counting.threshold.followers import FollowerCounts, count_followers
from cofollow.counting.threshold.qualifying import most_followed
from cofollow.models.recommending import metrics
from cofollow.models.recommending.blending import Rules
from cofollow.models.recommending.given_lists import as_suggestions
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.metrics import Hits, TestUsers
from cofollow.models.recommending.models import Baseline, Model
from cofollow.options.base import several
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.evaluation import NO_KNOWN_USERS
from cofollow.report.sample import ReportSample
from cofollow.spark.blocks import Shared
from cofollow.spark.runtime import Runtime

GIVEN = "given lists"


class _Entry(NamedTuple):
    row: Row
    hits: Hits
    model: Recommend | None  # None for a baseline


def _merit(entry: _Entry) -> tuple[float, bool]:
    """Between equals, no ranker is better than one."""
    return entry.row["recall"], not (entry.model and entry.model.learn)


@dataclass(frozen=True)
class _Judged:
    """The steps of `recommend`, but the last one judges the lists in place of writing them."""

    model: Recommend
    users: TestUsers
    drop_had: bool

    def workload(self, inputs: Inputs, followers: FollowerCounts, runtime: Runtime) -> Workload:
        """The report of an evaluation shows no pairs."""
        return replace(self.model.workload(inputs, followers, runtime), extra=None)

    def finish(self, counted: Counted) -> tuple[Counted, Result, Hits, Hits]:
        """The hits of the model, and those of its plain lists."""
        inputs, users, options = counted.inputs, self.users, self.model
        sample = ReportSample.of(counted, None)
        result = start_result(counted, sample)
        shards = metrics.test_histories(inputs.histories, inputs.target, self.drop_had)

        accounts = counted.qualifying[inputs.target]
        rules = options.capped(options.rules(inputs), inputs, accounts, counted.runtime)

        def judge(model: Model) -> Hits:
            found = model.suggestions(shards, users.count, rules)
            return metrics.judge(found, model.index.accounts, users)

        plain = options.summed_lists(counted, users.history_sizes, sample)
        model, plain_hits = options.model(counted, plain, result), judge(plain)
        return counted, result, plain_hits if model is plain else judge(model), plain_hits


class Comparison:
    """With `drop_had`, a test follow that the user has already is left out."""

    def __init__(self, options: Suggesting, everything: Inputs, runtime: Runtime, drop_had: bool):
        self._options, self._runtime, self._drop_had = options, runtime, drop_had
        self._users = metrics.count_test_users(everything.histories, everything.target, drop_had)
        histogram = count_followers(everything.model, runtime).histograms[everything.target]
        self._accounts = histogram.accounts_from(1)
        lists = (options.scores(), options.min_followers, options.recent, options.half_life)
        self._models = math.prod(len(several(one)) or 1 for one in lists)
        self._share = 0  # of the disk, for each model
        self._entries: list[_Entry] = []
        self._results: list[Result] = []

    def try_models(self, inputs: Inputs, recent: str | None, half_life: str | None) -> None:
        options, labels = self._options, {"recent": recent, "half_life": half_life}
        settings = product(options.scores(), several(options.min_followers) or [None])
        for number, (score, threshold) in enumerate(settings):
            unused = {} if score == "rp3" else {"alpha": None, "beta": None}
            unused |= {} if options.learn else {"seed": None}
            model = options.part(
                Recommend, score=score, min_followers=threshold, **labels, **unused
            )
            judged = _Judged(self._within_its_share(model), self._users, self._drop_had)
            counted, result, hits, plain_hits = pipeline.run(judged, inputs, self._runtime)
            self._runtime.charge(result.record["predicted_disk_bytes"] - self._runtime.spent())
            if model.max_disk:  # alone, it would have the whole budget and another threshold
                model = model.at_threshold(counted.threshold.value)
            accounts, threshold = counted.qualifying[inputs.target], counted.threshold.value
            result.tables = [decoder_for(counted).accounts_table(accounts.value)]
            self._results.append(result)
            if model.learn:
                self._add(
                    {"model": f"{score} + ranker", "min_followers": threshold}, labels, hits, model
                )
                result.record["ranker_margin"] = self._margin(self._entries[-1].hits, plain_hits)
                model = replace(model, learn=False, seed=0)
            self._add({"model": score, "min_followers": threshold}, labels, plain_hits, model)
            rules, baseline = model.rules(inputs), {"min_followers": threshold}
            if rules.again and not number:
                hits = self._baseline(inputs, accounts, replace(rules, seen=False))
                self._add({"model": "buy again"} | baseline, labels, hits, None)
            if rules.seen and not number and half_life in (None, *several(options.half_life)[:1]):
                hits = self._baseline(inputs, accounts, replace(rules, again=False, seen_boost=0))
                self._add({"model": "seen"} | baseline, {"recent": recent}, hits, None)

    def try_most_followed(self, name: str, inputs: Inputs, recent: str | None) -> None:
        followers = count_followers(inputs.model, self._runtime)
        enough = self._options.top + self._users.history_sizes.longest + 1
        if self._options.max_per_category:
            enough = self._accounts
        head = most_followed(followers, inputs.target, enough, inputs.lookups.candidates)
        rules = replace(self._options.rules(inputs), again=False, seen=False, fill=True)
        hits = self._baseline(inputs, self._runtime.broadcast(head), rules)
        self._add({"model": name, "min_followers": 1}, {"recent": recent}, hits, None)

    def try_given(self, lists: Interactions, inputs: Inputs) -> None:
        histories, top = inputs.histories, self._options.top
        shards = metrics.test_histories(histories, inputs.target, self._drop_had)
        found, accounts = as_suggestions(self._runtime, lists, shards, histories.peak_bytes, top)
        hits = metrics.judge(found, accounts, self._users)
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
            0 if self._options.repeats else self._users.unreachable
        )
        result.record["metrics"], result.record["rows"] = rows, len(rows)
        return result

    def _margin(self, one: Hits, other: Hits) -> Row:
        """In recall, with its 95% interval."""
        margin = self._figures(one)["recall"] - self._figures(other)["recall"]
        error = metrics.margin_error(one, other, self._users)
        return {"margin": margin, "low": margin - error, "high": margin + error}

    def _figures(self, hits: Hits) -> Row:
        return metrics.figures(hits, self._users, self._options.top, self._accounts)

    def _within_its_share(self, model: Recommend) -> Recommend:
        """The files of earlier models stay on the disk, so all share --max-disk."""
        budget, spent = model.disk_budget(), self._runtime.spent()
        if budget is None or budget <= spent:
            return model
        self._share = self._share or (budget - spent) // self._models
        return replace(model, max_disk=min(spent + self._share, budget))

    def _baseline(self, inputs: Inputs, accounts: Shared[Vocabulary], rules: Rules) -> Hits:
        shards = metrics.test_histories(inputs.histories, inputs.target, self._drop_had)
        rules = self._options.capped(rules, inputs, accounts, self._runtime)
        model = Baseline(ModelIndex({}, inputs.target, accounts, inputs.histories.parts))
        return metrics.judge(model.suggestions(shards, 0, rules), accounts, self._users)

    def _add(self, name: Row, labels: Row, hits: Hits, model: Recommend | None) -> None:
        kind = {"recent": None, "half_life": None, **labels, "baseline": model is None}
        self._entries.append(_Entry(name | self._figures(hits) | kind, hits, model))
