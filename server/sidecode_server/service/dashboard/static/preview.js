// A stored array beside its side data: lines for series and columns, pictures for fields.

import { chart, curve, extent, key, linear } from "./chart.js";
import { html, listed, named, note, nothing, svg } from "./dom.js";
import { fields } from "./fields.js";
import * as format from "./format.js";
import { choose } from "./state.js";

const MOST_COLUMNS = 6;  // A matrix as narrow as this is a table, with a colour for each column.

export function preview({ entry, variable, own, sides, unshown, problem }, width) {
  if (problem) return nothing(problem);
  const layer = (role, { name, values }) => ({ caption: [role, named(name)], values });
  const paired = sides.filter(it => it.matched);
  const layers = [
    layer("Stored: ", own),
    ...paired.map(side => layer("Side: ", side)),
    ...paired.slice(0, 1).map(side => difference(own, side)),
  ];
  return [
    html("div", { class: "controls" },
      html("p", {}, html("b", {}, named(entry.name)), ` ${windowOf(own)}`),
      entry.variables.length > 1 && variables(entry, variable)),
    figures(own, layers, width),
    sides.filter(it => it.values && !it.matched).map(side => [
      note(named(side.name), ` ${windowOf(side)} does not pair with it value for value.`),
      figures(side, [layer("Side: ", side)], width),
    ]),
    sides.filter(it => it.problem).map(side => note(`No preview of side data: ${side.problem}.`)),
    unshown.length > 0 && note("Also side data: ", listed(unshown)),
    !sides.length && note("No side data is on record for it."),
  ];
}

function difference(own, side) {
  const minus = (a, b) => (a !== null && b !== null && Number.isFinite(a - b) ? a - b : null);
  const values = own.values.map((row, y) => row.map((it, x) => minus(it, side.values[y][x])));
  return { caption: ["Stored − ", named(side.name)], values, isSigned: true };
}

function variables({ name, variables }, chosen) {
  const change = event => choose({ array: name, variable: event.target.selectedIndex });
  return html("select", { "aria-label": "Variable", "data-key": "variable", change },
    variables.map((it, at) => html("option", at === chosen ? { selected: "" } : {}, it.name)));
}

/** The part that is shown, as numpy would index it. */
function windowOf({ shape, window }) {
  const spans = window.map(([start, stop], axis) => {
    if (stop - start === shape[axis]) return ":";
    return stop - start === 1 ? start : `${start}:`;
  });
  return spans.every(it => it === ":") ? "" : `[${spans.join(", ")}]`;
}

/** Each layer has a scale of its own, since side data may be in other units. */
function figures({ window, values }, layers, width) {
  if (values.flat().every(it => it === null)) return nothing("There are no values here to show.");
  const [rows, columns] = [[0, 1], [0, 1], ...window].slice(-2);
  const isSeries = values.length === 1;
  if (!isSeries && values[0].length > MOST_COLUMNS) {
    return fields(layers, (columns[1] - columns[0]) / (rows[1] - rows[0]));
  }
  const size = { width, height: layers.length > 1 ? 100 : 240 };
  const transposed = matrix => matrix[0].map((_, column) => matrix.map(row => row[column]));
  return [
    layers.map(({ caption, values }) => html("figure", {},
      html("figcaption", {}, caption),
      isSeries ? lines(values, columns, size) : lines(transposed(values), rows, size))),
    !isSeries && note(values[0].map((_, column) => key(`line-${column}`, `Column ${column}`))),
  ];
}

/** Each series is evenly spaced from `start` to `stop`. */
function lines(series, [start, stop], { width, height }) {
  const x = linear(start, stop - 1, { steps: width / 90, whole: true, label: format.count });
  const y = linear(...extent(series.flat()), { steps: height / 25 });
  const place = at => start + (at * (stop - 1 - start)) / Math.max(series[0].length - 1, 1);
  return chart({ width, height, x, y }, (across, up) => series.map((values, colour) =>
    svg("g", { class: `line-${colour}` },
      curve(values.map((it, at) => it !== null && [across(place(at)), up(it)])))));
}
