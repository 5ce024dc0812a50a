"use strict";
// The rows of a report, and which of them a query asks for. Nothing here touches what is shown.

const DATA = JSON.parse(document.getElementById("data").textContent);
for (const set of DATA.sets) {
  for (const part of set.parts) part.prompts ??= [...Array(set.prompts).keys()];
}
// The bits of what a row is to a metric.
const [COUNTED, HIT, OMITTED] = [1, 2, 4];
const blocks = new Map();

// A prompt's text, or all of its replies. A block is parsed when it is first needed.
function held(what, set, prompt) {
  if (prompt >= (DATA.sets[set].held[what] ?? 0)) return null;
  const id = `${what}-${set}-${Math.floor(prompt / DATA.perBlock)}`;
  if (!blocks.has(id)) blocks.set(id, JSON.parse(document.getElementById(id).textContent));
  return blocks.get(id)[prompt % DATA.perBlock];
}

function partOf(set, model) {
  return DATA.sets[set].parts[DATA.sets[set].models[model].part];
}

// The place of a prompt among a source's own, or undefined if the source lacks it.
function placeOf(part, prompt) {
  part.places ??= new Map(part.prompts.map((own, place) => [own, place]));
  return part.places.get(prompt);
}

function valueOf(part, name, place) {
  const column = Object.hasOwn(part.columns, name) ? part.columns[name] : null;
  return column ? column.values[column.codes[place]] : null;
}

function rowAt(set, model, prompt, trial) {
  const own = DATA.sets[set].models[model];
  const place = placeOf(partOf(set, model), prompt);
  const kind = trial < own.trials && DATA.sets[set].kinds[own.cells[place * own.trials + trial]];
  return kind ? { set, model, prompt, place, trial, kind } : null;
}

// The places of all turns of a row's conversation, or undefined if it stands alone.
function threadOf(row) {
  const part = partOf(row.set, row.model);
  part.next ??= new Map(part.back.flatMap((step, place) => (step ? [[place - step, place]] : [])));
  let first = row.place;
  while (part.back[first]) first -= part.back[first];
  const thread = [first];
  while (part.next.has(thread.at(-1))) thread.push(part.next.get(thread.at(-1)));
  return thread.length > 1 ? thread : undefined;
}

// The rows, with those of one model's conversation in one trial together.
function gathered(rows) {
  const groups = new Map();
  for (const row of rows) {
    const key = `${row.model} ${row.trial} ${threadOf(row)?.[0] ?? row.place}`;
    groups.get(key)?.push(row) ?? groups.set(key, [row]);
  }
  return [...groups.values()];
}

// As [speaker, text], all that was said up to a prompt's reply; or since the reply to `shown`.
function messagesOf(set, prompt, shown) {
  const own = held("prompts", set, prompt);
  const said = own?.messages ?? (own ? [["user", own.text]] : [["…", "Not in this report’s sample."]]);
  if (own?.follows === undefined) return said;
  return own.follows === shown ? said.slice(own.replied) : [...messagesOf(set, own.follows, shown), ...said];
}

// The other model's row for the same prompt: of the same trial, or else of its first.
function besideOf(row, model) {
  return rowAt(row.set, model, row.prompt, row.trial) ?? rowAt(row.set, model, row.prompt, 0);
}

function replyOf(row) {
  return held("replies", row.set, row.prompt)?.[row.model][row.trial] ?? null;
}

function idOf(row) {
  return partOf(row.set, row.model).ids?.[row.place] ?? `prompt ${row.prompt + 1}`;
}

function patternOf(search) {
  const literal = search.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return literal ? new RegExp(`(${literal})`, "i") : null;
}

function mentions(row, pattern) {
  const part = partOf(row.set, row.model);
  const [prompt, reply] = [held("prompts", row.set, row.prompt), replyOf(row)];
  const said = (prompt?.messages ?? []).slice(prompt?.replied).map(([, text]) => text);
  const texts = [prompt?.text, ...said, reply?.text, ...(reply?.calls ?? []), idOf(row)];
  const groups = DATA.text ? [] : Object.keys(part.columns).map((n) => valueOf(part, n, row.place));
  return [...texts, ...groups, DATA.text ? null : row.kind.label].some((t) => t && pattern.test(t));
}

// Rows that lack a label do not differ: nothing is known of them.
function differ(a, b) {
  const by = DATA.sets[a.set].custom ? "label" : "refused";
  return Boolean(a.kind.label && b?.kind.label) && a.kind[by] !== b.kind[by];
}

// The rows that a query finds, in the order of the prompts, by what they are to its metric.
function find(query) {
  const set = DATA.sets[query.set];
  const metric = set.metrics.indexOf(query.metric);
  const pattern = patternOf(query.search);
  const fits = set.parts.map((part) =>
    part.prompts.map((_, place) => [...query.where].every(([n, v]) => valueOf(part, n, place) === v)),
  );
  const models = (query.models ?? [...set.models.keys()]).filter((own) => own !== query.beside);
  const found = { counted: [], hits: [], misses: [], omitted: [], pending: [] };
  for (let prompt = 0; prompt < set.prompts; prompt++) {
    for (const model of models) {
      const { part, trials } = set.models[model];
      if (!fits[part][placeOf(set.parts[part], prompt)]) continue;
      for (let trial = 0; trial < trials; trial++) {
        const row = rowAt(query.set, model, prompt, trial);
        if (!row) continue;
        const role = row.kind.roles[metric];
        const counted = role & COUNTED;
        // A row that was left out might have had any label, so it stays in sight.
        if (query.label !== null && counted && row.kind.label !== query.label) continue;
        const other = query.beside === null ? null : besideOf(row, query.beside);
        if (query.differ && query.beside !== null && !differ(row, other)) continue;
        if (pattern && !mentions(row, pattern) && !(other && mentions(other, pattern))) continue;
        if (counted) {
          found.counted.push(row);
          (role & HIT ? found.hits : found.misses).push(row);
        }
        if (role & OMITTED) found.omitted.push(row);
        if (row.kind.gap === "pending") found.pending.push(row);
      }
    }
  }
  if (query.hitsFirst) found.counted = found.hits.concat(found.misses);
  return found;
}
