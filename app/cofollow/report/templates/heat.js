// Draw the heat map, and put the reading of a cell beside it. Pointing moves it, unless it is pinned.
element("heat").createTHead().insertRow().append(make("th"), ...heat.map(([name]) => {
  const heading = make("th", {title: name, scope: "col"});
  heading.append(make("span", {textContent: name}));
  return heading;
}));
const heatBody = element("heat").createTBody();
const heatCells = heat.map(([name, cells], a) => {
  const row = heatBody.insertRow();
  row.append(make("th", {textContent: name, title: name, scope: "row"}));
  return cells.map(([, shade, tested], b) => {
    const cell = row.insertCell(), fails = tested && !tested[2];
    cell.className = a === b ? "self" : fails ? "fails" : "";
    cell.style.setProperty("--shade", `${(tested ? 15 : 4) + 85 * shade}%`);
    cell.onmousemove = () => void (isPinned || selectCell(a, b));
    cell.onclick = () => {
      isPinned = !(isPinned && cell.classList.contains("chosen"));
      selectCell(a, b);
    };
    return cell;
  });
});
let selectedCell = [0, 0], isPinned = false;

function selectCell(...place) {
  heatCells[selectedCell[0]][selectedCell[1]].classList.remove("chosen");
  const [a, b] = (selectedCell = place.map((at) => Math.min(Math.max(at, 0), heat.length - 1)));
  const [count, , tested] = heat[a][1][b], own = (one) => heat[one][1][one][0];
  heatCells[a][b].classList.add("chosen");
  const text = a === b ? `${heat[a][0]}: ${plural(count, words.follower)}.` : `${heat[a][0]} and ${heat[b][0]}: ${reading(count, tested, own(a), own(b))}`;
  Object.assign(element("cell"), {textContent: text, hidden: false});
  placeReading();
}

function placeReading() {
  const note = element("cell"), frame = element("heat-section").getBoundingClientRect();
  const cell = heatCells[selectedCell[0]][selectedCell[1]].getBoundingClientRect();
  const isAbove = cell.bottom + note.offsetHeight + 8 > innerHeight;
  note.style.top = `${(isAbove ? cell.top - note.offsetHeight - 8 : cell.bottom + 8) - frame.top}px`;
  note.style.left = `${Math.max(4, Math.min(cell.left - frame.left, frame.width - note.offsetWidth - 4))}px`;
}

element("heat").parentNode.addEventListener("scroll", placeReading);
window.addEventListener("resize", placeReading);
element("heat").addEventListener("mouseleave", () => (element("cell").hidden = !isPinned));
element("heat").addEventListener("keydown", (event) => {
  if (event.key === "Escape") [isPinned, element("cell").hidden] = [false, true];
  const step = {ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0]}[event.key];
  if (!step) return;
  event.preventDefault();
  isPinned = true;
  selectCell(selectedCell[0] + step[0], selectedCell[1] + step[1]);
  heatCells[selectedCell[0]][selectedCell[1]].scrollIntoView({block: "nearest", inline: "nearest"});
  placeReading();
});
