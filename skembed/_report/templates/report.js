// Table sorting, and the search box of the map. plotly provides all other interaction.

function sortTable(header) {
  const table = header.closest("table");
  const isNumeric = header.classList.contains("number");
  const isAscending = header.ariaSort ? header.ariaSort === "descending" : !isNumeric;
  const collator = new Intl.Collator("en", { numeric: true });
  const compareCells = (first, second) =>
    isNumeric
      ? first.dataset.value - second.dataset.value
      : collator.compare(first.textContent, second.textContent);
  const rows = [...table.tBodies[0].rows].sort((...pair) => {
    const [first, second] = pair.map((row) => row.cells[header.cellIndex]);
    const emptyLast = !first.textContent - !second.textContent;
    return emptyLast || (isAscending ? 1 : -1) * compareCells(first, second);
  });
  table.tBodies[0].append(...rows);
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  header.ariaSort = isAscending ? "ascending" : "descending";
}

async function loadSearchIndex() {
  const encoded = document.getElementById("search-index").textContent;
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Describe the node at `index.ids[node]`, and point the map's first annotation at its marker.
function showNode(index, node) {
  const marker = index.drawnNodes.indexOf(node);
  const description = index.descriptions[index.descriptionIndices[node]];
  const remark = marker < 0 ? " It is not in the map's sample." : "";
  form.result.value = node < 0 ? "No id matches." : `${index.ids[node]} is ${description}.${remark}`;
  const { x, y } = map.data.at(-1);
  Plotly.relayout(map, {
    "annotations[0].visible": marker >= 0,
    "annotations[0].x": x[marker] ?? 0,
    "annotations[0].y": y[marker] ?? 0,
  });
}

const map = document.getElementById("map");
const form = document.getElementById("search");
const searchIndex = loadSearchIndex();

for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => sortTable(header));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const index = await searchIndex;
  const exactMatch = index.ids.indexOf(form.query.value);
  const substring = form.query.value.trim().toLowerCase();
  const containsQuery = (id) => id.toLowerCase().includes(substring);
  showNode(index, exactMatch >= 0 ? exactMatch : index.ids.findIndex(containsQuery));
});

map.on("plotly_click", async ({ points }) => {
  const index = await searchIndex;
  showNode(index, index.drawnNodes[points[0].pointIndex]);
});
