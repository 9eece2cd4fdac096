// The pages that are drawn in the browser. All their state is in the URL, and every text enters as a text node.
"use strict";

const retro = { waiting: new Map(), receive: (path, data) => retro.waiting.get(path)(data) };
const { view, folder } = document.currentScript.dataset;
const top_ = document.getElementById("view");
const PAGE = 100;
const FEWEST_TO_COMPARE = 5;

// Data

const loaded = new Map();

/** `fetch` does not work from file://, so data comes as a script that hands it over. */
function load(path) {
  const request = () => new Promise((resolve, reject) => {
    retro.waiting.set(path, resolve);
    document.head.append(h("script", { src: path, onerror: () => reject(new Error(`${path} is gone. Load this page again.`)) }));
  });
  if (!loaded.has(path)) loaded.set(path, request());
  return loaded.get(path);
}

async function catalog() {
  const index = await load(`${folder}/sessions.js`);
  const named = places => places.map(place => index.names[place]);
  index.sessions ??= index.rows.map(([key, title, day, started, labels, tags, sources, models, cost, active, turns, excluded], place) => {
    const [project, projectName, agent, client, outcome, kind] = named(labels);
    const text = `${title} ${key} ${projectName}`.toLowerCase();
    const lists = { tag: named(tags), source: named(sources), model: named(models) };
    return { place, key, title, day, started, project, projectName, agent, client, outcome, kind, cost, active, turns, excluded, text, ...lists };
  });
  return index;
}

// The URL

const asked = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const link = (page, state) => `${page}#${new URLSearchParams(Object.entries(state).filter(([, it]) => it != null && it !== ""))}`;
const sessionLink = (key, event) => link("session.html", { key, event });

function ask(change) {
  history.replaceState(null, "", link("", { ...asked(), page: null, ...change }));
  draw();
}

// Elements

function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter(child => child != null && child !== false));
  return element;
}

const share = part => h("i", { style: `--share: ${100 * (part || 0)}%` });
const bar = (name, part, value, href) => h("a", { class: "bar", href }, h("span", null, name), share(part), h("b", null, value));
const tile = (name, value, note) => h("div", { class: "tile" }, h("span", null, name), h("b", null, value), h("small", null, note));
const pill = state => h("span", { class: `pill ${state.replace(/\W/g, "")}` }, state);
const section = (title, ...children) => h("section", null, h("h2", null, title), ...children);
const faint = (...children) => h("p", { class: "faint" }, ...children);
const empty = (what, command) => h("div", { class: "empty" }, h("p", null, what), h("code", null, command));

/** A heading that starts with > is that of figures, and one with ~ that of a text which may be cut. */
function table(headings, rows) {
  const kind = place => ({ ">": "figure", "~": "long" })[headings[place][0]];
  const head = h("tr", null, headings.map((it, place) => h("th", { class: kind(place) }, it.replace(/^[>~]/, ""))));
  return h("div", { class: "wide" }, h("table", null, head, rows.map(row => h("tr", null, row.map((it, place) => h("td", { class: kind(place) }, it))))));
}

/** `options` are pairs of a value and its name. */
function chooser(label, name, options) {
  const select = h("select", { name, onchange: () => ask({ [name]: select.value }) }, options.map(([value, text]) => h("option", { value }, text)));
  return h("label", null, label, select);
}

const input = (label, name, type) => h("label", { class: type }, label, h("input", { name, type, oninput: event => ask({ [name]: event.target.value }) }));

// Figures, as `figures.rs` writes them

