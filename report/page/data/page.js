// Sorting, the theme, and the way from a number or a mark to its rows.

function sortBy(heading) {
  const flipped = { ascending: "descending", descending: "ascending" }[heading.ariaSort];
  const order = flipped ?? heading.dataset.first;
  const body = heading.closest("table").tBodies[0];
  const key = (row) => row.cells[heading.cellIndex].dataset.sort;
  const compare = heading.classList.contains("name")
    ? (a, b) => a.localeCompare(b, "en", { numeric: true })
    : (a, b) => a - b;
  const known = [...body.rows].filter((row) => key(row) !== undefined);
  known.sort((a, b) => compare(key(a), key(b)) * (order === "ascending" ? 1 : -1));
  // Rows with no value stay last in either direction.
  body.prepend(...known);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = order;
}

function drill(origin, pick) {
  explore(pick);
  byId("back").hidden = false;
  byId("back").onclick = () => {
    origin.scrollIntoView({ block: "center" });
    origin.focus({ preventScroll: true });
  };
  byId("explorer").scrollIntoView();
  byId("explorer-title").focus({ preventScroll: true });
}

function describe(pick) {
  const models = pick.models.length === 1 ? DATA.sets[pick.set].models[pick.models[0]].name : "All models";
  const groups = Object.entries(pick.where).map(([name, value]) => valueName(name, value));
  return [models, ...groups, pick.label && words(pick.label)].filter(Boolean).join(", ");
}

// A figure is one stop for Tab, and the arrow keys move among its marks.
function wireFigure(svg) {
  const marks = [...svg.querySelectorAll("[id]")].filter((own) => Object.hasOwn(DATA.picks, own.id));
  if (marks.length) svg.setAttribute("role", "group");
  marks.forEach((mark, place) => {
    const pick = DATA.picks[mark.id];
    const title = document.createElementNS(svg.namespaceURI, "title");
    title.textContent = describe(pick);
    mark.prepend(title);
    mark.classList.add("mark");
    mark.setAttribute("role", "button");
    mark.setAttribute("tabindex", place ? -1 : 0);
    mark.addEventListener("click", () => drill(mark, pick));
    mark.addEventListener("keydown", (event) => {
      const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
      if (step) {
        const next = marks.at((place + step) % marks.length);
        for (const own of marks) own.setAttribute("tabindex", own === next ? 0 : -1);
        next.focus();
      } else if (event.key === "Enter" || event.key === " ") drill(mark, pick);
      else return;
      event.preventDefault();
    });
  });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

// The texts follow this script in the file.
document.addEventListener("DOMContentLoaded", () => {
  byId("theme").addEventListener("click", switchTheme);
  for (const button of document.querySelectorAll(".board thead button")) {
    button.addEventListener("click", () => sortBy(button.parentElement));
  }
  for (const button of document.querySelectorAll("[data-pick]")) {
    button.addEventListener("click", () => drill(button, JSON.parse(button.dataset.pick)));
  }
  document.querySelectorAll("figure svg").forEach(wireFigure);
  if (DATA.sets.length) startExplorer();
  else byId("explorer").hidden = true;
});
