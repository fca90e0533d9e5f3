// The page at /chgate/. It only sends SQL statements, and keeps the login in memory alone.
// Whatever comes from the server goes into the page as text, never as markup.
/* global KINDS -- console.c puts the kinds of source before this script. */
const REFRESH_MILLISECONDS = 1000;
const PLOTTED_POINTS = 60;
const SHOWN_JOBS = 200;
const ACTIONS = { queued: ["Pause", "Cancel"], running: ["Pause", "Cancel"], paused: ["Resume", "Cancel"], failed: ["Resume", "Cancel"] };

const find = (selector) => document.querySelector(selector);
const quote = (text, mark) => mark + text.replaceAll("\\", "\\\\").replaceAll(mark, `\\${mark}`) + mark;
// A header takes one character for each byte.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
const shown = new Map();
let login = null;
let asked = 0;
let drawn = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Not Basic authentication, whose failure would bring up the browser's own dialog.
async function query(sql, as = login) {
  const headers = { "X-ClickHouse-User": asBytes(as.user), "X-ClickHouse-Key": asBytes(as.password) };
  const response = await fetch("../?default_format=JSONEachRow", { method: "POST", body: sql, headers, credentials: "omit" });
  const text = await response.text();
  if (!response.ok) throw new Error(text.replace(/^Code: \d+\. DB::Exception: | \(version .*\)\s*$/g, ""));
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

async function attempt(work) {
  try {
    await work();
    find("#problem").textContent = "";
  } catch (error) {
    find("#problem").textContent = error.message;
  }
}

function plot(values, caption) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "polyline"));
  const top = Math.max(...values) || 1;
  const step = 120 / Math.max(values.length - 1, 10);
  line.setAttribute("points", values.map((value, i) => `${i * step},${22 - (20 * value) / top}`).join(" "));
  return [svg, element("small", {}, caption)];
}

function button(job, verb) {
  const act = async () => {
    if (verb === "Cancel" && !confirm(`Cancel the job that fills ${job.target}?`)) return;
    await query(`${verb} JOB ${quote(job.job_id, "'")}`);
    await refresh();
  };
  return element("button", { onclick: () => attempt(act) }, verb);
}

function remember(view, job) {
  const now = performance.now() / 1000;
  if (view.at && now - view.at < 0.5) return;
  if (view.at) view.rates.push(Math.max(job.rows - view.rows, 0) / (now - view.at));
  if (job.lag_seconds !== null) view.lags.push(job.lag_seconds);
  Object.assign(view, { at: now, rows: job.rows, rates: view.rates.slice(-PLOTTED_POINTS), lags: view.lags.slice(-PLOTTED_POINTS) });
}

function draw(view, job) {
  const [name, state, progress, rate, lag, actions] = view.row.cells;
  const isLive = job.state === "running";
  const rows = `${Number(job.rows).toLocaleString()} ${Number(job.rows) === 1 ? "row" : "rows"}`;
  const rejected = job.rejected > 0 ? `, ${job.rejected} rejected` : "";
  name.replaceChildren(
    element("b", {}, job.target),
    element("small", {}, `${job.kind} · ${job.source} · ${job.job_id}`),
    element("small", {}, job.notes),
    element("small", { className: "error" }, job.error),
  );
  state.replaceChildren(element("span", { className: job.state }, job.state), element("small", {}, job.phase));
  progress.replaceChildren(element("progress", { value: job.progress }), element("small", {}, `${rows}${rejected}`));
  rate.replaceChildren(...(isLive && view.rates.length ? plot(view.rates, Math.round(view.rates.at(-1)).toLocaleString()) : []));
  lag.replaceChildren(...(job.lag_seconds === null ? [] : plot(view.lags, `${job.lag_seconds.toFixed(1)} s`)));
  // A button that is replaced in mid-click loses the click.
  if (view.state !== job.state) actions.replaceChildren(...(ACTIONS[job.state] ?? []).map((verb) => button(job, verb)));
  view.state = job.state;
}

async function refresh() {
  const turn = ++asked;
  const all = await query("SHOW JOBS");
  if (turn < drawn) return; // An answer that was overtaken would bring back an old state.
  drawn = turn;
  const jobs = all.filter((job, i) => i >= all.length - SHOWN_JOBS || job.state in ACTIONS);
  for (const job of jobs) {
    if (!shown.has(job.job_id)) {
      const row = element("tr", {}, element("td", { className: "job" }), ...Array.from({ length: 5 }, () => element("td", {})));
      shown.set(job.job_id, { row, rates: [], lags: [] });
      find("#jobs").prepend(row);
    }
    remember(shown.get(job.job_id), job);
    draw(shown.get(job.job_id), job);
  }
  for (const [id, view] of shown) {
    if (jobs.some((job) => job.job_id === id)) continue;
    view.row.remove();
    shown.delete(id);
  }
  find("#empty").textContent = jobs.length ? "" : "No jobs yet.";
}

async function keepRefreshing() {
  await refresh().catch((error) => (find("#empty").textContent = `Not up to date: ${error.message}`));
  setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
}

function onSubmit(selector, work) {
  find(selector).onsubmit = (event) => {
    event.preventDefault();
    attempt(() => work(Object.fromEntries(new FormData(event.target)), event.submitter?.value));
  };
}

onSubmit("#sign-in", async (given) => {
  const stored = await query("SHOW SOURCES", given);
  login = given;
  find("#sources").replaceChildren(...[...KINDS, ...stored.map((source) => source.name)].map((value) => element("option", { value })));
  find("[name=source]").value ||= KINDS[0];
  find("#who").textContent = given.user;
  find("#sign-in").hidden = true;
  find("main").hidden = find("#sign-out").hidden = false;
  keepRefreshing();
});

// ASYNC stands before SETTINGS.
function inBackground(statement) {
  const words = statement.matchAll(/(['"`])(?:\\.|(?!\1)[^\\])*\1|\bSETTINGS(?=\s+\w+\s*=)/gis);
  const at = [...words].find((word) => !word[1])?.index ?? statement.length;
  return `${statement.slice(0, at)}\nASYNC ${statement.slice(at)}`;
}

onSubmit("#import", async (form, choice) => {
  const table = form.table.trim().split(".").map((part) => quote(part, "`")).join(".");
  const statement = `IMPORT FROM ${quote(form.source.trim(), "`")} ${quote(form.location.trim(), "'")} INTO ${table} ${form.rest}`;
  find("#preview").textContent = "";
  const rows = await query(choice === "run" ? inBackground(statement) : `EXPLAIN ${statement}`);
  if (choice === "run") await refresh();
  else find("#preview").textContent = rows.map((row) => `${row.statement};`).join("\n\n");
});

find("#sign-out").onclick = () => location.reload();
