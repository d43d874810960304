"""A run in the terminal: the answer first, and then what it rests on and what it cost."""

import math
import textwrap
from collections.abc import Sequence

from cofollow.common.contents import is_evaluation
from cofollow.common.record import RunRecord
from cofollow.common.units import format_size, plural, printable, without_passwords
from cofollow.report import answers, details
from cofollow.report.sections import Section

WIDTH, HEIGHT = 100, 25
_FEWEST_ROWS = 3


def summary(record: RunRecord, verbose: bool = False, output: str | None = None) -> str:
    """`output` is where the run has just been written."""
    sections = [one for one in answers.sections(record) if one.in_summary or verbose]
    closing = [_wrapped(line) for line in (*answers.remarks(record), answers.input_line(record))]
    if not verbose:
        closing += [*details.reading_notes(record), _cost_line(record)]
    if output:
        closing.append(f"Wrote {plural(record['rows'], 'row')} and report.html to {output}")
    if verbose:
        return without_passwords("\n\n".join([_text(sections, closing), *_details(record)]))
    return without_passwords(_fitted(sections, closing))


def _fitted(whole: Sequence[Section], closing: list[str]) -> str:
    """Tables give up their last rows and columns, so that the summary fits one screen."""
    sections = [one._replace(table=one.table and one.table.within(WIDTH)) for one in whole]
    while True:
        is_cut = list(map(_shape, sections)) != list(map(_shape, whole))
        text = _text(sections, ["--verbose shows more rows and columns."] * is_cut + closing)
        long = [at for at, one in enumerate(sections) if _shape(one)[0] > _FEWEST_ROWS]
        if _height(text) <= HEIGHT or not long:
            return text
        last = sections[long[-1]]
        sections[long[-1]] = last._replace(table=last.table and last.table.without_last_row())


def _shape(section: Section) -> tuple[int, int]:
    return (len(section.table.rows), len(section.table.header)) if section.table else (0, 0)


def _height(text: str) -> int:
    return sum(math.ceil(len(line) / WIDTH) or 1 for line in text.split("\n"))


def _text(sections: Sequence[Section], closing: Sequence[str]) -> str:
    lines = []
    for one in sections:
        lines.append(_wrapped(f"{one.title}{'.' if one.table else ':'} {one.text}"))
        lines += [one.table.text(), ""] if one.table else []
        lines += [f"  {printable(one.command)}"] if one.command else []
    return "\n".join([*lines, *closing])


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, break_on_hyphens=False, break_long_words=False)


def _cost_line(record: RunRecord) -> str:
    phases = record["phases"]
    work = plural(record["pair_occurrences"], "pair occurrence")
    parts = [f"{sum(phase['seconds'] for phase in phases):.1f} s"]
    if any(phase["tasks"] is not None for phase in phases):  # Spark Connect measures only time
        shuffle = sum(phase["shuffle_bytes"] or 0 for phase in phases)
        spill = sum(phase["spill_bytes"] or 0 for phase in phases)
        parts += [f"{format_size(shuffle)} shuffled", f"{format_size(spill)} spilled"]
    if not record["cost_table"]:
        return f"Run: {', '.join(parts)}."
    whose = "First model" if is_evaluation(record) else "Run"
    if record["options"].get("from_run"):
        whose = "Lists made"
    return f"{whose} at --min-followers {record['min_followers']} ({work}): {', '.join(parts)}."


def _details(record: RunRecord) -> list[str]:
    return [
        details.statistics_table(record).text(),
        "\n".join(details.plan_lines(record)),
        details.phase_table(record["phases"]).text(),
        details.settings_table(record).text(),
    ]
