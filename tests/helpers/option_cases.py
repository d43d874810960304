"""Draw a job: a command, some of the options that it declares, and an input that suits them."""

import json
import random
from collections import defaultdict
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from cofollow import CofollowError
from cofollow.commands import COMMANDS
from cofollow.kernels.scores import SCORES
from cofollow.spark.frames import from_table
from cofollow.spark.kind import is_connect
from job_oracle import Event

# The commands with the most options come round most often.
TURNS = [
    "similar",
    "recommend",
    "evaluate",
    "pairs",
    "recommend",
    "similar",
    "audience",
    "evaluate",
    "groups",
]
TURNS += ["recommend", "pairs", "stats", "after", "evaluate", "after"]
TURNS += ["rules", "overlap", "similar", "rules"]
# These say how the input is written or how it is counted, so the oracle has no use for them.
SAME_RESULT = {"layout", "delimiter", "list_separator", "header", "encoding", "user_column"}
SAME_RESULT |= {"item_column"}
SAME_RESULT |= {"account_column", "skip_bad_rows", "time_format", "category_column", "id_column"}
SAME_RESULT |= {"ignore_column"}  # the input then has a second column that could be the account
SAME_RESULT |= {"missing"}  # the input then spells an empty field so
SAME_RESULT |= {"plan", "max_disk", "work_dir"}  # the budget that is drawn is ample
_WORDS = "Red RED, blue tea-cup cup jam 12 café set".split()
_FORMS = ("csv", "csv", "csv", "parquet", "parquet", "jsonl", "frame")
_FOR_TEXT = {"layout", "delimiter", "header", "encoding"}
_NEEDS = dict.fromkeys(
    ["time_format", "since", "until", "recent", "half_life", "test_from"], "time_column"
)
_NEEDS |= {"target_action": "action_column", "action_column": "target_action"}
_NEEDS |= {
    "from_action": "action_column",
    "min_weight": "weight_column",
    "category_rule": "categories",
}
_NEEDS |= {"session_gap": "time_column", "within": "time_column", "histories": "test"}
_NEEDS |= {"max_per_category": "categories", "exclude_action": "action_column"}
_NEEDS |= {"category_column": "categories", "max_basket": "basket_column"}
_NEEDS |= {"level": "categories"}
_NEEDS |= {"id_column": "names", "min_score": "score", "baskets_per_user": "basket_column"}
_DEPENDING_ON_OTHERS = ("score", "min_score", "test", "histories", "from_run")
_CONDITIONS = {
    "qty > 0.5": lambda row: row.value > 0.5,
    "did <> 'c' AND qty < 2": lambda row: row.action != "c" and row.value < 2,
    "qty = 1 OR did IN ('b', 'v')": lambda row: row.value == 1 or row.action in "bv",
}
# No score of a few small counts is exactly one of these.
_FLOORS = {"count": 1.5, "support": 0.0413, "lift": 1.0137, "llr": 0.137, "npmi": 0.0137}
_FLOORS["ridge"] = 0.0213


def iso(day):
    return date(2020, 1, 1) + timedelta(day)


def label_of(event):
    """An account's rows disagree about its name."""
    return f"{event.account} {'ab'[event.day % 2]}"


