// Say what the page knows of one account, or of two. A choice is announced as a "choose" event.
const FIRST_ROWS = 10;
const forShell = (text) => (/^[\w.@:+=,\/][\w.@:+=,\/-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

// It chooses one account, or a pair.
function button(...accounts) {
  const onclick = () => {
    element("status").replaceChildren();
    choose(...accounts);
    for (const id of ["map", "chosen"]) element(id)?.scrollIntoView({block: "nearest"});
  };
  return make("button", {textContent: accounts.map(label).join(" and "), onclick});
}

function command(texts, opening, flags = "") {
  const dashes = texts.some((text) => text.startsWith("-")) ? "-- " : "";
  const textContent = `cofollow show . ${flags}${dashes}${texts.map(forShell).join(" ")}`;
  return run.canShow ? [` ${opening}, run this in the page's folder: `, make("code", {textContent})] : [];
}

// The command that looks in the whole result. With segments, it needs a row to take one from.
function elsewhere(texts, row) {
  if (run.namesUsers || (run.hasSegments && row === undefined)) return [];
  if (texts.length > 1 && ["account", "member"].includes(run.row)) return [];
  const segment = column("segment"), flags = segment ? `--segment=${forShell(segment.texts[segment.values[row]])} ` : "";
  return command(texts, "To look in the whole result", `--top 1000 ${flags}`);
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

// `tested` is the expected count, the p-value and the verdict of --significance.
function reading(count, tested, a, b) {
  const text = `${plural(count, words.follower)} in common.`;
  if (tested) return `${text} Chance would give ${rounded(tested[0])} (p = ${rounded(tested[1])}), so this ${tested[2] ? "beats" : "does not beat"} chance.`;
  const expected = (a * b) / run.users;
  return `${text} Chance would give ${rounded(expected)}, if all ${words.counted}s were equally active, so this is ${rounded(count / expected)} times chance.`;
}

function aboutOne(one) {
  const rows = rowsWith([[one]]), isList = column("neighbor");
  if (!held.columns.length || run.row === "account") return [];
  if (!run.isCut) return rows.length ? [] : [absence.one];
  if (isList && rows.length && !run.hasSegments) return []; // a list is held whole, or not at all
  const text = rows.length ? "It may have weaker rows too." : `This page has no room for its ${isList ? "list" : "rows"}.`;
  return [text, ...elsewhere([known.ids[one]], rows[0])];
}

function aboutPair(a, b) {
  const rows = rowsWith([[a], [b]]), value = (key) => column(key)?.values[rows[0]], about = [];
  const [row, other] = [a, b].map((one) => heated.indexOf(one)), followers = [a, b].map((one) => known.followers[one]);
  if (row >= 0 && other >= 0) {
    const [count, , tested] = heat[row][1][other];
    about.push(reading(count, tested, ...followers));
  } else if (run.isMutual && run.row !== "rule" && value("count") && followers.every(Boolean)) {
    about.push(reading(value("count"), column("expected") && [value("expected"), value("p_value"), true], ...followers));
  }
  if (!column("count") && run.row !== "combination") return about;
  if (!run.isCut) return about.length || rows.length ? about : [absence.two];
  if (!rows.length) about.push(" This page has no room for a row of the two, if there is one.");
  return [...about, ...elsewhere([known.ids[a], known.ids[b]], rows[0])];
}

function present(accounts) {
  const [one, other] = accounts, followers = known.followers[one];
  let heading = accounts.map(label).join(" and ");
  if (other === undefined && followers) heading += `: ${plural(followers, words.follower)}`;
  element("chosen").textContent = heading;
  element("about").replaceChildren(...(one === undefined ? [] : other === undefined ? aboutOne(one) : aboutPair(one, other)));
  element("mentions").replaceChildren(...(accounts.length ? mentions(...accounts) : []));
  document.dispatchEvent(new CustomEvent("choose", {detail: accounts}));
}

// Each choice has an address, so that Back goes back to the one before.
function choose(...given) {
  const accounts = [...new Set(given)].filter((one) => one !== undefined);
  const address = accounts.map((one) => encodeURIComponent(known.ids[one])).join("&");
  if (address !== location.hash.slice(1)) history.pushState(null, "", `#${address}`);
  present(accounts);
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  present([...wanted.keys()].map((id) => known.ids.indexOf(id)).filter((one) => one >= 0).slice(0, 2));
}

window.addEventListener("popstate", () => {
  for (const id of ["status", "matches"]) element(id).replaceChildren();
  element("search").value = "";
  followAddress();
});
