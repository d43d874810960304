"""Every command, with options drawn from those that it declares, against brute force.

OPTION_CASES=500 runs more seeds with their tasks in this process, and SPARK_CASES more on Spark.
"""

import os
import re
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import pytest

from cofollow.commands import COMMANDS
from job_checks import Job, hold_to_oracle
from option_cases import SAME_RESULT, TURNS, Case
from small_sizes import NOT_PATHS, SIZE_WORDS, SMALL
from support import ROOT, quick_if


def seeds(variable, quick, slow):
    more = range(int(os.environ.get(variable, 0)))
    return quick_if(sorted({*quick, *slow, *more}), lambda seed: seed in quick)


@pytest.fixture
def check(spark, small, worker_memory, in_a_grid, cache_room, tmp_path):
    def hold(seed):
        in_a_grid(7 if seed % 4 == 1 else 1)
        cache_room(0 if seed // 2 % 3 == 0 else 1 << 30)
        memory = partial(worker_memory, keeps_lists_whole=seed % 5 == 0, shares=seed % 3 == 0)
        return hold_to_oracle(Case(seed), spark, memory, Path(mkdtemp(dir=tmp_path)))

    return hold


@pytest.mark.parametrize("seed", seeds("SPARK_CASES", (12,), (1, 3, 4, 5, 15)))
def test_a_drawn_job_equals_brute_force_on_both_plans(seed, check):
    check(seed)


@pytest.mark.parametrize("seed", seeds("OPTION_CASES", (*range(7), 15, 16), range(44)))
def test_many_more_drawn_jobs(seed, check, here):
    check(seed)


@pytest.mark.slow
def test_for_each_option_a_drawn_job_fails_if_the_oracle_is_not_told_of_it(check, here):
    unnoticed = {name for command in COMMANDS.values() for name in command.kinds()} - SAME_RESULT
    for seed in range(300):
        if drawn := unnoticed & Case(seed).options.keys():
            hold = check(seed)
            for name in drawn:
                try:
                    hold(Job(Case(seed), unaware_of=name))
                except AssertionError:
                    unnoticed.remove(name)
                except (KeyError, TypeError):  # another option needs it, which shows nothing
                    pass
    assert not unnoticed


def test_every_size_constant_is_shrunk_or_listed():
    source = "".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    assigned = re.findall(r"(?m)^([A-Z_, ]+) = [\d_.e<, ]+(?:#.*)?$", source)
    names = {name for line in assigned for name in line.split(", ")}
    assert {one for one in names if re.search(SIZE_WORDS, one)} - NOT_PATHS == set(SMALL) - {
        "STRETCH",
        "SUMMARY_BITS",
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_the_seeds_draw_every_declared_option(name):
    cases = (Case(seed) for seed in range(900) if TURNS[seed % len(TURNS)] == name)
    refused = set(COMMANDS[name].refused)
    declared = COMMANDS[name].kinds().keys() - refused - {"work_dir"}
    assert {option for case in cases for option in case.options} == declared
