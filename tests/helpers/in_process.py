"""Run tasks in the test's own process, so that many more cases fit into a minute.

Blocks are pickled wherever Spark would pickle them. Spark still reads and judges what it would.
"""

import pickle
from collections import Counter, defaultdict
from functools import partial
from itertools import chain

from pyspark import SparkContext

from cofollow.spark.dataset import Dataset

SENT = Counter()  # the pickled bytes that were shuffled, and collected on the driver


def _copied(block):
    return pickle.loads(pickle.dumps(block, 5))


class InProcess(Dataset):
    """Each of `makers` gives one task's blocks, afresh."""

    def __init__(self, makers):
        self.makers = list(makers)

    @classmethod
    def of(cls, tasks):
        packed = [[pickle.dumps(block, 5) for block in blocks] for blocks in tasks]
        return cls(partial(map, pickle.loads, own) for own in packed)

    @property
    def tasks(self):
        return len(self.makers)

    @property
    def rdd(self):
        tasks = [list(make()) for make in self.makers] or [[]]
        return SparkContext.getOrCreate().parallelize(tasks, len(tasks)).flatMap(iter)

    def map_tasks(self, work):
        def run(task):
            return iter(work(task, self.makers[task]()))

        return InProcess(partial(run, task) for task in range(self.tasks))

    def collect(self, tasks=None, way="driver_bytes"):
        makers = self.makers if tasks is None else [self.makers[task] for task in tasks]
        packed = [pickle.dumps(block, 5) for make in makers for block in make()]
        SENT[way] += sum(map(len, packed))
        return list(map(pickle.loads, packed))

    def union(self, *others):
        return InProcess(chain(self.makers, *(one.makers for one in others)))

    def in_one_task(self):
        return InProcess([lambda: chain.from_iterable(make() for make in self.makers)])

    def reduce_by_key(self, combine, tasks, *, task_of=int, may_spill=False):
        totals, way = defaultdict(dict), "classic_bytes" if may_spill else "shuffle_bytes"
        for key, value in self.collect(way=way)[::-1]:  # a shuffle promises no order
            own = totals[task_of(key) % tasks]
            own[key] = combine(own[key], value) if key in own else value
        return InProcess.of(totals[task].items() for task in range(tasks))

    def sliced(self, slices):
        return InProcess([]).union(
            *(self.map(lambda block, number=number: (number, block)) for number in range(slices))
        )

    def cartesian(self, other, groups=1):
        if groups > 1:
            dealt = (InProcess(other.makers[group::groups]) for group in range(groups))
            return InProcess([]).union(*map(self.cartesian, dealt))
        [others] = other.in_one_task().makers
        return self.flat_map(lambda block: ((_copied(block), one) for one in others()))

    def keep(self, now, on_disk=False, copies=1):
        return InProcess.of(make() for make in self.makers), lambda _: None

    def drop(self):
        pass


def run_tasks_here(monkeypatch):
    def distribute(_, blocks, tasks=1):
        size = len(blocks)
        return InProcess.of(
            blocks[size * at // tasks : size * (at + 1) // tasks] for at in range(tasks)
        )

    monkeypatch.setattr("cofollow.spark.runtime.Runtime.distribute", distribute)
    monkeypatch.setattr(
        "cofollow.spark.frames.RddDataset", lambda rdd: InProcess.of(rdd.glom().collect())
    )
    SENT.clear()
    monkeypatch.setattr(
        "cofollow.spark.internals.stage_counters",
        lambda *_: {"shuffle_bytes": SENT.pop("shuffle_bytes", 0)},
    )
