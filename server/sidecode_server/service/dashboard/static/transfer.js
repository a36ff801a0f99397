// One transfer: its record, and the bytes and the time of each round.

import { chart, fromZero, linear, tooltip } from "./chart.js";
import { button, html, listed, named, note, nothing, svg } from "./dom.js";
import * as format from "./format.js";
import { chooseTransfer } from "./state.js";

const MOST_BARS = 128;

const MEASURES = [
  { field: "uplink_bytes", heading: "Uplink", colour: "line-0", label: format.bytes, whole: true },
  { field: "downlink_bytes", heading: "Downlink", label: format.bytes, whole: true },
  { field: "seconds", heading: "Decoding", label: format.duration },
];

export function transfer({ record, rounds, problem, isPinned }, width) {
  const follow = isPinned && button("follow", "Follow the newest", () => chooseTransfer(null));
  if (!record) return [nothing(problem ?? "No transfers in this period."), follow];
  return [
    html("div", { class: "controls" },
      html("p", {}, html("b", {}, named(record.name)),
        " from ", named(format.sender(record.sender)), `, ${format.moment(record.finished)}`),
      follow),
    !record.verified && html("p", { class: "bad" },
      "Not verified: it was sent in a mode that can leave blocks wrong, and did."),
    facts(record),
    rounds.length > 0 && bars(rounds, width),
  ];
}

function facts(record) {
  const figure = format.figure(record.figure);
  const promises = {
    max_error: `Within ${figure}`,
    rmse: `RMSE ${figure}`,
    noise: `Noise of ${figure}`,
    lossless: "Lossless",
    joint: "Joint quantizer",
  };
  const measured = record.measured_distortion;
  const known = {
    "Promise": promises[record.promise],
    "Codec": [record.codec, record.front_end].filter(Boolean).join(", "),
    "Side data": record.sides.length ? listed(record.sides) : "None",
    "Size": `${format.bytes(record.raw_bytes)} in ${format.bytes(record.uplink_bytes)}`,
    "Round trips": format.count(record.round_trips),
    "Mismatch": format.percent(record.mismatch_rate),
    [`RMSE, ${record.distortion_basis}`]: format.figure(record.distortion),
    "RMSE, from the source": measured !== null && format.figure(measured),
  };
  return html("dl", { class: "facts" }, Object.entries(known).map(([term, value]) =>
    value && html("div", {}, html("dt", {}, term), html("dd", {}, value))));
}

/** In a long transfer, each bar adds up several rounds. */
function bars(rounds, width) {
  const each = Math.ceil(rounds.length / MOST_BARS);
  const groups = Array.from({ length: Math.ceil(rounds.length / each) }, (_, at) => {
    const members = rounds.slice(at * each, (at + 1) * each);
    return { first: at * each + 1, last: at * each + members.length, members };
  });
  const x = linear(0.5, rounds.length + 0.5, { steps: width / 50, whole: true });
  const charts = MEASURES.map(({ field, heading, colour = "line-other", label, whole }) => {
    const sums = groups.map(it => it.members.reduce((sum, round) => sum + round[field], 0));
    const y = fromZero(sums, { label, whole, steps: 3 });
    return chart({ heading, width, height: 90, x, y }, (across, up) => groups.map((group, at) => {
      const { first, last, members } = group;
      const thickness = Math.min(0.8 * (across(last + 1) - across(first)), 28);
      const box = { x: across((first + last) / 2) - thickness / 2, y: up(sums[at]) };
      const which =
        first < last ? `Rounds ${first} to ${last}` : `Round ${first}, chunk ${members[0].chunk}`;
      return svg("rect",
        { class: `bar ${colour}`, ...box, width: thickness, height: up(0) - box.y },
        tooltip(`${which}: ${label(sums[at])}`));
    }));
  });
  return [charts, each > 1 && note(`${format.count(rounds.length)} rounds, ${each} to a bar.`)];
}
