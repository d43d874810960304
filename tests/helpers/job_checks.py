"""Run a drawn job on both plans, and hold each part of its result to the oracle."""

import math
from collections import Counter, defaultdict
from itertools import chain, groupby, pairwise
from unittest.mock import patch

import networkx as nx
import numpy as np
import pytest
from graspologic_native import leiden_csr

import cofollow
from cofollow.kernels.trees import Trees
from cofollow.models.learning.fitting import fit_trees
from job_oracle import (
    Asked,
    Model,
    Recommender,
    Refused,
    as_summed,
    counting,
    evaluation,
    read,
    rule_floor,
    segment_models,
    usual_score,
    walk,
    wilson_bound,
    with_bestsellers,
)
from option_cases import label_of
from support import close_to, stored

READING = "layout delimiter list_separator header encoding user_column account_column id_type"
READING += " where skip_bad_rows action_column target_action time_column time_format order_column"
READING += " missing item_column ignore_column"
_TREES = 80
_NO_RULE = dict.fromkeys(["top_accounts", "percentile", "max_occurrences"])


def near(value):
    return pytest.approx(value, rel=1e-6, abs=0)


class Job:
    """A case, with the oracle's view of it. Each `check_` method takes the product's."""

    def __init__(self, case, unaware_of=None):
        self.case, self.option = case, Asked(case.for_oracle()).but(**{unaware_of or "": None})
        if case.command.name == "after":
            self.option = self.option.but(sequence=True)
        option = self.option
        needing = option("same_ids"), option("undirected"), option("drop_self_follows")
        needing += (option("exclude_followed"),)
        is_plain = case.account_heading == "account" and not option("separate_ids")
        self.same_ids = is_plain or any(needing)
        self.option = option.but(same_ids=self.same_ids)
        if case.command.name == "rules":
            self.option = self.option.but(rules=True)
        if case.command.name in ("recommend", "evaluate") or option("repeats"):
            self.option = self.option.but(keeps_histories=True)
        if catalog := option("catalog"):
            gone = option("exclude_users", ()) if self.same_ids else ()
            gone = [*gone, *option("exclude_items", ())]
            catalog = {x: name for x, name in catalog.items() if x not in gone}
            among = {
                key: [x for x in option(key, catalog) if x in catalog]
                for key in ("only_accounts", "candidates")
            }
            names = {x: name for x, name in catalog.items() if name}
            self.option = self.option.but(catalog=catalog, names=names, **among)
        if option("level") == "category":
            self.option = self.option.but(level_categories=option("categories"), categories=None)
        self.rows, self.expected = read(case.events, self.option), None
        if option("name_column") and not (option("names") or option("catalog")):
            self.option = self.option.but(names=self.names_in_log())

    def rows_as_read(self):
        """Before any user or basket is judged as a whole."""
        wholes = dict.fromkeys(["max_follows", "undirected", "drop_self_follows"])
        rows = read(self.case.events, self.option.but(**wholes))
        if self.option("undirected"):
            rows = [one for one in rows if one.user not in self.option("exclude_items", ())]
        if self.option("basket_column"):  # whose heavy users' baskets are never read
            kept = {
                one.user for one in read(self.case.events, self.option.but(keeps_histories=None))
            }
            heavy = {one.user for one in counting(rows, self.option)} - kept - {None}
            rows = [one for one in rows if not self.option("max_follows") or one.user not in heavy]
        return rows

    def names_in_log(self):
        tally = Counter((one.account, label_of(one)) for one in self.rows_as_read())
        ranked = sorted(tally, key=lambda one: (-tally[one], one[1]))
        return dict(reversed(ranked))

    def refusal(self):
        """Work out what is expected, or else the kind of error."""
        try:
            return self.expect()
        except Refused as refused:
            return refused.args[0]

    def expect(self):
        name, option = self.case.command.name, self.option
        if self.has_returns() and "returns" not in option("accept", ()):
            raise Refused("bad_input")
        if name == "evaluate":
            self.expected = evaluation(self.rows, option, self.same_ids)
            return
        self.models = segment_models(self.rows, option)
        self.model = model = next(iter(self.models.values()))
        if name == "recommend":
            model.sources = model.actions
        if name == "overlap":
            self.expected = model.overlap()
        elif name == "stats" and option("max_occurrences"):  # a dry run may keep no account
            try:
                self.expected = model.threshold
            except Refused:
                self.expected = None
        elif not option("from_run"):
            self.expected = model.audience(self.same_ids) if name == "audience" else model.threshold

    def has_returns(self):
        option = self.option.but(max_follows=None)
        rows = read(self.case.events, option)
        for name in filter(option, ["test", "histories"]):
            rows += read(
                option(name), option.but(since=None, until=None) if name == "test" else option
            )
        kept = [one for one in counting(rows, option) if one.action == option("target_action")]
        return self.case.value_heading == "qty" and any(one.value == 0 for one in kept)

    def named(self, rows, *columns):
        """With the names that follow some columns."""
        names = self.option("names")

        def name(cell):
            return list(map(names.get, cell)) if isinstance(cell, list) else names.get(cell)

        return [(*row, *(name(row[at]) for at in columns if names)) for row in rows]

    def check_counts(self, record, output):
        def accounts(model):
            rows = [
                (x, model.sales(x)) for x in self.option("catalog") or model.accounts(model.target)
            ]
            if self.option("repeats"):
                rates = model.rates(model.accounts(model.target))
                rows = [(*row, *rates.get(row[0], (0.0, 0.0))) for row in rows]
            return self.named(rows, 0)

        models = self.models.values()
        assert record["min_followers"] == self.model.threshold
        assert record["users"] == sum(one.users for one in models)
        assert record["pair_occurrences"] == sum(one.occurrences() for one in models)
        assert stored(output / "accounts") == close_to(self.of_each(accounts), 1e-6)
        if self.option("by"):
            assert stored(output / "segments") == self.of_each(lambda one: [(one.users,)])

    def of_each(self, rows_of):
        """The rows of one run for each segment."""
        return [
            (key, *row) if self.option("by") else row
            for key, model in self.models.items()
            for row in (rows_of(model) if model.users else ())
        ]

    def check_stats(self, record, output):
        model = self.model
        followers = [(x, len(model.followers[model.target, x])) for x in model.popular(1)]
        assert stored(output / "accounts") == self.named(sorted(followers), 0)
        if self.expected:
            assert record["min_followers"] == self.expected
        else:  # no threshold that keeps an account is within the budget
            assert record["qualifying_accounts"] == 0
        for row in record["cost_table"]:
            assert row["pair_occurrences"] == model.occurrences(row["min_followers"])
            action = model.sources[0]
            users = (
                model.followers[action, x] for x in model.accounts(action, row["min_followers"])
            )
            assert row["users_kept"] == len(set().union(*users))

    def check_rules(self, record, output):
        self.check_counts(record, output)
        models = [one for one in self.models.values() if one.users]
        floors = {one: one.given_floor() or rule_floor(models) for one in models}
        assert record["options"]["min_count"] == min(floors.values())
        has_users = self.option("basket_column") or self.option("session_gap")

        def rows(model):
            rules = model.rules(floors[model])
            named = self.named([one[:6] for one in rules], 0, 1)
            return [row + one[6:] * bool(has_users) for row, one in zip(named, rules, strict=True)]

        def order(row):
            *segment, left, then, count, _, confidence, _, _, size = row
            return -round(wilson_bound(confidence, size), 7), -count, *segment, left, then

        self.assert_rows(stored(output / "rules"), self.of_each(rows))
        strongest = sorted(self.of_each(lambda one: one.rules(floors[one])), key=order)[:20]
        leading = [(row["antecedent"], row["consequent"]) for row in record["leading_rows"]]
        assert leading == [one[-8:-6] for one in strongest]

    def check_overlap(self, record, output):
        users, liked = self.expected, [one["account"] for one in record["liked"]]
        rows = [(list(accounts), count) for accounts, count in users.items()]
        assert stored(output / "overlap") == self.named(sorted(rows), 0)
        assert (record["reach"], sorted(liked)) == (users.total(), sorted(self.option("like")))
        for x, row in zip(liked, record["liked"], strict=True):
            shared = [self.model.count(self.model.target, x, y) for y in liked]
            assert (row["alone"], row["shared"]) == (users[x,], shared)

    def check_pairs(self, record, output):
        if self.option("only_pairs"):
            known = set(
                self.model.accounts(self.model.target, 1)
                + self.model.accounts(self.model.sources[0], 1)
            )
            self.option = self.option.but(
                names={x: self.option("names").get(x) for x in known}
                if self.option("names")
                else None
            )
            return self.assert_rows(
                stored(output / "pairs"), self.named(self.model.given_pairs(), 0, 1)
            )
        self.check_counts(record, output)
        self.assert_rows(
            stored(output / "pairs"), self.of_each(lambda one: self.named(one.pairs(), 0, 1))
        )

    def check_similar(self, record, output):
        self.check_counts(record, output)

        def lists(model):
            found = model.similar()
            named = self.named([row[:-1] for row in found], 0, 2)
            return [(*row, whole[-1]) for row, whole in zip(named, found, strict=True)]

        def owners(model):
            known, wanted = model.accounts(model.sources[0], 1), self.option("only_accounts")
            if self.option("by") and wanted:
                return [(x,) for x in wanted if any(x == y for _, y in model.followers)]
            return [(x,) for x in (known if wanted is None else wanted)]

        rows, asked = self.of_each(lists), len(self.of_each(owners))
        firsts = Counter(row[-1] for row in rows if row[1 + bool(self.option("by"))] == 1)
        counts = [firsts[one] for one in ("related", "alike", "popular")]
        assert list(record["coverage"].values()) == [*counts, asked - firsts.total()]
        self.assert_rows(stored(output / record["command"]), rows)

    check_after = check_similar

    def assert_rows(self, found, expected):
        tolerance = 1e-4 if self.option("significance") else 1e-9
        assert found == close_to(expected, tolerance)

    def check_audience(self, record, output):
        self.check_counts(record, output)
        found, totals = stored(output / "audience"), self.expected
        best = sorted(totals.values(), reverse=True)[: self.option("top", 1000)]
        assert [row[2] for row in found] == pytest.approx(best, abs=1e-9)
        ranked = [(rank, row[1], totals[row[1]]) for rank, row in enumerate(found, 1)]
        assert found == close_to(self.named(ranked, *[1][: self.same_ids]))
        assert found == sorted(found, key=lambda row: (-row[2], row[1]))

    def has_bestsellers(self):
        """Whether fillers compete for every place, and no ranker gives them theirs."""
        is_learned = self.option("learn") and self.case.has_ranker
        return self.option("repeats") and self.option("fill") and not is_learned

    def check_recommend(self, record, output, top=None):
        """Returns each user's list, and the oracle's recommender."""
        option, top = self.option, top or self.option("top", 10)
        if option("from_run"):
            recommender = self.served()
        else:
            self.check_counts(record, output)
            recommender = Recommender.counted(self.model, self.same_ids)
        asked, lists = self.asked(), defaultdict(list)
        for row in stored(output / "recommendations"):
            lists[row[0]].append(row)
        assert lists.keys() <= asked
        assert record["users_without_recommendations"] == len(asked) - len(lists)
        is_learned = option("learn") and self.case.has_ranker
        others = recommender
        if is_learned and (option("sequence") or option("score", usual_score(option)) == "ridge"):
            unordered = option.but(sequence=None, score="rp3", min_score=None)
            unordered = unordered.but(session_gap=None) if option("sequence") else unordered
            model = Model(
                self.rows, unordered.but(min_followers=record["min_followers"], **_NO_RULE)
            )
            model.sources = model.actions
            others = Recommender.counted(model, self.same_ids)
            others.option = option
        for user in asked:
            if is_learned:
                ranking = self.reordered(recommender.ranking(user), others.ranking(user))
                self.check_list(lists[user], ranking, top)
            else:
                self.check_list(lists[user], recommender.ranking(user), top)
        return lists, recommender

    def check_whole(self, record, output):
        """The run without caps, whose lists are long enough for every account."""
        option = self.option
        self.option = option.but(fill=None) if self.has_bestsellers() else option
        self.model.option = self.option
        lists, recommender = self.check_recommend(record, output, 70)
        self.option = recommender.option = option
        return lists, recommender

    def asked(self):
        option, known = self.option, {one.user for one in self.rows} - {None}
        asked = set(option("only_users", known)) - set(option("exclude_users", ()))
        return asked if option("fill") else asked & known

    def check_capped(self, output, whole, recommender):
        """`whole` has each user's whole ranking, which was held to the oracle."""
        option, lists = self.option, defaultdict(list)
        for user, rank, *entry in stored(output / "recommendations"):
            lists[user].append(tuple(entry[:3]))
            assert rank == len(lists[user])
        top = option("top", 10)
        for user in whole.keys() | (self.asked() if self.has_bestsellers() else set()):
            ranking = [row[2:5] for row in whole[user] if row[3] or row[4] is not None]
            if option("fill"):
                allowed = {row[2] for row in whole[user]}
                ranking += [(x, 0, None) for x in recommender.accounts if x in allowed]
            if self.has_bestsellers():
                every = recommender.ranking(user, refills=True)
                fillers = [(*one[:2], None) for one in every if one.reason == "popular"]
                own = [one for one in ranking if one[2] is not None]
                own = walk(own, top, option, lambda one: one[2])
                expected = with_bestsellers(own, fillers, top, option)
            else:
                expected = walk(ranking, top, option, lambda one: one[2])
            assert lists.pop(user, []) == [(x, near(s), cause) for x, s, cause in expected]
        assert not lists

    def reordered(self, plain, others):
        """By `known_trees`. All else is as in the candidates' own rankings."""
        every = others + plain
        ranked = {x.account: x for x in every if x.reason != "popular" or self.option("repeats")}
        fillers = [one for one in plain if one.account not in ranked]
        followers = {x: len(self.model.followers[self.model.target, x]) for x in ranked}
        ranking = [
            one._replace(score=1 / (1 + math.exp(-max(_TREES - followers[x], 0) / 16)))
            for x, one in ranked.items()
        ]
        return sorted(ranking, key=lambda one: (-one.score, one.account)) + fillers

    def served(self):
        reading = {name: self.option.given.get(name) for name in READING.split()}
        option = Asked({}).but(**reading, **self.option("from_run"))
        model, lists = Model(read(self.case.events, option), option), defaultdict(list)
        gone = self.option("exclude_users", ())
        accounts = model.popular(max(model.threshold, 1 + bool(gone)))
        accounts = [x for x in accounts if not (self.same_ids and x in gone)]
        accounts = [x for x in accounts if x not in self.option("exclude_items", ())]
        length = self.option("neighbors", 200 if option("score") == "ridge" else 500)
        allowed = set(accounts) & set(self.option("candidates", accounts))
        for x, rank, y, score, count, _ in model.similar():
            if rank <= length and count > bool(gone) and x in accounts and y in allowed:
                lists[model.target, x].append((y, score))
        length = min(length, option("top"))
        lists = {key: as_summed(own, option("score"), length) for key, own in lists.items()}
        rates = model.rates(model.accounts(model.target)) if option("repeats") else None
        return Recommender(self.model, lists, accounts, self.same_ids, self.option, rates)

    def check_list(self, found, ranking, top):
        """Sums that are equal on paper may differ in their last bits, and so in their order."""
        by_account = {one.account: one for one in ranking}
        assert len({row[2] for row in found}) == len(found) == len(ranking[:top])
        for rank, (row, wanted) in enumerate(zip(found, ranking, strict=False), 1):
            own = by_account[row[2]]
            noise = 1e-9 * max((abs(term) for term, _ in own.terms + wanted.terms), default=0)
            noise = 1e-9 if self.option("repeats") and noise else noise
            assert row[3] == pytest.approx(own.score, rel=1e-6, abs=noise)
            assert own.score == pytest.approx(wanted.score, rel=1e-6, abs=noise)
            if "popular" in (own.reason, wanted.reason) and not self.option("repeats"):
                assert own == wanted
            assert row[4] in causes_of(own)
            [named] = self.named([row[:5]], *[0, 2, 4][not self.same_ids :])
            assert (row[1], row) == (rank, (*named, own.reason))
        for one, other in pairwise(found):
            is_filler = by_account[other[2]].reason == "popular" and not self.option("repeats")
            assert (
                is_filler or (-one[3], one[2]) < (-other[3], other[2]) or one[3] == near(other[3])
            )

    def check_evaluate(self, record, output):
        entries, test, known, accounts = self.expected
        top, metrics = self.option("top", 10), record["metrics"]
        assert [(row["model"], row["min_followers"]) for row in metrics] == [e[0] for e in entries]
        for row, (_, rankings) in zip(metrics, entries, strict=True):
            if rankings is None:  # a ranker's, whose lists are checked with `recommend`
                continue
            if self.has_caps() and row["model"] != "given lists":
                self.check_capped_figures(row, rankings, test, known)
                continue
            worst, best = (
                {user: settled(rankings[user], test[user], way)[:top] for user in test}
                for way in (1, -1)
            )
            low, high = figures(worst, test, known, top), figures(best, test, known, top)
            for key in low:
                assert row[key] is low[key] is None or low[key] - 1e-9 < row[key] < high[key] + 1e-9
            if all(is_settled(ranking, top) for ranking in rankings.values()):
                assert row["coverage"] == len(set().union(*best.values())) / accounts
                most = max(Counter(chain(*best.values())).values(), default=0)
                assert row["top_account_share"] == most / max(row["users_with_list"], 1)

    def has_caps(self):
        return self.option("max_per_category") or self.option("max_per_because")

    def check_capped_figures(self, row, rankings, test, known):
        """A walk may hang on the last bits of a sum, so each way that it could go is tried."""
        top, ranges = self.option("top", 10), defaultdict(list)
        for user, ranking in rankings.items():
            found = [
                figures({user: own}, {user: test[user]}, known, top)
                for own in possible_walks(ranking, top, self.option)
            ]
            for key in ("recall", "ndcg", "hit_rate", "mrr"):
                ranges[key].append([way(one[key] for one in found) for way in (min, max)])
        for key, own in ranges.items():
            low, high = np.mean(own, axis=0)
            assert low - 1e-9 < row[key] < high + 1e-9

    def check_groups(self, record, output):
        self.check_counts(record, output)
        model, length = self.model, self.option("neighbors", 20)
        model.option = model.option.but(categories=None)  # they only describe the groups
        links = {row[:2]: row[2] for row in stored(output / "links")}
        needed, possible = set(), {}
        for x in model.accounts(model.target):
            ranking = model.neighbors(model.target, x, "damped cosine", None)
            first_out = ranking[length][1] if ranking[length:] else 0
            for y, score, _ in ranking:
                if score > ranking[:length][-1][1] - 1e-9:
                    possible[min(x, y), max(x, y)] = near(score**2)
                if score > first_out + 1e-9:
                    needed.add((min(x, y), max(x, y)))
        assert needed <= links.keys()
        assert links == {pair: possible[pair] for pair in links}
        graph = nx.Graph()
        graph.add_weighted_edges_from((*pair, weight) for pair, weight in links.items())
        groups = leiden(graph, self.option("resolution", 1.0), self.option("seed", 0))
        found = {row[0]: row[1] for row in stored(output / "groups")}
        numbers = {x: number for number, own in enumerate(groups, 1) for x in own}
        assert found == {x: numbers.get(x) for x in model.accounts(model.target)}
        if links:
            assert record["modularity"] == pytest.approx(nx.community.modularity(graph, groups))
        categories = self.option("categories")
        for row, own in zip(record["groups"], groups, strict=False) if categories else ():
            made_of = {one["category"]: one["accounts"] for one in row["made_of"]}
            assert made_of == Counter(categories[x] for x in own if x in categories)


