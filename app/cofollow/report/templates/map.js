// Drive the map. d3-zoom turns the mouse, the wheel and touch into a transform of the whole map.
const map = element("map"), canvas = d3.select(map);
const [[left, right], [upper, lower]] = [0, 1].map((axis) => [
  Math.min(...Object.values(discs).map((disc) => disc[axis] - 1.06 * disc[2])),
  Math.max(...Object.values(discs).map((disc) => disc[axis] + 1.06 * disc[2])),
]);
const spacing = Math.sqrt(Object.values(discs).reduce((area, disc) => area + disc[2] ** 2, 0) / nodes.length);
let transform = d3.zoomIdentity, size, focused, drawn, followsFocus = false;

const wholeScale = () => Math.min((size[0] - 30) / (right - left), (size[1] - 40) / (lower - upper));
const onWholeMap = ([x, y]) => [
  (x - (left + right) / 2) * wholeScale() + size[0] / 2,
  (y - (upper + lower) / 2) * wholeScale() + size[1] / 2,
];

function currentView() {
  const room = spacing * wholeScale() * Math.sqrt(transform.k);
  return {
    width: size[0],
    height: size[1],
    place: (point) => transform.apply(onWholeMap(point)),
    scale: wholeScale() * transform.k,
    smallest: Math.min(Math.max(room * 0.25, 3), 6),
    unit: Math.min(room * 0.5, 13),
  };
}

function draw() {
  map.replaceChildren();
  drawn = drawMap(map, currentView(), focused);
}

// A plain wheel and one finger are left to scroll the page.
const zoom = d3.zoom()
  .filter((event) => ({wheel: event.ctrlKey || event.metaKey, touchstart: event.touches?.length > 1})[event.type] ?? !event.button)
  .wheelDelta((event) => -Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 50, 0.4))
  .scaleExtent([1, 60])
  .clickDistance(4)
  .on("zoom", (event) => {
    transform = event.transform;
    if (event.sourceEvent) followsFocus = false;
    draw();
  });

function zoomBy(factor) {
  zoom.scaleBy(canvas, factor);
  if (followsFocus) zoom.translateTo(canvas, ...onWholeMap(nodes[focused]));
}

function wholeMap() {
  choose(undefined);
  zoom.transform(canvas, d3.zoomIdentity);
}

function moveTo(point, scale) {
  zoom.scaleTo(canvas, scale);
  zoom.translateTo(canvas, ...onWholeMap(point));
}

// The middle of the view, its zoom and the selection all outlast a change of size.
function resize() {
  const middle = size && transform.invert([size[0] / 2, size[1] / 2]).map((at, axis) => (at - size[axis] / 2) / wholeScale());
  size = [map.clientWidth, map.clientHeight];
  map.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  zoom.translateExtent([[0, 0], size]);
  zoom.translateTo(canvas, ...size.map((length, axis) => length / 2 + (middle ? middle[axis] * wholeScale() : 0)));
}

// A name wins over the dot beneath it. A finger may miss a dot by a little.
function nodeAt(event) {
  const box = map.getBoundingClientRect(), x = event.clientX - box.left, y = event.clientY - box.top;
  const name = drawn.labels.find((one) => Math.abs(one.x - x) < one.half && Math.abs(one.y - y) < 7);
  const distance = (dot) => Math.hypot(dot.x - x, dot.y - y);
  const dots = drawn.dots.filter((dot) => distance(dot) < dot.r + (event.pointerType === "touch" ? 18 : 5));
  return (name ?? dots.sort((a, b) => distance(a) - distance(b))[0])?.node;
}

