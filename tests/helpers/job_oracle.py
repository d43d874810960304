"""Brute force for every command with every option. It shares no code with the product.

Options are the library's keywords. Times and spans are in days, files are their contents, and
`where` is a function of a row.
"""

import math
import re
from collections import Counter, defaultdict, namedtuple
from datetime import date, timedelta
from fractions import Fraction
from functools import cache, cached_property
from itertools import chain, combinations, product

import numpy as np
from scipy import special, stats

from oracle import ridge_weights, score_of
from small_sizes import in_force

# A row that `counts` for no pair may still be in a history.
Event = namedtuple(
    "Event",
    "user account day action basket value position counts is_bot store",
    defaults=[0, True, False, 0],
)
Suggestion = namedtuple("Suggestion", "account score reason terms")
THRESHOLDS = [step * 10**power for power in range(4) for step in (1, 2, 3, 5)]


class Refused(Exception):
    """The product must end with an error of this kind."""


class Asked:
    """Options, read as `option("name", default)`."""

    def __init__(self, given):
        self.given = given

    def __call__(self, name, default=None):
        return self.given.get(name, default)

    def but(self, **changes):
        return Asked({k: value for k, value in (self.given | changes).items() if value is not None})


def read(events, option):
    """The rows that are left after reading."""
    where, since, until = option("where", bool), option("since", 0), option("until", math.inf)
    rows = [one for one in events if since <= one.day < until or is_dislike(one, option)]
    rows = list(filter(where, rows))
    if option("id_type") == "text":
        rows = [
            one._replace(user=None if one.user is None else str(one.user), account=str(one.account))
            for one in rows
        ]
    gone = option("exclude_users", ())
    rows = [
        one
        for one in rows
        if not (one.user in gone or (option("same_ids") and one.account in gone))
    ]
    if option("undirected"):
        rows += [one._replace(user=one.account, account=one.user) for one in rows]
    items = option("exclude_items", ())
    rows = [one for one in rows if one.account not in items]
    rows = [one for one in rows if not (option("undirected") and one.user in items)]
    if option("drop_self_follows"):
        rows = [one for one in rows if one.user != one.account]
    if not option("action_column"):
        rows = [one._replace(action=None) for one in rows]
    if option("baskets_per_user"):
        rows = [one._replace(basket=(one.user, one.basket)) for one in rows]
    return [one for own in segments(rows, option).values() for one in _judged(own, option)]


def segments(rows, option):
    """The rows of each value of --by, in its order."""
    found = defaultdict(list)
    for one in rows:
        day = date(2020, 1, 1) + timedelta(one.day)
        key = day.strftime("%Y-%m") if option("by") == "month" else one.store
        found[key if option("by") else None].append(one)
    return dict(sorted(found.items()))


def _judged(rows, option):
    """By --max-follows, and then at the level that is asked for."""
    for owner in ("user", "basket") if option("basket_column") else ("user",):
        held = defaultdict(set)
        for one in counting(rows, option):
            held[getattr(one, owner)] |= {one.account} if one.counts else set()
        heavy = {key for key in held if len(held[key]) > option("max_follows", math.inf)}
        rows = [
            one._replace(counts=False, is_bot=one.is_bot or owner == "user")
            if getattr(one, owner) in heavy - {None}
            else one
            for one in rows
        ]
    if categories := option("level_categories"):
        rows = [x._replace(account=categories[x.account]) for x in rows if x.account in categories]
    return rows if option("keeps_histories") else [one for one in rows if one.counts]


def is_dislike(row, option):
    is_light = option("weight_column") and (row.value == 0 or row.value < option("min_weight", 0))
    return is_light or row.action in option("exclude_action", ())


def counting(rows, option):
    return [one for one in rows if not is_dislike(one, option)]


def walk(ranking, top, option, because=None):
    """The first `top` entries that the caps let pass. An entry starts with its account."""
    categories, kept, counts = option("categories", {}), [], Counter()
    for one in ranking:
        classes = {
            ("category", categories.get(one[0], ("own", one[0]))): option("max_per_category")
        }
        if because and because(one) is not None:
            classes["because", because(one)] = option("max_per_because")
        is_new = one[0] not in [other[0] for other in kept]
        if is_new and all(counts[key] < (most or math.inf) for key, most in classes.items()):
            counts.update(list(classes))
            kept.append(one)
    return kept[:top]


