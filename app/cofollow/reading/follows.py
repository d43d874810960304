"""The follows of a run: cached shards in which each user appears once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from cofollow.errors import CofollowError
from cofollow.options import Options, refuse_baskets
from cofollow.reading import ids
from cofollow.reading.findings import UNCLOSED, Findings
from cofollow.reading.regrouping import Census, regroup, take_census
from cofollow.reading.shard import Rows, Shard, build_shards
from cofollow.reading.source import Source
from cofollow.spark.job import Job
from cofollow.spark.shuffle import cached
from cofollow.spark.tally import Tally


@dataclass(frozen=True)
class Follows:
    shards: RDD[Shard]
    shard_count: int
    user_type: pa.DataType  # as results give them
    account_type: pa.DataType
    text_users: bool  # as shards are read
    text_accounts: bool
    baskets: bool
    separate_ids: bool
    description: str
    found: Findings
    removed: dict[str, int]


def load_follows(job: Job, source: Source, options: Options) -> Follows:
    if source.baskets:
        refuse_baskets(options)
    shards, found, census = _read(job, source, multiline=False)
    if found.bad[UNCLOSED]:  # perhaps a quoted field holds a line break; then files cannot be split
        shards.unpersist()
        shards, found, census = _read(job, source, multiline=True)
    found.check(source.name, options.skip_bad_rows)
    shards, shard_count = regroup(job, shards, census, found.follows)
    user_type, account_type = (
        (None if options.id_type else declared) or (pa.string() if text else ids.INTEGER)
        for declared, text in (
            (source.user_type, found.text_users),
            (source.account_type, found.text_accounts),
        )
    )
    follows = Follows(
        shards,
        shard_count,
        user_type,
        account_type,
        found.text_users,
        found.text_accounts,
        baskets=source.baskets,
        separate_ids=source.baskets,
        description=source.description,
        found=found,
        removed={},
    )
    return without_unwanted(job, follows, options)


def without_unwanted(job: Job, follows: Follows, options: Options) -> Follows:
    """Apply the reading options that need each user's follows in one place."""
    follows = replace(follows, separate_ids=follows.separate_ids or options.separate_ids)
    if follows.baskets:
        refuse_baskets(options)
    drop_self, most = options.drop_self_follows, options.max_follows
    if follows.separate_ids and (drop_self or options.exclude_followed):
        raise CofollowError("These follows have separate IDs, so no user is an account.")
    if not (drop_self or most):
        return follows
    tally = Tally(job.context)

    def clean(shard: Shard) -> Shard:
        removed = {}
        if drop_self:
            own_user = ids.locate(shard.users, shard.accounts)
            is_self = shard.followers.items == np.repeat(own_user, shard.followers.lengths())
            removed["self_follows"] = int(is_self.sum())
            shard = shard.keep(~is_self)
        if most:
            counts = shard.follow_counts()
            removed["heavy_users"] = int((counts > most).sum())
            removed["heavy_user_follows"] = int(counts[counts > most].sum())
            shard = shard.keep_users(counts <= most)
        tally.report(shard.key, removed)
        return shard

    shards = cached(follows.shards.map(clean).filter(lambda shard: len(shard.users) > 0))
    removed = dict(follows.removed)
    for name, count in (item for part in tally.values() for item in part.items()):
        removed[name] = removed.get(name, 0) + count
    return replace(follows, shards=shards, removed=removed)


def _read(job: Job, source: Source, multiline: bool) -> tuple[RDD[Shard], Findings, Census]:
    records, parse = source.tasks(multiline)
    tally, memory, baskets = Tally(job.context), job.memory, source.baskets

    def read_task(task: int, own_records: Iterable[Any]) -> Iterator[Shard]:
        found = Findings()
        tally.report(task, found)
        try:
            batches = _noted(parse(own_records, found), found, task if baskets else None)
            yield from build_shards(task, batches, memory)
        except CofollowError as error:  # raised, it would be retried and buried in a stack trace
            found.failure = str(error)

    shards = records.mapPartitionsWithIndex(read_task).cache()
    census = take_census(job, shards, baskets)
    return shards, Findings.total(tally.values()), census


def _noted(batches: Iterable[Rows], found: Findings, basket_task: int | None) -> Iterator[Rows]:
    numbered = 0
    for rows in batches:
        if basket_task is not None:
            numbers = (basket_task << 40) + numbered + np.arange(len(rows.lengths))
            rows, numbered = rows._replace(users=ids.to_arrow(numbers)), numbered + len(numbers)
        found.follows += len(rows.accounts)
        found.text_users |= rows.users.type == ids.TEXT and len(rows.users) > 0
        found.text_accounts |= rows.accounts.type == ids.TEXT and len(rows.accounts) > 0
        yield rows
