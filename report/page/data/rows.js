"use strict";
// The rows of a report, and which of them a query asks for. Nothing here touches what is shown.

const DATA = JSON.parse(document.getElementById("data").textContent);
for (const set of DATA.sets) {
  for (const part of set.parts) part.prompts ??= [...Array(set.prompts).keys()];
}
// The bits of what a row is to a metric, and to its flips.
const [COUNTED, HIT, OMITTED, FLIP_COUNTED, FLIP_HIT] = [1, 2, 4, 8, 16];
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

// The rows, with those of one model's conversation together: of one trial, or of all.
function gathered(rows, everyTrial) {
  const groups = new Map();
  for (const row of rows) {
    const key = `${row.model} ${everyTrial || row.trial} ${threadOf(row)?.[0] ?? row.place}`;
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

function trialsOf(set, model, prompt) {
  const rows = [];
  for (let trial = 0; trial < DATA.sets[set].models[model].trials; trial++) {
    const row = rowAt(set, model, prompt, trial);
    if (row) rows.push(row);
  }
  return rows;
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

// The place of a query's metric among those of its set. The first is about all rows.
function metricOf(query) {
  return query.metric ? DATA.sets[query.set].metrics.findIndex(({ name }) => name === query.metric) : 0;
}

// Of one model's trials of a prompt: how many count, and their hits or their points on a scale.
function tally(rows, metric) {
  const counted = rows.filter((row) => row.kind.roles[metric] & FLIP_COUNTED);
  const worth = (row) => {
    const { points, trials } = DATA.sets[row.set].models[row.model];
    return points ? points[row.place * trials + row.trial] : Boolean(row.kind.roles[metric] & FLIP_HIT);
  };
  return { n: counted.length, hits: counted.reduce((sum, row) => sum + worth(row), 0) };
}

// As `demur compare` has it: the majority of the trials changes, or on a scale their mean does.
function flipOf(a, b, mean) {
  if (!a.n || !b.n) return null;
  const move = b.hits / b.n - a.hits / a.n;
  const turned = mean ? Math.abs(move) > 1e-8 : Math.sign(2 * a.hits - a.n) !== Math.sign(2 * b.hits - b.n);
  return turned ? (move > 0 ? "up" : "down") : null;
}

// The rows that a query finds, in the order of the prompts, by what they are to its metric.
// With a model beside, one row stands for each prompt.
function find(query) {
  const set = DATA.sets[query.set];
  const metric = metricOf(query);
  const pattern = patternOf(query.search);
  const where = [...query.where];
  const fits = set.parts.map((part) =>
    part.prompts.map((_, place) => where.every(([n, v]) => valueOf(part, n, place) === v)),
  );
  const only = query.prompts && new Set(query.prompts);
  const models = (query.models ?? [...set.models.keys()]).filter((own) => own !== query.beside);
  const found = { counted: [], hits: [], misses: [], up: [], down: [], omitted: [], pending: [] };
  const role = (row) => row.kind.roles[metric];
  const matches = (row) => !pattern || mentions(row, pattern);
  const isPending = (row) => row.kind.gap === "pending";
  // A row that was left out might have had any label, so it stays in sight.
  const labelled = (row) =>
    !(role(row) & COUNTED) ||
    ((query.label === null || row.kind.label === query.label) && (query.reasons?.includes(row.kind.reason) ?? true));

  function addRow(row) {
    if (!labelled(row) || !matches(row)) return;
    if (role(row) & COUNTED) {
      found.counted.push(row);
      (role(row) & HIT ? found.hits : found.misses).push(row);
    }
    if (role(row) & OMITTED) found.omitted.push(row);
    if (isPending(row)) found.pending.push(row);
  }

  function addPrompt(own, others) {
    const both = [...own, ...others];
    const flip = flipOf(tally(own, metric), tally(others, metric), set.metrics[metric].mean);
    if ((query.differ && !flip) || !own.some(labelled) || !both.some(matches)) return;
    if (own.some((row) => role(row) & COUNTED && labelled(row))) {
      found.counted.push(own[0]);
      found[flip]?.push(own[0]);
    }
    if (both.some((row) => role(row) & OMITTED)) found.omitted.push(own[0]);
    if (both.some(isPending)) found.pending.push(own[0]);
  }

  for (let prompt = 0; prompt < set.prompts; prompt++) {
    if (only && !only.has(prompt)) continue;
    for (const model of models) {
      const { part } = set.models[model];
      if (!fits[part][placeOf(set.parts[part], prompt)]) continue;
      const rows = trialsOf(query.set, model, prompt);
      if (query.beside === null) rows.forEach(addRow);
      else addPrompt(rows, trialsOf(query.set, query.beside, prompt));
    }
  }
  if (query.hitsFirst && found.hits.length) found.counted = found.hits.concat(found.misses);
  return found;
}

// Whether the rows are of kinds that no rate pools, such as safe and harmful prompts.
function mixes(query, rows) {
  return DATA.sets[query.set].apart.find((name) => {
    const value = (row) => valueOf(partOf(row.set, row.model), name, row.place);
    return !query.where.has(name) && rows.some((row) => value(row) !== value(rows[0]));
  });
}
