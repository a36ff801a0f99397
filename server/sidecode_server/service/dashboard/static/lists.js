// The totals, and the pages of transfers and of arrays.

import { PAGE_ROWS } from "./api.js";
import { button, html, nothing, table } from "./dom.js";
import * as format from "./format.js";
import { choose, chooseTransfer } from "./state.js";

export function totals(stats) {
  const { raw_bytes: raw, uplink_bytes: uplink, downlink_bytes: downlink } = stats;
  const tile = (heading, figure, detail) => html("div", {},
    html("dt", {}, heading),
    html("dd", { class: "figure" }, figure),
    html("dd", { class: "note" }, detail));
  return [
    tile("Saved on the uplink", format.bytes(raw - uplink),
      `${format.bytes(raw)} sent as ${format.bytes(uplink)}; ${format.bytes(downlink)} back`),
    tile("Bits a value", format.figure(stats.rate),
      stats.values > 0 && `Against ${format.figure((8 * raw) / stats.values)} uncompressed`),
    tile("Transfers", format.count(stats.transfers),
      stats.transfers > 0 && `Mean round trips: ${format.figure(stats.round_trips)}`),
    tile("Arrays", format.count(stats.arrays),
      `${format.bytes(stats.stored_bytes)} stored; decoding on ${stats.device}`),
  ];
}

export function transfers({ records, before, selected }) {
  const shown = records.slice(0, PAGE_ROWS);
  const chooser = ({ name, number }) => button(number, name, () => chooseTransfer(number),
    { "aria-current": number === selected, title: name });
  return [
    shown.length ? table(shown, 3, {
      "Array": chooser,
      "Sender": it => format.sender(it.sender),
      "Finished": it => format.moment(it.finished),
      "Uplink": it => format.bytes(it.uplink_bytes),
      "Bits a value": it => format.figure(format.rate(it)),
      "RMSE": format.distortion,
    }) : nothing("No transfers in this period."),
    pager("before", before, records.length > PAGE_ROWS ? shown.at(-1).number : null),
  ];
}

export function arrays({ entries, after, selected }) {
  const shown = entries.slice(0, PAGE_ROWS);
  const chooser = ({ name }) => button(name, name, () => choose({ array: name, variable: null }),
    { "aria-current": name === selected, title: name });
  return [
    shown.length ? table(shown, 3, {
      "Array": chooser,
      "Holds": it => (it.variables.length > 1 ? `${it.variables.length} variables` : it.dtype),
      "Shape": it => format.shape(it.shape),
      "Size": it => format.bytes(it.bytes),
      "Changed": it => format.moment(it.modified),
    }) : nothing("No such arrays."),
    pager("after", after, entries.length > PAGE_ROWS ? shown.at(-1).name : null),
  ];
}

/** The cursor is null on the first page, and `next` on the last. No name has a slash. */
function pager(parameter, cursor, next) {
  const turn = (label, to, can) =>
    button(`/${label}`, label, () => choose({ [parameter]: to }), can ? {} : { disabled: "" });
  return (cursor ?? next) !== null && html("div", { class: "pager" },
    turn("First", null, cursor !== null), turn("Next", next, next !== null));
}
