// Sorting, the theme, and the way from a number or a mark to its rows and back.

// A report may be written anew under the same name, and what was asked of the old one is void.
const EDITION = byId("edition").content;
let origins = [];

// A browser may forbid storage, or limit how often the history changes. The page works without.
function ifAllowed(act) {
  try {
    return act();
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

function remembered() {
  return history.state?.edition === EDITION ? history.state : { edition: EDITION };
}

function remember(state) {
  ifAllowed(() => history.replaceState({ ...remembered(), ...state }, ""));
}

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
  remember({ left: origins.indexOf(origin) });
  ifAllowed(() => history.pushState({ edition: EDITION, from: origins.indexOf(origin) }, ""));
  ask(queryOf(pick));
  offerWayBack();
  byId("explorer").scrollIntoView();
  byId("explorer-title").focus({ preventScroll: true });
}

function offerWayBack() {
  byId("back").hidden = remembered().from === undefined;
}

// After Back or Forward. The browser itself restores how far the page was scrolled.
function returned() {
  const { query, left } = remembered();
  if (query) ask(query);
  offerWayBack();
  origins[left]?.focus({ preventScroll: true });
}

function describe(pick) {
  const set = DATA.sets[pick.set];
  const told = [
    pick.models.length === 1 ? set.models[pick.models[0]].name : "All models",
    ...Object.entries(pick.where).map(([name, value]) => valueName(name, value)),
    metricOf(pick) && set.metrics[metricOf(pick)].title,
    pick.label && words(pick.label),
    pick.reasons && (pick.reasons.length > 1 ? "any other reason" : words(pick.reasons[0])),
    pick.show === "omitted" && "left out",
  ];
  return told.filter(Boolean).join(", ");
}

function wireFigure(svg) {
  const marks = [...svg.querySelectorAll("[id]")].filter((own) => Object.hasOwn(DATA.picks, own.id));
  if (marks.length) svg.setAttribute("role", "group");
  for (const mark of marks) {
    const title = document.createElementNS(svg.namespaceURI, "title");
    title.textContent = describe(DATA.picks[mark.id]);
    mark.prepend(title);
    mark.classList.add("mark");
    mark.setAttribute("role", "button");
    mark.addEventListener("click", () => drill(mark, DATA.picks[mark.id]));
  }
  wireKeys(svg, marks);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  ifAllowed(() => localStorage.setItem("demur-theme", dataset.theme));
}

const theme = ifAllowed(() => localStorage.getItem("demur-theme"));
if (theme) document.documentElement.dataset.theme = theme;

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
  document.querySelectorAll(".scroll").forEach(wireScroller);
  origins = [...document.querySelectorAll("[data-pick], .mark")];
  byId("back").addEventListener("click", () => history.back());
  addEventListener("popstate", returned);
  offerWayBack();
  if (DATA.sets.length) startExplorer();
  else byId("explorer").hidden = true;
});