def steps_of(rows, option):
    """For each user, its steps in order, each a list of rows."""
    has_times, has_order = bool(option("time_column")), bool(option("order_column"))
    users = defaultdict(lambda: defaultdict(list))
    for one in counting(rows, option):
        users[one.user][one.day * has_times, one.position * has_order].append(one)
    return {user: [own[key] for key in sorted(own)] for user, own in users.items()}


def sessions_of(steps, option):
    sessions = []
    for step in steps:
        if not sessions or step[0].day - sessions[-1][-1][0].day > option("session_gap", math.inf):
            sessions.append([])
        sessions[-1].append(step)
    return sessions


class Model:
    """The counts of some rows, and the lists that follow from them."""

    def __init__(self, rows, option, sources=None, now=None, family=None):
        """Its `family` are the models of all segments, which share one threshold."""
        self.family = [self] if family is None else family
        self.every_row, rows = rows, counting(rows, option)
        self.rows, self.option, self.target = rows, option, option("target_action")
        self.actions = sorted({one.action for one in rows}, key=lambda one: one != self.target)
        self.sources = sources or [option("from_action", self.target)]
        self.now = now or option("until") or max([0, *(one.day for one in rows if not one.is_bot)])
        self.followers, self.follows = defaultdict(set), defaultdict(set)
        counted = [one for one in rows if one.day >= self.now - option("recent", math.inf)]
        counted = [one for one in counted if one.counts]
        self.owners = defaultdict(set)  # the users of what is counted
        self.ordered = []  # each two rows of which the second comes after the first, and how far
        for user, steps in steps_of(counted, option).items():
            for number, session in enumerate(sessions_of(steps, option)):
                if option("sequence"):
                    self.ordered += self._ordered_pairs(session)
                for one in chain(*session):
                    owner = one.basket if option("basket_column") else user
                    if option("session_gap") and not option("sequence"):
                        owner = user, number
                    self.followers[one.action, one.account].add(owner)
                    self.follows[one.action, owner].add(one.account)
                    self.owners[owner].add(user)
        self._drop_large_baskets()
        self.nearest = defaultdict(dict)
        for user, first, second, distance in sorted(self.ordered, key=lambda one: -one[3]):
            self.nearest[first, second][user] = distance
        self.followers, self.follows = dict(self.followers), dict(self.follows)
        self.users = len({owner for _, owner in self.follows})
        self.cells, self.ridge, self.chance = map(cache, (self._cells, self._ridge, self._chance))
        if family is None and not self.accounts(self.target, 1):
            raise Refused("empty_result")

    def _drop_large_baskets(self):
        held = defaultdict(set)
        for (_, owner), own in self.follows.items():
            held[owner] |= own
        large = {one for one in held if len(held[one]) > self.option("max_basket", math.inf)}
        self.follows = {key: own for key, own in self.follows.items() if key[1] not in large}
        self.followers = {key: own - large for key, own in self.followers.items() if own - large}

    def _ordered_pairs(self, session):
        for distance in range(1, self.option("steps", 10) + 1):
            for before, after in zip(session, session[distance:], strict=False):
                if after[0].day - before[0].day <= self.option("within", math.inf):
                    firsts = {(one.action, one.account) for one in before}
                    seconds = {one.account for one in after if one.action == self.target}
                    for first, second in product(firsts, seconds):
                        yield before[0].user, first, second, distance

    def accounts(self, action, least=None):
        least = least or self.threshold
        found = self.followers.items()
        return sorted(x for (done, x), users in found if done == action and len(users) >= least)

    def popular(self, least=None):
        accounts = self.accounts(self.target, least)
        return sorted(accounts, key=lambda x: -len(self.followers[self.target, x]))

    @cached_property
    def threshold(self):
        option = self.option
        counts = [one.sales(x) for one in self.family for x in one.popular(1)]
        counts.sort(reverse=True)

        def work(least):
            whole = sum(one.occurrences(least) for one in self.family)
            wanted = option("like") or option("only_accounts")
            if not wanted or option("significance") or option("score") == "ridge":
                return whole
            return min(whole, sum(one.occurrences(least, wanted) for one in self.family))

        if option("top_accounts"):
            return counts[: option("top_accounts")][-1]
        if option("percentile"):
            return counts[-math.ceil(Fraction(option("percentile") * len(counts), 100))]
        if option("max_occurrences"):
            least = next(one for one in THRESHOLDS if work(one) <= option("max_occurrences"))
            if least > counts[0]:
                raise Refused("over_budget")
            return least
        if option("rules") and not (option("min_followers") or option("max_disk")):
            return min(one.given_floor() or 1 for one in self.family if one.users)
        return option("min_followers", 1)

    def given_floor(self):
        share = self.option("min_support")
        return math.ceil(round(share * self.users, 9)) if share else self.option("min_count")

    @cached_property
    def sets(self):
        """For each set of accounts, the baskets that have it, by their user."""
        accounts, sets = set(self.accounts(self.target)), defaultdict(Counter)
        for (done, basket), own in self.follows.items():
            [user] = self.owners[basket]
            for size in range(1, self.option("max_length", 3) + 1) if done == self.target else ():
                for whole in combinations(sorted(own & accounts), size):
                    sets[whole][("guest", basket) if user is None else user] += 1
        return sets

    def rules(self, floor):
        """Each ends with its users and its sample size."""
        option, found = self.option, []
        least = option("min_users", 2 if option("basket_column") or option("session_gap") else 1)
        for whole, by_user in self.sets.items():
            count = by_user.total()
            behind = len(by_user), count**2 / sum(one**2 for one in by_user.values())
            for then in whole if whole[1:] and count >= floor and len(by_user) >= least else ():
                left = tuple(x for x in whole if x != then)
                confidence = count / self.sets[left].total()
                if confidence >= option("min_confidence", 0):
                    lift = confidence / (self.sets[then,].total() / self.users)
                    found.append(
                        (list(left), then, count, count / self.users, confidence, lift, *behind)
                    )
        return found

    def overlap(self):
        liked = set(self.option("like"))
        if not liked <= set(self.accounts(self.target, 1)):
            raise Refused("bad_input")
        held = (own & liked for (done, _), own in self.follows.items() if done == self.target)
        return Counter(tuple(sorted(own)) for own in held if own)

    def rates(self, accounts):
        """For each account, its rate of being bought again, and its buyers for each basket."""
        option, offered, taken, buyers, baskets = self.option, Counter(), Counter(), Counter(), 0
        start = self.now - option("recent", math.inf)
        rows = [one for one in self.rows if one.action == self.target and one.user is not None]
        for steps in steps_of([one for one in rows if not one.is_bot], option).values():
            bought = [{one.account for one in step} for step in steps]
            counted = [at for at, step in enumerate(steps) if step[0].day >= start]
            baskets += len(counted)
            buyers.update(set().union(*(bought[at] for at in counted)))
            for at in counted:
                taken.update(bought[at] & set().union(*bought[:at]))
                for back, earlier in enumerate(reversed(bought[:at])):
                    offered.update(dict.fromkeys(earlier, 0.93**back))
        usual = (sum(taken[x] for x in accounts) + 1) / (sum(offered[x] for x in accounts) + 10)
        return {
            x: ((taken[x] + 300 * usual) / (offered[x] + 300), buyers[x] / max(baskets, 1))
            for x in accounts
        }

    def sales(self, x):
        return len(self.followers.get((self.target, x), ()))

    def alike(self, x):
        """The catalog's other accounts that share a word with x, with the most alike first."""
        catalog = self.option("catalog")
        words = {y: set(re.findall(r"\w+", name.lower())) for y, name in catalog.items()}
        spread = Counter(chain(*words.values()))
        weights = {word: math.log(len(catalog) / count) for word, count in spread.items()}
        allowed = sorted(filter(self.is_candidate, catalog), key=lambda y: (-self.sales(y), y))
        shared = Counter()
        for word in filter(weights.get, words[x]):
            for y in [y for y in allowed if word in words[y]][: in_force("MOST_OF_A_WORD")]:
                length = math.sqrt(sum(map(weights.get, words[y])))
                shared[y] += weights[word] / length * (1 + self.sales(y)) ** 0.2
        return sorted(shared.keys() - {x}, key=lambda y: (-round(shared[y], 7), y))

    def occurrences(self, least=None, wanted=None):
        total = 0
        for action in self.sources:
            rows, columns = (set(self.accounts(one, least)) for one in (action, self.target))
            if self.option("sequence"):
                firsts = {(action, x) for x in rows if wanted is None or x in wanted}
                total += sum(x in firsts and y in columns for _, x, y, _ in self.ordered)
                if not self.option("learn"):
                    continue
            for (done, owner), own in self.follows.items():
                others = len(self.follows.get((self.target, owner), set()) & columns)
                if done == action and wanted is not None:
                    total += len(own & rows & set(wanted)) * others
                elif done == action:
                    total += (
                        math.comb(others, 2) if done == self.target else len(own & rows) * others
                    )
        return total

    def count(self, action, x, y):
        if self.option("sequence"):
            return len(self.nearest[(action, x), y])
        return len(self.followers[action, x] & self.followers[self.target, y])

    def nearness(self, action, x, y):
        return math.fsum(distance**-0.5 for distance in self.nearest[(action, x), y].values())

    def _chance(self, action):
        sides = [[(one, x) for x in self.accounts(one)] for one in (action, self.target)]
        total = math.fsum(self.nearness(*x, y[1]) for x, y in product(*sides) if x != y)
        return total / math.prod(sum(len(self.followers[x]) for x in side) for side in sides)

    def score(self, name, action, x, y, backwards=False):
        own, other = self.followers[action, x], self.followers[self.target, y]
        a, b = (len(other), len(own)) if backwards else (len(own), len(other))
        if self.option("sequence"):
            if name == "count":
                return float(self.count(action, x, y))
            expected = self.chance(action) * (a * b)
            return math.log(1 + self.nearness(action, x, y) / (1 + 3 * expected) ** 0.4)
        degrees = [
            math.sqrt(len(self.follows[action, one]) * len(self.follows[self.target, one]))
            for one in own & other
        ]
        if name == "damped cosine":
            return math.fsum(1 / degree for degree in degrees) / math.sqrt(a * b)
        powers = self.option("alpha", 0.7), self.option("beta", 0.25)
        return score_of(name, degrees, a, b, self.users, *powers)

    def _cells(self, action, x):
        """The accounts that every cut but the floor on scores lets stand beside x."""
        option = self.option
        barred = self.follows.get((self.target, x), ()) if option("exclude_followed") else ()
        found = []
        for y in self.accounts(self.target):
            if (action, x) == (self.target, y) or y in barred or not self.is_candidate(y):
                continue
            if self.count(action, x, y) < option("min_count", 1):
                continue
            if not self.obeys_rule(x, y) or self.users_of(action, x, y) < option("min_users", 0):
                continue
            if not option("significance") or (min(x, y), max(x, y)) in self.significant:
                found.append(y)
        return found

    def users_of(self, action, x, y):
        if self.option("sequence"):
            return self.count(action, x, y)
        common = self.followers[action, x] & self.followers[self.target, y]
        return len(set().union(*(self.owners[one] for one in common)) - {None})

    def obeys_rule(self, x, y):
        option, categories = self.option, self.option("categories")
        if not categories or (option("max_per_category") and not option("category_rule")):
            return True
        same = categories.get(x, ("own", x)) == categories.get(y, ("own", y))
        return same == (option("category_rule") == "within")

    def is_candidate(self, account):
        return account in self.option("candidates", [account])

    def _ridge(self, length):
        users = {x: self.followers[self.target, x] for x in self.accounts(self.target)}
        follows = {one: own for (done, one), own in self.follows.items() if done == self.target}
        allowed = {x: self.cells(self.target, x) for x in users}
        return ridge_weights(users, follows, allowed, length, in_force("MOST_SOLVED"))

    def neighbors(self, action, x, name, top):
        if name == "ridge":
            scores = self.ridge(in_force("MOST_COUNTED"))[x]
        else:
            scores = {y: self.score(name, action, x, y) for y in self.cells(action, x)}
        found = [(y, score, self.count(action, x, y)) for y, score in scores.items()]
        found = [one for one in found if one[1] >= self.option("min_score", -math.inf)]
        return sorted(found, key=lambda one: (-round(one[1], 10), -one[2], one[0]))[:top]

    def wanted(self):
        accounts = self.accounts(self.sources[0])
        return [x for x in accounts if x in self.option("only_accounts", accounts)]

    def similar(self):
        name, top = self.option("score", "cosine"), self.option("top", 10)
        is_ratio = name in ("cosine", "jaccard", "overlap", "confidence", "lift", "npmi")
        if is_ratio and not self.option("sequence"):
            self.option = self.option.but(min_count=self.option("min_count", 2))
        found, action = [], self.sources[0]
        catalog, untested = self.option("catalog"), [None] * 2 * bool(self.option("significance"))
        popular = sorted(catalog, key=lambda y: (-self.sales(y), y)) if catalog else self.popular()
        for x in sorted(self.option("only_accounts")) if catalog else self.wanted():
            ranking = self.neighbors(action, x, name, None) if x in self.wanted() else []
            ranking = [(*entry, *self.tested(x, entry[0]), "related") for entry in ranking]
            for y in self.alike(x) if catalog else ():
                ranking += [(y, 0.0, 0, *untested, "alike")] * self.obeys_rule(x, y)
            for y in popular if self.option("fill") else ():
                if x != y and self.is_candidate(y) and self.obeys_rule(x, y):
                    ranking.append((y, 0.0, 0, *untested, "popular"))
            found += [
                (x, rank, *one) for rank, one in enumerate(walk(ranking, top, self.option), 1)
            ]
        return found

    def pairs(self):
        action, names = self.sources[0], self.option("score", [])
        cells = {(x, y) for x in self.wanted() for y in self.cells(action, x)}
        found = []
        for x, y in {tuple(sorted(one)) for one in cells} if action == self.target else cells:
            ways = [[self.score(one, action, x, y, way) for way in (False, True)] for one in names]
            if names and max(ways[0]) < self.option("min_score", -math.inf):
                continue
            kept = {"count": 0, "confidence": 2, "rp3": 2}
            scores = [
                s for one, two in zip(names, ways, strict=True) for s in two[: kept.get(one, 1)]
            ]
            followers = len(self.followers[action, x]), len(self.followers[self.target, y])
            found.append((x, y, self.count(action, x, y), *followers, *scores, *self.tested(x, y)))
        return found

    def given_pairs(self):
        action, names, found = self.sources[0], self.option("score", []), []
        for x, y in set(self.option("only_pairs")):
            a, b = (len(self.followers.get(one, ())) for one in ((action, x), (self.target, y)))
            count, scores = a and b and self.count(action, x, y), []
            for name in names:
                for way in (False, True)[: {"count": 0, "confidence": 2, "rp3": 2}.get(name, 1)]:
                    is_plain = count or (name == "llr" and a and b)
                    lowest = -1.0 if name == "npmi" and a and b else 0.0
                    scores.append(self.score(name, action, x, y, way) if is_plain else lowest)
            found.append((x, y, count, a, b, *scores))
        return found

    def tested(self, x, y):
        return self.significant[min(x, y), max(x, y)] if self.option("significance") else ()

    @cached_property
    def significant(self):
        """The pairs that pass, each with its expected count and p-value."""
        accounts = self.accounts(self.target, 1)
        lists = [own for (done, _), own in self.follows.items() if done == self.target]
        matrix = np.array([[x in own for x in accounts] for own in lists])
        x, y = np.ones(len(lists)), np.ones(len(accounts))
        for _ in range(3000):
            x = matrix.sum(1) / (y / (1 + np.outer(x, y))).sum(1)
            y = matrix.sum(0) / (x[:, None] / (1 + np.outer(x, y))).sum(0)
        chances = dict(zip(accounts, (1 - 1 / (1 + np.outer(x, y))).T, strict=True))
        tests = {}
        for a, b in combinations(self.accounts(self.target), 2):
            both, count = chances[a] * chances[b], self.count(self.target, a, b)
            trials = max(both.sum() ** 2 / (both**2).sum(), count)
            p = special.betainc(count, trials - count + 1, both.sum() / trials) if count else 1.0
            tests[a, b] = both.sum(), p
        rates = stats.false_discovery_control([p for _, p in tests.values()])
        passed = zip(tests.items(), rates <= self.option("significance"), strict=True)
        return {pair: test for (pair, test), ok in passed if ok and test[1] < 1}

    def audience(self, same_ids):
        like, name, totals = self.option("like", ()), self.option("score", "rp3"), {}
        least = max(self.option("min_count", 1), self.option("min_users", 1))
        if not set(like) <= set(self.accounts(self.target, least)):
            raise Refused("bad_input")
        accounts = set(self.accounts(self.target))
        if not set(like) <= accounts:
            raise Refused("bad_input")
        for user in {one.user for one in self.rows} - {None}:
            own = {
                one.account for one in self.rows if (one.user, one.action) == (user, self.target)
            }
            terms = [
                score
                for x in own & accounts
                for y, score, _ in self.neighbors(self.target, x, name, None)
                if y in like
            ]
            if terms and not (own | ({user} if same_ids else set())) & set(like):
                totals[user] = math.fsum(terms)
        return totals