def causes_of(one):
    """What its `because` may be."""
    if one.reason != "related":
        return [None if one.reason == "popular" else one.account]
    return [x for term, x in one.terms if term == near(max(one.terms)[0])]


def ties(ranking):
    """Runs of suggestions whose order the last bits of their sums decide."""
    runs = []
    for one in ranking:
        last = runs[-1][-1] if runs else None
        noise = 1e-9 * max((abs(term) for term, _ in one.terms), default=0)
        is_tie = last and math.isclose(one.score, last.score, rel_tol=1e-6, abs_tol=noise)
        if is_tie and "popular" not in (one.reason, last.reason):
            runs[-1].append(one)
        else:
            runs.append([one])
    for run in runs:
        is_exact = len({(one.score, *sorted(t for t, _ in one.terms)) for one in run}) == 1
        yield from ([one] for one in run) if is_exact else [run]


def possible_walks(ranking, top, option):
    """The capped lists of every order of the ties, with every `because` that each could have."""
    bestsellers = [one for one in ranking if one.reason == "popular"]
    own = [one for one in ranking if one.reason != "popular"]
    if option("max_per_because") and any(one.score for one in bestsellers):
        lists = (
            [one for one in own if one.account in kept] for kept in possible_walks(own, top, option)
        )
        merged = (with_bestsellers(one, bestsellers, top, option) for one in lists)
        return {tuple(one.account for one in entries) for entries in merged}
    walks = {((), ())}  # the accounts taken so far, with their causes
    for run in ties(ranking):
        ends = {one for one in walks if len(one[0]) == top}
        waiting = {(one, frozenset(range(len(run)))) for one in walks - ends}
        while waiting:
            (accounts, causes), left = waiting.pop()
            if not left or len(accounts) == top:
                ends.add((accounts, causes))
                continue
            for at in left:
                for cause in causes_of(run[at])[: None if option("max_per_because") else 1]:
                    entries = [*zip(accounts, causes, strict=True), (run[at].account, cause)]
                    kept = walk(entries, top, option, lambda one: one[1])
                    waiting.add((tuple(zip(*kept, strict=True)), left - {at}))
        walks = ends
    return {accounts for accounts, _ in walks}


