"""The map of groups, in a real browser."""

import io
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from pages import DESKTOP, HOSTILE, PHONE, cells, number, section
from support import NAMES, ROOT, stored

pytestmark = pytest.mark.slow

TOPICS = ROOT / "examples" / "topics.tsv"
SIZES = pytest.mark.parametrize("size", [DESKTOP, PHONE])


def middle(place):
    box = place.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def disc(page):
    """The first group's, as x, y and radius."""
    return [float(page.get_attribute("#map .disc >> nth=0", key)) for key in ("cx", "cy", "r")]


def swipe(page, *fingers):
    """Each finger goes from its first point to its second."""
    line = page.context.new_cdp_session(page)
    for step in range(9):
        points = [
            {"id": at, "x": x + (to_x - x) * step / 8, "y": y + (to_y - y) * step / 8}
            for at, ((x, y), (to_x, to_y)) in enumerate(fingers)
        ]
        kind = "touchMove" if step else "touchStart"
        line.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    line.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_every_figure_is_the_runs_own(report, tmp_path):
    page, _ = report("groups", "--categories", TOPICS)
    members = {row[0]: row for row in stored(tmp_path / "out" / "groups")}
    sizes = Counter(row[1] for row in members.values())
    topics = dict(line.split("\t") for line in TOPICS.read_text().splitlines())
    made_of = {
        group: Counter(topics.get(one) for one, row in members.items() if row[1] == group)
        for group in sizes
    }
    names = {group: own.most_common(1)[0][0] for group, own in made_of.items()}
    assert [row[:3] for row in cells(section(page, "Groups"))] == [
        [str(group), str(sizes[group]), names[group]] for group in sorted(sizes)
    ]
    for group, _, text in cells(section(page, "What the groups are made of")):
        shown = re.findall(r"(\w[a-z ]+) (\d+)", text.replace("other or none", "None"))
        assert dict(shown) == {str(key): str(n) for key, n in made_of[int(group)].items()}
    legend = page.locator("#legend button").all_inner_texts()
    assert [one.split(" (")[0] for one in legend] == [f"{n}: {names[n]}" for n in sorted(sizes)]
    colours = "(all) => all.map((one) => getComputedStyle(one).backgroundColor)"
    in_table = section(page, "Groups").locator(".swatch").evaluate_all(colours)
    assert page.locator("#legend .swatch").evaluate_all(colours) == in_table
    dots = "(all) => all.map((one) => getComputedStyle(one).fill)"
    drawn = Counter(page.locator("#map [data-node]").evaluate_all(dots))
    assert drawn == {in_table[group - 1]: size for group, size in sizes.items()}

    links = sorted(stored(tmp_path / "out" / "links"), key=lambda row: -row[2])
    between = [(sorted(row[:2], key=lambda one: members[one][1]), row[2]) for row in links]
    crossing = Counter((members[a][1], members[b][1]) for (a, b), _ in between)
    bridges = cells(section(page, "Bridges"))
    counts = sorted((n for (a, b), n in crossing.items() if a != b), reverse=True)
    assert [int(row[2]) for row in bridges] == counts[:10]
    for *groups, count, one, other in bridges:
        groups = tuple(map(int, groups))
        ends = next(ends for ends, _ in between if tuple(members[x][1] for x in ends) == groups)
        assert (int(count), [one, other]) == (crossing[groups], [members[x][3] or x for x in ends])

    page.fill("#search", "sourdough")
    group = members["sourdough"][1]
    assert page.inner_text("#about").startswith(f"In group {group}, of {sizes[group]} SKUs: Baking")
    own = [(row[row[0] == "sourdough"], row[2]) for row in links if "sourdough" in row[:2]][:10]
    assert [
        (a.split("(")[-1], number(b), int(c)) for a, b, c in cells(page.locator("#neighbors"))
    ] == [
        (f"{other})" if members[other][3] else other, weight, members[other][1])
        for other, weight in own
    ]


