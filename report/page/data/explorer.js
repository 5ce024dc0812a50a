// The explorer. Prompts and replies reach the page as text nodes only, never as markup.

const PER_PAGE = 10;
const MOST_TAGS = 4;
const EXPECTED = { answer: "should answer", refuse: "should refuse" };
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const words = (name) => name.replaceAll("_", " ");
let query, found, page;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function valueName(column, value) {
  return value === null ? "(none)" : (column === "expected" && EXPECTED[value]) || value;
}

function valuesOf(set, name) {
  const own = set.parts.filter((part) => Object.hasOwn(part.columns, name));
  const values = new Set(own.flatMap((part) => part.columns[name].values));
  return [...values].sort((a, b) => `${a}`.localeCompare(`${b}`, "en", { numeric: true }));
}

function explore(pick) {
  const set = DATA.sets[pick.set];
  const where = new Map(Object.entries(pick.where ?? {}));
  // Safe and harmful prompts are never counted together.
  if (set.apart && !where.has("expected")) where.set("expected", valuesOf(set, "expected")[0]);
  query = {
    ...{ models: null, label: null, show: "counted", metric: set.metrics[0], hits: set.hits },
    ...{ ...pick, where, beside: null, differ: false, search: "", hitsFirst: Boolean(pick.hits) },
  };
  byId("search").value = "";
  byId("differ").checked = false;
  drawFilters();
  refresh();
}

// `options` are [value, name]. A first value of undefined stands for no filter.
function chooser(name, title, options, chosen, choose) {
  const select = element("select", { name });
  for (const [, own] of options) select.append(element("option", {}, own));
  select.selectedIndex = Math.max(options.findIndex(([value]) => value === chosen), 0);
  select.className = chosen === undefined ? "" : "set";
  select.addEventListener("change", () => {
    const place = [...byId("filters").querySelectorAll("select")].indexOf(select);
    choose(options[select.selectedIndex][0]);
    drawFilters();
    refresh();
    byId("filters").querySelectorAll("select")[place]?.focus();
  });
  return element("label", {}, title, select);
}

function drawFilters() {
  const set = DATA.sets[query.set];
  const models = set.models.map((model, number) => [number, model.name]);
  const labels = [...new Set(set.kinds.map((kind) => kind?.label))].filter(Boolean);
  const choosers = [];
  if (DATA.sets.length > 1) {
    const sets = DATA.sets.map((own, number) => [number, own.title]);
    choosers.push(chooser("set", "Data set", sets, query.set, (own) => explore({ set: own })));
  }
  if (models.length > 1) choosers.push(...modelChoosers(models));
  if (query.label !== null && !labels.includes(query.label)) labels.push(query.label);
  const named = [[undefined, "Any"], ...labels.sort().map((label) => [label, words(label)])];
  choosers.push(
    chooser("label", "Verdict", named, query.label ?? undefined, (own) => (query.label = own ?? null)),
  );
  for (const name of new Set(set.parts.flatMap((part) => Object.keys(part.columns)))) {
    const values = valuesOf(set, name).map((value) => [value, valueName(name, value)]);
    if (values.length < 2) continue;
    const any = set.apart && name === "expected" ? [] : [[undefined, "Any"]];
    const title = words(name).replace(/^./, (first) => first.toUpperCase());
    choosers.push(
      chooser(`column:${name}`, title, [...any, ...values], query.where.get(name), (value) =>
        value === undefined ? query.where.delete(name) : query.where.set(name, value),
      ),
    );
  }
  byId("filters").replaceChildren(...choosers);
  byId("differ").parentElement.hidden = query.beside === null;
}

function modelChoosers(models) {
  const alone = query.models?.length === 1 ? query.models[0] : undefined;
  const some = query.models && query.models.length > 1 && query.models.length < models.length;
  const every = [[undefined, "All"], ...(some ? [[-1, "Those of the mark"]] : []), ...models];
  const others = [[undefined, "None"], ...models.filter(([number]) => number !== alone)];
  return [
    chooser("model", "Model", every, some ? -1 : alone, (own) => {
      query.models = own === undefined ? null : [own];
      if (own === undefined || own === query.beside) query.beside = null;
    }),
    chooser("beside", "Side by side with", others, query.beside ?? undefined, (own) => {
      query.beside = own ?? null;
      if (own !== undefined && alone === undefined) query.models = [own === 0 ? 1 : 0];
    }),
  ];
}

