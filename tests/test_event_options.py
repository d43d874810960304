"""Random combinations of every option for event logs, against brute force.

EVENT_CASES=24 runs more of them.
"""

import os
import random
from collections import defaultdict
from datetime import date, timedelta

import pytest

from event_oracle import Event, EventOracle
from support import close_to, stored

SEEDS = [
    seed if seed < 2 else pytest.param(seed, marks=pytest.mark.slow)
    for seed in range(int(os.environ.get("EVENT_CASES", 8)))
]


def iso(day):
    return date(2020, 1, 1) + timedelta(day)


class Case:
    """Seed 0 has every option, and the others about half of them."""

    def __init__(self, seed, folder, possible):
        self.chance = chance = random.Random(seed)
        spell = "p{}".format if seed % 3 else int
        self.events = []
        for basket in range(70):
            user, day = chance.randrange(20), chance.randrange(1, 40)
            for _ in range(chance.randint(1, 6)):
                account, action = spell(int(22 * chance.random() ** 2)), chance.choice("bbvvvc")
                self.events.append(
                    Event(user, account, day, action, basket, chance.choice([0, 1, 2.5]))
                )
        self.events += chance.sample(self.events, 30)
        chance.shuffle(self.events)
        accounts = [spell(number) for number in range(22)]
        values = {
            **{"since": 3, "until": 36, "recent": 22, "half_life": 9, "min_followers": 2},
            **{"weights": True, "baskets": True, "repeats": True, "fill": True},
            **{"target_action": "b", "candidates": chance.sample(accounts, 14)},
            "categories": {one: chance.choice("xy") for one in accounts[2:]},
        }
        self.options = {
            name: values[name] for name in possible.split() if not seed or chance.random() < 0.5
        }
        self.options["score"] = chance.choice(["rp3", "cosine"])
        if "categories" in self.options:
            self.options["category_rule"] = chance.choice(["across", "within"])
        self.oracle, self.folder = EventOracle(self.events, **self.options), folder
        (folder / "log").mkdir()
        for part in range(3):
            lines = [",".join(map(str, e._replace(day=iso(e.day)))) for e in self.events[part::3]]
            (folder / "log" / f"{part}.csv").write_text(
                "\n".join(["user,item,at,did,bill,qty", *lines])
            )

    def flags(self):
        words = ["--time-column", "at"]
        for name, value in self.options.items():
            if name in ("candidates", "categories"):
                rows = (
                    value if name == "candidates" else map("{}\t{}".format, value, value.values())
                )
                value = self.folder / name
                value.write_text("\n".join(map(str, rows)))
            elif name in ("since", "until"):
                value = iso(value)
            elif name in ("recent", "half_life"):
                value = f"{value}d"
            columns = {
                "weights": ["--weight-column", "qty"],
                "baskets": ["--basket-column", "bill"],
            }
            flag = ["--" + name.replace("_", "-"), *([] if value is True else [value])]
            words += columns.get(name, flag)
        return words + (["--action-column", "did"] if self.oracle.target else [])

    def run(self, command, worker_memory, name, table, *more):
        """On both plans, at memories that cut everything up. They must agree to the last bit."""
        results = []
        for plan, memory in (("tiles", 1 << 29), ("blocks", 4_000)):
            worker_memory(memory)
            command(
                name, self.folder / "log", self.folder / plan, *self.flags(), *more, "--plan", plan
            )
            results.append(stored(self.folder / plan / table))
        assert results[0] == results[1] != []
        return results[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_recommend(seed, tmp_path, command, worker_memory):
    possible = "since until recent half_life weights baskets target_action repeats fill candidates"
    case = Case(seed, tmp_path, possible + " min_followers")
    lists = defaultdict(list)
    for user, _, account, score, _, *reason in case.run(
        command, worker_memory, "recommend", "recommendations", "--top", 6, "--neighbors", 4
    ):
        lists[user].append((account, score, *(reason or ["related"])))
    for user in {event.user for event in case.oracle.events}:
        scored, fillers = case.oracle.suggestions(user, 4)
        best = sorted((score for score, _ in scored.values()), reverse=True)[:6]
        found, filled = lists[user][: len(best)], lists[user][len(best) :]
        assert [row[1] for row in found] == pytest.approx(best, abs=1e-9)
        assert sorted(found) == close_to((row[0], *scored[row[0]]) for row in found)
        assert filled == [(account, 0, "popular") for account in fillers[: 6 - len(best)]]
        assert len({row[0] for row in lists[user]}) == len(lists[user])


@pytest.mark.parametrize("seed", SEEDS)
def test_pairs_and_similar(seed, tmp_path, command, worker_memory):
    case = Case(
        seed,
        tmp_path,
        "since until recent baskets target_action candidates categories min_followers",
    )
    action = case.oracle.target and "vb"[seed % 3 == 2]
    more = ["--from-action", action] if action else []
    if seed % 2:
        found = case.run(command, worker_memory, "pairs", "pairs", *more)
        assert [row[:3] for row in found] == case.oracle.pairs(action)
    else:
        found = case.run(command, worker_memory, "similar", "similar", "--top", 3, *more)
        assert found == close_to(case.oracle.similar(action, 3))