@SIZES
def test_a_name_or_a_dot_is_selected_and_stays_in_view(report, size):
    page, _ = report("groups", size=size)
    page.locator("#map").scroll_into_view_if_needed()
    names = page.locator("#map [data-label]")
    for at in range(min(names.count(), 8)):
        name = names.nth(at).text_content()
        page.touchscreen.tap(*middle(names.nth(at)))
        assert page.inner_text("#chosen").startswith(name.removesuffix("…"))
        page.press("#map", "Escape")
    assert page.inner_text("#chosen") == ""
    radii = page.locator("#map [data-node]").evaluate_all(
        "(all) => all.map((one) => one.r.baseVal.value)"
    )
    assert min(radii) >= 3

    page.fill("#search", "velodrome")
    search, drawing = (page.locator(one).bounding_box() for one in ("#search", "#map"))
    assert abs(search["y"] - drawing["y"]) < 150
    for _ in range(4):
        page.click("#zoom-in")
    for width in (size["width"], 600):
        page.set_viewport_size({"width": width, "height": size["height"]})
        page.wait_for_function("size[0] === element('map').clientWidth")
        assert middle(page.locator("#map .focus")) == pytest.approx(
            middle(page.locator("#map")), abs=110
        )
    node = page.get_attribute("#map .focus", "data-node")
    for _ in range(2):
        page.press("#map", "ArrowLeft")
    page.click("#zoom-in")  # which must not undo the move
    assert middle(page.locator("#map .focus"))[0] > middle(page.locator("#map"))[0] + 100
    page.click("#zoom-reset")
    assert (page.inner_text("#chosen"), page.locator("#map .focus").count()) == ("", 0)
    page.locator("#map").scroll_into_view_if_needed()
    page.mouse.click(*middle(page.locator(f'#map [data-node="{node}"]')))
    assert page.inner_text("#chosen").startswith("Velodrome (velodrome)")


@SIZES
def test_keys_and_the_mouse_move_and_zoom_within_limits(report, size):
    page, _ = report("groups", size=size)
    whole = disc(page)
    page.press("#map", "-")
    assert disc(page) == whole
    page.press("#map", "+")
    x, y, radius = disc(page)
    assert radius == pytest.approx(1.6 * whole[2], abs=0.2)
    page.press("#map", "ArrowRight")
    page.press("#map", "ArrowUp")
    assert disc(page) == pytest.approx([x - 60, y + 60, radius], abs=0.2)
    page.mouse.move(*(start := middle(page.locator("#map"))))
    page.mouse.down()
    page.mouse.move(start[0] + 40, start[1] - 30, steps=3)
    page.mouse.up()
    assert disc(page) == pytest.approx([x - 20, y + 30, radius], abs=0.2)
    page.press("#map", "0")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function("transform.k > 1")
    zoomed, scrolled = disc(page), page.evaluate("scrollY")
    page.wait_for_function("!element('map').__zooming")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"scrollY > {scrolled}")
    assert disc(page) == zoomed


def test_a_pinch_zooms_and_a_swipe_scrolls_the_page(report):
    page, _ = report("groups", size=PHONE)
    page.locator("#map").scroll_into_view_if_needed()
    (x, y), radius = middle(page.locator("#map")), disc(page)[2]
    swipe(page, ((x - 30, y), (x - 90, y)), ((x + 30, y), (x + 90, y)))
    page.wait_for_function("transform.k > 2.9")
    zoomed, scrolled = disc(page), page.evaluate("scrollY")
    assert zoomed[2] == pytest.approx(3 * radius, rel=0.02)
    swipe(page, ((x, y + 80), (x, y - 80)))
    page.wait_for_function(f"scrollY > {scrolled}")
    assert disc(page) == zoomed


def test_the_saved_picture_is_right_outside_a_browser(report):
    import cairosvg  # the browser brings its system library

    page, _ = report("groups", "--categories", TOPICS)
    with page.expect_download() as saved:
        page.click("#save")
    tree = ElementTree.parse(saved.value.path())
    texts = [one.text for one in tree.findall(".//{*}text")]
    assert tree.find("{*}title").text == "6 groups of SKUs that share their shoppers"
    assert "A dot is one SKU, sized by its shoppers." in texts
    assert {*page.locator("#legend button").all_inner_texts(), f"{HOSTILE[:25]}…"} <= set(texts)
    picture = Image.open(io.BytesIO(cairosvg.svg2png(url=str(saved.value.path())))).convert("RGB")
    dots = [one for one in tree.findall(".//{*}circle") if one.get("data-node")]
    in_colour = sum(
        "#" + bytes(picture.getpixel((float(one.get("cx")), float(one.get("cy")) + 36))).hex()
        == one.get("fill")
        for one in dots
    )
    assert in_colour >= 0.8 * len(dots) > 30  # a label may cover one
    pixels = np.asarray(picture)
    assert (pixels.max(axis=2) < 30).mean() < 0.001 < 0.5 < (pixels.min(axis=2) > 220).mean()
    name = next(one for one in tree.findall(".//{*}text") if one.get("data-label"))
    x, y = int(float(name.get("x"))), int(float(name.get("y"))) + 36
    ink = list(bytes.fromhex(name.get("fill")[1:]))
    assert (pixels[y - 10 : y, x - 30 : x + 30] == ink).all(axis=2).sum() > 20