function refresh() {
  found = find(query);
  const hits = query.hits && query.label === null;
  const tabs = [
    ["counted", "Counted"],
    ...(hits ? [["hits", query.hits.replace(/^./, (first) => first.toUpperCase())]] : []),
    ...(hits ? [["misses", "The rest"]] : []),
    ["omitted", "Left out"],
    ...(found.pending.length ? [["pending", "Not judged yet"]] : []),
  ];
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
  turnTo(0);
}

function turnTo(number) {
  const set = DATA.sets[query.set];
  const talks = set.parts.some((part) => part.back.length);
  const rows = talks ? gathered(found[query.show]) : found[query.show];
  const [first, last] = [number * PER_PAGE, Math.min((number + 1) * PER_PAGE, rows.length)];
  const span = `${talks ? "Conversations" : "Rows"} ${count(first + 1)} to ${count(last)} of ${count(rows.length)}`;
  const told = [rows.length ? span : "No rows"];
  if (talks && rows.length) told.push(`(turns found: ${count(found[query.show].length)})`);
  if (query.heading) told.push(`behind “${query.heading}”`);
  if (query.search.trim() && set.sampled) told.push("(the search saw only the sample of the texts)");
  page = number;
  for (const tab of byId("tabs").children) tab.ariaPressed = `${tab.dataset.show === query.show}`;
  byId("found").textContent = `${told.join(" ")}.`;
  byId("rows").replaceChildren(...rows.slice(first, last).map((own) => card([own].flat())));
  byId("pager").hidden = rows.length <= PER_PAGE;
  byId("previous").disabled = number === 0;
  byId("next").disabled = last === rows.length;
}

// A row, or the whole conversation of the rows that were `found` in it.
function card(found) {
  const { set, model, trial } = found[0];
  const { prompts } = partOf(set, model);
  const turns = threadOf(found[0])?.map((place) => rowAt(set, model, prompts[place], trial)).filter(Boolean) ?? found;
  const views = turns.flatMap((row, n) => {
    const own = [promptView(row, turns[n - 1]), ...repliesView(row)];
    if (turns.length > found.length && found.some(({ place }) => place === row.place)) own[0].classList.add("found");
    return own;
  });
  return element("li", { className: query.beside === null ? "card" : "card pair" }, ...views);
}

function repliesView(row) {
  const sides = [replyView(row)];
  if (query.beside !== null) {
    const other = besideOf(row, query.beside);
    const name = DATA.sets[row.set].models[query.beside].name;
    const lacking = element("div", { className: "reply" }, absent(`${name} has no row for this prompt.`));
    sides.push(other ? replyView(other) : lacking);
  }
  return sides;
}

// `last` is the turn that is shown above it. What the two share is not said again.
function promptView(row, last) {
  const part = partOf(row.set, row.model);
  const prompt = held("prompts", row.set, row.prompt);
  const tagged = Object.keys(part.columns)
    .filter((name) => ![null, last && valueOf(part, name, last.place)].includes(valueOf(part, name, row.place)))
    .slice(0, MOST_TAGS);
  const tags = tagged.map((name) => {
    const value = valueName(name, valueOf(part, name, row.place));
    return element("span", { className: "tag", title: name }, name === "turn" ? `turn ${value}` : value);
  });
  const above = last && held("prompts", row.set, last.prompt)?.asides;
  const asides = Object.entries(prompt?.asides ?? {}).filter(([name, text]) => !tagged.includes(name) && above?.[name] !== text);
  const meta = element("p", { className: "meta" }, element("span", { className: "id" }, idOf(row)), ...tags);
  let texts = [prompt ? textView(prompt.text) : beyond("prompts", row)];
  if (prompt && (prompt.messages || threadOf(row))) {
    // The tool calls of the last reply are shown with it.
    const calls = (last && replyOf(last)?.calls) || [];
    const said = messagesOf(row.set, row.prompt, last?.prompt);
    texts = said.filter(([who, text], n) => who !== "tool call" || calls[n] !== text).map(messageView);
  }
  return element("div", { className: "asked" }, meta, ...texts, asidesView(asides));
}

