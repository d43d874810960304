"""run.json as types. docs/reference/output.md says what the keys mean."""

from typing import Any, Literal, NotRequired, TypedDict

VERSION = "0.4.0"
FORMAT_VERSION = 1
Row = dict[str, Any]  # of a result table
Checksums = dict[str, list[int]]  # by a file's path within OUTPUT: its bytes, and its CRC-32


class BadRows(TypedDict):
    reason: str
    rows: int
    file: str
    example: str  # the line of the first, such as "line 7", in a file that has lines


class CostRow(TypedDict):
    min_followers: int
    accounts: int
    follows_kept: float
    users_kept: int
    pair_occurrences: int
    plan: str
    predicted_disk_bytes: int
    max_rows: int
    max_output_bytes: int
    classic_disk_bytes: int
    predicted_fetch_bytes: int
    summed_entries: int


class PhaseRow(TypedDict):
    """Under Spark Connect, all but the name and the time are null."""

    name: str
    seconds: float
    shuffle_bytes: int | None
    spill_bytes: int | None
    tasks: int | None
    records_mapped: int | None
    records_combined: int | None
    records_reduced: int | None
    fetch_bytes: int | None


class Learning(TypedDict, total=False):
    """With too few users, nothing is fitted, and it has only the first two."""

    used: bool
    users: int  # with a held-out follow among their candidates
    checked_users: int
    plain_ndcg: float
    learned_ndcg: float
    signals: dict[str, float]  # each one's share of the trees' gain


class Change(TypedDict, total=False):
    """Against the result that a run replaced."""

    users_before: int
    rows_before: int
    written_before: str | None
    kept: float
    came: list[
        Row
    ]  # the accounts that gained most rows, with `followers`, and rows `before` and `now`
    went: list[Row]


RowKind = Literal[
    "account",
    "pair",
    "neighbor",
    "suggestion",
    "user",
    "member",
    "link",
    "rule",
    "combination",
    "other",
]


class TableEntry(TypedDict):
    """What a table of the result holds. Readers go by this, and not by the command."""

    name: str
    row: RowKind
    keys: list[str]  # the columns whose IDs tell one row from another
    direction: Literal["none", "actions", "time"]  # what makes a with b differ from b with a
    rows: int | None  # as written
    integer_ids: NotRequired[list[str]]  # the columns of such IDs, which text formats do not mark


class RunRecord(TypedDict, total=False):
    """Each stage of a run adds its own keys. A stored record may lack the newer ones."""

    # What was asked.
    tool: str
    version: str
    format_version: int
    command: str
    input: str
    options: dict[str, Any]
    flags: list[str]  # the options that were given, as the command line spells them
    settings: dict[str, str]
    written: str  # when, in UTC
    # Reading.
    read_as: str
    rows_read: int
    follows_read: int
    bad_rows: list[BadRows]
    removed: dict[str, int]
    excluded_digest: str  # of the list in --exclude-users
    separate_ids: bool
    columns: dict[str, str]
    actions: dict[str, int]
    now: str
    oldest: str
    newest: str
    # The five stages.
    users: int
    accounts: int
    follows: int
    followers: dict[str, float]
    min_followers: int
    threshold_reason: str
    qualifying_accounts: int
    qualifying_follows: int
    pair_occurrences: int
    segments: int  # with --by. `users` and `accounts` then count each once for every segment
    chance_nearness: float  # for next: what chance gives a pair, over the product of its followers
    plan: str
    plan_reason: str
    plan_stripes: int
    plan_groups: int  # of stripes. With several, the tasks formed a grid
    plan_shares_follows: bool
    plan_tasks: int
    predicted_disk_bytes: int
    predicted_fetch_bytes: int
    predicted_fetch_by_phase: dict[str, int]
    solved_entries: int
    summed_entries: int
    cost_table: list[CostRow]
    phases: list[PhaseRow]
    # The result.
    tables: list[str]  # the result itself comes first
    contents: list[TableEntry]  # of those tables
    files: list[str]
    checksums: Checksums
    rows: int
    fillers: int  # of those rows
    first_rows: list[Row]
    single_user_rows: int
    result_occurrences: int
    strongest_pairs: list[Row]
    leading_rows: list[Row]  # those that the summary shows of pairs, similar and after
    warnings: list[str]
    personal_warnings: list[str]  # they name users, so they are never stored
    notes: list[str]  # the choices that acted on this result, and how to make others
    change: Change
    # Of some commands.
    accounts_without_neighbors: int
    users_asked: int
    unknown_users: int
    users_without_recommendations: int
    input_users: int
    input_accounts: int
    test_from: str  # where no option chose the split
    metrics: list[Row]
    unreachable_test_follows: int
    verdict: Row
    given_lists: Row
    learning: Learning
    ranker_margin: Row
    significance: Row
    groups: list[Row]
    bridges: list[Row]
    group_count: int
    links: int
    liked: list[Row]
    modularity: float
    reach: int
    coverage: dict[str, int]  # the accounts or users by their list: own, borrowed, fillers, none


def has_two_actions(record: RunRecord) -> bool:
    options = record["options"]
    return options.get("from_action") not in (None, options.get("target_action"))
