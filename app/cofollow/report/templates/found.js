// Show what the page knows of one ID, or of two. A choice is announced as a "choose" event.
const FIRST_ROWS = 10;
const listOf = new Map(lists.map((list) => [list[0], list]));
const label = (one) => (known[one][1] ? `${known[one][1]} (${known[one][0]})` : known[one][0]);
const followersOf = (one) => listOf.get(one)?.[1] ?? known[one][2];
const entryOf = (one, other) => listOf.get(one)?.[2].find((entry) => entry[0] === other);
const forShell = (text) => (/^[\w.@:+=,\/][\w.@:+=,\/-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function button(one) {
  const onclick = () => {
    element("status").replaceChildren();
    choose(one);
    for (const id of ["map", "chosen"]) element(id)?.scrollIntoView({block: "nearest"});
  };
  return make("button", {textContent: label(one), onclick});
}

function elsewhere(texts, opening = "To look in the whole result, run", flags = "") {
  if (!run.canShow || (texts.length > 1 && !["pair", "neighbor", "rule", "combination"].includes(run.row))) return [];
  const dashes = texts.some((text) => text.startsWith("-")) ? "-- " : "";
  return [` ${opening} `, make("code", {textContent: `cofollow show OUTPUT ${flags}${dashes}${texts.map(forShell).join(" ")}`})];
}

// A cell is a text, a number or an element. A column of numbers keeps one notation.
function tableOf(header, rows, texts = [0]) {
  const table = make("table", {className: header.length > 5 || (texts.length > 1 && header.length > 3) ? "wide" : ""});
  const className = (at) => (texts.includes(at) ? "text" : "figure");
  const isTiny = header.map((_, at) => rows.some((row) => typeof row[at] === "number" && row[at] && Math.abs(row[at]) < 1e-7));
  table.createTHead().insertRow().append(...header.map((textContent, at) => make("th", {textContent, className: className(at)})));
  const body = table.createTBody();
  for (const row of rows) {
    body.insertRow().append(...row.map((value, at) => {
      const cell = make("td", {className: className(at)});
      cell.dataset.label = header[at];
      cell.append(typeof value === "number" ? figure(value, isTiny[at]) : value);
      return cell;
    }));
  }
  const frame = make("div", {className: "scroll"});
  frame.append(table);
  return frame;
}

function titled(title, header, rows, texts) {
  const part = rows.length > FIRST_ROWS ? `: the first ${FIRST_ROWS} of ${figure(rows.length)} on this page` : "";
  return rows.length ? [make("h4", {textContent: title + part}), tableOf(header, rows.slice(0, FIRST_ROWS), texts)] : [];
}

// The rows of the page's tables that name all of these.
function mentions(...wanted) {
  return tables.flatMap(({title, header, texts, rows}) => {
    const own = rows.filter(([, named]) => wanted.every((one) => named.includes(one)));
    return titled(title, header, own.map(([cells]) => cells), texts);
  });
}

function present(heading, about, neighbors, others, detail) {
  element("chosen").textContent = heading;
  element("about").replaceChildren(...about);
  element("neighbors").replaceChildren(...neighbors);
  element("mentions").replaceChildren(...others);
  document.dispatchEvent(new CustomEvent("choose", {detail}));
}

function choose(one) {
  if (one === undefined) return present("", [], [], []);
  const entries = listOf.get(one)?.[2], followers = followersOf(one), id = [known[one][0]];
  const heading = followers ? `${label(one)}: ${plural(followers, words.follower)}` : label(one);
  if (!entries) {
    const holders = lists.filter(([owner]) => entryOf(owner, one)).map(([owner]) => [button(owner), ...entryOf(owner, one).slice(1)]);
    const rows = [...titled("It is in the list of", [words.account, ...columns], holders), ...mentions(one)];
    return present(heading, elsewhere(id, "For all that the result has of it, run"), [], rows, one);
  }
  let about = entries.length ? [] : [noNeighbor];
  if (entries.length === listLength) about = [`Below are its best ${listLength}.`];
  if (entries.length === listLength && run.row !== "member") about.push(...elsewhere(id, "For any others, run", "--top 1000 "));
  const rows = entries.map(([other, ...figures]) => [button(other), ...figures]);
  present(heading, about, rows.length ? [tableOf([words.neighbor, ...columns], rows)] : [], mentions(one), one);
}

// `tested` is the expected count, the p-value and the verdict of --significance.
function reading(count, tested, a, b) {
  const text = `${plural(count, words.follower)} in common.`;
  if (tested) return `${text} Chance would give ${rounded(tested[0])} (p = ${rounded(tested[1])}), so this ${tested[2] ? "beats" : "does not beat"} chance.`;
  const expected = (a * b) / run.users;
  return `${text} Chance would give ${rounded(expected)}, if all ${words.counted}s were equally active, so this is ${rounded(count / expected)} times chance.`;
}

function choosePair(a, b) {
  const ways = [[a, b], [b, a]].filter((way) => entryOf(...way)), about = [];
  const [row, column] = [a, b].map((one) => heated.indexOf(one));
  const named = ways.length ? Object.fromEntries(columns.map((name, at) => [name, entryOf(...ways[0])[at + 1]])) : {};
  if (row >= 0 && column >= 0) {
    const [count, , tested] = heat[row][1][column];
    about.push(reading(count, tested, followersOf(a), followersOf(b)));
  } else if (run.isMutual && named.count) {
    about.push(reading(named.count, run.isTested && [named.expected, named.p_value, true], followersOf(a), followersOf(b)));
  }
  const rows = ways.map((way) => [...way.map(button), ...entryOf(...way).slice(1)]), others = mentions(a, b);
  if (!about.length && !rows.length && !others.length) about.push("This page names both, and holds no row with the two together.");
  about.push(...elsewhere([known[a][0], known[b][0]], "For all that the result has of them, run"));
  const own = rows.length ? [tableOf([words.account, words.neighbor, ...columns], rows, [0, 1])] : [];
  present(`${label(a)} and ${label(b)}`, about, own, others);
}
