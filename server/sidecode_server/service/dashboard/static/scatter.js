// Transfers on the rate-distortion plane.

import { MOST_MARKS } from "./api.js";
import { chart, key, logarithmic, tooltip } from "./chart.js";
import { note, nothing, svg } from "./dom.js";
import * as format from "./format.js";
import { chooseTransfer } from "./state.js";
import { colourOf } from "./timeline.js";

const dot = (cy = 0) => svg("circle", { class: "dot", cy, r: 3.5 });
const ring = () => svg("circle", { class: "ring", r: 4.5 });

export function scatter({ records, by, names, selected }, width) {
  const shown = records.filter(it => it.values).reverse();  // The newest on top.
  if (!shown.length) return nothing("No transfers in this period.");
  const x = logarithmic(shown.map(format.rate));
  const y = logarithmic(shown.flatMap(it => [it.distortion, it.measured_distortion]), "exact");
  const frame = { heading: "RMSE, in each array's own unit", footing: "Uplink bits a value" };

  const marks = (across, up) => shown.map(record => {
    const line = { sender: record.sender, feed: record.name, all: "" }[by];
    const measured = record.measured_distortion;
    const offset = measured === null ? null : up(measured) - up(record.distortion);
    return svg("g", {
      class: `mark ${colourOf(line, names)}`,
      transform: `translate(${across(format.rate(record))} ${up(record.distortion)})`,
      click: () => chooseTransfer(record.number),
    },
    describe(record),
    svg("circle", { class: record.number === selected ? "halo" : "target", r: 8 }),
    offset !== null && svg("path", { class: "curve", d: `M0 0V${offset}` }),
    record.distortion_basis === "estimated" ? ring() : dot(),
    offset !== null && dot(offset));
  });
  return [
    chart({ ...frame, width, height: 312, x, y }, marks),
    note(
      key("line-other", "measured", dot()),
      key("line-other", "estimated by the server", ring()),
      records.length === MOST_MARKS && `The latest ${MOST_MARKS} transfers.`),
  ];
}

function describe(record) {
  const measured = record.measured_distortion;
  return tooltip(
    record.name,
    `From ${format.sender(record.sender)}, ${format.moment(record.finished)}`,
    `${format.figure(format.rate(record))} bits a value, by ${record.codec}`,
    `RMSE ${format.figure(record.distortion)}, ${record.distortion_basis}`,
    measured !== null && `RMSE ${format.figure(measured)}, measured against the source`);
}
