"""Brute force for event logs. It shares no code with the product."""

import math
from collections import defaultdict, namedtuple

Event = namedtuple("Event", "user account day action basket value")


class EventOracle:
    """Options are the library's keywords, with times and spans in days."""

    def __init__(self, events, **options):
        self.option = defaultdict(lambda: None, options)
        since, until = self.option["since"] or 0, self.option["until"] or math.inf
        self.events = [one for one in events if since <= one.day < until]
        if not self.option["target_action"]:
            self.events = [one._replace(action=None) for one in self.events]
        self.target = self.option["target_action"]
        self.actions = sorted({one.action for one in self.events}, key=lambda a: a != self.target)
        self.now = self.option["until"] or max(one.day for one in self.events)
        self.followers, self.degree = defaultdict(set), defaultdict(set)
        for one in self.events:
            if one.day >= self.now - (self.option["recent"] or math.inf):
                owner = one.basket if self.option["baskets"] else one.user
                self.followers[one.action, one.account].add(owner)
                self.degree[one.action, owner].add(one.account)

    def kept(self, action):
        least = self.option["min_followers"] or 1
        return sorted(
            x for (a, x), users in self.followers.items() if a == action and len(users) >= least
        )

    def cells(self, action, x):
        """The neighbours that the options allow, each with its score and count."""
        for y in self.kept(self.target):
            own, other = self.followers[action, x], self.followers[self.target, y]
            common = own & other
            if common and (action, x) != (self.target, y) and self._allows(x, y):
                score = math.sqrt(len(common) ** 2 / (len(own) * len(other)))
                if self.option["score"] == "rp3":
                    degrees = (
                        len(self.degree[action, u]) * len(self.degree[self.target, u])
                        for u in common
                    )
                    score = (
                        math.fsum(d**-0.35 for d in degrees) / len(own) ** 0.7 / len(other) ** 0.25
                    )
                yield y, score, len(common)

    def neighbors(self, action, x, top):
        return sorted(self.cells(action, x), key=lambda c: (-round(c[1], 10), -c[2], c[0]))[:top]

    def similar(self, action, top):
        lists = ((x, self.neighbors(action, x, top)) for x in self.kept(action))
        return [(x, rank, *cell) for x, own in lists for rank, cell in enumerate(own, 1)]

    def pairs(self, action):
        cells = [(x, y, count) for x in self.kept(action) for y, _, count in self.cells(action, x)]
        return sorted({(*sorted(c[:2]), c[2]) for c in cells} if action == self.target else cells)

    def history(self, user):
        rows = [one for one in self.events if one.user == user]
        if not self.option["weights"]:
            moments = {
                (one.action, one.account, one.day * bool(self.option["half_life"])) for one in rows
            }
            rows = [Event(user, account, day, action, None, 1) for action, account, day in moments]
        weights = defaultdict(float)
        for one in rows:
            decay = 0.5 ** ((self.now - one.day) / (self.option["half_life"] or math.inf))
            weights[one.action, one.account] += one.value * decay
        return weights

    def suggestions(self, user, neighbors):
        """Every candidate's score and reason, and then the fillers in their order."""
        history, sums = self.history(user), defaultdict(float)
        for (action, x), weight in history.items():
            if weight and x in self.kept(action):
                for y, score, _ in self.neighbors(action, x, neighbors):
                    sums[y] += weight * score
        found, popular = {}, []
        for y in filter(lambda y: self._allows(None, y), self.kept(self.target)):
            has = (self.target, y) in history
            others = sum((action, y) in history for action in self.actions[1:])
            if has and not self.option["repeats"]:
                continue
            if has or others or y in sums:
                reason = "again" if has else "seen" if others else "related"
                found[y] = sums[y] * (1 + 30 * others), reason
            else:
                popular.append(y)
        if self.option["repeats"] and found:
            own = {y: history.get((self.target, y), 0) for y in found}
            most, best = max(own.values()) or 1, max(s for s, _ in found.values()) or 1
            found = {y: (own[y] / most + 0.5 * s / best, why) for y, (s, why) in found.items()}
        popular.sort(key=lambda y: -len(self.followers[self.target, y]))
        return found, popular if self.option["fill"] else []

    def _allows(self, x, y):
        if self.option["candidates"] and y not in self.option["candidates"]:
            return False
        categories = self.option["categories"]
        if not categories:
            return True
        same = categories.get(x, ("own", x)) == categories.get(y, ("own", y))
        return same == (self.option["category_rule"] == "within")