def segment_models(rows, option):
    """One model for each segment, as if it were all the input, but with the same now."""
    now, family = Model(rows, option.but(max_basket=None)).now, []
    models = {
        key: Model(own, option, None, now, family) for key, own in segments(rows, option).items()
    }
    family += models.values()
    if not any(one.accounts(one.target, 1) for one in family):
        raise Refused("empty_result")
    return models


def rule_floor(models):
    def rules_from(least):
        sets = (one for model in models for one in model.sets.items())
        return sum(len(whole) for whole, users in sets if whole[1:] and users.total() >= least)

    return next(least for least in THRESHOLDS[1:] if rules_from(least) <= in_force("RULES_BUDGET"))


def wilson_bound(confidence, size):
    """The lower root of (confidence - p)^2 = z^2 p (1 - p) / size."""
    spread = stats.norm.ppf(0.975) ** 2 / size
    return min(np.roots([1 + spread, -2 * confidence - spread, confidence**2]).real)


def usual_score(option):
    is_rp3 = any(option(name) is not None for name in ("action_column", "repeats"))
    return "next" if option("sequence") else "rp3" if is_rp3 else "ridge"


def as_summed(neighbors, name, length):
    """Under next, a full list loses nearly all of its last score."""
    is_cut = name == "next" and len(neighbors) == length
    cut = neighbors[-1][1] * (length - 1) / length if is_cut else 0
    return [(y, score - cut) for y, score, *_ in neighbors]


