"""The benchmark's jobs. docs/reference/performance.md gives the method and the figures.

    conf/with-env.sh bench python benchmarks/run.py [--scale 0.05] [JOB ...]

On the reference workload or --input, with a threshold: pairs:N, top:N, cores:N, recommend:N,
scale:N, floor:N, groups:N. On the order workload, with millions of users: orders:N, uuids:N,
shop:N, events:N, repeats:N, stores:N, given:N, after:N, learn:N, caps:N, change:N, serve:N,
daily:N, where:N, rules:N. And limits:1, and mahout:N for N thousand order rows or --input. On a
network of N% of Twitter's size: network:N, before:N, everyone:N.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import mahout
import workloads
from chart import draw_chart
from checks import check_network, check_sample, digest
from harness import HERE, Entry, Harness, print_entries
from local_rivals import has_edges

REFERENCE_JOBS = ("pairs:1000", "pairs:100", "top:100", "top:20", "top:5", "top:1", "recommend:20")
ORDER_JOBS = (
    "orders:5",
    "orders:10",
    "orders:20",
    "uuids:5",
    "shop:5",
    "events:5",
    "repeats:5",
    "stores:5",
    "given:5",
    "after:5",
    "learn:1",
    "caps:5",
    "change:5",
    "serve:2",
    "daily:5",
    "where:5",
    "rules:5",
)
MOST_FOLLOWS = 10_000
LOCAL_RIVALS = ("similaripy", "implicit", "sparse_dot_topn")


class Jobs:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings, self.bench = settings, Harness(settings)

    def pairs(self, threshold: int) -> list[Entry]:
        entries = self.bench.ours_and_earlier(
            "pairs", self._follows(), "--min-followers", threshold
        )
        rivals = ("empty", "self-join", "mllib")
        return entries + self.bench.rivals(entries[0], "pairs", self._follows(), threshold, *rivals)

    def top(self, threshold: int) -> list[Entry]:
        return self._top(self._follows(), threshold, "kernel", *LOCAL_RIVALS, "sp_matmul_rs")

    def floor(self, threshold: int) -> list[Entry]:
        return self._top(self._follows(), threshold, "empty", *LOCAL_RIVALS[:2])

    def cores(self, threshold: int) -> list[Entry]:
        words = ("similar", self._follows(), "--min-followers", threshold)
        return [self.bench.ours(*words, cores=cores) for cores in (self.settings.cores, 1)]

    def recommend(self, threshold: int) -> list[Entry]:
        return self.bench.ours_and_earlier(
            "recommend", self._follows(), "--min-followers", threshold
        )

    def groups(self, threshold: int) -> list[Entry]:
        words = (self._follows(), "--min-followers", threshold)
        entries = [self.bench.ours(command, *words) for command in ("similar", "groups")]
        return [*entries, self.bench.ours("similar", *words, "--significance", 0.01)]

    def scale(self, threshold: int) -> list[Entry]:
        """Ten times the users at ten times the threshold keeps about the same accounts."""
        entries = [self.bench.ours("similar", self._follows(), "--min-followers", threshold // 10)]
        digests = []
        for form in ("lists", "edges"):
            source = workloads.workload(self.settings.folder, self.settings.scale * 10, form)
            entries.append(self.bench.ours("similar", source, "--min-followers", threshold))
            entries[-1].name += f", tenfold {form}"
            digests.append(digest(self.bench.output))
        self.bench.require_agreement(entries[-1], digests[0])
        return entries

    def orders(self, millions: int) -> list[Entry]:
        rivals = (*LOCAL_RIVALS[:2], "sp_matmul_rs", "duckdb", "self-join-top")
        return self._top(self._orders(millions), 1, *rivals)

    def rules(self, millions: int) -> list[Entry]:
        source = self._orders(millions)
        ours = self.bench.ours("rules", source, "--min-count", 10)
        rivals = self.bench.rivals(ours, "rules", source, 10, "fastapriori", "fp-growth")
        return [ours, self.bench.ours("similar", source), *rivals]

    def network(self, percent: int) -> list[Entry]:
        return self.bench.ours_and_earlier("similar", self._network(percent))

    def before(self, percent: int) -> list[Entry]:
        """The phases before the pairs."""
        return [self.bench.ours("similar", self._network(percent), until="Counting pairs")]

    def everyone(self, percent: int) -> list[Entry]:
        flags = ("--min-followers", 1, "--min-count", 1, "--max-follows", MOST_FOLLOWS)
        entries = self.bench.ours_and_earlier("similar", self._network(percent), *flags)
        print_entries(entries)  # as the check takes minutes
        check_network(self._network(percent), self.bench.output, MOST_FOLLOWS)
        return entries

    def uuids(self, millions: int) -> list[Entry]:
        return self._top(
            self._orders(millions, "--uuid"), 1, *LOCAL_RIVALS[:2], "sp_matmul_rs", "duckdb"
        )

    def shop(self, millions: int) -> list[Entry]:
        source = self._orders(millions)
        entries = self.bench.ours_and_earlier("recommend", source, "--separate-ids")
        entries += [self.bench.ours("recommend", source, "--separate-ids", "--score", "rp3")]
        return entries + self.bench.rivals(entries[0], "recommend", source, 1, *LOCAL_RIVALS[:2])

    def events(self, millions: int) -> list[Entry]:
        plain = ("recommend", self._orders(millions, "--times"), "--separate-ids")
        timed = [("--time-column", "time", flag, "90d") for flag in ("--recent", "--half-life")]
        return [self.bench.ours(*plain, *flags) for flags in [(), *timed]]

    def repeats(self, millions: int) -> list[Entry]:
        plain = ("recommend", self._orders(millions, "--times"), "--separate-ids")
        return self.bench.ours_and_earlier(*plain, "--time-column", "time", "--repeats", "--fill")

    def stores(self, millions: int) -> list[Entry]:
        source = self._orders(millions, "--stores")
        by_store = self.bench.ours("similar", source, "--by", "store")
        return [by_store, self.bench.ours("similar", source)]

    def given(self, millions: int) -> list[Entry]:
        source = self._orders(millions)
        pairs = workloads.given_pairs(source, round(2e6 * millions * self.settings.scale))
        entries = [self.bench.ours("pairs", source, "--only-pairs", pairs)]
        entries += self.bench.rivals(entries[0], "pairs", source, 1, "self-join-given")
        return [*entries, self.bench.ours("similar", source)]

    def after(self, millions: int) -> list[Entry]:
        source = self._orders(millions, "--times")
        ordered = self.bench.ours_and_earlier("after", source, "--time-column", "time")
        return [*ordered, self.bench.ours("similar", source)]

    def learn(self, millions: int) -> list[Entry]:
        plain = ("recommend", self._orders(millions, "--times"), "--separate-ids")
        learned = self.bench.ours_and_earlier(*plain, "--time-column", "time", "--learn")
        print("The ranker is in use:", learned[0].facts["learning"]["used"])
        return [*learned, self.bench.ours(*plain)]

    def caps(self, millions: int) -> list[Entry]:
        plain = ("recommend", self._orders(millions), "--separate-ids")
        by_aisle = (
            "--categories",
            workloads.categories(self.settings.folder),
            "--max-per-category",
            2,
        )
        capped = self.bench.ours_and_earlier(*plain, "--max-per-because", 3, *by_aisle)
        return [*capped, self.bench.ours(*plain)]

    def change(self, millions: int) -> list[Entry]:
        first = self.bench.ours("similar", self._orders(millions))
        self.bench.keeps_output = True
        again = self.bench.ours("similar", self._orders(millions), "--overwrite", "--max-change", 0)
        self.bench.keeps_output = False
        return [first, again]

    def serve(self, millions: int) -> list[Entry]:
        ours = self.bench.ours("similar", self._orders(millions), "--score", "rp3", "--top", 100)
        print(f"{ours.facts['rows']:,} stored rows", flush=True)
        subprocess.run([sys.executable, HERE / "serving.py", self.bench.output], check=True)
        return [ours]

    def daily(self, millions: int) -> list[Entry]:
        users = round(millions * 1e6 * self.settings.scale)
        entries = []
        for days in (14, 400):
            source = workloads.day_folders(self.settings.folder, users, days)
            entries.append(
                self.bench.ours("similar", source, "--time-column", "time", "--recent", "14d")
            )
            entries[-1].name += f", {len(list(source.iterdir()))} folders"
            if days == 14:
                expected = digest(self.bench.output)
        self.bench.require_agreement(entries[-1], expected)
        return entries

    def where(self, millions: int) -> list[Entry]:
        source = workloads.as_text(
            self.settings.folder, round(millions * 1e6 * self.settings.scale)
        )
        conditions = [(), ("--where", "action = 'buy'")]
        return [self.bench.ours("similar", source, *words) for words in conditions]

    def mahout(self, thousands: int) -> list[Entry]:
        """It samples each user's and each account's rows, so its lists are not compared."""
        source = mahout.edges(
            self.settings.folder, self.settings.input or self._orders(1), thousands * 1000
        )
        ours = self.bench.ours("similar", source, "--score", "llr", "--min-followers", 1)
        command = mahout.command(
            self.settings.folder, source, self.bench.output, self.settings.cores
        )
        return [ours, self.bench.run("mahout", command, self.settings.patience * ours.usage.wall)]

    def limits(self, _: int) -> list[Entry]:
        folder = self.settings.folder
        names = ("--names", workloads.many_names(folder), "--min-followers", 20)
        entries = [self.bench.ours("pairs", workloads.long_ids(folder))]
        return [*entries, self.bench.ours("pairs", workloads.orders(folder, 200_000), *names)]

    def _network(self, percent: int) -> Path:
        return workloads.network(self.settings.folder, percent / 100 * self.settings.scale)

    def _follows(self) -> Path:
        settings = self.settings
        return settings.input or workloads.workload(settings.folder, settings.scale, settings.form)

    def _orders(self, millions: int, *flags: str) -> Path:
        users = round(millions * 1e6 * self.settings.scale)
        return workloads.orders(self.settings.folder, users, *flags)

    def _top(self, source: Path, threshold: int, *rivals: str) -> list[Entry]:
        layout = () if has_edges(str(source)) else ("--layout", "lists")
        entries = self.bench.ours_and_earlier(
            "similar", source, "--min-followers", threshold, "--min-count", 1, *layout
        )
        check_sample(source, self.bench.output, threshold)
        return entries + self.bench.rivals(entries[0], "similar", source, threshold, *rivals)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("jobs", nargs="*", default=REFERENCE_JOBS + ORDER_JOBS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the users")
    parser.add_argument("--form", choices=("lists", "text-ids"), default="lists")
    parser.add_argument(
        "--input", type=Path, help="lists, or edges as CSV, in place of the workload"
    )
    parser.add_argument(
        "--earlier", type=Path, action="append", default=[], help="another checkout"
    )
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patience", type=float, default=12.5, help="stop rivals at this ratio")
    parser.add_argument("--skip", action="append", default=[], metavar="RIVAL")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "cofollow-bench")
    )
    parser.add_argument("--cold", action="store_true", help="skip the runs that fill the caches")
    parser.add_argument("--chart", type=Path, help="draw the README's chart into this SVG file")
    settings = parser.parse_args()
    settings.folder.mkdir(parents=True, exist_ok=True)
    jobs = Jobs(settings)
    if not settings.cold:  # a user pays for the kernel and class caches once
        jobs.bench.ours_and_earlier(
            "recommend", HERE.parent / "examples/follows.csv", "--plan", "blocks"
        )
    is_standard = (settings.scale, settings.form, settings.input) == (1, "lists", None)
    for job in settings.jobs:
        name, size = job.split(":")
        print(f"\n{job}", flush=True)
        entries = jobs.bench.in_turns(partial(getattr(jobs, name), int(size)))
        print_entries(entries)
        jobs.bench.save_figures(job if is_standard else f"{job} (other input)", entries)
    shutil.rmtree(jobs.bench.output, ignore_errors=True)
    if settings.chart:
        draw_chart(settings.folder / "figures.json", settings.chart)


if __name__ == "__main__":
    main()
