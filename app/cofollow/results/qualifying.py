"""Step 3: hand the qualifying accounts, with the options, to the plans as a request."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark import Broadcast

from cofollow.counting.request import Request
from cofollow.errors import CofollowError
from cofollow.kernels.scores import Scorer
from cofollow.options import Options
from cofollow.reading import ids
from cofollow.reading.lookups import Names, read_ids, read_names
from cofollow.results.highlights import Highlights
from cofollow.results.setting import Setting
from cofollow.spark.job import Job
from cofollow.spark.tally import Tally
from cofollow.threshold.choice import Threshold
from cofollow.threshold.costs import CostModel
from cofollow.units import format_size, plural, quoted


@dataclass(frozen=True)
class Lookups:
    names: Broadcast[Names] | None = None
    rows: Broadcast[pa.Array] | None = None
    users: Broadcast[pa.Array] | None = None

    def row_count(self) -> int | None:
        return None if self.rows is None else len(self.rows.value)


def read_lookups(job: Job, options: Options) -> Lookups:
    names = (
        None if options.names is None else job.broadcast(read_names(job, options.names, options))
    )
    rows, users = (
        None if given is None else job.broadcast(read_ids(job, given, options))
        for given in (options.like or options.only_accounts, options.only_users)
    )
    return Lookups(names, rows, users)


def qualify(costs: CostModel, threshold: Threshold, lookups: Lookups, watch: bool) -> Setting:
    job, follows, followers, options = costs.job, costs.follows, costs.followers, costs.options
    table = threshold.survey.table
    load = threshold.chosen.load
    score = "rp3" if load.weighted else (*options.score, "count")[0]
    request = Request(
        table,
        load.accounts,
        Scorer.named(score, followers.users, options.alpha, options.beta),
        options.min_count,
        -math.inf if options.min_score is None else options.min_score,
        load.top,
        lookups.rows,
        options.exclude_followed,
    )
    highlights = Highlights(table, followers.users, Tally(job.context) if watch else None)
    setting = Setting(
        job,
        options,
        follows,
        followers,
        threshold,
        request,
        lookups.names,
        lookups.users,
        highlights,
    )
    _refuse_unknown_likes(setting)
    setting.warnings.extend(_warnings(setting))
    if options.command != "stats":
        chosen = threshold.chosen
        work, disk = plural(load.occurrences, "pair occurrence"), format_size(chosen.disk_bytes)
        job.announce(
            f"--min-followers {chosen.threshold}: {work} on the {chosen.plan.layout.plan} plan, "
            f"in at most {disk} of scratch."
        )
    return setting


def _warnings(setting: Setting) -> list[str]:
    chosen, table, only = (
        setting.threshold.chosen,
        setting.request.table.value,
        setting.request.only,
    )
    warnings = setting.follows.found.doubts()
    if not chosen.row["accounts"]:
        warnings.append(
            f"No account has {chosen.threshold:,} followers. "
            f"The highest follower count is {setting.followers.histogram.highest:,}."
        )
    if only is not None and not setting.options.like:
        absent = ids.take(
            only.value, np.flatnonzero(table.ranks(only.value, chosen.row["accounts"]) < 0)
        )
        if len(absent):
            warnings.append(
                f"--only-accounts has {plural(len(absent), 'account')} unknown or below the "
                f"threshold: {', '.join(map(quoted, absent[:5].to_pylist()))}."
            )
    if setting.names and ids.locate(setting.names.value.ids, table.ids).max(initial=-1) < 0:
        warnings.append("--names matches no qualifying account. Is the ID in its first column?")
    return warnings


def _refuse_unknown_likes(setting: Setting) -> None:
    request, like = setting.request, setting.options.like
    if not like:
        return
    ranks = request.table.value.ranks(pa.array(like, ids.TEXT), request.accounts)
    least = max(setting.threshold.chosen.threshold, request.min_count)
    for account in (account for account, rank in zip(like, ranks, strict=True) if rank < 0):
        cause = "is not an ID that anyone follows"
        if least > 1:
            cause = f"has fewer than {least:,} followers. Check the ID, or lower the threshold"
        raise CofollowError(f"--like {quoted(account)} {cause}.")
