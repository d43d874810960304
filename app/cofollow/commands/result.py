"""What a command gives back, to the command line and to the library alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import take, to_arrow, to_numpy
from cofollow.common.contents import names_users
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import format_size, plural, quoted
from cofollow.counting.significance.chance import FILE_NAME
from cofollow.counting.threshold.count_doubts import huge_baskets
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.counting.threshold.warning_signs import dominant_user, warning_signs
from cofollow.data.ids import IdSet
from cofollow.data.shard import Shard
from cofollow.data.steps import Steps
from cofollow.options.reading import EventOptions
from cofollow.output.decoding import IdDecoder, shown_type
from cofollow.output.run_files import RunFiles
from cofollow.output.writer import ResultTable, Written
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.reading.lookups import Lookups
from cofollow.report.heat_map import heat_map_of
from cofollow.report.packing import PAGE_ROWS
from cofollow.report.page import Figures, Shown
from cofollow.report.sample import ReportSample

SIGNIFICANCE_FIELDS = {"expected": pa.float64(), "p_value": pa.float64()}


@dataclass
class Result:
    """A command's answer: tables that are still to be computed, and the record of its run."""

    tables: list[ResultTable]  # the result itself comes first
    record: RunRecord
    warnings: list[str]
    figures: Callable[[], Figures] = Figures  # for the report, once the result is written
    sample: ReportSample | None = None
    strongest: Callable[[], ResultTable] | None = None  # its `shown_rows` best rows, likewise
    accounts: Callable[[], pa.Table] | None = None  # for the page, if not those of its table
    after_writing: Callable[[Written], RunRecord] = lambda _: RunRecord()
    files: dict[str, Callable[[], Iterable[bytes]]] = field(default_factory=dict)
    personal_warnings: list[str] = field(default_factory=list)  # they name users
    writing_phase: str | None = None  # where writing is not part of the last phase of counting

    def for_page(self, written: RunFiles) -> Figures:
        """With the result's rows, unless they name users, and with its accounts."""
        figures = self.figures()
        if not names_users(written.record):
            figures = replace(figures, shown=self.leading_rows(written, PAGE_ROWS + 1))
        stored = next((one.whole for one in self.tables if one.name == "accounts"), None)
        accounts = self.accounts or stored
        return replace(figures, accounts=accounts()) if accounts else figures

    def leading_rows(self, written: RunFiles, most: int) -> Shown:
        """At most so many: the strongest if those were kept, or else the first."""
        if self.strongest:
            return Shown(self.strongest().head(most), "the strongest")
        parts: list[pa.Table] = []
        for part in written.tables(self.tables[0].name):
            parts.append(part)
            if sum(map(len, parts)) >= most:
                break
        return Shown(pa.concat_tables(parts)[:most], "the first")


def input_record(inputs: Inputs, followers: FollowerCounts) -> RunRecord:
    """What is known after stage 1."""
    histogram, record = followers.histograms[inputs.target], inputs.model.record
    return record | RunRecord(
        separate_ids=not inputs.histories.users_are_accounts(),
        notes=list(record["notes"]),
        users=followers.users,
        accounts=histogram.accounts_from(1),
        follows=histogram.follows_from(1),
        followers=histogram.summary(),
    )


def record_without_pairs(
    inputs: Inputs, followers: FollowerCounts, threshold_reason: str, plan_reason: str
) -> RunRecord:
    """The keys that every record has, for a run that stops after stage 1."""
    record = input_record(inputs, followers)
    return record | RunRecord(
        min_followers=1,
        threshold_reason=threshold_reason,
        qualifying_accounts=record["accounts"],
        qualifying_follows=record["follows"],
        pair_occurrences=0,
        plan="none",
        plan_reason=plan_reason,
        predicted_disk_bytes=0,
        predicted_fetch_by_phase={},
        cost_table=[],
    )


def start_result(counted: Counted, sample: ReportSample | None) -> Result:
    """A result without tables yet, which has all that is known before any pair is counted."""
    threshold = counted.threshold
    cost, plan = threshold.chosen.row, threshold.chosen.plans[0]
    histogram = counted.followers.histograms[counted.inputs.target]
    record = input_record(counted.inputs, counted.followers) | RunRecord(
        min_followers=threshold.value,
        threshold_reason=threshold.reason,
        qualifying_accounts=cost["accounts"],
        qualifying_follows=histogram.follows_from(threshold.value),
        pair_occurrences=cost["pair_occurrences"],
        summed_entries=threshold.chosen.forecast.summed,
        solved_entries=threshold.chosen.forecast.solved,
        plan=plan.name,
        plan_reason=threshold.chosen.plan_reason,
        plan_stripes=plan.cost.stripes,
        plan_groups=plan.cost.groups,
        plan_shares_follows=plan.cost.is_shared,
        plan_tasks=plan.cost.tasks,
        predicted_disk_bytes=cost["predicted_disk_bytes"],
        predicted_fetch_bytes=cost["predicted_fetch_bytes"],
        predicted_fetch_by_phase=dict(threshold.chosen.forecast.fetch_bytes),
        cost_table=[one.row for one in threshold.costs],
    )

    if counted.planned and counted.products[0].scorer.chance:
        record["chance_nearness"] = counted.products[0].scorer.chance
    significance = counted.significance
    chance = significance.test if significance else None

    def figures() -> Figures:
        head_counts = threshold.survey.extra  # a matrix only if the report shows pairs
        if sample is None or head_counts.ndim < 2:
            return Figures(histogram.curve())
        heat = heat_map_of(sample, head_counts, chance)
        return Figures(histogram.curve(), heat)

    result = Result([], record, _warnings(counted), figures, sample)
    record["notes"] += counted.runtime.notes
    huge = huge_baskets(counted.followers, counted.inputs.options)
    if huge and counted.inputs.counts_baskets():  # a doubt, for some commands
        record["notes"].append(
            f"{huge.share:.0%} of the work comes from {plural(huge.number, 'basket')} of more "
            f"than {huge.size:,}. --max-basket {huge.size} leaves out such baskets."
        )
    if significance:
        record["significance"] = significance.record
        result.files[FILE_NAME] = lambda: [significance.test.to_bytes()]
    if dominant := dominant_user(counted.followers, threshold):
        result.warnings.append(dominant.warning)
        result.personal_warnings.append(f"That user is {quoted(dominant.user)}.")
    return result


