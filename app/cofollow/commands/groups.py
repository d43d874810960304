"""`groups`: the communities that the accounts form."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from cofollow.commands.base import CATEGORIES, NAMES, Command
from cofollow.commands.result import Result, decoder_for, start_result
from cofollow.common.arrays import to_arrow
from cofollow.common.errors import CofollowError
from cofollow.counting.data.product import Query
from cofollow.models.grouping.bridges import find_bridges
from cofollow.models.grouping.communities import (
    Communities,
    Links,
    find_communities,
    leading_members,
)
from cofollow.models.grouping.gexf import to_gexf
from cofollow.models.grouping.placement import Placement, lay_out
from cofollow.output.decoding import ACCOUNT, Columns, Indexed
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.group_map import (
    LISTED_BRIDGES,
    LISTED_MEMBERS,
    bridge_rows,
    group_map,
    group_rows,
)
from cofollow.report.page import Figures
from cofollow.report.sample import ReportSample
from cofollow.spark.measure import begin_phase

MOST_LINKS = 10_000_000  # which the driver holds: 500,000 accounts with 20 neighbours each


class Groups(Command):
    """Find the communities of accounts that share an audience, and draw their map.

    Returns:
        The table `groups`: `account, group, rank`. Rank 1 is a group's most central member.
    """

    name = "groups"
    purpose = "find the communities of accounts, and draw their map"
    example = "follows.csv out/groups --names names.tsv"
    common = ("resolution", "min_followers", "names", "categories", "overwrite")
    shows_pairs = False
    takes = (*NAMES, *CATEGORIES, "min_users", "neighbors", "min_count", "resolution", "seed")
    defaults = {"neighbors": 20, "min_count": 1}
    helps = {"neighbors": "how many neighbours of each account to use"}

    def queries(self, inputs: Inputs) -> list[Query]:
        """Damped cosine: the sum of 1 / degree over common users, divided by sqrt(ab)."""
        query = replace(self.query(inputs), score="rp3", alpha=0.5, beta=0.5, user_exponent=1)
        return [replace(query, top=self.neighbor_count())]

    def finish(self, counted: Counted) -> Result:
        accounts, decoder = counted.products[0].right.vocabulary, decoder_for(counted)
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        links = Links.joined(
            sample.of_lists(counted.pairs[0]).map(Links.of).collect(), len(accounts)
        )
        begin_phase("groups")
        found = find_communities(links, len(accounts), self.listing.resolution, self.listing.seed)
        bridges = find_bridges(links, found, LISTED_BRIDGES)
        leaders = leading_members(links, found, accounts.followers, LISTED_MEMBERS)
        if not found.count:
            result.warnings.append(
                "No two accounts have a follower in common, so there are no links and no groups."
            )
        result.record.update(
            {
                "group_count": found.count,
                "links": len(links.weight),
                "modularity": found.modularity,
                "groups": group_rows(found, leaders, sample, counted.inputs.lookups.categories),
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
        def layout() -> Placement:
            return lay_out(links, found, self.listing.seed)

        def gexf() -> Iterator[bytes]:
            names = decoder.names.value.of(accounts.ids) if decoder.names else None
            return to_gexf(accounts, names, links, found, layout())

        plain = result.figures

        def with_map() -> Figures:
            drawing = group_map(links, found, leaders, bridges, layout(), sample)
            return replace(plain(), map=drawing.with_categories(counted.inputs.lookups.categories))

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

    def approve(self, counted: Counted) -> None:
        neighbors = self.neighbor_count()
        most, accounts = MOST_LINKS // neighbors, counted.threshold.chosen.row["accounts"]
        if accounts > most:
            fitting = counted.followers.histograms[counted.inputs.target].followers_at(most + 1) + 1
            raise CofollowError(
                f"{accounts:,} accounts qualify, and with {neighbors:,} neighbours each the "
                f"limit for groups is {most:,}. Pass --min-followers {fitting}.",
                "over_budget",
            )
        super().approve(counted)
