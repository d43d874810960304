"""Match the tables beside a log with its accounts, and apply --level and --by, which need those."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from cofollow.commands.result import check_lookups
from cofollow.counting.threshold.count_doubts import check_accounts
from cofollow.counting.threshold.followers import count_followers
from cofollow.counting.threshold.qualifying import most_followed
from cofollow.data.interactions import Interactions
from cofollow.options.reading import HistoryOptions
from cofollow.reading.inputs import Inputs, Log, reading_lines
from cofollow.reading.lookups import Lookups, SideTables
from cofollow.reading.side_tables.accounts import MOST_MATCHED
from cofollow.spark.runtime import Runtime
from cofollow.steps import recoding


def matched(tables: SideTables, rows: Interactions, runtime: Runtime) -> Lookups:
    return tables.matched(rows, partial(_accounts, rows, runtime))


def at_category_level(log: Log, tables: SideTables, runtime: Runtime) -> Log:
    rows = log.by_basket or log.by_user
    categories = tables.take_categories(rows, partial(_accounts, rows, runtime))
    check_lookups(Lookups(categories=categories), _accounts(rows, runtime))
    log = recoding.by_category(log, categories, runtime)
    for line in reading_lines(log.by_user.record):
        if line not in reading_lines(rows.record):
            runtime.announce(line)
    return log


def in_segments(log: Log, tables: SideTables, options: HistoryOptions, runtime: Runtime) -> Inputs:
    """What looks at the accounts' own IDs is done first, for all segments together."""
    rows = log.by_user
    check_accounts(count_followers(rows, runtime), options)
    lookups, log = matched(tables, rows, runtime), recoding.by_segment(log, runtime)
    inputs = Inputs.of(log, options, lookups, runtime)
    model = inputs.model
    assert model.segments
    if warnings := check_lookups(lookups, model.segments.accounts.value.ids):
        model = replace(model, warnings=(*model.warnings, *warnings))
    return replace(inputs, model=model, lookups=recoding.within_segments(lookups, model, runtime))


def _accounts(rows: Interactions, runtime: Runtime) -> pa.Array:
    """The most followed, which stage 1 finds."""
    followers = count_followers(rows, runtime)
    heads = [most_followed(followers, one, MOST_MATCHED, None).ids for one in rows.layers]
    return pa.concat_arrays(heads).unique() if heads[1:] else heads[0]
