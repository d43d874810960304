"""Run us and the rivals as whole processes, one after the other, and print their figures."""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from checks import agree, digest
from cofollow.common.units import format_size
from cofollow.launcher.java import QuickStart, find_java
from cofollow.launcher.site import spark_home
from cofollow.launcher.submission import read_submission
from cofollow.report.text_table import Table
from process import Usage, run_measured

HERE = Path(__file__).resolve().parent
SHORT_JOB_SECONDS = 100
LONGEST_RUN_SECONDS = 3 * 3600


@dataclass
class Entry:
    name: str
    usage: Usage
    facts: dict[str, Any]
    runs: int = 1

    def phase_total(self, key: str, after: str = "") -> float:
        phases = self.facts.get("phases", [])
        names = [phase["name"] for phase in phases]
        return sum(phase[key] for phase in phases[names.index(after) + 1 if after else 0 :])


class Harness:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings, self.cores = settings, settings.cores
        self.output, self.keeps_output = settings.folder / "output", False

    def ours(
        self, *words: object, cores: int = 0, checkout: Path = HERE.parent, until: str = ""
    ) -> Entry:
        """`words` are the command, its input and its flags."""
        command, source, *flags = words
        cores = cores or self.cores
        line = ["env", "-u", "PYTHONPATH", f"COFOLLOW_VENV={sys.prefix}", checkout / "submit.sh"]
        line += ["--master", f"local[{cores}]", command, source, self.output, *flags]
        name = " ".join(
            map(str, ["cofollow" if checkout == HERE.parent else "earlier", command, *flags])
        )
        return self.run(name[:60], line, LONGEST_RUN_SECONDS, cores, until)

    def ours_and_earlier(self, *words: object) -> list[Entry]:
        """Ours runs last, so that its result is the one in the output folder."""
        earlier = [self.ours(*words, checkout=one) for one in self.settings.earlier]
        return [self.ours(*words), *earlier]

    def rivals(
        self, ours: Entry, task: str, source: Path, threshold: int, *names: str
    ) -> list[Entry]:
        """Those that compute what we did must agree with our result."""
        expected, entries = None if task in ("recommend", "rules") else digest(self.output), []
        for name in (name for name in names if name not in self.settings.skip):
            command = [sys.executable, HERE / "local_rivals.py", task, name, source, self.output]
            command += [threshold, self.cores]
            if name.startswith(("empty", "self-join", "mllib", "fp-growth")):
                command = self._spark_command(name, source, threshold)
            entries.append(self.run(name, command, self.settings.patience * ours.usage.wall))
            if expected and name != "empty":
                self.require_agreement(entries[-1], expected)
        return entries

    def _spark_command(self, name: str, source: Path, threshold: int) -> list[Any]:
        """Our launcher's settings. Rivals that compute in the JVM get its optimising compiler."""
        flags = QuickStart(find_java(), may_save=False).flags()
        settings = {"spark.pyspark.python": sys.executable}
        if name != "empty":
            flags = " ".join(
                flag for flag in flags.split(" ") if "Tiered" not in flag and "Xmn" not in flag
            )
            settings |= {"spark.driver.memory": "5g", "spark.sql.shuffle.partitions": "8"}
            settings["spark.shuffle.sort.bypassMergeThreshold"] = "200"
        settings["spark.driver.defaultJavaOptions"] = flags
        options = read_submission([("--master", f"local[{self.cores}]")]).arguments(settings)
        script = [HERE / "spark_rivals.py", name, source, self.output, threshold]
        return [
            "env",
            f"SPARK_HOME={spark_home()}",
            spark_home() / "bin/spark-submit",
            *options,
            *script,
        ]

    def run(
        self, name: str, command: list[Any], timeout: float, cores: int = 0, until: str = ""
    ) -> Entry:
        if not self.keeps_output:
            shutil.rmtree(self.output, ignore_errors=True)
        usage = run_measured(list(map(str, command)), timeout, cores or self.cores, until)
        record = self.output / "run.json"
        return Entry(name, usage, json.loads(record.read_text()) if record.exists() else {})

    def in_turns(self, job: Callable[[], list[Entry]]) -> list[Entry]:
        """Each entry's median. The whole job is repeated, so that a slow spell hits all alike."""
        rounds = [job()]
        if sum(entry.usage.wall for entry in rounds[0]) <= SHORT_JOB_SECONDS:
            rounds += [job() for _ in range(self.settings.repeats - 1)]
        ordered = (sorted(own, key=lambda one: one.usage.wall) for own in zip(*rounds, strict=True))
        return [replace(own[len(own) // 2], runs=len(own)) for own in ordered]

    def save_figures(self, job: str, entries: list[Entry]) -> None:
        """Add the job's figures to those of earlier ones, for the chart."""
        file = self.settings.folder / "figures.json"
        figures = json.loads(file.read_text()) if file.exists() else {}
        figures[job] = [
            vars(one.usage) | {"name": one.name, "log": "", "lines": {}} for one in entries
        ]
        file.write_text(json.dumps(figures, indent=1))

    def require_agreement(self, entry: Entry, expected: tuple[float, ...]) -> None:
        if not entry.usage.stopped and not agree(found := digest(self.output), expected):
            raise AssertionError(f"{entry.name} gives {found}, and we give {expected}")


def print_entries(entries: list[Entry]) -> None:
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
    if phases := entries[0].facts.get("phases"):
        seconds = (f"{one['name']} {one['seconds']:.1f}" for one in phases)
        print("Our phases:", ", ".join(seconds), flush=True)
    else:
        print(*(f"{at:7.1f} {line}" for line, at in entries[0].usage.lines.items()), sep="\n")
