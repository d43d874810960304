"""Groups in words: their members, what they are made of, and the bridges between them."""

from cofollow.common.record import Row, RunRecord
from cofollow.common.units import plural, shortened
from cofollow.report.sections import Named, Section, name_or_id
from cofollow.report.text_table import Table
from cofollow.report.words import Words


def groups_sections(record: RunRecord, words: Words) -> list[Section]:
    if not record["groups"]:
        return []
    return [_groups(record, words), *_make_up(record), *_bridges(record)]


def _groups(record: RunRecord, words: Words) -> Section:
    named = ["name"] if "name" in record["groups"][0] else []
    rows = [
        [one["group"], one["size"], *(shortened(one[key], 40) for key in named), leaders_of(one)]
        for one in record["groups"]
    ]
    text = f"{plural(record['group_count'], 'group')}, with a modularity of "
    text += f"{record['modularity']:.2f}. Size is in {words.accounts}."
    if record["group_count"] > len(rows):
        text += " These are the largest."
    explanation = (
        f"They were found on {plural(record['links'], 'link')}, each of which joins two "
        f"{words.accounts} that have many {words.follower}s in common. Modularity is near 0 if "
        "links ignore the groups, and near 1 if they all stay within them. A group is led by "
        f"those with the most {words.follower}s, unless their links go to other groups."
    )
    table = Table(["group", "size", *named, "led by"], rows, (2, 3), group_columns=(0,))
    return Section("Groups", text, table, "", explanation)


def leaders_of(group: Row) -> Named:
    return Named.joined("; ", [name_or_id(row, "account") for row in group["central"]])


def _make_up(record: RunRecord) -> list[Section]:
    if "made_of" not in record["groups"][0]:
        return []
    rows = [[one["group"], one["size"], _categories(one)] for one in record["groups"]]
    table = Table(["group", "size", "categories"], rows, (2,), group_columns=(0,))
    text = "The members of each group, by category. A group is named after its commonest."
    return [Section("What the groups are made of", text, table, in_summary=False)]


def _categories(group: Row) -> str:
    parts = [f"{shortened(one['category'])} {one['accounts']:,}" for one in group["made_of"]]
    rest = group["size"] - sum(one["accounts"] for one in group["made_of"])
    return ", ".join(parts + [f"other or none {rest:,}"] * bool(rest))


def _bridges(record: RunRecord) -> list[Section]:
    rows = [
        [
            *(one[key] for key in ("group_a", "group_b", "links")),
            *(name_or_id(one, key) for key in ("account_a", "account_b")),
        ]
        for one in record.get("bridges", ())
    ]
    header = ["group", "and group", "links", "the strongest is from", "to"]
    table = Table(header, rows, (3, 4), group_columns=(0, 1))
    text = "The pairs of groups with the most links between them."
    return [Section("Bridges", text, table)] if rows else []