class Case:
    """`options` are as the oracle takes them, and `keywords` as the product does."""

    def __init__(self, seed, forms=_FORMS):
        self.chance = chance = random.Random(seed)
        self.command = COMMANDS[TURNS[seed % len(TURNS)]]
        self.has_ranker = bool(seed % 4)  # whether --learn finds one
        self.form = chance.choice(forms)
        self.spell = chance.choice([int, int, "n{}".format])
        self.account_heading = chance.choice(["account", "item"])
        self.options = {"like": self.draw("like")} if "like" in self.command.kinds() else {}
        is_ordered = self.command.name == "after"
        if is_ordered or ("sequence" in self.command.kinds() and chance.random() < 0.4):
            column = chance.choice(["time_column", "order_column"])
            self.options = {column: self.draw(column)} | ({} if is_ordered else {"sequence": True})
        if seed % (3 * len(TURNS)) == 20:  # so many options rule it out that it must come first
            self._try_adding("from_run")
        if seed % (2 * len(TURNS)) == 10:  # likewise
            self._try_adding("only_pairs")
        share, names = (
            chance.choice([0.2, 0.4, 0.7]),
            [n for n, kind in self.command.kinds().items() if kind.is_flag],
        )
        for name in chance.sample(names, len(names)):
            if chance.random() < share and name not in self.options:
                self._try_adding(name)
        for name in filter(self.options.get, _DEPENDING_ON_OTHERS):
            if name != "score" or "sequence" in self.options:
                self.options[name] = self.draw(name)
        if "level" in self.options:  # the accounts are then these
            self.options["categories"] = {
                x: chance.choice("uvwxyz") for x in self.options["categories"]
            }
            for name in self.options.keys() & {"only_accounts", "candidates"}:
                self.options[name] = chance.sample("uvwxyz", 4)
            if "only_pairs" in self.options:
                self.options["only_pairs"] = [
                    tuple(chance.choices("tuvwxyz", k=2)) for _ in range(30)
                ]
        self.events = self._events(75)
        # Some values are 0, so a quantity raises a doubt unless such rows are left out.
        is_mentioned = self.options.keys() & {"where", "weight_column", "accept"}
        self.value_heading = "qty" if is_mentioned or seed % 23 == 9 else "size"
        if "undirected" in self.options:  # then account 0, the most followed, is the heaviest user
            self.options["accept"] = [*self.options.get("accept", ()), "stand-in"]

    def draw(self, name):
        """A field without an entry here fails the test."""
        chance, is_list = self.chance, name in self.command.comma_lists

        is_overlap = self.command.name == "overlap"

        def ids(count, among=22):
            return [self.spell(number) for number in chance.sample(range(among), count)]

        def one_or_two(*values):
            return (
                chance.sample(values, chance.choice([1, 2])) if is_list else chance.choice(values)
            )

        def scores():
            if self.command.name == "after" or "sequence" in self.options:
                return chance.sample(["next", "count"], 2)
            return [chance.choice(SCORES), "rp3", "cosine", *["ridge"] * self.command.has_ridge]

        switches = "undirected skip_bad_rows separate_ids same_ids drop_self_follows repeats fill"
        fixed = dict.fromkeys(
            [*switches.split(), "exclude_followed", "baskets_per_user", "sequence", "learn"], True
        )
        fixed |= {"time_column": "at", "action_column": "did", "basket_column": "bill"}
        fixed |= {"weight_column": "qty", "target_action": "b", "name_column": "label"}
        fixed |= {"list_separator": "|", "time_format": "%d/%m/%Y", "max_disk": "1GB"}
        fixed |= {"order_column": "nth", "category_column": 3}
        fixed |= {"id_column": "key", "ignore_column": "song", "level": "category"}
        choices = {
            "layout": ["edges"],
            "delimiter": [";", "tab", "::"],
            "header": [True],
            "encoding": ["utf-16", "cp1252"],
            "user_column": ["user", 1],
            "account_column": [self.account_heading, 2],
            "item_column": [self.account_heading, 2],
            "max_basket": [2, 3],
            "min_weight": [1, 2],
            "min_support": [0.05, 0.1],
            "min_confidence": [0.3, 0.5],
            "max_length": [2, 4, 5],
            "id_type": ["text", "integer"] if self.spell is int else ["text"],
            "where": list(_CONDITIONS),
            "missing": ["-1", "-1,none"],
            "accept": [["returns"], ["one-each", "returns"]],
            "max_follows": [5, 8, 11],
            "since": [3, 9],
            "until": [33, 37],
            "test_from": [24, 30],
            "top_accounts": [6, 13, 99],
            "percentile": [20, 55],
            "max_occurrences": [150, 400],
            "plan": ["classic", "auto", "blocks"],
            "max_per_category": [1, 1, 2, 4],
            "max_per_because": [1, 1, 2, 3],
            "min_users": [2, 2, 3],
            "exclude_action": [["c"], ["c", "v"]],
            "steps": [1, 2, 3],
            "within": [4, 11],
            "session_gap": [2, 7],
            "from_action": "vvcb",
            "min_count": [1, 2, 2, 3],
            "category_rule": ["within", "within", "across"],
            "significance": [0.6, 0.97],
            "top": [1, 3, 6, 30],
            "holdout": [0.1, 0.4, "last", "last"],
            "seed": [1, 2**40],
            "resolution": [0.3, 2.5],
        }
        drawn = {
            "recent": lambda: one_or_two(12, 22),
            "half_life": lambda: one_or_two(9, 2, 0.25),
            "min_followers": lambda: one_or_two(2, 4),
            "score": lambda: one_or_two(*dict.fromkeys(scores())),
            "alpha": lambda: one_or_two(0, 0.37, 1.13),
            "beta": lambda: one_or_two(0, 0.61),
            "neighbors": lambda: one_or_two(1, 3, 7),
            "min_score": self._floor,
            "by": lambda: chance.choice(["store", *["month"] * ("time_column" in self.options)]),
            "like": lambda: ids(chance.choice([1, 2]) * (1 + is_overlap), among=4),
            "catalog": lambda: {
                one: " ".join(chance.sample(_WORDS, chance.randint(0, 3))) for one in ids(23, 27)
            },
            "only_accounts": lambda: ids(9, among=25),
            "exclude_users": lambda: ids(4, among=30),
            "exclude_items": lambda: [self.spell(4 + one) for one in chance.sample(range(21), 4)],
            "only_pairs": lambda: [(*ids(1, 25), *ids(1, 25)) for _ in range(70)],
            "only_users": lambda: ids(12, among=40),
            "candidates": lambda: ids(15),
            "categories": lambda: {one: chance.choice("xyz") for one in ids(18)},
            "names": lambda: {one: f"The {one}" for one in ids(15)},
            "test": lambda: self._events(25),
            "histories": lambda: self._events(20),
            "lists": lambda: {user: ids(chance.randint(1, 8), among=25) for user in ids(20, 33)},
            "from_run": lambda: (
                {"score": scores()[0], "top": 6, "min_followers": 2}
                | ({"sequence": True} if "sequence" in self.options else {})
                | ({"repeats": True} if chance.random() < 0.5 else {})
            ),
        }
        if name in fixed:
            return fixed[name]
        return chance.choice(choices[name]) if name in choices else drawn[name]()

    def for_oracle(self):
        options = dict(self.options)
        if "where" in options:
            options["where"] = _CONDITIONS[options["where"]]
        if options.get("id_type") == "text":
            for name in options.keys() & {
                "like",
                "only_accounts",
                "only_users",
                "candidates",
                "exclude_users",
                "exclude_items",
            }:
                options[name] = list(map(str, options[name]))
            for name in options.keys() & {"categories", "names", "catalog"}:
                options[name] = {str(key): value for key, value in options[name].items()}
            if "only_pairs" in options:
                options["only_pairs"] = [tuple(map(str, one)) for one in options["only_pairs"]]
            lists = options.get("lists", {}).items()
            options["lists"] = {str(user): list(map(str, own)) for user, own in lists}
        return options

    def keywords(self, folder=None, spark=None):
        """Without a folder, no file is written."""
        return {name: self._keyword(name, folder, spark) for name in self.options}

    def write(self, events, folder, spark):
        """As three files, or as a DataFrame."""
        table = self._table(events)
        if self.form == "frame":
            return from_table(spark, table).coalesce(3)
        folder.mkdir()
        for part in range(3):
            own = table.take(list(range(part, len(table), 3)))
            if self.form == "parquet":
                pq.write_table(own, folder / f"{part}.parquet", row_group_size=30)
                continue
            lines = [json.dumps(row) for row in own.to_pylist()]
            if self.form == "csv":
                sign = self.options.get("delimiter", ",").replace("tab", "\t")
                cells = [own.column_names, *(row.values() for row in own.to_pylist())]
                lines = [sign.join("" if c is None else str(c) for c in row) for row in cells]
            text = "\n".join(lines)
            (folder / f"{part}.{self.form}").write_text(text, self.options.get("encoding"))
        return folder

    def _try_adding(self, name):
        before, added = dict(self.options), []
        while name and name not in self.options:
            if name == "basket_column" and "max_basket" in added and "session_gap" in self.options:
                break
            self.options[name] = self.draw(name)
            added.append(name)
            is_for_cap = name == "categories" and "sequence" in self.command.kinds()
            name = "max_per_category" if is_for_cap else _NEEDS.get(name)
            name = "categories" if name == "names" and name not in self.command.kinds() else name
        try:
            self.command.among(self.keywords())
        except CofollowError:
            self.options = before
        if self.options.get("from_action") == "c" and "did" in self.options.get("where", ""):
            self.options = before  # the condition may leave no row of that action
        has_names = self.options.keys() & {"names", "catalog"}
        if self.options.keys() >= {"name_column", "list_separator"} and not has_names:
            self.options = before  # a row's name is that of one account
        is_typed_integer = self.form != "csv" and self.spell is int
        if (self.form != "csv" and _FOR_TEXT & set(added)) or (
            is_typed_integer and "list_separator" in added
        ):
            self.options = before

    def _floor(self):
        score = self.options.get("score", "rp3")
        return _FLOORS.get(score if isinstance(score, str) else score[0], 0.1371)

    def _events(self, baskets):
        """Two camps of users, who are accounts too. With baskets, some have no user."""
        chance, events, numbers = self.chance, [], defaultdict(int)
        positions = chance.choice([range(-2, 4), [0.5, 0.25, 1.0, -7.5], range(2**60, 2**60 + 5)])
        stores = chance.choice([[7, -3, 12], ["north", "South"]]) if "by" in self.options else [0]
        for basket in range(baskets):
            user, day = chance.randrange(30), chance.randrange(1, 40)
            numbers[user] += 1
            owner = self.spell(user)
            if "baskets_per_user" in self.options:
                basket = numbers[user]
            elif "basket_column" in self.options and baskets > 50 and chance.random() < 0.1:
                owner = None
            for _ in range(chance.randint(1, 5)):
                camp = user % 2 if chance.random() < 0.85 else 1 - user % 2
                account = self.spell(2 * int(11 * chance.random() ** 1.7) + camp)
                action, value = chance.choice("bbbvvc"), chance.choice([0, 1, 1, 2.5])
                position = chance.choice(positions)
                event = Event(owner, account, day, action, basket, value, position)
                events.append(event._replace(store=stores[(day + (value == 2.5)) % len(stores)]))
        events += chance.sample(events, baskets // 3)
        chance.shuffle(events)
        return sorted(events, key=lambda one: str(one.user)) if chance.random() < 0.3 else events

    def _table(self, events):
        options = self.options
        if "list_separator" in options:
            cells = defaultdict(list)
            for one in events:
                cells[one._replace(account=None)].append(str(one.account))
            events = [one._replace(account="|".join(own)) for one, own in cells.items()]
        # As an empty list, this row would count a user who has no other left.
        may_count = "list_separator" in options and options.keys() & {"exclude_items", "level"}
        if "skip_bad_rows" in options and not may_count:
            events = [*events, events[0]._replace(account=None)]
        if empty := (self.spell is not int and "NULL") or ("missing" in options and -1):
            empty = "-1" if empty == "NULL" and "missing" in options else empty
            spelt = str(empty) if "list_separator" in options else empty
            events = [one._replace(user=empty) if one.user is None else one for one in events]
            events = [one._replace(account=spelt) if one.account is None else one for one in events]
        labels = list(map(label_of, events))
        spelling = options.get("time_format", "%Y-%m-%d")
        events = [one._replace(day=iso(one.day).strftime(spelling)) for one in events]
        names = ["user", self.account_heading, "at", "did", "bill", self.value_heading, "nth"]
        columns = dict(zip(names, map(list, zip(*events, strict=True)), strict=False))
        if "name_column" in options:
            columns["label"] = labels
        if options.get("by") == "store":
            columns["store"] = [one.store for one in events]
        if "ignore_column" in options:
            columns["song"] = ["x"] * len(events)
        return pa.table(columns)

    def _keyword(self, name, folder, spark):
        value = self.options[name]
        if name in ("since", "until", "test_from"):
            return iso(value)
        if name in ("recent", "half_life"):
            return [f"{days}d" for days in (value if isinstance(value, list) else [value])]
        if name in ("within", "session_gap"):
            return f"{value}d"
        if name == "lists" and folder:
            rows = [(user, at, one) for user, own in value.items() for at, one in enumerate(own)]
            self.chance.shuffle(rows)
            if self.form == "frame" or is_connect(spark):
                columns = ["user", "rank", "account"]
                return from_table(
                    spark, pa.table(list(map(list, zip(*rows, strict=True))), columns)
                )
            lines = ["user,rank,account", *(",".join(map(str, row)) for row in rows)]
            (folder / name).write_text("\n".join(lines), self.options.get("encoding"))
            return folder / name
        if name in ("test", "histories"):
            return self.write(value, folder / name, spark) if folder else name
        if name == "only_pairs" and folder:
            if self.form == "frame":
                return from_table(
                    spark, pa.table(list(map(list, zip(*value, strict=True))), ["x", "y"])
                )
            lines = ["label,account_a,account_b", *(f"1,{a},{b}" for a, b in value)]
            (folder / name).write_text("\n".join(lines), self.options.get("encoding"))
        if name == "only_pairs":
            return folder / name if folder else name
        if name == "from_run":
            return folder / "model" if folder else name
        if name in ("names", "catalog") and self.options.keys() & {"name_column", "id_column"}:
            labels = {"name": list(value.values()), "key": list(value)}
            if "name_column" in self.options:
                labels |= {"name": ["no"] * len(value), "label": labels["name"]}
            if "id_column" in self.options:
                labels["id"] = labels["key"][::-1]
            return from_table(spark, pa.table(labels)) if folder else name
        if name in ("candidates", "categories") and folder:
            form = "{}\tno\t{}" if "category_column" in self.options else "{}\t{}"
            lines = value if name == "candidates" else map(form.format, value, value.values())
            if name == "categories" and "id_column" in self.options:
                lines = [form.format("key", "kind"), *lines]
            (folder / name).write_text("\n".join(map(str, lines)), self.options.get("encoding"))
            return folder / name
        return value
