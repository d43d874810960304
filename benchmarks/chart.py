"""Draw the README's chart from the figures that run.py has saved."""

import json
from pathlib import Path

from cofollow.common.units import format_size

JOBS = {
    "pairs:1000": "All pairs of 873 accounts, from 18 million follows",
    "top:5": "Top 10 for 692,000 accounts, from 18 million follows",
    "orders:5": "Top 10 for each product, from 20 million order rows",
    "orders:20": "Top 10 for each product, from 80 million order rows",
    "shop:5": "10 recommendations for each of 5 million customers",
}
SPARK_RIVALS = {"self-join": "Spark SQL", "self-join-top": "Spark SQL", "mllib": "MLlib"}
LOCAL_RIVALS = ("similaripy", "sp_matmul_rs")
OURS, THEIRS = "#1d5fd1", "#9aa5b4"


def draw_chart(figures_file: Path, target: Path) -> None:
    from matplotlib import pyplot

    figures = json.loads(figures_file.read_text())
    jobs = {title: _rows(figures[job]) for job, title in JOBS.items()}
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cofollow", "font.size": 10})
    heights = [len(rows) for rows in jobs.values()]
    figure, axes = pyplot.subplots(
        len(jobs), 2, figsize=(9, 0.22 * sum(heights) + 2.4), height_ratios=heights, sharey="row"
    )
    for (time, disk), (title, rows) in zip(axes, jobs.items(), strict=True):
        time.set_title(title, loc="left", fontsize=10, fontweight="bold", pad=3)
        _bars(time, rows, "wall", lambda row: f"{row['wall']:.0f} s")
        _bars(disk, rows, "scratch", lambda row: format_size(row["scratch"]))
        time.invert_yaxis()
    for axis, heading in zip(axes[0], ("Time", "Scratch disk"), strict=True):
        axis.annotate(heading, (0, 1), (0, 22), "axes fraction", "offset points", fontsize=13)
    figure.tight_layout(h_pad=0.6)
    figure.savefig(target, metadata={"Date": None, "Creator": None}, facecolor="white")


def _rows(entries: list[dict]) -> dict[str, dict]:
    names = SPARK_RIVALS | {name: name for name in LOCAL_RIVALS}
    rivals = {names[one["name"]]: one for one in entries if one["name"] in names}
    return {"cofollow": entries[0]} | rivals


def _bars(axis, rows: dict[str, dict], key: str, spell) -> None:
    """Each job has a scale of its own."""

    def label(name: str, row: dict) -> str:
        if key == "scratch" and name in LOCAL_RIVALS:
            return "none: it must fit one machine's memory"
        return f"over {spell(row)} (stopped)" if row["stopped"] else spell(row)

    values = [row[key] for row in rows.values()]
    bars = axis.barh(list(rows), values, color=[OURS] + [THEIRS] * (len(rows) - 1), height=0.75)
    axis.bar_label(bars, [label(*row) for row in rows.items()], padding=4)
    axis.set(xlim=(0, 1.75 * max(values)), xticks=[])
    axis.tick_params(length=0)
    axis.spines[["top", "right", "bottom"]].set_visible(False)
