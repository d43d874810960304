"""What is known about a run before any pair is counted, as plain values."""

from typing import Any

from cofollow.results.setting import Setting


def run_facts(setting: Setting) -> dict[str, Any]:
    follows, threshold, histogram = setting.follows, setting.threshold, setting.followers.histogram
    chosen, layout = threshold.chosen, setting.plan.layout
    return {
        "read_as": follows.description,
        "rows_read": follows.found.rows,
        "follows_read": follows.found.follows,
        "bad_rows": follows.found.bad_rows(),
        "removed": follows.removed,
        "separate_ids": follows.separate_ids,
        "users": setting.followers.users,
        "accounts": histogram.accounts_from(1),
        "follows": histogram.follows_from(1),
        "followers": histogram.summary(),
        "min_followers": chosen.threshold,
        "threshold_reason": threshold.reason,
        "qualifying_accounts": chosen.row["accounts"],
        "qualifying_follows": histogram.follows_from(chosen.threshold),
        "pair_occurrences": chosen.load.occurrences,
        "plan": layout.plan,
        "plan_reason": setting.plan.reason,
        "plan_groups": layout.groups,
        "plan_tasks": layout.tasks,
        "predicted_disk_bytes": chosen.disk_bytes,
        "cost_table": [cost.row for cost in threshold.costs],
        **setting.facts,
    }
