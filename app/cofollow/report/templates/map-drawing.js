// Draw the map into an SVG. Node i is the owner of lists[i], so nodes go by falling followers.
// Colours are plain hex attributes, with no opacity, so that any program can show a saved copy.
const OTHERS = 9; // the turn at being labelled of whoever leads no group
const NARROW = 600, SAVED_WIDTH = 900;
const INK = "#1c2430", GREY = "#8a94a3", FONT = "system-ui, Helvetica, Arial, sans-serif";
const nodeOf = new Map(lists.map((list, node) => [list[0], node]));
const nameOf = (node) => nameOrId(lists[node][0]);
const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const linked = (node) => lists[node][2].map(([other]) => nodeOf.get(other)).filter((one) => one !== undefined);
const leadersOf = (group) => discs[group][5];
const ruler = document.createElement("canvas").getContext("2d");

// A colour, mixed with white (255) or black (0).
function mix(colour, strength = 1, ground = 255) {
  const mixed = (part) => Math.round(ground + (parseInt(part, 16) - ground) * strength);
  return colour.replace(/\w\w/g, (part) => mixed(part).toString(16).padStart(2, "0"));
}

// Under "Colour by category", the groups are grey, and each dot has its category's colour.
const isByCategory = () => element("by-category")?.checked;
const tint = (group, ...how) => mix(isByCategory() ? GREY : discs[group][4], ...how);
const dotColour = (node, ...how) => (isByCategory() ? mix(categories[nodes[node][3]]?.[1] ?? GREY, ...how) : tint(nodes[node][2], ...how));
const categoryKey = () => [...categories, ...(nodes.some((node) => node[3] < 0) ? [["other or none", GREY]] : [])];

function shape(tag, attributes, parent, text) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, typeof value === "number" ? +value.toFixed(1) : value);
  }
  if (text !== undefined) made.textContent = text;
  return parent.appendChild(made);
}

function groupName(group) {
  const name = listedGroups[group - 1], others = leadersOf(group).filter((node) => !name?.endsWith(`, led by ${nameOf(node)}`));
  const leaders = others.map((node) => clipped(nameOf(node), 28)).join("; ");
  return name && leaders ? `${clipped(name, 50)} (${leaders})` : name || leaders;
}

// The view has its width and height, the screen place of a point, its scale and its unit of dots.
// Returns the dots and labels, for finding what lies under a pointer.
function drawMap(svg, view, focus) {
  const {width, height} = view, points = nodes.map(view.place);
  const radius = (node) => view.smallest + view.unit * Math.sqrt(lists[node][1] / lists[0][1]);
  const near = new Set(focus === undefined ? nodes.keys() : [focus, ...linked(focus)]);
  const inView = (node) => points[node][0] > 0 && points[node][0] < width && points[node][1] > 0 && points[node][1] < height;
  const line = (a, b) => `M${points[a].map(Math.round)}L${points[b].map(Math.round)}`;
  const visible = [...nodes.keys()].filter(inView), threads = {};
  for (const a of visible) {
    const own = linked(a).filter((b) => nodes[b][2] === nodes[a][2]).slice(0, 2);
    (threads[nodes[a][2]] ??= []).push(...own.map((b) => line(a, b)));
  }
  shape("rect", {width, height, fill: "#ffffff"}, svg);
  for (const [group, disc] of Object.entries(discs)) {
    const [cx, cy] = view.place(disc);
    shape("circle", {cx, cy, r: disc[2] * view.scale * 1.06, fill: tint(group, 0.1), class: "disc"}, svg);
  }
  for (const [group, lines] of Object.entries(threads)) {
    shape("path", {d: lines.join(""), stroke: tint(group, 0.28), fill: "none"}, svg);
  }
  const spans = focus === undefined ? bridges : linked(focus).map((other) => [focus, other]);
  const look = focus === undefined ? {stroke: "#7b8696", "stroke-dasharray": "5 4"} : {stroke: INK};
  shape("path", {d: spans.map((ends) => line(...ends)).join(""), fill: "none", ...look}, svg);
  const layer = shape("g", {stroke: "#ffffff", "stroke-width": 0.6}, svg);
  for (const node of [...visible].reverse().sort((a, b) => near.has(a) - near.has(b))) {
    const [cx, cy] = points[node], fill = dotColour(node, near.has(node) ? 1 : 0.25);
    const ring = node === focus ? {stroke: INK, "stroke-width": 2.5, class: "focus"} : {};
    shape("circle", {cx, cy, r: radius(node), fill, "data-node": node, ...ring}, layer);
  }
  const dots = visible.map((node) => ({node, x: points[node][0], y: points[node][1], r: radius(node)}));
  return {dots, labels: drawLabels(svg, view, dots.filter((dot) => near.has(dot.node)), focus)};
}