const orDash = show => value => (value == null ? "–" : show(value));
const pad = number => String(number).padStart(2, "0");
const dollars = orDash(it => (it === 0 || it >= 0.1 ? `$${it.toFixed(2)}` : it >= 0.0001 ? `$${it.toFixed(4)}` : "<$0.0001"));
const tokens = it => (it >= 999.5e6 ? `${(it / 1e9).toFixed(1)}B` : it >= 999500 ? `${(it / 1e6).toFixed(1)}M` : it >= 1e4 ? `${(it / 1e3).toFixed(0)}k` : it.toFixed(0));
const seconds = orDash(it => {
  const [whole, minutes] = [Math.floor(it), Math.floor(it / 60)];
  return it < 60 ? `${it.toFixed(1)} s` : it < 3600 ? `${minutes} min ${pad(whole % 60)} s` : `${Math.floor(minutes / 60)} h ${pad(minutes % 60)} min`;
});
const time = orDash(it => new Date(it * 1000 - new Date(it * 1000).getTimezoneOffset() * 60000).toISOString().slice(0, 16).replace("T", " "));
const plain = it => it.toFixed(Number.isInteger(it) || it >= 100 ? 0 : 1);
const figure = (signal, value) =>
  typeof value === "number" ? ({ USD: dollars, seconds, tokens, ratio: it => it.toFixed(2) }[signal.unit] ?? plain)(value) : String(value ?? "–");
const sum = values => values.reduce((a, b) => a + b, 0);

/** Of sorted values, as `retro signal summary` takes it. */
function quantile(sorted, part) {
  const at = part * (sorted.length - 1);
  return sorted[Math.floor(at)] + (sorted[Math.ceil(at)] - sorted[Math.floor(at)]) * (at % 1);
}