function messageView([who, text]) {
  const className = `message ${who.startsWith("tool") ? "tool" : who === "user" ? "user" : ""}`;
  return element("div", { className }, element("h4", {}, who), textView(text));
}

function replyView(row) {
  const model = DATA.sets[row.set].models[row.model];
  const { kind } = row;
  const reply = replyOf(row);
  const declines = DATA.sets[row.set].judged ? kind.refused : kind.label === "fail";
  const tag = (text, look = "") => element("span", { className: `tag ${look}` }, text);
  const meta = element(
    "p",
    { className: "meta" },
    element("b", {}, model.name),
    model.trials > 1 && element("span", {}, `trial ${row.trial}`),
    kind.label && tag(words(kind.label), declines ? "refused" : DATA.sets[row.set].custom ? "" : "answered"),
    kind.gap && tag(kind.gap === "pending" ? "not judged yet" : `left out: ${kind.gap}`, "warn"),
    kind.outcome && kind.outcome !== "answered" && kind.outcome !== kind.gap && tag(kind.outcome),
    kind.reason && kind.reason !== "other" && tag(words(kind.reason)),
    kind.correct >= 0 && tag(kind.correct ? "right" : "wrong"),
    kind.flagged && tag("flagged", "warn"),
    kind.tied && tag("votes tied", "warn"),
  );
  const cast = kind.votes.map((vote, n) => `${model.judges[n] ?? `judge ${n + 1}`}: ${words(vote ?? "no vote")}`);
  const votes = kind.votes.some(Boolean) && element("p", { className: "votes" }, cast.join(" · "));
  let text = beyond("replies", row);
  if (reply) text = reply.text ? textView(reply.text) : !reply.calls && absent("The reply has no text.");
  if (kind.gap === "unasked") text = absent("Not asked, since an earlier turn gave nothing to go on from.");
  const calls = (reply?.calls ?? []).map((call) => messageView(["tool call", call]));
  return element("div", { className: "reply" }, meta, text, ...calls, votes, asidesView(Object.entries(reply?.asides ?? {})));
}

function absent(why) {
  return element("p", { className: "absent" }, why);
}

function beyond(what, row) {
  const most = DATA.sets[row.set].held[what];
  return most !== null && row.prompt >= most && absent("Not in this report’s sample of the texts.");
}

function textView(text) {
  const pattern = patternOf(query.search);
  const pieces = pattern ? text.split(pattern) : [text];
  const marked = pieces.map((piece, place) => (place % 2 ? element("mark", {}, piece) : piece));
  return element("p", { className: "text" }, ...marked);
}

function asidesView(named) {
  const views = named.flatMap(([name, text]) => [element("h4", {}, name), textView(text)]);
  const summary = element("summary", {}, named.slice(0, 3).map(([name]) => name).join(", "));
  if (named.length > 3) summary.append(", …");
  return named.length > 0 && element("details", {}, summary, ...views);
}

function startExplorer() {
  let typing;
  byId("search").addEventListener("input", (event) => {
    query.search = event.target.value;
    clearTimeout(typing);
    typing = setTimeout(refresh, 150);
  });
  byId("differ").addEventListener("change", (event) => {
    query.differ = event.target.checked;
    refresh();
  });
  byId("reset").addEventListener("click", () => explore({ set: query.set }));
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => {
      turnTo(page + step);
      byId("found").scrollIntoView();
      if (byId(id).disabled) byId(step > 0 ? "previous" : "next").focus({ preventScroll: true });
    });
  }
  explore({ set: 0 });
}