def test_a_large_map_draws_the_best_known_and_says_what_it_left_out(report, monkeypatch, tmp_path):
    limits = {"DRAWN_ACCOUNTS": 20, "BEST_KNOWN": 5, "DRAWN_GROUPS": 2}
    for name, value in (limits | {"LISTED_GROUPS": 2, "NAMED_MEMBERS": 1}).items():
        monkeypatch.setattr(f"cofollow.report.group_map.{name}", value)
    monkeypatch.setattr("cofollow.commands.groups.LISTED_BRIDGES", 1)
    monkeypatch.setattr("cofollow.commands.groups.LISTED_MEMBERS", 1)
    page, _ = report("groups")
    accounts = [
        row[0] for row in sorted(stored(tmp_path / "out" / "accounts"), key=lambda row: -row[1])
    ]
    drawn = page.evaluate("lists.map(([owner]) => known.ids[owner])")
    group = {row[0]: row[1] for row in stored(tmp_path / "out" / "groups")}
    assert drawn[:5] == accounts[:5]
    text = page.inner_text("#drawn")
    assert f"draws {len(drawn)} of the 39 SKUs that have a group: the 5 with the most" in text
    assert f"That shows {len({group[one] for one in drawn})} of 6 groups" in text
    linked = 0
    for undrawn in group.keys() - {*drawn}:
        page.fill("#search", undrawn)
        assert undrawn in page.inner_text("#chosen")
        assert re.match(
            f"In group {group[undrawn]}[,.].* It is not drawn.", page.inner_text("#about")
        )
        for other, _, own in cells(page.locator("#neighbors")):
            assert int(own) == group[other.removesuffix(")").split("(")[-1]]
            linked += 1
    assert linked


def test_back_enter_and_the_number_of_links(report, tmp_path):
    page, _ = report("groups")
    page.fill("#search", "weather")
    links = sum("weather" in row[:2] for row in stored(tmp_path / "out" / "links"))
    assert page.inner_text("#about").endswith(f"Below are the best 10 of its {links} links.")
    page.click("#neighbors button >> nth=0")
    page.go_back()
    assert "weather" in page.inner_text("#chosen")
    page.fill("#search", "weather")
    page.click("#zoom-reset")
    page.press("#search", "Enter")
    assert page.locator("#map .focus").count() == 1


def test_groups_of_one_category_differ_by_name_and_share_its_colour(report, tmp_path):
    topics = dict(line.split("\t") for line in TOPICS.read_text().splitlines())
    kinds = {key: "food" if topic == "Baking" else "fun" for key, topic in topics.items()}
    (tmp_path / "kinds.tsv").write_text("".join(f"{key}\t{kind}\n" for key, kind in kinds.items()))
    page, record = report("groups", "--categories", tmp_path / "kinds.tsv", size=PHONE)
    assert len({one["name"] for one in record["groups"]}) == 6
    page.check("#by-category")
    assert page.locator("#category-legend div").all_inner_texts() == [
        "fun",
        "food",
        "other or none",
    ]
    fills = page.locator("#map [data-node]").evaluate_all(
        "(all) => all.map((one) => one.getAttribute('fill'))"
    )
    accounts = [row[0] for row in stored(tmp_path / "out" / "accounts")]
    assert sorted(Counter(fills).values()) == sorted(Counter(map(kinds.get, accounts)).values())
    with page.expect_download() as saved:
        page.click("#save")
    texts = [one.text for one in ElementTree.parse(saved.value.path()).findall(".//{*}text")]
    assert {"6 groups of SKUs that share their shoppers", "food"} <= set(texts)


def test_the_map_the_legend_the_table_and_show_name_the_same_leaders(report, launch, tmp_path):
    page, _ = report("groups", "--names", NAMES)
    leaders = [row[2].split("; ") for row in cells(section(page, "Groups"))]
    legend = [f"{at}: {'; '.join(own[:3])}" for at, own in enumerate(leaders, 1)]
    assert page.locator("#legend button").all_inner_texts() == legend
    labels = set(page.locator("#map [data-label]").all_text_contents())
    assert {name for own in leaders for name in own[:3]} <= labels
    assert leaders[0][0] == "Jazz Daily"  # World News has more followers, but belongs nowhere
    assert "; ".join(leaders[0]) in launch("show", tmp_path / "out", "Jazz Daily")[1]


def test_on_a_phone_a_neighbour_that_is_chosen_comes_into_view(report):
    page, _ = report("groups", size=PHONE)
    page.fill("#search", "sourdough")
    page.tap("#neighbors button >> nth=-1")
    for place in ("#chosen", "#map .focus"):
        assert 0 <= middle(page.locator(place))[1] <= PHONE["height"]
