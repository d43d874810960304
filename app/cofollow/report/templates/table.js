// The result's table. Tabulator draws one page of it, and the packed columns are filtered and sorted here.
const PAGE_SIZE = 25, isNarrow = innerWidth <= 640;
let searched = [], visible = [], visibleFor, labelRanks, redrawing;

const isBestLow = (own) => ["rank", "p_value"].includes(own.key);
const share = (value) => `${figure(Number((100 * value).toPrecision(3)))}%`;

function cellOf(own, row) {
  const value = own.values[row];
  if (own.kind === "id") {
    const cell = make("div", {className: "members"});
    cell.append(...membersOf(own, row).map((one) => button(one)));
    return cell;
  }
  if (own.kind === "text") return make("span", {textContent: printable(own.texts[value])});
  if (Number.isNaN(value) || (own.key === "group" || own.key === "rank") && !value) return "";
  return {count: figure, share, score: rounded}[own.kind](value);
}

// What is typed below a heading, as a test of a row.
function testOf(own, typed) {
  if (own.kind === "id") return having(exactly(typed).length ? exactly(typed) : partly(typed), [own]);
  if (own.kind === "text") {
    const texts = own.texts.map(plain), wanted = plain(typed);
    const passes = texts.map((text) => (texts.includes(wanted) ? text === wanted : text.includes(wanted)));
    return (row) => passes[own.values[row]];
  }
  const number = parseFloat(typed.replace(/^[<>=\s]+|,/g, "")) / (own.kind === "share" ? 100 : 1);
  const bound = own.values instanceof Float32Array ? Math.fround(number) : number;
  if (typed.startsWith("<") || (isBestLow(own) && /^[\d.]/.test(typed))) return (row) => own.values[row] <= bound;
  if (typed.startsWith("=") || (own.key === "group" && !typed.startsWith(">"))) return (row) => own.values[row] === bound;
  return (row) => own.values[row] >= bound;
}

function ranksOf(texts) {
  const {compare} = new Intl.Collator("en", {numeric: true}), ranks = new Uint32Array(texts.length);
  [...texts.keys()].sort((a, b) => compare(texts[a], texts[b])).forEach((one, rank) => (ranks[one] = rank));
  return ranks;
}

function sortKey(own) {
  if (own.kind === "id") {
    labelRanks ??= ranksOf(known.ids.map((_, one) => label(one)));
    return (row) => labelRanks[own.values[row * own.width] - 1];
  }
  const ranks = own.kind === "text" && ranksOf(own.texts);
  return ranks ? (row) => ranks[own.values[row]] : (row) => own.values[row] || 0;
}

function page(_url, _config, {page: number, size, sort, filter}) {
  const asked = JSON.stringify([sort, filter]);
  if (asked !== visibleFor) {
    const filled = filter.filter(({value}) => value.trim());
    visible = rowsPassing([...searched, ...filled.map(({field, value}) => testOf(column(field), value.trim()))]);
    for (const {field, dir} of sort.toReversed()) {
      const key = sortKey(column(field)), sign = dir === "asc" ? 1 : -1;
      visible.sort((a, b) => sign * (key(a) - key(b)));
    }
    visibleFor = asked;
  }
  const rows = visible.slice((number - 1) * size, number * size), whole = plural(held.length, "row");
  element("shown").textContent = visible.length === held.length ? `All ${whole}${run.isCut ? " of this page" : ""}.` : `${figure(visible.length)} of ${whole}.`;
  return Promise.resolve({last_page: Math.max(1, Math.ceil(visible.length / size)), data: rows.map((row) => ({row}))});
}

function definition(own) {
  const isText = ["id", "text"].includes(own.kind), attributes = {"aria-label": `Filter by ${own.heading}`};
  return {
    field: own.key,
    titleFormatter: () => make("button", {textContent: own.heading, title: own.meaning && `${own.heading} ${own.meaning}.`}),
    formatter: (cell) => cellOf(own, cell.getData().row),
    hozAlign: isText ? "left" : "right",
    headerSortStartingDir: isText || isBestLow(own) || own.key === "group" ? "asc" : "desc",
    headerSortTristate: true,
    headerFilter: "input",
    headerFilterParams: {elementAttributes: own.kind === "text" ? {...attributes, list: choices(own).id} : attributes},
    headerFilterPlaceholder: isText || own.key === "group" ? "filter" : isBestLow(own) ? "at most" : "at least",
    minWidth: own.kind === "id" ? (isNarrow ? 115 : 200) : (isNarrow ? 8 : 10) * Math.max(5, ...own.heading.split(" ").map((word) => word.length)) + 36,
    widthGrow: own.kind === "id" ? 3 + own.width : 1,
  };
}

function choices(own) {
  const list = make("datalist", {id: `choices-of-${own.key}`});
  list.append(...own.texts.slice(0, 1000).map((value) => make("option", {value})));
  return document.body.appendChild(list);
}

// Text stays text in a spreadsheet: an apostrophe goes before what would run as a formula.
function asCsv() {
  const quoted = (text) => `"${(/^'*([=+@\t\r]|-.*\D|-$)/s.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const joined = (own, spell) => (row) => quoted(membersOf(own, row).map(spell).join(" + "));
  const digits = (own, value) => (own.values instanceof Float32Array ? Number(value.toPrecision(7)) : value);
  const columns = held.columns.flatMap((own) => {
    if (own.kind === "text") return [[own.heading, (row) => quoted(own.texts[own.values[row]])]];
    if (own.kind !== "id") return [[own.heading, (row) => (Number.isNaN(own.values[row]) ? "" : digits(own, own.values[row]))]];
    const ids = joined(own, (one) => known.ids[one]), names = joined(own, (one) => known.names[one] || known.ids[one]);
    return known.names.length ? [[own.heading, names], [`${own.heading} ID`, ids]] : [[own.heading, ids]];
  });
  const lines = [columns.map(([heading]) => quoted(heading)), ...visible.map((row) => columns.map(([, spell]) => spell(row)))];
  return new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], {type: "text/csv"});
}

const table = new tabulator.Tabulator("#rows", {
  columns: held.columns.map(definition),
  layout: "fitColumns",
  columnHeaderVertAlign: "bottom",
  renderVertical: "basic",
  placeholder: "No row",
  ajaxURL: "#", // nothing is fetched, as `page` answers
  ajaxRequestFunc: page,
  dataLoader: false,
  filterMode: "remote",
  sortMode: "remote",
  pagination: true,
  paginationMode: "remote",
  paginationSize: isNarrow ? 10 : PAGE_SIZE,
  paginationButtonCount: isNarrow ? 1 : 5,
  headerFilterLiveFilterDelay: 150,
});
const isBuilt = new Promise((resolve) => table.on("tableBuilt", resolve));

function showRowsWith(sets) {
  searched = testsFor(sets);
  visibleFor = undefined;
  clearTimeout(redrawing); // one search may ask twice
  redrawing = setTimeout(() => isBuilt.then(() => table.setData()));
}

document.addEventListener("choose", ({detail}) => showRowsWith(run.row === "member" && detail.length ? [detail] : detail.map((one) => [one])));
document.addEventListener("match", ({detail}) => showRowsWith([detail]));
element("as-csv").onclick = () => make("a", {href: URL.createObjectURL(asCsv()), download: "rows.csv"}).click();
element("all-rows").onclick = () => {
  element("search").value = "";
  search();
  choose();
  table.clearHeaderFilter();
};
