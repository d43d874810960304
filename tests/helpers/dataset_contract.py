"""What every kind of `Dataset` must do. The tests of each kind run all of `CONTRACT`."""

import operator

CONTRACT = []


def holds(check):
    CONTRACT.append(check)
    return check


def by_task(blocks):
    return blocks.map_tasks(lambda task, own: [(task, list(own))]).collect()


@holds
def blocks_keep_their_order_and_an_empty_task_runs(runtime):
    blocks = runtime.distribute(list(range(6)), 3).filter(lambda one: one // 2 != 1)
    assert (blocks.tasks, by_task(blocks)) == (3, [(0, [0, 1]), (1, []), (2, [4, 5])])
    assert list(blocks.in_turn()) == blocks.collect() == [0, 1, 4, 5]
    assert by_task(runtime.distribute([])) == [(0, [])]


@holds
def a_union_numbers_its_tasks_on(runtime):
    both = runtime.distribute([1, 2], 2).union(runtime.distribute([3]).map(operator.neg))
    assert (both.tasks, by_task(both)) == (3, [(0, [1]), (1, [2]), (2, [-3])])
    assert by_task(both.in_one_task()) == [(0, [1, 2, -3])]


@holds
def each_key_is_combined_in_its_own_task(runtime):
    records = runtime.distribute([(key % 4, key) for key in range(12)], 3)
    sums = records.reduce_by_key(operator.add, 3, task_of=lambda key: key * 2)
    found = [(task, sorted(own)) for task, own in by_task(sums)]
    assert found == [(0, [(0, 12), (3, 21)]), (1, [(2, 18)]), (2, [(1, 15)])]
    groups = by_task(records.group_by_key(3, 2).map(lambda one: (one[0], sorted(one[1]))))
    assert [sorted(own) for _, own in groups] == [
        [(0, [0, 4, 8]), (1, [1, 5, 9])],
        [(2, [2, 6, 10]), (3, [3, 7, 11])],
        [],
    ]
    assert records.values().reduce(max) == 11


@holds
def a_slice_has_every_block_of_its_task_in_order(runtime):
    sliced = runtime.cache(runtime.distribute(list("abcd"), 2)).sliced(2)
    assert sorted(own for _, own in by_task(sliced)) == [
        [(number, one) for one in own] for number in (0, 1) for own in ("ab", "cd")
    ]


@holds
def each_block_meets_all_of_another_in_turn(runtime):
    letters, numbers = (runtime.cache(runtime.distribute([*own], 2)) for own in ("abcd", range(3)))
    assert [own for _, own in by_task(letters.cartesian(numbers))] == [
        [(letter, number) for letter in own for number in range(3)] for own in ("ab", "cd")
    ]


@holds
def kept_blocks_are_copies_that_outlive_being_freed(runtime):
    kept, free = runtime.distribute([[1], [2]], 2).map(lambda own: own * 2).keep(now=True)
    assert kept.map(lambda own: own.pop()).collect() == [1, 2]
    assert kept.collect() == [[1, 1], [2, 2]]
    kept.drop()
    free(True)
    assert by_task(kept) == [(0, [[1, 1]]), (1, [[2, 2]])]


@holds
def a_task_that_runs_twice_reports_once(runtime):
    sizes = runtime.accumulator()

    def note(task, own):
        sizes.report(task, sum(own))
        return []

    noted = runtime.distribute([1, 2, 3, 4], 2).map_tasks(note)
    assert (noted.collect(), noted.collect(), sizes.values()) == ([], [], [3, 7])