class Recommender:
    """`lists` maps an action and an account to its neighbours, each with its score."""

    def __init__(self, model, lists, accounts, same_ids, option, rates=None):
        """`accounts` may be suggested, and are in the order in which they fill a list."""
        rows = [*model.every_row, *histories(option)]
        self.steps = steps_of(rows, option)
        self.barred = {(one.user, one.account) for one in set(rows) - set(counting(rows, option))}
        self.model, self.lists, self.same_ids, self.option = model, lists, same_ids, option
        self.accounts = [one for one in accounts if one in option("candidates", accounts)]
        self.rates = rates or model.rates(accounts)

    @classmethod
    def counted(cls, model, same_ids):
        name = model.option("score", usual_score(model.option))
        length = model.option("neighbors", 200 if name == "ridge" else 500)
        model.option, option = model.option.but(categories=None), model.option  # only for the cap
        lists = {
            (action, x): as_summed(model.neighbors(action, x, name, length), name, length)
            for action in model.sources
            for x in model.accounts(action)
        }
        return cls(model, lists, model.popular(), same_ids, option)

    def history(self, user):
        option, terms, met = self.option, defaultdict(list), set()
        half_life, in_order = option("half_life", math.inf), bool(option("sequence"))
        by_step = in_order or option("order_column") or half_life < 1e9 or option("repeats")
        later, purchases = Counter(), defaultdict(dict)  # by action
        for back, step in enumerate(reversed(self.steps.get(user, []))):
            for one in step:
                fade = 0.93 ** later[one.action] if option("repeats") else 1
                purchases[one.action][one.account, back] = fade
                weight = 0.5 ** ((self.model.now - one.day) / half_life) / (1 + back * in_order)
                weight *= fade
                moment = one.action, one.account, back if by_step else 0
                if option("weight_column"):
                    terms[one.action, one.account].append(one.value * weight)
                elif moment not in met:
                    terms[one.action, one.account].append(weight)
                    met.add(moment)
            later.update({one.action for one in step})
        weights = {key: math.fsum(own) for key, own in terms.items()}
        for action, own in purchases.items() if option("repeats") else ():
            keys = [key for key in weights if key[0] == action]
            factor = math.fsum(own.values()) / math.fsum(weights[key] for key in keys)
            weights |= {key: weights[key] * factor for key in keys}
        return weights

    def purchases(self, user, x):
        wanted = self.model.target, x
        return sum(
            wanted in [(one.action, one.account) for one in step] for step in self.steps[user]
        )

    def ranking(self, user, again=None, seen=True, baseline=False, refills=False):
        """Every candidate, best first, and then the fillers. The keywords are for baselines.

        With repeats, a filler stands where its score puts it. With `refills`, they all come last,
        and an account may be there twice.
        """
        option, target = self.option, self.model.target
        again = option("repeats") if again is None else again
        history, terms = self.history(user), defaultdict(list)
        for (action, x), weight in history.items():
            for y, score, *_ in self.lists.get((action, x), ()) if weight else ():
                terms[y].append((weight * score, x))
        found, fillers, has_chances = [], [], again and not baseline
        for y in self.accounts:
            has = (target, y) in history
            others = sum((action, y) in history for action in self.model.actions[1:])
            if (has and not option("repeats")) or (self.same_ids and y == user):
                continue
            if (user, y) in self.barred:
                continue
            reason = "again" if has else "seen" if others else "related"
            if {"again": again, "seen": seen, "related": terms[y]}[reason]:
                total = math.fsum(term for term, _ in terms[y]) * (1 + 30 * others)
                if baseline:
                    total = 1000 * (has and self.purchases(user, y)) + self.model.sales(y)
                found.append(Suggestion(y, total, reason, terms[y]))
            if option("fill"):
                fillers.append(
                    Suggestion(y, self.rates[y][1] / 2 if has_chances else 0, "popular", [])
                )
        if has_chances:
            best = max([0, *(one.score for one in found)]) or 1
            own = {x: history.get((target, x), 0) * self.rates[x][0] for x in self.accounts}
            found = [
                one._replace(score=math.tanh(own[one.account] + 0.05 * one.score / best))
                for one in found
            ]
            fillers = best_first(fillers)
        found = best_first(found) + fillers
        if refills:
            return found
        return each_once(best_first(found) if has_chances else found)


