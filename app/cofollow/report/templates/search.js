// Find what was typed among all that the page names.
const FIRST_MATCHES = 8, LONGEST_PAIR = 40;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = (text) => text.split(/[\s,]+/).filter(Boolean);
const spelt = known.map((_, one) => plain(label(one))), names = known.map(([, name]) => plain(name ?? ""));
const nameWords = names.map(wordsOf), everyone = [...known.keys()];
let matches = [];

// Only an exact ID or name is chosen unasked, or the one name with those words: 7846 is not 78467726.
function exactly(typed) {
  const wanted = plain(typed), parts = wordsOf(wanted), hasLetter = /\p{L}/u.test(wanted);
  const ways = [
    (one) => known[one][0] === typed,
    (one) => names[one] === wanted || spelt[one] === wanted,
    (one) => hasLetter && parts.every((part) => nameWords[one].includes(part)),
  ];
  return (parts.length && ways.map((way) => everyone.filter(way)).find((found) => found.length)) || [];
}

// A table or the map may have cut a long name short.
function partly(typed) {
  const parts = wordsOf(plain(typed).replaceAll("...", " "));
  return parts.length ? everyone.filter((one) => parts.every((part) => spelt[one].includes(part))) : [];
}

// The two halves of a text, cut where they match fewest and each matches some.
function asPair(typed) {
  const cuts = [...typed.matchAll(/\s+(?:and|&|\+)\s+|\s*[,;]\s*|\s+/g)].slice(0, LONGEST_PAIR);
  const halves = cuts.map((cut) => [typed.slice(0, cut.index), typed.slice(cut.index + cut[0].length)]);
  const found = halves.map((both) => both.map((text) => ({text, matches: exactly(text)})));
  const size = ([a, b]) => a.matches.length * b.matches.length;
  return found.filter(size).sort((one, other) => size(one) - size(other))[0];
}

function listMatches(most) {
  element("matches").replaceChildren(...matches.slice(0, most).map(button));
  if (matches.length > most) {
    const textContent = `Show all ${figure(matches.length)}`;
    element("matches").append(make("button", {textContent, id: "more", onclick: () => listMatches(Infinity)}));
  }
}

function search() {
  const typed = element("search").value.trim(), exact = exactly(typed);
  matches = [...new Set([...exact, ...partly(typed)])];
  const pair = matches.length ? undefined : asPair(typed), unclear = pair?.find((half) => half.matches.length > 1);
  let status = [];
  if (unclear) {
    matches = unclear.matches;
    status = [`For a pair, say more of "${unclear.text}". It could be any of these:`];
  } else if (matches.length && exact.length !== 1) {
    status = [`${matches.length === 1 ? "One" : figure(matches.length)} on this page ${matches.length === 1 ? "matches" : "match"}. Choose:`];
  } else if (typed && !matches.length && !pair) {
    status = [`Nothing on this page matches "${typed}".`, ...elsewhere([typed])];
  }
  element("status").replaceChildren(...status);
  if (exact.length === 1 && matches.length === 1) matches = [];
  listMatches(FIRST_MATCHES);
  if (!pair || unclear) return choose(exact.length === 1 ? exact[0] : undefined);
  const [a, b] = pair.map((half) => half.matches[0]);
  if (a === b) choose(a);
  else choosePair(a, b);
}

element("search").addEventListener("input", search);
element("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter") element("matches").firstChild?.click();
});
