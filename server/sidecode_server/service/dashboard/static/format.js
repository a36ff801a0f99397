// Figures as text. Sizes are in powers of 1,000.

const UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 10 });

export const count = number => number.toLocaleString("en");
export const percent = share => (share === null ? "–" : `${figure(100 * share)}%`);
export const shape = lengths => lengths.map(count).join(" × ") || "one value";
export const duration = seconds =>
  seconds && seconds < 1 ? `${figure(1000 * seconds)}\u00a0ms` : `${figure(seconds)}\u00a0s`;

/** A server without tokens has one sender, whose name is empty. */
export const sender = name => name || "(no token)";

const isExtreme = number => number !== 0 && !(1e-4 <= Math.abs(number) && Math.abs(number) < 1e7);

export function figure(number) {
  if (number === null) return "–";
  return isExtreme(number) ? Number(number.toPrecision(3)).toExponential() : rounded.format(number);
}

/** For round numbers that may differ only in a late digit. */
export const tick = number =>
  isExtreme(number) ? Number(number.toPrecision(10)).toExponential() : precise.format(number);

/** An end of a range, with enough digits to tell it from the other. */
export function bound(number, span) {
  const more = Math.floor(Math.log10(Math.abs(number / span))) || 0;
  return tick(Number(number.toPrecision(3 + Math.min(Math.max(more, 0), 7))));
}

export function bytes(number) {
  const size = Math.abs(Number(number.toPrecision(3)));
  const power = UNITS.findLastIndex((_, at) => at === 0 || size >= 1000 ** at);
  return `${figure(number / 1000 ** power)}\u00a0${UNITS[power]}`;
}

function dateAs(options) {
  const formatter = new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
  return seconds => formatter.format(1000 * seconds);
}

export const day = dateAs({ month: "short", day: "numeric" });
export const minute = dateAs({ timeStyle: "short" });
const second = dateAs({ timeStyle: "medium" });

export function moment(seconds) {
  const isToday = new Date(1000 * seconds).toDateString() === new Date().toDateString();
  return isToday ? second(seconds) : `${day(seconds)}, ${minute(seconds)}`;
}

/** Uplink bits for each value of a record. */
export const rate = record => (record.values ? (8 * record.uplink_bytes) / record.values : null);

/** What is known best of a record's RMSE. An estimate is marked as one. */
export function distortion(record) {
  if (record.measured_distortion !== null) return figure(record.measured_distortion);
  return `${record.distortion_basis === "estimated" ? "≈ " : ""}${figure(record.distortion)}`;
}
