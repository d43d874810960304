"""Brute force with sets and exact fractions. It shares no code with the product."""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import combinations

import numpy as np

F = {"u1": "abc", "u2": "ab", "u3": "ab", "u4": "ac", "u5": "cd", "u6": "e"}
F_EDGES = [(user, account) for user, accounts in F.items() for account in accounts]


def g2(both, only_a, only_b, neither):
    def entropy(*counts):
        return sum(counts) * math.log(sum(counts)) - sum(k * math.log(k) for k in counts if k)

    rows = entropy(both + only_a, only_b + neither)
    columns = entropy(both + only_b, only_a + neither)
    return max(0.0, 2 * (rows + columns - entropy(both, only_a, only_b, neither)))


def score_of(name, degrees, a, b, n, alpha, beta):
    """`degrees` has an entry for each common follower."""
    c = len(degrees)
    if name == "rp3":
        return math.fsum(degree**-alpha for degree in degrees) / (a**alpha * b**beta)
    if name == "llr":
        return g2(c, a - c, b - c, n - a - b + c) * ((c * n > a * b) - (c * n < a * b))
    if name == "npmi":
        return 1.0 if c == n else math.log(Fraction(c * n, a * b)) / -math.log(c / n)
    if name == "cosine":
        return math.sqrt(Fraction(c * c, a * b))
    divisors = {"count": 1, "support": n, "confidence": a, "jaccard": a + b - c}
    divisors |= {"overlap": min(a, b), "lift": Fraction(a * b, n)}
    return float(Fraction(c) / divisors[name])


def ridge_weights(followers, follows, allowed, counted=500, solved=100):
    """The manual's recipe, with NumPy's solver. `allowed` has the possible neighbours."""

    def shared(x, y):
        return math.fsum(len(follows[one]) ** -0.5 for one in followers[x] & followers[y])

    def order(x, y):
        score = shared(x, y) / len(followers[y]) ** 0.25
        return -round(score, 10), -len(followers[x] & followers[y]), y

    own = {x: shared(x, x) for x in followers}
    penalty = 30 * math.fsum(own.values()) / sum(map(len, followers.values()))
    gram, found = {}, {}
    for x in followers:
        best = sorted(allowed[x], key=lambda y: order(x, y))[:counted]
        gram[x] = {y: float(np.float32(shared(x, y))) for y in best}
    for x, row in gram.items():
        near = sorted(row, key=lambda y: -round(row[y] / own[y] ** 0.5, 12))[:solved]
        matrix = np.diag([2 * own[y] + penalty for y in near])
        matrix += [[gram[y].get(z) or gram[z].get(y, 0) for z in near] for y in near] or 0
        solution = np.linalg.solve(matrix, [row[y] for y in near]) if near else []
        weights = {
            y: max(w, 0) * (own[y] / own[x]) ** 0.7 for y, w in zip(near, solution, strict=True)
        }
        share = sum(weights.values()) / (sum(row.values()) or 1)
        odds = 0.2 + 20 * (penalty / 30) / own[x]
        mixed = {y: (weights.get(y, 0) + odds * share * row[y]) / (1 + odds) for y in row}
        found[x] = {y: float(np.float32(weight)) for y, weight in mixed.items()}
    return found


def ridge_sums(oracle):
    """For each user, the summed weight of each account, also of those that the user has."""
    allowed = {x: [y for y in oracle.kept if y != x and oracle.count(x, y)] for x in oracle.kept}
    weights, sums = ridge_weights(oracle.followers, oracle.follows, allowed), {}
    for user, own in oracle.follows.items():
        sums[user] = {y: sum(weights[x].get(y, 0) for x in own) for y in oracle.kept}
    return sums


class Oracle:
    def __init__(self, edges, min_followers=1, min_count=1, alpha=0.7, beta=0.25):
        self.followers, self.follows = defaultdict(set), defaultdict(set)
        for user, account in edges:
            self.followers[account].add(user)
            self.follows[user].add(account)
        self.kept = sorted(a for a, users in self.followers.items() if len(users) >= min_followers)
        self.min_count, self.alpha, self.beta = min_count, alpha, beta

    def count(self, x, y):
        return len(self.followers[x] & self.followers[y])

    def score(self, name, x, y):
        degrees = [len(self.follows[user]) for user in self.followers[x] & self.followers[y]]
        a, b = len(self.followers[x]), len(self.followers[y])
        return score_of(name, degrees, a, b, len(self.follows), self.alpha, self.beta)

    def pairs(self):
        return [
            (x, y, self.count(x, y), len(self.followers[x]), len(self.followers[y]))
            for x, y in combinations(self.kept, 2)
            if self.count(x, y) >= self.min_count
        ]

    def neighbors(self, x, score, top, min_score=-math.inf, exclude_followed=False):
        barred = {x} | (self.follows.get(x, set()) if exclude_followed else set())
        found = [
            (y, self.score(score, x, y), self.count(x, y))
            for y in self.kept
            if y not in barred and self.count(x, y) >= self.min_count
        ]
        found.sort(key=lambda entry: (-round(entry[1], 10), -entry[2], entry[0]))
        return [entry for entry in found if entry[1] >= min_score][:top]

    def similar(self, score, top, **cuts):
        return [
            (x, rank, *entry, "related")
            for x in self.kept
            for rank, entry in enumerate(self.neighbors(x, score, top, **cuts), 1)
        ]

    def candidates(self, score, neighbors, separate_ids=False):
        """For each user and candidate, what each followed account contributes."""
        lists = {x: self.neighbors(x, score, neighbors) for x in self.kept}
        found = defaultdict(lambda: defaultdict(dict))
        for user, followed in self.follows.items():
            for x in followed:
                for y, value, _ in lists.get(x, ()):
                    if y not in followed and (separate_ids or y != user):
                        found[user][y][x] = value
        return found

    def audience(self, like, score):
        totals = {}
        for user, followed in self.follows.items():
            terms = [
                self.score(score, x, y)
                for x in followed & set(self.kept)
                for y in like
                if self.count(x, y) >= self.min_count
            ]
            if terms and not (followed | {user}) & set(like):
                totals[user] = math.fsum(terms)
        return totals
