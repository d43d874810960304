// Find what was typed among the accounts. Only an exact ID or name is chosen unasked.
const FIRST_MATCHES = 8, MOST_LISTED = 500, LONGEST_PAIR = 40;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/\s+/g, " ").trim();
const wordsOf = (text) => text.split(/[\s,]+/).filter(Boolean);
const byFollowers = (one, other) => known.followers[other] - known.followers[one];
let spellings, matches = [];

// Made at the first search, so that a large page opens at once.
function spelt() {
  if (spellings) return spellings;
  const ways = [known.ids, known.names, known.names.map((_, one) => label(one))];
  const indexed = (texts) => {
    const index = new Map();
    texts.forEach((text, one) => (index.get(text)?.push(one) ?? index.set(text, [one])));
    return index;
  };
  const loose = ways.map((texts) => texts.map(plain));
  const trimmed = known.names.map((name) => name.trim());
  return (spellings = {labels: loose[known.names.length ? 2 : 0], indexes: [known.ids, trimmed, ...loose.toReversed()].map(indexed)});
}

// An ID comes before a name, and the same letters before another case or accent.
function exactly(typed) {
  const found = spelt().indexes.map((index, at) => index.get(at < 2 ? typed : plain(typed)));
  return (typed && found.find(Boolean)) || [];
}

// Those that have every word. A table or the map may have cut a long name short.
function partly(typed) {
  const parts = wordsOf(plain(typed).replace(/\.\.\./g, " ")), found = [];
  if (parts.length) spelt().labels.forEach((text, one) => parts.every((part) => text.includes(part)) && found.push(one));
  return found.sort(byFollowers);
}

// The pairs that a text could mean, if it is cut where its halves match fewest.
function asPairs(typed) {
  const cuts = [...typed.matchAll(/\s+(?:and|&|\+)\s+|\s*[,;]\s*|\s+/g)].slice(0, LONGEST_PAIR);
  const found = cuts.map((cut) => {
    const halves = [typed.slice(0, cut.index), typed.slice(cut.index + cut[0].length)];
    const exact = halves.map(exactly), isExact = Boolean(cut[0].trim()) && exact.every((own) => own.length === 1);
    return {isExact, sides: halves.map((text, at) => (exact[at].length ? exact[at] : partly(text)))};
  });
  const size = ({isExact, sides: [a, b]}) => a.length * b.length * (isExact ? 0.5 : 1);
  const [best] = found.filter(size).sort((one, other) => size(one) - size(other));
  const [firsts, seconds] = (best?.sides ?? [[], []]).map((own) => own.slice(0, 20));
  return [firsts.flatMap((a) => seconds.filter((b) => a !== b).map((b) => [a, b])), best?.isExact];
}

function listMatches(most) {
  element("matches").replaceChildren(...matches.slice(0, most).map((one) => button(...one)));
  if (matches.length > most && most < MOST_LISTED) {
    const textContent = matches.length > MOST_LISTED ? `Show the first ${MOST_LISTED}` : `Show all ${figure(matches.length)}`;
    element("matches").append(make("button", {textContent, id: "more", onclick: () => listMatches(MOST_LISTED)}));
  }
}

function noMatch(typed) {
  const floor = run.threshold > 1 ? ` Those with fewer than ${plural(run.threshold, words.follower)} were not counted.` : "";
  const status = [`No ${words.account} ${run.knowsAll ? "of this result" : "on this page"} is called "${typed}".${floor}`];
  if (run.namesUsers) return [...status, ` This page names no ${words.user}.`, ...command([typed], "To look one up")];
  return run.knowsAll ? status : [...status, ...elsewhere([typed])];
}

function search() {
  const typed = element("search").value.trim(), exact = exactly(typed);
  const accounts = [...new Set([...exact.toSorted(byFollowers), ...partly(typed)])];
  const [pairs, isExactPair] = typed && !accounts.length ? asPairs(typed) : [[], false];
  const chosen = exact.length === 1 ? exact : isExactPair ? pairs[0] ?? [] : [];
  matches = chosen.length ? accounts.slice(1).map((one) => [one]) : [...accounts.map((one) => [one]), ...pairs];
  let status = [];
  if (typed && !chosen.length) {
    status = exact.length ? [`${plural(exact.length, words.account)} have this name.`] : noMatch(typed);
    if (accounts.length && !exact.length) status = [`${figure(accounts.length)} ${accounts.length === 1 ? "has" : "have"} these words.`];
    if (matches.length) status.push(pairs.length ? " For a pair, choose:" : " Choose:");
  }
  element("status").replaceChildren(...status);
  listMatches(FIRST_MATCHES);
  if (chosen.length) choose(...chosen);
  else present([]);
  // Until one is chosen, the table has the rows of all that match.
  if (typed && !chosen.length) document.dispatchEvent(new CustomEvent("match", {detail: exact.length ? exact : accounts}));
  return chosen.length;
}

element("search").addEventListener("input", search);
element("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !search()) element("matches").firstChild?.click();
});