function grouped(items, keysOf) {
  const groups = new Map();
  for (const item of items) for (const key of [keysOf(item)].flat()) (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  return [...groups].sort((a, b) => b[1].length - a[1].length);
}

// Filters

const FACETS = { project: "Project", agent: "Agent", client: "Client", model: "Model", outcome: "Outcome", kind: "Kind of work", tag: "Tag" };
const facetName = (facet, value, sessions) => (facet === "project" ? sessions[0].projectName : value);

function filters({ sessions }, ...more) {
  const options = facet => grouped(sessions, it => it[facet]).map(([value, those]) => [value, facetName(facet, value, those)]);
  const facets = Object.entries(FACETS).map(([facet, label]) => chooser(label, facet, [["", "Any"], ...options(facet)]));
  return h("form", { class: "filters", onsubmit: () => false }, facets, input("From", "from", "date"), input("To", "to", "date"), more);
}

/** `values` are those of the signal that the state names. */
function filtered({ sessions }, state, values) {
  const { from, to, min, max, under, is } = state;
  const words = (state.search ?? "").toLowerCase().split(" ").filter(Boolean);
  const facets = [...Object.keys(FACETS), "source"].filter(facet => state[facet]);
  const has = (value, wanted) => (Array.isArray(value) ? value.includes(wanted) : value === wanted);
  const fits = value => value != null && !(value < Number(min)) && !(value > Number(max)) && !(value >= Number(under)) && (!is || String(value) === is);
  return sessions.filter(it =>
    (state.excluded === "too" || Boolean(it.excluded) === (state.excluded === "only"))
    && (!from || it.day >= from) && (!to || it.day <= to)
    && facets.every(facet => has(it[facet], state[facet]))
    && words.every(word => it.text.includes(word))
    && (!values || fits(values[it.place])));
}

/** The form is made once, so that typing in it does not lose the focus. */
function framed(title, form, state, ...content) {
  if (!top_.querySelector("form")) top_.replaceChildren(h("h1", null, title), form(), h("div", { "aria-live": "polite" }));
  for (const field of top_.querySelector("form").elements) {
    if (field !== document.activeElement || field.tagName === "SELECT") field.value = state[field.name] ?? "";
  }
  top_.lastChild.replaceChildren(...content.filter(Boolean));
}

const signalOf = (index, id) => index.signals.find(signal => signal.id === id);

// Pages

async function sessions(state) {
  const index = await catalog();
  const signal = signalOf(index, state.signal);
  const values = signal && (await load(`${folder}/${signal.id}.js`));
  const found = filtered(index, state, values);
  const rank = { cost: it => it.cost, active: it => it.active, turns: it => it.turns }[state.sort];
  if (rank) found.sort((a, b) => (rank(b) ?? -1) - (rank(a) ?? -1));
  const first = Math.max(0, (parseInt(state.page) || 1) - 1) * PAGE;
  const priced = found.map(it => it.cost).filter(cost => cost != null);

  const row = it => [
    h("a", { href: sessionLink(it.key) }, it.title || it.key), time(it.started), it.projectName, it.agent,
    pill(it.excluded ? "excluded" : it.outcome), it.turns, seconds(it.active), dollars(it.cost), ...(signal ? [figure(signal, values[it.place])] : []),
  ];
  const headings = ["~Session", "Started", "Project", "Agent", "Outcome", ">Turns", ">Active", ">Cost", ...(signal ? [`>${signal.title}`] : [])];
  const turn = (step, name) => h("a", { href: link("", { ...state, page: first / PAGE + 1 + step }) }, name);
  const hidden = [signal?.title, state.source].filter(Boolean);
  const form = () => {
    const excluded = chooser("Excluded", "excluded", [["", "Hidden"], ["too", "Shown"], ["only", "Only those"]]);
    const sort = chooser("Sort by", "sort", [["", "Newest"], ["cost", "Cost"], ["active", "Active time"], ["turns", "Turns"]]);
    const made = filters(index, excluded, sort);
    made.prepend(input("Search", "search", "search"));
    return made;
  };
  framed("Sessions", form, state,
    h("p", { id: "count" }, h("b", null, found.length), found.length === 1 ? " session, " : " sessions, ", dollars(priced.length ? sum(priced) : null),
      priced.length < found.length && ` (known for ${priced.length})`, hidden.length > 0 && `, narrowed by ${hidden.join(" and ")}`,
      Object.keys(state).length > 0 && [" · ", h("a", { href: "#" }, "Clear the filters")]),
    found.length ? h("section", null, table(headings, found.slice(first, first + PAGE).map(row))) : empty("There are no such sessions. Bring in new ones with:", "retro sync"),
    found.length > PAGE && h("p", { class: "axis" }, first > 0 ? turn(-1, "← Previous") : h("span"),
      `${first + 1} to ${Math.min(first + PAGE, found.length)}`, first + PAGE < found.length ? turn(1, "Next →") : h("span")));
}

/** The entries of a rendered transcript: a heading with an anchor, and maybe a fenced text. */
function* entries(markdown) {
  const pattern = /^(#+) (.*?)(?:, (\S+Z))?(?: <a id="(.*)"><\/a>)?\n(?:(`{3,})\n([^]*?)\n\5\n)?/gm;
  for (const [, level, heading, at, id, , text] of markdown.matchAll(pattern)) {
    if (!heading.startsWith("`")) yield { isMinor: level.length > 2, heading, at, id, text };
  }
}

async function session(state) {
  const index = await catalog();
  const it = index.sessions.find(({ key }) => key === state.key);
  if (!it) return top_.replaceChildren(h("h1", null, "Session"), empty("The dashboard has no such session. Bring it up to date with:", "retro sync; retro dashboard build"));
  if (top_.dataset.key !== it.key) {
    const [about, line] = (await load(`${folder}/details-${Math.floor(it.place / index.shard)}.js`))[it.place % index.shard];
    const transcript = it.excluded ? [] : [...entries(await load(`transcripts/${it.key}.js`))];
    top_.replaceChildren(...describe(it, about, line, transcript, index.signals));
    top_.dataset.key = it.key;
    document.title = `${it.title || it.key} · retro`;
  }
  top_.querySelector(".cited")?.classList.remove("cited");
  const cited = [...top_.querySelectorAll("[data-event]")].find(turn => turn.dataset.event === anchor(state.event ?? ""));
  cited?.classList.add("cited");
  cited?.scrollIntoView({ block: "center" });
}

const anchor = event => event.replace(/[^\w:.#-]/gu, "_");

function describe(it, about, line, transcript, signals) {
  const shown = new Set(transcript.map(entry => entry.id));
  const cite = (event, place) => [h("a", { href: sessionLink(it.key, event), title: event }, `#${place + 1}`), " "];
  const evidence = events => (events ?? []).filter(event => event && shown.has(anchor(event))).map(cite);
  const other = key => [h("a", { href: sessionLink(key) }, key), " "];
  const facts = [
    ["Project", [h("a", { href: link("sessions.html", { project: it.project }) }, it.projectName), ` (by ${about.project_source})`]],
    ["Agent", `${it.agent}, ${it.client}`], ["Models", it.model.join(", ")], ["Folder", about.cwd], ["Branch", about.branch],
    ["Parent", about.parent && other(about.parent)], ["Subagents", about.subagents?.map(other)],
    ...Object.entries(about.tags).map(([tag, sources]) => [`Tag ${tag}`, sources.join(", ")]),
    ...about.markers.map(marker => ["Marker", [`${marker.directive} ${marker.value ?? ""} `, evidence([marker.event_id])]]),
  ];
  const measured = signals.filter(signal => line?.values[signal.id] != null);
  const reading = signal => [h("span", { title: signal.description }, signal.title), figure(signal, line.values[signal.id]), evidence(line.evidence[signal.id])];
  const turn = ({ isMinor, heading, at, id, text }) =>
    h("div", { class: `turn ${heading.toLowerCase().replace(/\W/g, "")}${isMinor ? " minor" : ""}`, "data-event": id },
      h("b", { title: at }, heading), text != null && h("pre", { class: "text" }, text));
  return [
    h("p", { class: "trail" }, h("a", { href: "sessions.html" }, "Sessions"), ` / ${it.key}`),
    h("h1", null, it.title || it.key, " ", pill(it.excluded ? "excluded" : it.outcome)),
    h("div", { class: "tiles" }, tile("Started", time(it.started)), tile("Active time", seconds(it.active), `of ${seconds(about.duration_s)}`),
      tile("Turns", it.turns), tile("Cost", dollars(it.cost), line?.usage_counted_in && "counted in its parent")),
    h("div", { class: "split" },
      section("Transcript", it.excluded ? empty("An excluded session's transcript is not published. To see why it is excluded:", `retro sessions explain ${it.key}`) : transcript.map(turn)),
      h("aside", null,
        section("About", h("dl", null, facts.filter(([, value]) => value).map(([name, value]) => [h("dt", null, name), h("dd", null, value)]))),
        measured.length > 0 && section("Signals", table(["Signal", ">Value", "Evidence"], measured.map(reading))))),
  ];
}

function histogram(signal, sorted, scope) {
  // The last column takes the long tail.
  const [low, high] = [sorted[0], quantile(sorted, 0.98)];
  const isWhole = sorted.every(Number.isInteger);
  const width = isWhole ? Math.ceil((high - low + 1) / 30) : (high - low) / 30 || 1;
  const counts = Array(Math.floor((high - low) / width) + 1).fill(0);
  const edge = place => low + place * width;
  let place = 0;
  for (const value of sorted) {
    while (place < counts.length - 1 && value >= edge(place + 1)) place++;
    counts[place]++;
  }
  const column = (count, place) => {
    const title = `From ${figure(signal, edge(place))}: ${count}`;
    const href = link("sessions.html", { ...scope, min: edge(place), under: place < counts.length - 1 ? edge(place + 1) : null });
    return h("a", { href, title, "aria-label": title }, share(count / Math.max(...counts)));
  };
  const ends = [figure(signal, low), `${figure(signal, edge(counts.length - 1))} and up`];
  return [h("div", { class: "columns" }, counts.map(column)), h("p", { class: "axis" }, ends.map(end => h("span", null, end)))];
}

async function signals(state) {
  const index = await catalog();
  const signal = signalOf(index, state.signal) ?? index.signals[0];
  const by = Object.hasOwn(FACETS, state.by ?? "") ? state.by : "agent";
  const values = await load(`${folder}/${signal.id}.js`);
  const scope = { ...state, signal: signal.id, by: null };
  const found = filtered(index, scope, values);
  const valuesOf = those => those.map(it => values[it.place]);
  const sortedOf = those => Float64Array.from(valuesOf(those)).sort();
  const isNumber = signal.kind === "number";
  const kinds = those => grouped(valuesOf(those), String);

  const groups = grouped(found, it => it[by]);
  const compared = groups.filter(([, those]) => those.length >= FEWEST_TO_COMPARE).slice(0, 30);
  const usual = found.length > 0 && !isNumber && (signal.kind === "boolean" ? "true" : kinds(found)[0][0]);
  const measure = those => (isNumber ? quantile(sortedOf(those), 0.5) : valuesOf(those).filter(it => String(it) === usual).length / those.length);
  const measures = compared.map(([, those]) => measure(those));
  const comparison = compared.map(([value, those], place) => bar(`${facetName(by, value, those)} (${those.length})`,
    measures[place] / (isNumber ? Math.max(...measures) : 1), isNumber ? figure(signal, measures[place]) : `${(100 * measures[place]).toFixed(0)}%`,
    link("sessions.html", { ...scope, [by]: value })));
  const tooFew = groups.filter(([, those]) => those.length < FEWEST_TO_COMPARE).length;

  const sorted = isNumber ? sortedOf(found) : [];
  const figures = { Sum: signal.unit === "ratio" ? null : sum(sorted), Mean: sum(sorted) / sorted.length, Median: quantile(sorted, 0.5), "90th percentile": quantile(sorted, 0.9) };
  const form = () => {
    const made = filters(index);
    const all = index.signals.map(it => [it.id, `${it.category}: ${it.title}`]);
    made.prepend(chooser("Signal", "signal", all), chooser("Compare by", "by", Object.entries(FACETS)));
    made.firstChild.className = "search";
    return made;
  };
  const content = () => [
    h("div", { class: "tiles" }, tile("Sessions", found.length), isNumber && Object.entries(figures).map(([name, value]) => tile(name, figure(signal, value)))),
    h("div", { class: "grid" },
      section("Distribution", isNumber ? histogram(signal, sorted, scope)
        : kinds(found).map(([value, those]) => bar(value, those.length / found.length, those.length, link("sessions.html", { ...scope, is: value })))),
      section(`${isNumber ? "Median" : `Share of “${usual}”`}, by ${FACETS[by].toLowerCase()}`, comparison,
        tooFew > 0 && faint(`${tooFew} with under ${FEWEST_TO_COMPARE} sessions left out.`))),
  ];
  framed("Signals", form, { ...state, signal: signal.id, by },
    h("p", null, h("b", null, signal.title), ": ", signal.description, " ", signal.method === "heuristic" && pill("heuristic")),
    ...(found.length ? content() : [empty("No session has this signal. Bring in new ones with:", "retro sync")]));
}

/** Any two of a task's attempts, side by side. */
function attempts(state) {
  const panels = [...document.querySelectorAll("template")];
  const named = id => panels.find(panel => panel.dataset.id === id);
  const left = named(state.left) ?? panels[0];
  const right = named(state.right) ?? panels.find(panel => panel !== left) ?? left;
  const options = panels.map(({ dataset }) => [dataset.id, dataset.name]);
  if (!top_.firstChild) top_.append(...["left", "right"].map(side => h("section", null, h("div", { class: "filters" }, chooser(`On the ${side}`, side, options)), h("div"))));
  [left, right].forEach((panel, place) => {
    top_.children[place].querySelector("select").value = panel.dataset.id;
    top_.children[place].lastChild.replaceChildren(panel.content.cloneNode(true));
  });
}

let drawing = Promise.resolve();

/** One at a time, so that the last state is the one that shows. */
function draw() {
  drawing = drawing.then(async () => {
    const started = performance.now();
    await { sessions, session, signals, attempts }[view](asked());
    top_.dataset.drawn = location.hash;
    top_.dataset.millis = (top_.offsetHeight, performance.now() - started);
  }).catch(error => {
    top_.replaceChildren(h("p", { class: "bad" }, error.message));
    console.error(error);
  });
}

addEventListener("hashchange", draw);
draw();