// The groups' leading members come first, a round at a time, and then the most followed.
function drawLabels(svg, view, dots, focus) {
  const most = Math.round((view.width * view.height) / 11000) + 6, boxes = [];
  const fits = (box) => box.x > box.half && box.x < view.width - box.half && box.y > 9 && box.y < view.height - 9 &&
    boxes.every((one) => Math.abs(one.x - box.x) > one.half + box.half || Math.abs(one.y - box.y) > 15);
  // On a phone, a name is nearly as wide as a group. It is left out if it would cover another.
  const isAtHome = (box, group) => Object.entries(discs).every(([other, disc]) => {
    const [x, y] = view.place(disc), across = Math.max(Math.abs(x - box.x) - box.half, 0);
    return +other === group || Math.hypot(across, Math.max(Math.abs(y - box.y) - 6, 0)) > disc[2] * view.scale;
  });
  const layer = shape("g", {"font-family": FONT, "text-anchor": "middle"}, svg);
  for (const [group, disc] of Object.entries(discs)) {
    const [x, middle] = view.place(disc), reach = disc[2] * view.scale * 1.06, box = {x, y: middle - reach, half: 11};
    if (reach < (group <= listedGroups.length ? 6 : 30) || !fits(box)) continue;
    boxes.push(box);
    shape("circle", {cx: x, cy: box.y, r: 10, fill: tint(group, 0.8, 0)}, layer);
    shape("text", {x, y: box.y + 4, fill: "#ffffff", "font-size": 11, "font-weight": "bold"}, layer, group);
  }
  const turn = ({node}) => {
    const group = nodes[node][2], place = leadersOf(group).indexOf(node);
    return node === focus ? -1 : place >= 0 && group <= listedGroups.length ? place : OTHERS;
  };
  const queue = dots.map((dot) => ({...dot, turn: turn(dot)})).sort((a, b) => a.turn - b.turn);
  for (const dot of queue.filter((one, at) => one.turn < OTHERS || at < most)) {
    const name = clipped(nameOf(dot.node), 26), weight = dot.turn < OTHERS ? "bold" : "normal";
    ruler.font = `${weight} 12px ${FONT}`;
    const half = ruler.measureText(name).width / 2 + 3, up = dot.r + 7, aside = dot.r + half;
    const close = [[0, -up], [0, up], [aside, 0], [-aside, 0]];
    const far = [16, -16, 32, -32, 48, -48].flatMap((down) => [[aside + 6, down], [-aside - 6, down]]);
    const places = (dot.turn < OTHERS ? [...close, ...far] : close).map(([right, down]) => ({x: dot.x + right, y: dot.y + down, half}));
    const box = places.find((one) => fits(one) && (view.width >= NARROW || dot.node === focus || isAtHome(one, nodes[dot.node][2])));
    if (!box) continue;
    boxes.push({...box, node: dot.node});
    const fill = dotColour(dot.node, 0.55, 0), end = box.x - Math.sign(box.x - dot.x) * (half - 2);
    if (places.indexOf(box) >= close.length) shape("line", {x1: dot.x, y1: dot.y, x2: end, y2: box.y, stroke: fill}, layer);
    const text = {x: box.x, y: box.y + 4, "font-size": 12, "font-weight": weight};
    shape("text", {...text, fill: "#ffffff", stroke: "#ffffff", "stroke-width": 3, "stroke-linejoin": "round"}, layer, name);
    shape("text", {...text, fill, "data-label": dot.node}, layer, name);
  }
  return boxes.filter((box) => box.node !== undefined);
}

// A picture that stands alone: a title, the map as it is now, and the legend.
function mapAsFile(seen, focus) {
  const factor = Math.max(1, SAVED_WIDTH / seen.width), larger = (length) => length * factor;
  const view = {...seen, width: larger(seen.width), height: larger(seen.height), scale: larger(seen.scale), unit: larger(seen.unit),
    place: (point) => seen.place(point).map(larger)};
  const across = Math.max(1, Math.floor(view.width / 700)), top = 36;
  const groups = [...(isByCategory() ? categoryKey() : []), ...listedGroups.map((_, at) => [`${at + 1}: ${groupName(at + 1)}`, tint(at + 1)])];
  const drawnGroups = Object.keys(discs).length, owners = `${plural(2, words.account).slice(2)} that share their ${words.follower}s`;
  const mapTitle = `${drawnGroups < groupCount ? `${figure(drawnGroups)} of ` : ""}${plural(groupCount, "group")} of ${owners}`;
  const lines = focus === undefined ? "Dashed lines join the most linked groups." : `Lines are the links of ${clipped(nameOf(focus), 30)}.`;
  const key = [`A dot is one ${words.account}, sized by its ${words.follower}s.`, lines];
  const height = top + view.height + 20 * (Math.ceil(groups.length / across) + key.length) + 16;
  const size = {width: view.width, height, viewBox: `0 0 ${view.width} ${height}`};
  const svg = shape("svg", {...size, "font-family": FONT}, document.createDocumentFragment());
  shape("title", {}, svg, mapTitle);
  drawMap(shape("g", {transform: `translate(0 ${top})`}, svg), view, focus);
  shape("rect", {width: view.width, height: top, fill: "#ffffff"}, svg);
  shape("rect", {y: top + view.height, width: view.width, height: height - top - view.height, fill: "#ffffff"}, svg);
  shape("text", {x: 12, y: 24, "font-size": 16, "font-weight": "bold", fill: INK}, svg, clipped(mapTitle, view.width / 9));
  key.forEach((line, at) => shape("text", {x: 12, y: top + view.height + 18 + 20 * at, "font-size": 12, fill: INK}, svg, line));
  groups.forEach(([text, fill], at) => {
    const x = 18 + (at % across) * (view.width / across), y = top + view.height + 18 + 20 * (key.length + Math.floor(at / across));
    shape("circle", {cx: x, cy: y - 4, r: 6, fill}, svg);
    shape("text", {x: x + 12, y, "font-size": 12, fill: INK}, svg, clipped(text, (view.width / across - 30) / 7.5));
  });
  return new Blob([new XMLSerializer().serializeToString(svg)], {type: "image/svg+xml"});
}
