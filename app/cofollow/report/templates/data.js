// Unpack the accounts and the result's rows, as packing.py wrote them. An account is its place in `known`.
const [known, held] = (() => {
  const text = atob(packed), squeezed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) squeezed[at] = text.charCodeAt(at);
  const bytes = fflate.unzlibSync(squeezed), headEnd = bytes.indexOf(10);
  const head = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headEnd)));
  const kinds = {uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array};
  let next = headEnd + 1;
  const [followers, ...arrays] = head.arrays.map(([kind, length]) => {
    const values = new kinds[kind](length), raw = new Uint8Array(values.buffer), size = values.BYTES_PER_ELEMENT;
    for (let plane = 0; plane < size; plane++) {
      for (let at = 0; at < length; at++) raw[at * size + plane] = bytes[next++];
    }
    return values;
  });
  const columns = head.columns.map((one, at) => ({...one, values: arrays[at]}));
  return [{ids: head.ids, names: head.names, followers}, {length: head.rows, columns}];
})();

const printable = (text) => text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
const nameOrId = (one) => printable(known.names[one] || known.ids[one]);
const label = (one) => printable(known.names[one] ? `${known.names[one]} (${known.ids[one]})` : known.ids[one]);
const column = (key) => held.columns.find((one) => one.key === key);
const idColumns = held.columns.filter((one) => one.kind === "id");

// The accounts in one cell. A rule's "if" has several.
function membersOf({values, width}, row) {
  return [...values.subarray(row * width, (row + 1) * width)].filter(Boolean).map((one) => one - 1);
}

// A test of whether a row has one of some accounts, in any of some columns.
function having(accounts, columns = idColumns) {
  const isWanted = new Uint8Array(known.ids.length + 1);
  for (const one of accounts) isWanted[one + 1] = 1;
  return (row) => columns.some(({values, width}) => {
    for (let at = row * width; at < (row + 1) * width; at++) if (isWanted[values[at]]) return true;
    return false;
  });
}

function rowsPassing(tests) {
  const found = [];
  for (let row = 0; row < held.length; row++) if (tests.every((test) => test(row))) found.push(row);
  return found;
}

// A row must have one account of each set. One account alone is asked for its own list.
function testsFor(sets) {
  const isForList = column("neighbor") && sets.length === 1 && sets[0].length === 1;
  return sets.map((accounts) => having(accounts, isForList ? [column("account")] : idColumns));
}

const rowsWith = (sets) => rowsPassing(testsFor(sets));
