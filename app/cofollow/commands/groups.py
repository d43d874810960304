"""`groups`: the communities that the accounts form."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

import numpy as np
import pyarrow as pa

from cofollow.commands.base import NamingCommand, WithCategories
from cofollow.commands.result import Result, decoder_for, start_result
from cofollow.common.arrays import to_arrow
from cofollow.common.errors import CofollowError
from cofollow.counting.data.product import Query
from cofollow.models.grouping.bridges import find_bridges
from cofollow.models.grouping.communities import Communities, Links, find_communities
from cofollow.models.grouping.gexf import to_gexf
from cofollow.models.grouping.layout import Layout, lay_out
from cofollow.options.counting import MinCount, MinUsers, Neighborhood, Seed
from cofollow.options.kinds import Real
from cofollow.output.decoding import ACCOUNT, Columns, Indexed
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.group_map import LISTED_BRIDGES, bridge_rows, group_map, group_rows
from cofollow.report.page import Figures
from cofollow.report.sample import ReportSample
from cofollow.spark.measure import begin_phase

MOST_LINKS = 10_000_000  # which the driver holds: 500,000 accounts with 20 neighbours each


@dataclass(frozen=True, kw_only=True)
class Groups(NamingCommand, WithCategories, MinUsers):
    """Each account's community: `account, group, rank`. Rank 1 is a group's most central member."""

    name = "groups"
    purpose = "find the communities of accounts, and draw their map"
    example = "follows.csv out/groups --names names.tsv"
    common = (
        "user_column",
        "account_column",
        "resolution",
        "min_followers",
        "names",
        "categories",
        "overwrite",
    )
    shows_pairs = False

    neighbors: Neighborhood = 20
    min_count: MinCount = 1
    resolution: Annotated[float, Real("raise it for more and smaller groups", 0.001, 1000)] = 1.0
    seed: Seed = 0

    def queries(self, inputs: Inputs) -> list[Query]:
        """Damped cosine: the sum of 1 / degree over common users, divided by sqrt(ab)."""
        part = inputs.target
        query = Query(part, part, "rp3", 0.5, 0.5, self.min_count or 1, user_exponent=1)
        return [replace(query, top=self.neighbors, min_users=self.min_users)]

    def finish(self, counted: Counted) -> Result:
        self._refuse_too_many(counted)
        counts, decoder = counted.counts[0], decoder_for(counted)
        accounts = counts.product.right.vocabulary
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        links = Links.joined(sample.of_lists(counts.top()).map(Links.of).collect(), len(accounts))
        begin_phase("groups")
        found = find_communities(links, len(accounts), self.resolution, self.seed)
        bridges = find_bridges(links, found, LISTED_BRIDGES)
        if not found.count:
            result.warnings.append(
                "No two accounts have a follower in common, so there are no links and no groups."
            )
        result.record.update(
            {
                "group_count": found.count,
                "links": len(links.weight),
                "modularity": found.modularity,
                "groups": group_rows(found, sample, counted.inputs.lookups.categories),
                "bridges": bridge_rows(bridges, sample),
            }
        )

        def member_columns(found: Communities) -> Columns:
            order, numbers = found.in_order(), to_arrow(np.arange(1, len(accounts) + 1))
            return {
                "account": Indexed(accounts.ids, order),
                "group": Indexed(numbers, found.group[order]),
                "rank": Indexed(numbers, found.rank[order]),
            }

        def link_columns(links: Links) -> Columns:
            a, b = Indexed(accounts.ids, links.a), Indexed(accounts.ids, links.b)
            return {"account_a": a, "account_b": b, "weight": links.weight}

        @cache
        def layout() -> Layout:
            return lay_out(links, found, self.seed)

        def gexf() -> bytes:
            names = decoder.names.value.of(accounts.ids) if decoder.names else None
            return to_gexf(accounts, names, links, found, layout())

        plain = result.figures

        def with_map() -> Figures:
            drawing, lookup = group_map(links, found, bridges, layout(), sample)
            return replace(plain(), map=drawing, lookup=lookup)

        member_fields = {"account": ACCOUNT, "group": pa.int32(), "rank": pa.int32()}
        link_fields = {"account_a": ACCOUNT, "account_b": ACCOUNT, "weight": pa.float64()}
        result.tables = [
            decoder.table("groups", member_fields, [found], member_columns, "member"),
            decoder.table("links", link_fields, [links], link_columns, "link"),
            decoder.accounts_table(accounts),
        ]
        result.files = {"graph.gexf": gexf}
        if found.count:
            result.figures = with_map
        return result

    def _refuse_too_many(self, counted: Counted) -> None:
        most, accounts = MOST_LINKS // self.neighbors, counted.threshold.chosen.row["accounts"]
        if accounts > most:
            fitting = counted.followers.histograms[counted.inputs.target].followers_at(most + 1) + 1
            raise CofollowError(
                f"{accounts:,} accounts qualify, and with {self.neighbors:,} neighbours each the "
                f"limit for groups is {most:,}. Pass --min-followers {fitting}.",
                "over_budget",
            )