def settled(ranking, wanted, way):
    """With the hits last among ties if `way` is 1, and first if it is -1."""
    runs = (sorted(run, key=lambda one: way * (one.account in wanted)) for run in ties(ranking))
    return [one.account for run in runs for one in run]


def is_settled(ranking, top):
    return top >= len(ranking) or top in np.cumsum([len(run) for run in ties(ranking)])


def figures(lists, test, known, top):
    def mean(values):
        return sum(values) / len(values) if values else None

    def gain(ranks):
        return sum(1 / math.log2(rank + 2) for rank in ranks)

    hits = {user: [at for at, x in enumerate(lists[user]) if x in test[user]] for user in test}
    recalls = {user: len(hits[user]) / len(test[user]) for user in test}
    return {
        "recall": mean(recalls.values()),
        "ndcg": mean([gain(hits[u]) / gain(range(min(top, len(test[u])))) for u in test]),
        "hit_rate": mean([bool(own) for own in hits.values()]),
        "mrr": mean([1 / (own[0] + 1) if own else 0 for own in hits.values()]),
        "test_users": len(test),
        "users_with_list": sum(map(bool, lists.values())),
        "recall_known": mean([recalls[user] for user in test if user in known]),
        "recall_new": mean([recalls[user] for user in test if user not in known]),
    }