def announce_cost(counted: Counted) -> None:
    chosen = counted.threshold.chosen
    work = plural(chosen.row["pair_occurrences"], "pair occurrence")
    solved, summed = chosen.forecast.solved, chosen.forecast.summed
    if solved:
        work += f", up to {solved:,} weights to solve" + "," * (not summed)
    if summed:
        work += f" and up to {summed:,} list entries to sum,"
    counted.runtime.announce(
        f"--min-followers {chosen.threshold}: {work} on the {chosen.row['plan']} plan, "
        f"in at most {format_size(chosen.row['predicted_disk_bytes'])} of scratch."
    )


def decoder_for(
    counted: Counted, with_users: bool = False, also: Sequence[pa.Array] = ()
) -> IdDecoder:
    """It can name the qualifying accounts, and `also` some others."""
    follows = counted.inputs.histories
    accounts = [*also, *(one.value.ids for one in counted.qualifying.values())]
    everyone = with_users and follows.users_are_accounts()
    names = counted.inputs.lookups.names
    return IdDecoder.of(counted.runtime, follows, names, None if everyone else accounts)


def examples(texts: Sequence[object]) -> str:
    return ", ".join(quoted(str(text)) for text in texts[:5])


def check_lookups(
    lookups: Lookups, accounts: pa.Array, followers: FollowerCounts | None = None
) -> list[str]:
    """Refuse those that match no account. Names leave the result right, so they get a warning."""

    def matches(ids: IdSet) -> bool:
        if ids.locate(accounts).max() >= 0:
            return True
        # It may have only accounts that are below the threshold.
        found = followers.collect(lambda one: (ids.locate(one.ids) >= 0).any()) if followers else []
        return any(found)

    known = {
        "--catalog": lookups.catalog,
        "--categories": lookups.categories.ids if lookups.categories else None,
        "--candidates": lookups.candidates.value if lookups.candidates else None,
        "--names": lookups.names.ids if lookups.names else None,
    }
    for flag, ids in known.items():
        if ids is not None and len(accounts) and not matches(ids):
            message = (
                f"{flag} matches no account. Spell its IDs like "
                f"{examples(accounts[:1].to_pylist())}, under a header if it has other columns."
            )
            if flag != "--names":
                raise CofollowError(message)
            return [message]
    return []


def lookup_warnings(counted: Counted) -> list[str]:
    """`check_lookups` for a run. With segments, that was done before they were made."""
    inputs = counted.inputs
    accounts = counted.qualifying[inputs.target].value.ids
    return (
        [] if inputs.model.segments else check_lookups(inputs.lookups, accounts, counted.followers)
    )


def segments_table(counted: Counted) -> ResultTable:
    """`segment, users`. Scores such as lift rest on these."""
    segments, users = counted.inputs.model.segments, counted.followers.segment_users
    assert segments
    values = segments.values.value
    columns = [values.cast(shown_type(values)), to_arrow(users)]
    rows = pa.RecordBatch.from_arrays(columns, ["segment", "users"]).filter(users > 0)
    return ResultTable("segments", rows.schema, [rows])


def accounts_of_all_segments(counted: Counted) -> pa.Table:
    """Each once, with its followers added up."""
    model, joined = counted.inputs.model, counted.qualifying[counted.inputs.target].value
    assert model.segments
    followers = np.bincount(model.segments.account_of(to_numpy(joined.ids)), joined.followers)
    kept = np.flatnonzero(followers)
    own = take(model.segments.accounts.value.ids, kept)
    columns = {"account": own, "followers": to_arrow(followers[kept].astype(np.int64))}
    if names := counted.inputs.lookups.names:
        columns["account_name"] = names.of(own)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _warnings(counted: Counted) -> list[str]:
    inputs, follows = counted.inputs, counted.inputs.model
    warnings = list(dict.fromkeys([*follows.warnings, *inputs.histories.warnings]))
    narrowing = EventOptions.filters_in(inputs.options.recorded())
    warnings += warning_signs(counted.followers, counted.threshold, narrowing)
    warnings += lookup_warnings(counted)
    if (
        (wanted := inputs.lookups.accounts)
        and inputs.lookups.catalog is None
        and not follows.segments
    ):
        is_absent = counted.products[0].left.vocabulary.find(wanted.value) < 0
        if absent := take(wanted.value.ids(), np.flatnonzero(is_absent)).to_pylist():
            warnings.append(
                f"--only-accounts has {plural(len(absent), 'account')} unknown or below the "
                f"threshold: {examples(absent)}."
            )
    return warnings


def check_order(counted: Counted) -> None:
    """For a command that counts ordered pairs. With none, the order may be what is missing."""

    def has_two_steps(shard: Shard) -> bool:
        return bool(shard.layers) and not Steps.of(shard.layer()).session_starts(None).all()

    if counted.threshold.chosen.row["pair_occurrences"] or counted.followers.most_follows < 2:
        return
    if not any(counted.inputs.log.by_user.shards.map(has_two_steps).collect()):
        raise CofollowError(
            "No user has two steps to count, as all of a user's rows have one time. Pass "
            "--order-column with their positions, or a finer --time-column."
        )
