"""The kernels for sums and caps, against a walk down each user's whole ranking."""

import random
from collections import defaultdict

import numpy as np
import pytest

import job_oracle
from cofollow.kernels.caps import Cap, Caps, shortlist, walk
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import Entries, Heaps, account_and_cause
from cofollow.kernels.summing import NO_WEIGHTS, NeighborLists, Users, Workspace, offer_candidates

LISTS, ACCOUNTS, USERS = 12, 30, 8


def matrix(rows):
    items = np.array([item for row in rows for item in row], np.uint32)
    return Csr.of(np.array([len(row) for row in rows]), items)


def group_of(lists, group, groups):
    own = [[entry for entry in one if entry[0] % groups == group] for one in lists]
    ends = np.cumsum([0, *map(len, own)])
    accounts, amounts = np.array([entry for one in own for entry in one]).reshape(-1, 2).T.copy()
    spans, columns = np.column_stack((ends[:-1], ends[1:])), (accounts // groups).astype(np.uint32)
    return NeighborLists(spans, columns, amounts, 1.0, group, groups)


def walked(lists, history, known, categories, per_category, per_cause, top):
    terms = defaultdict(list)
    for cause, weight in history.items():
        for account, amount in lists[cause]:
            terms[account].append((-amount * weight, cause))
    ranking = sorted((sum(t for t, _ in own), one, min(own)[1]) for one, own in terms.items())
    new = [(account, -total, cause) for total, account, cause in ranking if account not in known]
    options = {
        "categories": dict(enumerate(categories)),
        "max_per_category": per_category,
        "max_per_because": per_cause,
    }
    return job_oracle.walk(new, top, options.get, because=lambda entry: entry[2])


@pytest.mark.parametrize("heap_entries", [1, 25, 1000])
def test_capped_lists_equal_the_walk_with_ties_groups_and_faint_weights(monkeypatch, heap_entries):
    monkeypatch.setattr("cofollow.kernels.caps.MOST_HEAP_ENTRIES", heap_entries)
    for seed in range(100):
        chance = random.Random(seed)

        def some(among, chance=chance):
            return chance.sample(range(among), chance.randrange(among))

        # Powers of two add up exactly, and a few amounts make many ties.
        lists = [
            [(one, 16 * chance.randint(-1, 3)) for one in some(ACCOUNTS)] for _ in range(LISTS)
        ]
        lists = [sorted(one, key=lambda entry: -entry[1]) for one in lists]
        weights = chance.choice([[1.0], [1.0, 0.5], [1.0, 2.0**-20]])
        histories = [{one: chance.choice(weights) for one in some(LISTS)} for _ in range(USERS)]
        known = [some(ACCOUNTS)[:4] for _ in range(USERS)]
        categories = np.array([chance.randrange(5) for _ in range(ACCOUNTS)])
        per_category, per_cause = chance.choice([(1, None), (None, 2), (1, 1), (2, 3), (3, 2)])
        top, groups = chance.choice([2, 6, 20]), chance.randint(1, 3)

        every_weight = np.array([weight for one in histories for weight in one.values()])
        users = Users(
            matrix(histories), every_weight, matrix(known), NO_WEIGHTS, np.full(USERS, -1)
        )
        caps = Caps(Cap.of(per_category, categories), Cap.of(per_cause, np.arange(LISTS)), LISTS)
        found, best, space = Entries.none(), Heaps.empty(USERS, top), Workspace.of(ACCOUNTS)
        for group in range(groups):
            found = shortlist(users, group_of(lists, group, groups), space, caps, top, found)
        walk(found, caps, best)
        rows, _, totals, keys = best.ranked(0, USERS)
        accounts, causes = account_and_cause(keys)

        assert list(zip(rows, accounts, totals, causes, strict=True)) == [
            (user, *entry)
            for user, own in enumerate(zip(histories, known, strict=True))
            for entry in walked(lists, *own, categories, per_category, per_cause, top)
        ], seed


@pytest.mark.parametrize(
    "unit", [16, 2**50, 2**54], ids=["a rising base", "often cleared", "never"]
)
def test_plain_lists_equal_the_whole_ranking_whatever_the_sums_start_from(unit):
    for seed in range(100):
        chance, space = random.Random(seed), Workspace.of(4_000)

        def some(among, most, chance=chance):
            return chance.sample(range(among), chance.randrange(most))

        lowest, top, groups = chance.choice([0, -1]), chance.choice([1, 3]), chance.choice([1, 2])
        highest, longest = chance.choice([4, 30]), chance.choice([3, 7])
        lists = [
            [(one, unit * chance.randint(lowest, highest)) for one in some(ACCOUNTS, ACCOUNTS)]
            for _ in range(LISTS)
        ]
        lists = [sorted(one, key=lambda entry: -entry[1]) for one in lists]
        weights = chance.choice([[1.0], [1.0, 0.5], [1.0, 2.0**-20]])
        histories = [
            {one: chance.choice(weights) for one in some(LISTS, longest)} for _ in range(USERS)
        ]
        known = [some(ACCOUNTS, 12) for _ in range(USERS)]
        every = np.array([weight for own in histories for weight in own.values()])
        users = Users(matrix(histories), every, matrix(known), NO_WEIGHTS, np.full(USERS, -1))
        best, space.base[0] = Heaps.empty(USERS, top), 2**63 - 2**54  # near its first clearing
        for group in range(groups):
            offer_candidates(users, group_of(lists, group, groups), space, best)
        rows, _, scores, keys = best.ranked(0, USERS)
        accounts, causes = account_and_cause(keys)
        assert list(zip(rows, accounts, scores, causes, strict=True)) == [
            (user, *entry)
            for user in range(USERS)
            for entry in walked(lists, histories[user], known[user], [], None, None, top)
        ]
