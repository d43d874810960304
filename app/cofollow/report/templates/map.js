// Draw the map. Node i is the account of lists[i]. Styles are attributes, so a saved copy keeps them.
const map = element("map");
const nodeOf = new Map(lists.map((list, node) => [list[0], node]));
const colour = (group, light) => `hsl(${(215 + group * 137.508) % 360}, 62%, ${light - (group % 3) * 4}%)`;
const bounds = [0, 1].map((axis) => [
  Math.min(...discs.map((disc) => disc[axis] - disc[2])),
  Math.max(...discs.map((disc) => disc[axis] + disc[2])),
]);
const spacing = Math.sqrt(discs.reduce((area, disc) => area + disc[2] ** 2, 0) / nodes.length);
let view, focus, dragged;

function shape(tag, attributes, parent) {
  const made = document.createElementNS(map.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, typeof value === "number" ? value.toFixed(1) : value);
  }
  return parent.appendChild(made);
}

function wholeMap() {
  const [width, height] = bounds.map(([low, high]) => high - low);
  const scale = Math.min((map.clientWidth - 60) / width, (map.clientHeight - 40) / height);
  view = {x: (bounds[0][0] + bounds[0][1]) / 2, y: (bounds[1][0] + bounds[1][1]) / 2, scale, whole: scale};
  focus = undefined;
  draw();
}

function draw() {
  const width = map.clientWidth, height = map.clientHeight;
  const onScreen = ([x, y]) => [(x - view.x) * view.scale + width / 2, (y - view.y) * view.scale + height / 2];
  const points = nodes.map(onScreen), unit = Math.min(spacing * Math.sqrt(view.scale * view.whole), 22);
  const radius = (node) => Math.max(1.2, unit * (0.2 + 0.6 * Math.sqrt(lists[node][1] / lists[0][1])));
  const linked = (node) => lists[node][2].map(([other]) => nodeOf.get(other)).filter((one) => one !== undefined);
  const near = new Set(focus === undefined ? nodes.keys() : [focus, ...linked(focus)]);
  const line = (a, b) => `M${points[a].map(Math.round)}L${points[b].map(Math.round)}`;
  map.setAttribute("viewBox", `0 0 ${width} ${height}`);
  map.replaceChildren();
  shape("rect", {width, height, fill: "#fff"}, map);
  const paths = discs.map(() => []);
  nodes.forEach((node, a) => paths[node[2]].push(...linked(a).slice(0, 3).map((b) => line(a, b))));
  discs.forEach((disc, group) => {
    const [cx, cy] = onScreen(disc);
    shape("circle", {cx, cy, r: disc[2] * view.scale * 1.08, fill: colour(group, 50), opacity: "0.08"}, map);
    shape("path", {d: paths[group].join(""), stroke: colour(group, 50), opacity: "0.2", fill: "none"}, map);
  });
  if (focus !== undefined) {
    shape("path", {d: linked(focus).map((b) => line(focus, b)).join(""), stroke: "#1c2430", fill: "none"}, map);
  }
  points.forEach(([cx, cy], node) => {
    const look = {fill: colour(nodes[node][2], 52), stroke: "#fff", "stroke-width": 0.6, opacity: near.has(node) ? "1" : "0.2"};
    const dot = shape("circle", {cx, cy, r: radius(node), "data-node": String(node), ...look}, map);
    shape("title", {}, dot).textContent = nodes[node][4];
  });
  drawLabels([...near], points, radius, width, height);
}

// Each group's most central member first, and then the most followed, while they find room.
function drawLabels(candidates, points, radius, width, height) {
  const taken = [], leads = (node) => node === focus || nodes[node][3] === 0;
  const font = {"font-family": "system-ui, sans-serif", "text-anchor": "middle", "pointer-events": "none"};
  const layer = shape("g", {...font, stroke: "#fff", "stroke-width": 3, "paint-order": "stroke"}, map);
  for (const node of candidates.sort((a, b) => leads(b) - leads(a))) {
    const name = nodes[node][4].length > 28 ? `${nodes[node][4].slice(0, 27)}…` : nodes[node][4];
    const size = leads(node) ? 14 : 11.5, half = name.length * size * 0.29 + 4;
    const x = points[node][0], y = points[node][1] - radius(node) - 3;
    const gap = focus === undefined && !leads(node) ? 12 : 0;
    const collides = taken.some((one) => Math.abs(one.x - x) < one.half + half + gap && Math.abs(one.y - y) < 15 + gap);
    if (collides || x < half || x > width - half || y < size || y > height || taken.length >= 90) continue;
    taken.push({x, y, half});
    const look = {"font-size": size, "font-weight": leads(node) ? "700" : "400", fill: colour(nodes[node][2], 24)};
    shape("text", {x, y, ...look}, layer).textContent = name;
  }
}

function zoom(factor, right = 0, down = 0) {
  view.x += (right / view.scale) * (1 - 1 / factor);
  view.y += (down / view.scale) * (1 - 1 / factor);
  view.scale *= factor;
  draw();
}

map.addEventListener("wheel", (event) => {
  event.preventDefault();
  const box = map.getBoundingClientRect();
  zoom(event.deltaY < 0 ? 1.25 : 0.8, event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2);
});
map.addEventListener("pointerdown", (event) => {
  dragged = {x: event.clientX, y: event.clientY, node: event.target.dataset.node, moved: false};
  map.setPointerCapture(event.pointerId);
});
map.addEventListener("pointermove", (event) => {
  if (!dragged || Math.hypot(event.clientX - dragged.x, event.clientY - dragged.y) < 4) return;
  view.x -= (event.clientX - dragged.x) / view.scale;
  view.y -= (event.clientY - dragged.y) / view.scale;
  dragged = {x: event.clientX, y: event.clientY, moved: true};
  draw();
});
map.addEventListener("pointerup", () => {
  if (dragged && !dragged.moved) {
    focus = undefined;
    if (dragged.node === undefined) draw();
    else choose(lists[dragged.node][0], true);
  }
  dragged = undefined;
});
document.addEventListener("choose", (event) => {
  focus = nodeOf.get(event.detail);
  if (focus !== undefined && view.scale > view.whole && !dragged) [view.x, view.y] = nodes[focus];
  draw();
});
element("zoom-in").onclick = () => zoom(1.6);
element("zoom-out").onclick = () => zoom(1 / 1.6);
element("zoom-reset").onclick = wholeMap;
element("save").onclick = () => {
  const file = new Blob([new XMLSerializer().serializeToString(map)], {type: "image/svg+xml"});
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(file), download: "map.svg"}).click();
};
window.addEventListener("resize", wholeMap);
wholeMap();
