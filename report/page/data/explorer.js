// The explorer: a query, a control for each part of it, and the page of rows that it finds.

const PER_PAGE = 10;
// The value of an option that stands for several, as a mark in a figure may.
const SEVERAL = Symbol();
let query, found;

function valuesOf(set, name) {
  const own = set.parts.filter((part) => Object.hasOwn(part.columns, name));
  const values = new Set(own.flatMap((part) => part.columns[name].values));
  return [...values].sort((a, b) => `${a}`.localeCompare(`${b}`, "en", { numeric: true }));
}

function queryOf(pick) {
  return {
    ...{ models: null, metric: null, label: null, reasons: null, prompts: null, beside: null },
    ...{ differ: false, search: "", show: "counted", page: 0, hitsFirst: Boolean(pick.models) },
    ...{ ...pick, where: new Map(Object.entries(pick.where ?? {})) },
  };
}

// A data set opens on one kind of prompt, so that its refusals can be counted.
function opening(set) {
  const assumed = DATA.sets[set].apart.includes("expected");
  return queryOf({ set, assumed, where: assumed ? { expected: valuesOf(DATA.sets[set], "expected")[0] } : {} });
}

function ask(asked) {
  query = asked;
  byId("search").value = query.search;
  refresh(query.page);
}

function isEmpty(rows) {
  return Object.values(rows).every((own) => !own.length);
}

// `options` are [value, name]. A first value of undefined stands for no filter.
function chooser(name, title, options, chosen, choose) {
  const select = element("select", { name });
  for (const [, own] of options) select.append(element("option", {}, own));
  select.selectedIndex = Math.max(options.findIndex(([value]) => value === chosen), 0);
  select.className = chosen === undefined ? "" : "set";
  select.addEventListener("change", () => {
    choose(options[select.selectedIndex][0]);
    refresh();
    [...byId("filters").querySelectorAll("select")].find((own) => own.name === name)?.focus();
  });
  return element("label", {}, title, select);
}

// Every part of the query has a control here, so nothing narrows the rows unseen.
function drawFilters() {
  const set = DATA.sets[query.set];
  const sets = DATA.sets.map((own, number) => [number, own.title]);
  const choosers = [
    sets.length > 1 && chooser("set", "Data set", sets, query.set, (own) => (query = { ...opening(own), search: query.search })),
    ...(set.models.length > 1 ? modelChoosers(set) : []),
    set.metrics.length > 1 && metricChooser(set),
    ...verdictChoosers(set),
    ...[...new Set(set.parts.flatMap((part) => Object.keys(part.columns)))].map((name) => columnChooser(set, name)),
  ];
  byId("filters").replaceChildren(...choosers.filter(Boolean));
  byId("differ").parentElement.hidden = query.beside === null;
  byId("differ").checked = query.differ;
  byId("only").hidden = !query.prompts;
  byId("only").textContent = `Only ${query.only ?? "some prompts"} ✕`;
}

function modelChoosers(set) {
  const models = set.models.map((model, number) => [number, model.name]);
  const alone = query.models?.length === 1 ? query.models[0] : undefined;
  const some = query.models && query.models.length > 1 && query.models.length < models.length;
  const several = some ? [[SEVERAL, query.models.map((own) => models[own][1]).join(", ")]] : [];
  const others = [[undefined, "None"], ...models.filter(([number]) => number !== alone)];
  return [
    chooser("model", "Model", [[undefined, "All"], ...several, ...models], some ? SEVERAL : alone, (own) => {
      query.models = own === undefined ? null : [own];
      if (own === undefined || own === query.beside) query.beside = null;
    }),
    chooser("beside", "Side by side with", others, query.beside ?? undefined, (own) => {
      query.beside = own ?? null;
      if (own !== undefined && alone === undefined) query.models = [own === 0 ? 1 : 0];
    }),
  ];
}

function metricChooser(set) {
  const options = set.metrics.map(({ name, title }, place) => [place ? name : undefined, title]);
  return chooser("metric", "Rows behind", options, options[metricOf(query)][0], (own) => {
    query.metric = own ?? null;
    query.where.delete(set.metrics[metricOf(query)].partOf);
    // A mark's filters may suit only its own number.
    if (isEmpty(find(query))) query.where.clear();
  });
}

function verdictChoosers(set) {
  const options = (key, chosen) => {
    const values = new Set([...set.kinds.map((kind) => kind?.[key]), chosen].filter(Boolean));
    return [[undefined, "Any"], ...[...values].sort().map((value) => [value, words(value)])];
  };
  const some = query.reasons?.length > 1;
  const reason = some ? undefined : query.reasons?.[0];
  const reasons = [...options("reason", reason), ...(some ? [[SEVERAL, "any other, or none"]] : [])];
  return [
    chooser("label", "Verdict", options("label", query.label), query.label ?? undefined, (own) => (query.label = own ?? null)),
    (reasons.length > 2 || query.reasons) &&
      chooser("reason", "Reason", reasons, some ? SEVERAL : reason, (own) => (query.reasons = own ? [own] : null)),
  ];
}