def leiden(graph, resolution, seed):
    """The library's own groups, by falling size."""
    if not graph:
        return []
    nodes = sorted(graph)
    matrix = nx.to_scipy_sparse_array(graph, nodes)
    arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    weights = matrix.data / matrix.data.mean()
    _, labels = leiden_csr(*arrays, weights, len(nodes), resolution, iterations=2, seed=seed)
    members = groupby(sorted(range(len(nodes)), key=labels.get), labels.get)
    return sorted(([nodes[at] for at in own] for _, own in members), key=lambda g: (-len(g), g))


def known_trees(examples, names, top, seed):
    """Those that were fitted give way to trees that an oracle can follow: the rarer, the better."""
    trees, record = Trees.empty(_TREES), fit_trees(examples, names, top, seed)[1]
    trees.features[:, 0], trees.thresholds[:, 0] = names.index("followers"), range(_TREES)
    trees.leaves_left[:, 0] ^= 1
    trees.values[:, 0] = 1 / 16
    return trees, record | {"used": True}


def hold_to_oracle(case, spark, worker_memory, tmp_path, **session):
    """Returns a function that holds the same results to another `Job`."""
    ranker = known_trees if case.has_ranker else lambda *_: (None, {"used": False, "users": 0})
    with patch("cofollow.models.learning.validation.fit_trees", ranker):
        hold = _run(case, spark, worker_memory, tmp_path, session)
    hold(Job(case))
    return hold


