// Axes and frames. An axis has `ticks`, `label(tick)`, and `share(value)`: 0 to 1 along it.

import { html, svg } from "./dom.js";
import * as format from "./format.js";

const MARGIN = { right: 12, bottom: 22, left: 52 };
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 360, 720].map(minutes => 60 * minutes);
const DAY = 86400;

const range = length => Array.from({ length }, (_, at) => at);

export function extent(values) {
  const present = values.filter(it => it !== null);
  return present.reduce(([low, high], it) => [Math.min(low, it), Math.max(high, it)],
    present.length ? [present[0], present[0]] : [0, 0]);
}

/** Halved first, so that no difference of two floats can overflow. */
export const shareOf = (value, low, high) =>
  low / 2 === high / 2 ? 0.5 : (value / 2 - low / 2) / (high / 2 - low / 2);

/** The least of 1, 2, 5, 10, 20... and 0.5, 0.2... that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.max(Math.floor(Math.log10(least)), -300);
  return power * ([1, 2, 5].find(it => it * power >= least) ?? 10);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return range(length).map(at => (first + at) * step + 0);  // Adding 0 turns -0 into 0.
}

/** With `whole`, ticks fall on whole numbers. */
export function linear(low, high, { steps = 4, whole = false, label = format.tick } = {}) {
  if (low === high) high = low + Math.max(1, Math.abs(low) / 100);
  const every = count =>
    multiples(roundStep(Math.max(high / count - low / count, whole ? 1 : 0)), low, high);
  const ticks = every(steps).length > 1 ? every(steps) : every(5);  // One tick shows no scale.
  return { ticks, label, share: it => shareOf(it, low, high) };
}

export const fromZero = (values, options) => linear(0, extent(values)[1], options);

/** Zeros get a place of their own at the start, under the label `zero`. */
export function logarithmic(values, zero = "0") {
  const [least, most] = extent(values.filter(it => it > 0).map(Math.log10));
  const padding = Math.max(0.06 * (most - least), 0.35 - (most - least) / 2);
  const [low, high] = [least - padding, most + padding];
  const decades = multiples(roundStep(Math.max(1, (high - low) / 7)), Math.floor(low), high);
  const leading = high - low < 1.2 ? [1, 2, 3, 5, 7] : high - low < 3 ? [1, 2, 5] : [1];
  const ticks = decades
    .flatMap(power => leading.map(it => it * 10 ** power))
    .filter(it => low <= Math.log10(it) && Math.log10(it) <= high);
  const start = values.includes(0) ? 0.14 : 0;
  return {
    ticks: start ? [0, ...ticks] : ticks,
    label: it => (it ? format.tick(it) : zero),
    share: it => (it ? start + (1 - start) * shareOf(Math.log10(it), low, high) : 0.03),
  };
}

/** In seconds, with ticks at round local times. */
export function time(low, high, steps) {
  const least = (high - low) / steps;
  const step = TIME_STEPS.find(it => it >= least) ?? DAY * Math.ceil(least / DAY);
  const zone = 60 * new Date(1000 * high).getTimezoneOffset();
  return {
    ticks: multiples(step, low - zone, high - zone).map(it => it + zone),
    label: it => ((it - zone) % DAY ? format.minute(it) : format.day(it + DAY / 2)),
    share: it => shareOf(it, low, high),
  };
}

/** `marks(across, up)` is given the functions that turn values into pixels. */
export function chart({ heading, footing, width, height, x, y }, marks) {
  const { right, left } = MARGIN;
  const top = heading ? 26 : 8;
  const base = height - MARGIN.bottom - (footing ? 16 : 0);
  const across = it => left + x.share(it) * (width - left - right);
  const up = it => base - y.share(it) * (base - top);
  const text = (at, down, anchor, words) =>
    svg("text", { x: at, y: down, "text-anchor": anchor }, words);
  const spoken = { role: "img", "aria-label": heading ?? "Values" };
  return svg("svg", { class: "chart", width, height, ...spoken },
    heading && svg("text", { class: "heading", y: 13 }, heading),
    y.ticks.map(it => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: up(it), y2: up(it) }),
      text(left - 8, up(it) + 4, "end", y.label(it)),
    ]),
    svg("line", { class: "grid", x1: left, x2: width - right, y1: base, y2: base }),
    x.ticks.map(it => [
      svg("line", { class: "grid", x1: across(it), x2: across(it), y1: base, y2: base + 4 }),
      text(across(it), base + 16, "middle", x.label(it)),
    ]),
    footing && text(width - right, height - 3, "end", footing),
    marks(across, up));
}

/** A line through [x, y] pixels, broken at each null. A point that stands alone is a dot. */
export function curve(points) {
  const d = points.map((it, at) => (it ? `${points[at - 1] ? "L" : "M"}${it}` : "")).join("");
  const alone = points.filter((it, at) => it && !points[at - 1] && !points[at + 1]);
  return [
    svg("path", { class: "curve", d }),
    alone.map(([cx, cy]) => svg("circle", { class: "dot", cx, cy, r: 2.5 })),
  ];
}

export const tooltip = (...lines) => svg("title", {}, lines.filter(Boolean).join("\n"));

/** An entry of a legend. */
export function key(colour, label, mark = svg("path", { class: "curve", d: "M-9 0H9" })) {
  const swatch = { class: `swatch ${colour}`, viewBox: "-9 -6 18 12", "aria-hidden": true };
  return html("span", { class: "key" }, svg("svg", swatch, mark), label);
}