def best_first(entries):
    """An entry starts with its account and its score."""
    return sorted(entries, key=lambda one: (-one[1], one[0]))


def each_once(entries):
    return walk(entries, None, Asked({}))


def with_bestsellers(entries, bestsellers, top, option):
    """With repeats, they compete with a list that is capped already."""
    return walk(best_first([*entries, *bestsellers]), top, option)


def is_held_out(event, share, seed):
    """The seeded split. The text IDs of these tests are shorter than eight bytes."""

    def mix(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    def hash64(bits):
        return mix(bits) >> 1

    def fingerprint(key):
        if str(key).isdecimal():
            return hash64(int(key))
        start, word = mix(len(key)), int.from_bytes(key.encode(), "little")
        return hash64(mix((mix(start ^ word) + ~start) % 2**64))

    user = hash64(fingerprint(event.user) ^ hash64(seed))
    return hash64((user + fingerprint(event.account)) % 2**64) < share * 2**63


def histories(option):
    return read(option("histories", []), option.but(max_follows=None, basket_column=None))


def split(rows, option):
    """The training rows, each test user's accounts, and the moment of the split."""
    target, moment, test = option("target_action"), option("test_from"), defaultdict(set)
    is_drawn = option("holdout")
    if option("time_column") and not (moment or option("test") or is_drawn):
        days = sorted(one.day for one in counting(rows, option) if one.user is not None)
        moment = max(days[int(len(days) * 0.9)], min(set(days) - {days[0]}))
    if option("test"):
        train, held = (
            rows,
            read(option("test"), option.but(since=None, until=None, max_follows=None)),
        )
    elif moment or option("holdout") == "last":
        held = []
        for steps in steps_of([one for one in rows if one.user is not None], option).values():
            acted = [at for at, step in enumerate(steps) if target in [x.action for x in step]]
            held += chain(*steps[acted[-1] :]) if acted and acted[-1] else ()
        held = [one for one in rows if one.day >= moment] if moment else held
        train = [one for one in rows if one not in held]
        if option("basket_column") and not moment:
            tested = {one.basket for one in held if one.user is not None}
            train = [one._replace(counts=False) if one.basket in tested else one for one in train]
        if not option("repeats"):
            had = {
                (one.user, one.account) for one in counting(train, option) if one.action == target
            }
            held = [one for one in held if (one.user, one.account) not in had]
    else:
        share, seed = option("holdout", 0.2), option("seed", 0)
        held = [one for one in counting(rows, option) if one.action == target]
        held = [one for one in held if is_held_out(one, share, seed)]
        train = [one for one in rows if one not in held]
    for one in counting(held, option):
        if one.action == target and one.user is not None:
            test[one.user].add(one.account)
    if not test:
        raise Refused("empty_result")
    every = counting([*rows, *histories(option)], option)
    return train, dict(test), moment or option("until") or max(one.day for one in every)


def evaluation(rows, option, same_ids):
    """For each model and baseline, its name and its users' rankings. Also the test follows."""
    train, test, now = split(rows, option)
    actions = {one.action for one in counting(rows, option)}
    actions = sorted(actions, key=lambda one: one != option("target_action"))
    models, popular, baselines = [], [], []

    def model_of(**changes):
        model = Model(train, option.but(**changes), actions, now)
        model.actions = actions
        return model

    def add(entries, name, recommender, **rules):
        rules["refills"] = option("max_per_because")  # what that skips may come back as a filler
        entries.append((name, {user: recommender.ranking(user, **rules) for user in test}))

    recents, half_lives = option("recent", [None]), option("half_life", [None])
    every_power = [
        {"alpha": a, "beta": b} for a in option("alpha", [None]) for b in option("beta", [None])
    ]
    for recent in recents:
        for half_life in half_lives:
            settings = [
                {"score": score, "min_followers": least, "neighbors": length} | powers
                for score in option("score", [usual_score(option)])
                for least in option("min_followers", [None])
                for length in option("neighbors", [None])
                for powers in (every_power if score == "rp3" else [{"alpha": None, "beta": None}])
            ]
            for number, setting in enumerate(settings):
                score, model = (
                    setting["score"],
                    model_of(**setting, recent=recent, half_life=half_life),
                )
                if option("learn"):
                    models.append(((f"{score} + ranker", model.threshold), None))
                add(models, (score, model.threshold), Recommender.counted(model, same_ids))
                bare = Recommender(model, {}, model.popular(), same_ids, model.option)
                if option("repeats") and not number and half_life == half_lives[0]:
                    filled = bare.option.but(fill=True)
                    frequent = Recommender(model, {}, model.popular(), same_ids, filled)
                    add(
                        baselines,
                        ("buy again", model.threshold),
                        frequent,
                        seen=False,
                        baseline=True,
                    )
                if actions[1:] and not number and half_life == half_lives[0]:
                    add(baselines, ("seen", model.threshold), bare, again=False, baseline=True)
    lately = option("recent", [30]) if option("time_column") else []
    for recent in [None, *lately]:
        model = model_of(recent=recent, half_life=None, fill=True)
        bare = Recommender(model, {}, model.popular(1), same_ids, model.option)
        name = "most followed lately" if recent else "most followed"
        add(popular, (name, 1), bare, again=False, seen=False)
    if given := option("lists"):
        lists = {
            user: [Suggestion(x, 0, "popular", []) for x in given.get(user, ())] for user in test
        }
        baselines.append((("given lists", None), lists))
    known = {one.user for one in [*train, *histories(option)]}
    accounts = model_of(recent=None, half_life=None).popular(1)
    return models + popular + baselines, test, known, len(accounts)
