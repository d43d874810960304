// Select a cell of the heat map with a pointer or the arrow keys.
const cells = [...element("heat").querySelectorAll("rect")], heatSize = heatLabels.length;
let selected = 0;

function select(position) {
  cells[selected].classList.remove("chosen");
  selected = Math.min(Math.max(position, 0), cells.length - 1);
  cells[selected].classList.add("chosen");
  const pair = `${heatLabels[Math.floor(selected / heatSize)]} and ${heatLabels[selected % heatSize]}`;
  element("cell").textContent = `${pair}: ${figure(Number(cells[selected].dataset.count))} in common`;
}

cells.forEach((cell, position) => {
  cell.onclick = cell.onpointerenter = () => select(position);
});
element("heat").addEventListener("keydown", (event) => {
  const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -heatSize, ArrowDown: heatSize}[event.key];
  if (step) {
    event.preventDefault();
    select(selected + step);
  }
});
