import math
import random

import networkx as nx
import pytest

import cofollow
from cofollow.commands import groups
from oracle import Oracle
from support import close_to, rows, stored, write_edges

pytestmark = pytest.mark.usefixtures("here")

HOSTILE = '<a href="x">&\x07'


def three_camps():
    chance = random.Random(1)
    edges = [
        (u, f"{'xyz'[u % 3]}{chance.randrange(9 - u % 3)}") for u in range(90) for _ in range(5)
    ]
    return [*edges, *((u, f"{chance.choice('xyz')}0") for u in range(30)), (99, "alone")]


def test_links_groups_and_the_gephi_file(command, launch, tmp_path):
    edges, output = three_camps(), tmp_path / "out"
    (tmp_path / "names.tsv").write_text(f"x1\t{HOSTILE}\n")
    words = ["--neighbors", 4, "--names", tmp_path / "names.tsv"]
    record = command("groups", write_edges(tmp_path / "f.csv", edges), output, *words)

    oracle, links = Oracle(edges), {}
    for x in oracle.kept:
        scores = {
            y: math.fsum(
                1 / len(oracle.follows[u]) for u in oracle.followers[x] & oracle.followers[y]
            )
            / math.sqrt(len(oracle.followers[x]) * len(oracle.followers[y]))
            for y in oracle.kept
            if y != x and oracle.count(x, y)
        }
        for y in sorted(scores, key=scores.get, reverse=True)[:4]:
            links[min(x, y), max(x, y)] = scores[y] ** 2
    assert [row[:3] for row in stored(output / "links")] == close_to(
        (*k, w) for k, w in links.items()
    )

    found = {row[0]: row[1:3] for row in stored(output / "groups")}
    assert {(one[0], group) for one, (group, _) in found.items()} == {
        ("x", 1),
        ("y", 2),
        ("z", 3),
        ("a", None),
    }
    strength = {
        x: sum(w for k, w in links.items() if x in k and k[0][0] == k[1][0])
        for x in found
        if x[0] == "x"
    }
    assert [found[x][1] for x in sorted(strength, key=strength.get, reverse=True)] == [
        *range(1, 10)
    ]
    assert [(one["group"], one["size"]) for one in record["groups"]] == [(1, 9), (2, 8), (3, 7)]
    assert f"It is in group 2, at rank {found['y3'][1]} of 8" in launch("show", output, "y3")[1]

    graph = nx.read_gexf(output / "graph.gexf")
    assert {tuple(sorted(k)): w for *k, w in graph.edges(data="weight")} == pytest.approx(links)
    assert dict(graph.nodes(data="group")) == {one: group for one, (group, _) in found.items()}
    assert dict(graph.nodes(data="followers")) == {
        x: len(users) for x, users in oracle.followers.items()
    }
    assert graph.nodes["x1"]["label"] == HOSTILE.replace("\x07", "\\x07")
    assert len(
        {(at["position"]["x"], at["position"]["y"]) for _, at in graph.nodes(data="viz")}
    ) == len(found)
    assert command("groups", tmp_path / "f.csv", output, "--overwrite")["rows"] == len(found)


def test_any_partitioning_gives_the_same_groups(follows, worker_memory):
    chance = random.Random(2)
    edges = [(chance.randrange(80), chance.randrange(60)) for _ in range(400)]  # no clear groups
    expected = rows(cofollow.groups(follows(edges), plan="tiles"))
    worker_memory(4_000)
    assert rows(cofollow.groups(follows(edges[::-1]), plan="blocks")) == expected
    assert len({row[1] for row in expected}) > 2


def test_no_links_give_no_groups_and_the_reason(command, tmp_path):
    record = command(
        "groups",
        write_edges(tmp_path / "f.csv", [(1, "a"), (2, "b")]),
        tmp_path / "out",
        "--accept",
        "one-each",
    )
    assert stored(tmp_path / "out" / "groups") == [("a", None, None), ("b", None, None)]
    assert "no links and no groups" in record["warnings"][-1]


def test_past_the_limit_the_threshold_that_fits_is_named(follows, monkeypatch):
    monkeypatch.setattr(groups, "MOST_LINKS", 60)
    loaded = follows([(user, account) for account in range(6) for user in range(account + 1)])
    with pytest.raises(cofollow.CofollowError, match="limit for groups is 3. Pass min_followers=4"):
        cofollow.groups(loaded)
    assert cofollow.groups(loaded, min_followers=4).count() == 3


def test_no_group_is_an_empty_result(command, tmp_path):
    source = write_edges(tmp_path / "f.csv", [(1, 7), (2, 8)])
    with pytest.raises(cofollow.CofollowError, match="no links and no groups") as refusal:
        command("groups", source, tmp_path / "out", "--fail-if-empty", "--accept", "one-each")
    assert refusal.value.kind == "empty_result"


def test_an_id_that_spells_an_escape_stays_a_node_of_its_own(command, tmp_path):
    accounts = ["bell\x07", "bell\\x07", "bell\\\x07", "a\\b"]
    command(
        "groups",
        write_edges(tmp_path / "f.csv", [(1, one) for one in accounts]),
        tmp_path / "out",
        "--no-header",
    )
    nodes = set(nx.read_gexf(tmp_path / "out" / "graph.gexf"))
    assert (len(nodes), "a\\b" in nodes) == (4, True)
