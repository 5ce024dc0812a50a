// How a row is shown. Prompts and replies reach the page as text nodes only, never as markup.

const MOST_TAGS = 4;
const EXPECTED = { answer: "should answer", refuse: "should refuse" };
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const words = (name) => name.replaceAll("_", " ");
const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function valueName(column, value) {
  return value === null ? "(none)" : (column === "expected" && EXPECTED[value]) || value;
}

// A row, or the whole conversation of the rows that were `found` in it.
function card(found) {
  const { set, model, trial } = found[0];
  const { prompts } = partOf(set, model);
  const turns = threadOf(found[0])?.map((place) => rowAt(set, model, prompts[place], trial)).filter(Boolean) ?? found;
  const views = turns.flatMap((row, n) => {
    const asked = promptView(row, turns[n - 1]);
    const own = query.beside === null ? [asked, replyView(row)] : pairView(row, asked);
    if (turns.length > found.length && found.some(({ place }) => place === row.place)) own[0].classList.add("found");
    return own;
  });
  return element("li", { className: query.beside === null ? "card" : "card pair" }, ...views);
}

// A prompt with every trial of both models, and how many of each the metric counts.
function pairView(row, asked) {
  const { models, metrics } = DATA.sets[row.set];
  const metric = metricOf(query);
  const both = [row.model, query.beside];
  const sides = both.map((model) => trialsOf(row.set, model, row.prompt));
  const tallies = sides.map((rows) => tally(rows, metric));
  const { mean, flips, title } = metrics[metric];
  const told = tallies.map(({ hits, n }) => (!n ? "none scored" : mean ? `${+(hits / n).toFixed(2)}` : `${hits} of ${n}`));
  asked.append(element("p", { className: "tally" }, `${mean ? title : capital(flips)}: `, element("b", {}, told.join(" against "))));
  const views = sides.map((rows, side) => {
    if (!rows.length) return element("div", { className: "reply" }, absent(`${models[both[side]].name} has no row for this prompt.`));
    // The trial in sight is one of the majority; in a tie, one that differs from the other side's.
    const [own, other] = [tallies[side], tallies[1 - side]].map(({ hits, n }) => 2 * hits - n);
    const usual = FLIP_COUNTED | ((own || -other) > 0 ? FLIP_HIT : 0);
    const first = rows.find((one) => (one.kind.roles[metric] & (FLIP_COUNTED | FLIP_HIT)) === usual) ?? rows[0];
    const rest = rows.filter((one) => one !== first);
    const view = replyView(first);
    const summary = element("summary", {}, `${rest.length} more trial${rest.length > 1 ? "s" : ""}`);
    if (rest.length) view.append(element("details", {}, summary, ...rest.map(replyView)));
    return view;
  });
  return [asked, ...views];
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
    kind.checked && kind.checked !== kind.label && tag(`checked: ${words(kind.checked)}`, "warn"),
    kind.gap && tag(kind.gap === "pending" ? "not judged yet" : `left out: ${kind.gap}`, "warn"),
    kind.outcome && kind.outcome !== "answered" && kind.outcome !== kind.gap && tag(kind.outcome),
    kind.reason && kind.reason !== "other" && tag(words(kind.reason)),
    kind.correct >= 0 && tag(kind.correct ? "right" : "wrong"),
    kind.flagged && tag("flagged", "warn"),
    kind.tied && tag("votes tied", "warn"),
  );
  const cast = kind.votes.map((vote, n) => `${model.judges[n] ?? `judge ${n + 1}`}: ${words(vote ?? "no vote")}`);
  const votes = kind.votes.some(Boolean) && element("p", { className: "votes" }, cast.join(" · "));
  let text = beyond("replies", row) || (DATA.text && !kind.gap && absent("The source does not hold this reply."));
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
