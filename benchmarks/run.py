"""Run us and the rivals as whole processes, check that the results agree, and print the figures.

    conf/with-env.sh bench python benchmarks/run.py [--scale 0.05] [JOB ...]

A job is pairs:THRESHOLD, top:THRESHOLD, cores:THRESHOLD, recommend:THRESHOLD or scale:THRESHOLD.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cofollow.cli.java import QuickStart, find_java
from cofollow.cli.submitting import read_submission, spark_home
from cofollow.tabulate import Table

from checks import agree, check_sample, digest
from cofollow.units import format_size
from process import Usage, run_measured
from workloads import workload

HERE = Path(__file__).resolve().parent
JOBS = ("pairs:1000", "pairs:100", "top:100", "top:20", "top:5", "top:1", "cores:1", "recommend:20")
SHORT_RUN_SECONDS = 30
LONGEST_RUN_SECONDS = 1800


@dataclass
class Entry:
    name: str
    usage: Usage
    facts: dict[str, Any]
    runs: int

    def phase_total(self, key: str, after: str = "") -> float:
        phases = self.facts.get("phases", [])
        names = [phase["name"] for phase in phases]
        return sum(phase[key] for phase in phases[names.index(after) + 1 if after else 0 :])


class Bench:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings, self.folder, self.cores = settings, settings.folder, settings.cores
        self.folder.mkdir(parents=True, exist_ok=True)
        self.input = settings.input or workload(self.folder, settings.scale, settings.form)
        self.output = self.folder / "output"

    def pairs(self, threshold: int) -> None:
        ours = self._ours("pairs", threshold)
        expected, entries = digest(self.output), [ours]
        for name in self._rivals("empty", "self-join", "mllib"):
            command = self._spark_rival(name, threshold)
            entries.append(self._run(name, command, self.settings.patience * ours.usage.wall))
            if name != "empty":
                self._require_agreement(entries[-1], expected)
        _print(entries)
        print("  Shuffled after the follower count:", end=" ")
        print(format_size(ours.phase_total("shuffle_bytes", after="followers")))

    def top(self, threshold: int) -> None:
        ours = self._ours("similar", threshold, "--layout", "lists")
        check_sample(self.input, self.output, threshold)
        expected, entries = digest(self.output), [ours]
        for name in self._rivals("kernel", "similaripy", "implicit", "sparse_dot_topn"):
            command = [sys.executable, HERE / "local_rivals.py", name, self.input, self.output]
            limit = self.settings.patience * ours.usage.wall
            entries.append(self._run(name, [*command, threshold, self.cores], limit))
            self._require_agreement(entries[-1], expected)
        _print(entries)

    def compare_cores(self, threshold: int) -> None:
        _print([self._ours("similar", threshold, cores=cores) for cores in (self.cores, 1)])

    def recommend(self, threshold: int) -> None:
        lists = self._ours("similar", threshold, "--top", "500")
        _print([lists, self._ours("recommend", threshold)])

    def scale(self, threshold: int) -> None:
        """Ten times the users at ten times the threshold keeps about the same accounts."""
        entries, original = [self._ours("similar", threshold // 10)], self.input
        digests = []
        for form in ("lists", "edges"):
            self.input = workload(self.folder, self.settings.scale * 10, form)
            entries.append(self._ours("similar", threshold))
            entries[-1].name += f", tenfold {form}"
            digests.append(digest(self.output))
        self.input = original
        self._require_agreement(entries[-1], digests[0])
        _print(entries)

    def _rivals(self, *names: str) -> list[str]:
        return [name for name in names if name not in self.settings.skip]

    def _ours(self, command: str, threshold: int, *more: str, cores: int = 0) -> Entry:
        cores = cores or self.cores
        words = [HERE.parent / "submit.sh", "--master", f"local[{cores}]", command, self.input]
        words += [self.output, "--min-followers", threshold, *more]
        return self._run(f"cofollow {command} local[{cores}]", words, LONGEST_RUN_SECONDS, cores)

    def _spark_rival(self, name: str, threshold: int) -> list[Any]:
        """Our launcher's settings. Rivals that compute in the JVM get its optimising compiler."""
        flags = QuickStart(find_java(), spark_home()).flags()
        settings = {"spark.pyspark.python": sys.executable}
        if name != "empty":
            flags = " ".join(
                flag for flag in flags.split(" ") if "Tiered" not in flag and "Xmn" not in flag
            )
            settings |= {"spark.driver.memory": "6g", "spark.sql.shuffle.partitions": "8"}
            settings["spark.shuffle.sort.bypassMergeThreshold"] = "200"
        settings["spark.driver.defaultJavaOptions"] = flags
        options = read_submission([("--master", f"local[{self.cores}]")]).arguments(settings, {})
        script = [HERE / "spark_rivals.py", name, self.input, self.output, threshold]
        return [
            "env",
            f"SPARK_HOME={spark_home()}",
            spark_home() / "bin/spark-submit",
            *options,
            *script,
        ]

    def _run(self, name: str, command: list[Any], timeout: float, cores: int = 0) -> Entry:
        """The median of three where a run is short."""
        entries: list[Entry] = []
        while len(entries) < self.settings.repeats:
            shutil.rmtree(self.output, ignore_errors=True)
            usage = run_measured(list(map(str, command)), timeout, cores or self.cores)
            facts = {} if usage.stopped else json.loads((self.output / "run.json").read_text())
            entries.append(Entry(name, usage, facts, len(entries) + 1))
            if usage.stopped or (usage.wall > SHORT_RUN_SECONDS and len(entries) == 1):
                break
        median = sorted(entries, key=lambda entry: entry.usage.wall)[len(entries) // 2]
        return Entry(name, median.usage, median.facts, len(entries))

    def _require_agreement(self, entry: Entry, expected: tuple[float, ...]) -> None:
        if not entry.usage.stopped and not agree(found := digest(self.output), expected):
            raise AssertionError(f"{entry.name} gives {found}, and we give {expected}")


def _print(entries: list[Entry]) -> None:
    rows = []
    for entry in entries:
        usage, facts = entry.usage, entry.facts
        phases = {phase["name"]: phase["seconds"] for phase in facts.get("phases", ())}
        sizes = [usage.memory, entry.phase_total("shuffle_bytes"), entry.phase_total("spill_bytes")]
        sizes += [usage.scratch, facts.get("predicted_disk_bytes", 0)]
        rows.append(
            [
                entry.name + (f" (stopped: {usage.stopped})" if usage.stopped else ""),
                *(entry.runs, round(usage.wall, 1), f"{usage.wall / entries[0].usage.wall:.2f}"),
                *(round(usage.cpu), facts.get("kernel_seconds", phases.get("pairs", ""))),
                *(format_size(size) if size else "" for size in sizes),
                *(
                    facts.get(key, "")
                    for key in ("qualifying_accounts", "pair_occurrences", "rows")
                ),
            ]
        )
    header = ["", "runs", "wall s", "ratio", "CPU s", "counting s", "memory", "shuffle", "spill"]
    header += ["scratch", "predicted", "accounts", "occurrences", "rows"]
    print(Table(header, rows, text_columns=(0,)).text(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the users")
    parser.add_argument("--form", choices=("lists", "text-ids"), default="lists")
    parser.add_argument("--input", type=Path, help="a file of lists, in place of the workload")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patience", type=float, default=12.5, help="stop rivals at this ratio")
    parser.add_argument("--skip", action="append", default=[], metavar="RIVAL")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "cofollow-bench")
    )
    settings = parser.parse_args()
    bench = Bench(settings)
    jobs: dict[str, Callable[[int], None]] = {"cores": bench.compare_cores}
    jobs |= {name: getattr(bench, name) for name in ("pairs", "top", "recommend", "scale")}
    # Fills the kernel and class caches, which a user pays for once.
    warm_up = [HERE.parent / "submit.sh", "recommend", HERE.parent / "examples/follows.csv"]
    warm_up += [bench.folder / "warm-up", "--overwrite", "--plan", "blocks"]
    run_measured(list(map(str, warm_up)), LONGEST_RUN_SECONDS, bench.cores)
    for job in settings.jobs:
        name, threshold = job.split(":")
        print(f"\n{job} on {bench.input.name}", flush=True)
        jobs[name](int(threshold))
    shutil.rmtree(bench.output, ignore_errors=True)


if __name__ == "__main__":
    main()