map.addEventListener("click", (event) => choose(lists[nodeAt(event)]?.[0]));
map.addEventListener("mousemove", (event) => {
  const node = nodeAt(event);
  map.style.cursor = node === undefined ? "" : "pointer";
  map.parentNode.title = node === undefined ? "" : label(lists[node][0]);
});
map.addEventListener("keydown", (event) => {
  const pan = (x, y) => () => {
    followsFocus = false;
    zoom.translateBy(canvas, (60 * x) / transform.k, (60 * y) / transform.k);
  };
  const action = {
    ArrowLeft: pan(1, 0), ArrowRight: pan(-1, 0), ArrowUp: pan(0, 1), ArrowDown: pan(0, -1),
    "+": () => zoomBy(1.6), "=": () => zoomBy(1.6), "-": () => zoomBy(1 / 1.6),
    0: wholeMap, Escape: () => choose(undefined),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
});

document.addEventListener("choose", (event) => {
  focused = nodeOf.get(event.detail?.length === 1 ? event.detail[0] : undefined);
  followsFocus = focused !== undefined;
  describeLinks(event.detail);
  if (focused === undefined) return draw();
  if (drawn.dots.some((dot) => dot.node === focused)) draw();
  else moveTo(nodes[focused], transform.k);
});

function swatch(colour) {
  return make("i", {className: "swatch", style: `background: ${colour}`});
}

function groupOf(one) {
  if (nodeOf.has(one)) return nodes[nodeOf.get(one)][2];
  const [row] = rowsWith([[one]]);
  return row === undefined ? undefined : column("group").values[row];
}

// The page has the best links of those that are drawn. Any other account is found among them.
function describeLinks(chosen) {
  const [one, other] = chosen ?? [], isOne = one !== undefined && other === undefined, node = nodeOf.get(one);
  const toIt = () => lists.flatMap(([owner, , own]) => own.filter(([to]) => to === one).map(([, weight]) => [owner, weight]));
  const links = !isOne ? [] : node === undefined ? toIt().sort((a, b) => b[1] - a[1]) : lists[node][2];
  const rows = links.map(([to, weight]) => [button(to), weight, groupOf(to) ?? ""]);
  element("neighbors").replaceChildren(...(rows.length ? [tableOf([words.neighbor, "link weight", "group"], rows)] : []));
  element("weights").hidden = !rows.length;
  if (!isOne) return;
  const group = groupOf(one), disc = discs[group], about = [];
  if (disc) about.push(swatch(disc[4]), `In group ${group}, of ${plural(disc[3], words.account)}: ${groupName(group)}. `);
  else if (group !== undefined) about.push(group ? `In group ${group}. ` : "It has no link, and so no group. ");
  if (node !== undefined) about.push(`Below are ${links.length < lists[node][3] ? `the best ${links.length} of ` : ""}its ${plural(lists[node][3], "link")}.`);
  else if (group !== 0) about.push(`It is not drawn.${links.length ? " Below are some of its links, to those that are." : ""}`);
  element("about").replaceChildren(...about, ...(group === undefined ? elsewhere([known.ids[one]]) : []));
}

listedGroups.forEach((_, at) => {
  const group = at + 1;
  const entry = make("button", {title: plural(discs[group][3], words.account)});
  entry.append(swatch(discs[group][4]), `${group}: ${groupName(group)}`);
  entry.onclick = () => {
    choose(undefined);
    moveTo(discs[group], Math.min(...size) / (2.5 * discs[group][2] * wholeScale()));
    map.scrollIntoView({block: "nearest"});
  };
  element("legend").append(entry);
});
element("by-category")?.addEventListener("change", () => {
  const entries = categoryKey().map(([name, colour]) => {
    const entry = make("div");
    entry.append(swatch(colour), name);
    return entry;
  });
  element("category-legend").replaceChildren(...entries);
  element("category-legend").hidden = !isByCategory();
  draw();
});
element("zoom-in").onclick = () => zoomBy(1.6);
element("zoom-out").onclick = () => zoomBy(1 / 1.6);
element("zoom-reset").onclick = wholeMap;
element("save").onclick = () => {
  make("a", {href: URL.createObjectURL(mapAsFile(currentView(), focused)), download: "map.svg"}).click();
};
canvas.call(zoom).on("dblclick.zoom", null);
resize();
window.addEventListener("resize", resize);
