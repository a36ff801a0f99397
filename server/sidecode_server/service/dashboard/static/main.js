// The page's life: read the server, draw, wait, and again.

import { logOut, readOverview, readPreview, readTransfer, Refusal } from "./api.js";
import { draw, html } from "./dom.js";
import * as format from "./format.js";
import { arrays, totals, transfers } from "./lists.js";
import { preview } from "./preview.js";
import { scatter } from "./scatter.js";
import { choose, chooseOnly, chosen } from "./state.js";
import { legend, timeline } from "./timeline.js";
import { transfer } from "./transfer.js";

const REST_MS = 2000;

const find = selector => document.querySelector(selector);
const field = name => find(`[name=${name}]`);

let isPaused = false;
let latest = 0;  // The number of the newest refresh. The answers to older ones are dropped.
let timer;
let shown;  // What the page shows, and the choices that it was read for.

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const result = await read(chosen()).catch(fault => ({ fault }));
  if (turn !== latest) return;
  if (!isPaused && !document.hidden) timer = setTimeout(refresh, REST_MS);
  if (!result.fault) shown = result;
  showHealth(result.fault);
  showPanels();
}

async function read(choices) {
  const overview = await readOverview(choices);
  const newest = overview.recent[0];
  const number = choices.transfer ?? newest?.number;
  const detail = number === undefined ? {} : await readTransfer(number);
  const array = choices.array ?? detail.record?.name ?? overview.arrays[0]?.name;
  const picture = array && (await readPreview(array, choices.variable));
  return { choices, overview, number, detail, array, picture };
}

function showPanels() {
  if (!shown) return;
  const { choices, overview, number, detail, array, picture } = shown;
  const { by, only, before, after } = choices;
  const { stats, series, now } = overview;
  find("main").hidden = false;
  find("#log-out").hidden = !overview.caller;
  find("#welcome").hidden = stats.transfers > 0;
  find("#activity").hidden = stats.transfers === 0;
  find("#stored").hidden = stats.arrays === 0;

  const names = Object.keys(series.lines);
  draw("totals", totals, stats);
  draw("scatter", scatter, { records: overview.recent, by, names, selected: number });
  draw("timeline", timeline, { series, by, last: now - (now % series.step) });
  draw("legend", legend, { series, by, only });
  draw("transfers", transfers, { records: overview.transfers, before, selected: number });
  draw("transfer", transfer, { ...detail, isPinned: (choices.transfer ?? choices.array) !== null });
  draw("arrays", arrays, { entries: overview.arrays, after, selected: array });
  draw("preview", preview, picture);
}

function showHealth(fault) {
  const pulse = fault ? "Not updating" : isPaused ? "Paused" : "Live";
  draw("pulse", String, pulse);
  find("#pulse").classList.toggle("live", pulse === "Live");
  find("main").classList.toggle("stale", Boolean(fault));
  draw("trouble", trouble, fault && {
    status: fault instanceof Refusal ? fault.status : null,
    detail: fault.message,
    readAt: shown?.overview.now,
  });
}

function trouble({ status, detail, readAt }) {
  const age = readAt && ` This is how things stood at ${format.moment(readAt)}.`;
  if (status === 401 || status === 403) {
    return html("p", {}, readAt ? "Your login has lapsed. " : "This server needs an admin token. ",
      html("a", { href: "/login" }, "Log in"));
  }
  const cause = status ? `The server answered: ${detail}.` : "The server cannot be reached.";
  return html("p", {}, cause, age);
}

function showChoices() {
  const choices = chosen();
  for (const name of ["period", "by", "only", "prefix"]) field(name).value = choices[name] ?? "";
  field("only").disabled = choices.by === "all";
  refresh();
}

field("period").onchange = ({ target }) => choose({ period: target.value, before: null });
field("by").onchange = ({ target }) => choose({ by: target.value, only: null, before: null });
field("only").onchange = ({ target }) => chooseOnly(target.value || null);
field("prefix").onchange = ({ target }) => choose({ prefix: target.value || null, after: null });
for (const search of [field("only"), field("prefix")]) {  // Its cross clears it with no `change`.
  search.oninput = event => search.value || search.onchange(event);
}
find("#log-out").onclick = () => logOut().then(() => location.assign("/login"), showHealth);
find("#pause").onclick = ({ target }) => {
  isPaused = !isPaused;
  target.textContent = isPaused ? "Resume" : "Pause";
  refresh();
};
document.onvisibilitychange = () => document.hidden || isPaused || refresh();
onresize = showPanels;
onhashchange = showChoices;
showChoices();
