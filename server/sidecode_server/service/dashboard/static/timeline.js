// Rate, mismatch and round trips over time, with a line for each sender or feed.

import { chart, curve, extent, fromZero, key, time, tooltip } from "./chart.js";
import { button, note, nothing, svg, table } from "./dom.js";
import * as format from "./format.js";
import { chooseOnly } from "./state.js";

const MOST_LINES = 12;  // As /v1/series gives.
const LEAST_STEPS = 10;
const HEIGHT = 108;

const MEASURES = [
  { field: "rate", heading: "Uplink bits a value", label: format.figure },
  { field: "mismatch_rate", heading: "Mismatch rate", label: format.percent },
  { field: "round_trips", heading: "Round trips", label: format.figure, whole: true },
];

export const colourOf = (name, names) =>
  names.includes(name) ? `line-${names.indexOf(name)}` : "line-other";

const titleOf = (name, by) => ({ sender: format.sender(name), feed: name, all: "All" })[by];

/** `last` is the start of the step that is running now. */
export function timeline({ series: { step, lines }, by, last }, width) {
  const names = Object.keys(lines);
  const points = names.flatMap(name => lines[name].map(point => ({ name, ...point })));
  if (!points.length) {
    return by === "feed"
      ? nothing("No feeds in this period. A feed is a name sent to with --append or --replace.")
      : nothing("No transfers in this period.");
  }
  const steps = Map.groupBy(points, it => it.start);
  const x = time(...extent([last - LEAST_STEPS * step, last, ...steps.keys()]), width / 90);

  return MEASURES.map(({ field, heading, label, whole }) => {
    const y = fromZero(points.map(it => it[field]), { label, whole });
    return chart({ heading, width, height: HEIGHT, x, y }, (across, up) => {
      const line = name => {
        const known = lines[name].filter(it => it[field] !== null);
        const pixels = known.flatMap((it, at) => {
          const pixel = [across(it.start), up(it[field])];
          return known[at - 1]?.start === it.start - step ? [pixel] : [null, pixel];  // Or a gap.
        });
        return svg("g", { class: colourOf(name, names) }, curve(pixels));
      };
      const readout = ([start, members]) => {
        const [left, right] = [start - step / 2, start + step / 2].map(across);
        const figures = members.map(it => `${titleOf(it.name, by)}: ${label(it[field])}`);
        const box = { x: left, y: 20, width: right - left, height: up(0) - 20 };
        return svg("rect", { class: "step", ...box }, tooltip(format.moment(start), ...figures));
      };
      return [names.map(line), [...steps].map(readout)];
    });
  });
}

/** The same lines in figures. Choosing one shows it alone. */
export function legend({ series: { lines }, by, only }) {
  const names = Object.keys(lines);
  if (!names.length) return only !== null && button("everyone", "Show all", () => chooseOnly(null));
  const sum = (name, term) => lines[name].reduce((total, it) => total + term(it), 0);
  const total = (name, field) => sum(name, it => it[field]);
  const mean = (name, field) =>
    sum(name, it => it[field] * it.transfers) / total(name, "transfers");
  const chooser = name => button(name || "/", titleOf(name, by),
    () => chooseOnly(only === name ? null : name), { "aria-current": only === name });
  return [
    table(names, 1, {
      [by === "feed" ? "Feed" : "Sender"]: name =>
        key(colourOf(name, names), by === "all" ? titleOf(name, by) : chooser(name)),
      "Transfers": name => format.count(total(name, "transfers")),
      "Uplink": name => format.bytes(total(name, "uplink_bytes")),
      "Downlink": name => format.bytes(total(name, "downlink_bytes")),
      "Saved": name => format.bytes(total(name, "raw_bytes") - total(name, "uplink_bytes")),
      "Bits a value": name => format.figure(format.rate(
        { values: total(name, "values"), uplink_bytes: total(name, "uplink_bytes") })),
      "Mismatch": name => format.percent(mean(name, "mismatch_rate")),
      "Round trips": name => format.figure(mean(name, "round_trips")),
    }),
    names.length === MOST_LINES && note(`The ${MOST_LINES} busiest. “Only” finds any other.`),
  ];
}