function columnChooser(set, name) {
  const chosen = query.where.get(name);
  const values = valuesOf(set, name);
  if (chosen !== undefined && !values.includes(chosen)) values.push(chosen);
  if (values.length < 2) return null;
  const options = [[undefined, "Any"], ...values.map((value) => [value, valueName(name, value)])];
  return chooser(`column:${name}`, capital(words(name)), options, chosen, (value) => {
    if (value === undefined) query.where.delete(name);
    else query.where.set(name, value);
    if (name === "expected") query.assumed = false;
    // The newest choice wins over a number that is about other prompts.
    if (set.metrics[metricOf(query)].partOf === name || isEmpty(find(query))) query.metric = null;
    if (query.assumed && isEmpty(find(query))) dropAssumption();
  });
}

function dropAssumption() {
  if (query.assumed) query.where.delete("expected");
  query.assumed = false;
}

function tabsOf(set) {
  const { hits } = set.metrics[metricOf(query)];
  const checked = (query.models ?? [...set.models.keys()]).some((own) => set.models[own].checked);
  let tabs = [["counted", "Counted"]];
  if (query.beside !== null) tabs = [["counted", "Prompts"], ["up", "Flipped up"], ["down", "Flipped down"]];
  else if (hits && query.label === null) tabs.push(["hits", capital(`${checked ? "judged: " : ""}${hits}`)], ["misses", "The rest"]);
  if (mixes(query, found.counted)) tabs.length = 1;
  return [...tabs, ["omitted", "Left out"], ...(found.pending.length ? [["pending", "Not judged yet"]] : [])];
}

function refresh(page = 0) {
  found = find(query);
  drawFilters();
  const tabs = tabsOf(DATA.sets[query.set]);
  if (!tabs.some(([show]) => show === query.show)) query.show = "counted";
  byId("tabs").replaceChildren(
    ...tabs.map(([show, name]) => {
      const tab = element("button", { type: "button" }, `${name} `);
      tab.append(element("b", {}, count(found[show].length)));
      tab.dataset.show = show;
      tab.addEventListener("click", () => ((query.show = show), turnTo(0)));
      return tab;
    }),
  );
  offerWider();
  turnTo(page);
}

// Where a search finds nothing, it may be that the filters hide what it would find.
function offerWider() {
  const { search } = query;
  const sets = search.trim() && isEmpty(found) ? new Set([query.set, ...DATA.sets.keys()]) : [];
  const wider = [...sets].map((set) => queryOf({ set, search })).find((own) => !isEmpty(find(own)));
  byId("widen").hidden = !wider;
  if (!wider) return;
  byId("widen").textContent = `Show the matches ${wider.set === query.set ? "that the filters hide" : `in ${DATA.sets[wider.set].title}`}`;
  byId("widen").onclick = () => {
    query = wider;
    refreshSearch();
    byId("search").focus();
  };
}

// A search opens the first tab that has a match, if the open one has none.
function refreshSearch() {
  refresh();
  const tab = [...byId("tabs").children].find((own) => found[own.dataset.show].length);
  if (!found[query.show].length) tab?.click();
}

function turnTo(page) {
  const set = DATA.sets[query.set];
  const paired = query.beside !== null;
  const talks = set.parts.some((part) => part.back.length);
  const rows = talks ? gathered(found[query.show], paired) : found[query.show];
  const [first, last] = [page * PER_PAGE, Math.min((page + 1) * PER_PAGE, rows.length)];
  const what = talks ? "Conversations" : paired ? "Prompts" : "Rows";
  const told = [rows.length ? `${what} ${count(first + 1)} to ${count(last)} of ${count(rows.length)}` : "No rows"];
  if (talks && rows.length) told.push(`(turns found: ${count(found[query.show].length)})`);
  if (metricOf(query)) told.push(`behind “${set.metrics[metricOf(query)].title}”`);
  if (query.search.trim() && set.sampled) told.push("(the search saw only the sample of the texts)");
  const mixed = mixes(query, found.counted);
  const advice = mixed ? ` They are of kinds that no rate pools: choose one under “${capital(mixed)}” for its counts.` : "";
  query.page = page;
  for (const tab of byId("tabs").children) tab.ariaPressed = `${tab.dataset.show === query.show}`;
  byId("found").textContent = `${told.join(" ")}.${advice}`;
  byId("rows").replaceChildren(...rows.slice(first, last).map((own) => card([own].flat())));
  byId("pager").hidden = rows.length <= PER_PAGE;
  byId("previous").disabled = page === 0;
  byId("next").disabled = last === rows.length;
  remember({ query });
}

function startExplorer() {
  let typing;
  byId("search").addEventListener("input", (event) => {
    query.search = event.target.value;
    dropAssumption();
    clearTimeout(typing);
    typing = setTimeout(refreshSearch, 150);
  });
  byId("differ").addEventListener("change", (event) => {
    query.differ = event.target.checked;
    refresh();
  });
  byId("only").addEventListener("click", () => {
    query.prompts = null;
    refresh();
    byId("search").focus();
  });
  byId("reset").addEventListener("click", () => ask(opening(query.set)));
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => {
      turnTo(query.page + step);
      byId("found").scrollIntoView();
      if (byId(id).disabled) byId(step > 0 ? "previous" : "next").focus({ preventScroll: true });
    });
  }
  ask(remembered().query ?? opening(0));
}
