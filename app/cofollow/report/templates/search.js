// Find an account, and list its neighbours. A choice is announced as a "choose" event.
const listOf = new Map(lists.map((list) => [list[0], list]));
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const spelt = labels.map(plain);

function button(account) {
  const onclick = () => choose(account, true);
  return Object.assign(document.createElement("button"), {textContent: labels[account], onclick});
}

function choose(account, byReader) {
  const list = listOf.get(account), body = element("neighbors").tBodies[0];
  body.replaceChildren();
  element("neighbors").hidden = !list;
  if (list) {
    element("chosen").textContent = `${labels[account]}: ${figure(list[1])} followers`;
  } else if (account === undefined) {
    element("chosen").textContent = "No account on this page matches.";
  } else {
    element("chosen").textContent = `${labels[account]} has no list on this page. cofollow show has it.`;
  }
  for (const [neighbor, ...figures] of list ? list[2] : []) {
    const row = body.insertRow();
    Object.assign(row.insertCell(), {className: "text"}).append(button(neighbor));
    for (const value of figures) {
      Object.assign(row.insertCell(), {textContent: figure(value), className: "figure"});
    }
  }
  if (byReader) document.dispatchEvent(new CustomEvent("choose", {detail: account}));
}

function search(event) {
  const wanted = plain(element("search").value.trim()), words = wanted.split(/[\s,]+/);
  const exact = (account) => spelt[account] === wanted || spelt[account].endsWith(`(${wanted})`);
  const found = [...listOf.keys()].filter((account) => words.every((word) => spelt[account].includes(word)));
  found.sort((a, b) => exact(b) - exact(a));
  element("matches").replaceChildren(...found.slice(0, 5).map(button));
  choose(found[0], Boolean(event && wanted));
}

element("search").addEventListener("input", search);
search();
