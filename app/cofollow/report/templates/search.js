// Find an ID or a name, and show its list. A choice is announced as a "choose" event.
const FIRST_MATCHES = 8;
const listOf = new Map(lists.map((list) => [list[0], list]));
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const label = (one) => (known[one][1] ? `${known[one][1]} (${known[one][0]})` : known[one][0]);
const spelt = known.map((_, one) => plain(label(one)));
const forShell = (text) => (/^[\w.@:+=,\/][\w.@:+=,\/-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
let matches = [];

function button(one) {
  return make("button", {textContent: label(one), onclick: () => choose(one)});
}

function elsewhere(text) {
  if (!showHasIt) return [];
  const command = `cofollow show OUTPUT ${text.startsWith("-") ? "-- " : ""}${forShell(text)}`;
  return [" To look in the whole result, run ", make("code", {textContent: command})];
}

function choose(one) {
  const list = listOf.get(one), [, followers, entries = []] = list ?? [];
  const heading = one === undefined ? "" : label(one);
  element("chosen").textContent = followers ? `${heading}: ${plural(followers, words.follower)}` : heading;
  element("about").replaceChildren();
  if (one !== undefined && !list) element("about").append("Its list is not on this page.", ...elsewhere(known[one][0]));
  if (list && !entries.length) element("about").append(noNeighbor);
  element("neighbors").hidden = !entries.length;
  element("neighbors").tBodies[0].replaceChildren();
  for (const [other, ...figures] of entries) {
    const row = element("neighbors").tBodies[0].insertRow();
    Object.assign(row.insertCell(), {className: "text"}).append(button(other));
    for (const value of figures) Object.assign(row.insertCell(), {textContent: figure(value), className: "figure"});
  }
  document.dispatchEvent(new CustomEvent("choose", {detail: one}));
}

function listMatches(most) {
  element("matches").replaceChildren(...matches.slice(0, most).map(button));
  if (matches.length > most) {
    const textContent = `Show all ${figure(matches.length)}`;
    element("matches").append(make("button", {textContent, id: "more", onclick: () => listMatches(Infinity)}));
  }
}

// Only an exact ID or name is chosen unasked, or the one name with those words: 7846 is not 78467726.
function search() {
  const typed = element("search").value.trim(), wanted = plain(typed), parts = wanted.split(/[\s,]+/);
  const owners = typed ? [...listOf.keys()] : [], name = (one) => plain(known[one][1] ?? "");
  const hasWords = (one) => /\p{L}/u.test(wanted) && parts.every((part) => !part || name(one).split(/[\s,]+/).includes(part));
  const partial = owners.filter((one) => parts.every((part) => spelt[one].includes(part)));
  const ways = [(one) => known[one][0] === typed, (one) => name(one) === wanted || spelt[one] === wanted, hasWords];
  const exact = ways.map((way) => owners.filter(way)).find((found) => found.length) ?? [];
  matches = [...new Set([...exact, ...partial])];
  const status = [];
  if (exact.length > 1) status.push(`${figure(matches.length)} on this page match. Choose one:`);
  if (typed && !exact.length) {
    status.push(`"${typed}" is not on this page.`, ...elsewhere(typed));
    if (matches.length) status.push(make("br"), `It is only part of ${matches.length === 1 ? "this one" : `these ${figure(matches.length)}`}:`);
  }
  element("status").replaceChildren(...status);
  if (exact.length === 1 && matches.length === 1) matches = [];
  listMatches(FIRST_MATCHES);
  choose(exact.length === 1 ? exact[0] : undefined);
}

element("search").addEventListener("input", search);
element("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && matches.length) choose(matches[0]);
});