def _run(case, spark, worker_memory, tmp_path, session):
    job, name, keywords = Job(case), case.command.name, case.keywords(tmp_path, spark)
    source = case.write(case.events, tmp_path / "log", spark)
    keywords |= session
    print(name, case.form, keywords)
    if "from_run" in keywords:
        reading = {key: value for key, value in keywords.items() if key in READING.split()}
        reading |= session | {"accept": "returns"}
        reading["skip_bad_rows"] = "basket_column" in keywords or reading.get("skip_bad_rows")
        own = dict(job.option("from_run"))
        listing = "after" if own.pop("sequence", None) else "similar"
        if listing == "similar" and "repeats" not in own:
            reading.pop("order_column", None)
        cofollow.run(spark, listing, source, tmp_path / "model", **reading, **own)
    if kind := job.refusal():
        with pytest.raises(cofollow.CofollowError) as failure:
            cofollow.run(spark, name, source, tmp_path / "out", **keywords)
        assert failure.value.kind == kind
    runs, uncapped = {}, None
    if name == "recommend" and job.has_caps() and not kind:
        caps = ("max_per_category", "max_per_because", "categories", "category_column")
        whole = keywords | dict.fromkeys(caps) | {"top": 70}
        if job.has_bestsellers():  # which would hide the scores that the caps go by
            whole["fill"] = False
        uncapped = cofollow.run(spark, name, source, tmp_path / "whole", **whole)
    for plan, memory in [(keywords.pop("plan", "tiles"), 1 << 29), ("blocks", 7_000)] * (not kind):
        worker_memory(memory)
        output = tmp_path / f"out-{memory}"
        has_one = (
            keywords.keys() & {"from_run", "only_pairs"}
            or job.option("sequence")
            or name in ("rules", "overlap")
        )
        chosen = {} if has_one else {"plan": plan}
        runs[output] = record = cofollow.run(spark, name, source, output, **keywords, **chosen)
        assert not any("report failed" in warning for warning in record["warnings"])
        # Connect has no counters. Served lists carry their model's prediction.
        shuffled = sum(phase["shuffle_bytes"] or 0 for phase in record["phases"])
        assert "from_run" in keywords or shuffled <= record["predicted_disk_bytes"]
        if name != "evaluate" and not keywords.keys() & {"from_run", "learn"}:
            for phase, most in record["predicted_fetch_by_phase"].items():
                fetched = (one["fetch_bytes"] for one in record["phases"] if one["name"] == phase)
                assert sum(filter(None, fetched)) <= most, phase
    tables = [[stored(output / one) for one in record["tables"]] for output, record in runs.items()]
    assert tables[:1] == tables[1:]  # to the last bit

    def hold(job):
        assert job.refusal() == kind
        whole = uncapped and job.check_whole(uncapped, tmp_path / "whole")
        for output, record in runs.items():
            if whole:
                job.check_capped(output, *whole)
            else:
                getattr(job, f"check_{name}")(record, output)

    return hold
