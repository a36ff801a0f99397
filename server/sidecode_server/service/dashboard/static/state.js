// What the operator has chosen. It lives in the address's fragment, so a view can be shared.

export const PERIODS = { hour: 3600, day: 86400, week: 604800, month: 2592000, year: 31536000 };

const fragment = () => new URLSearchParams(location.hash.slice(1));

export function chosen() {
  const given = fragment();
  const among = (name, options) => options.find(it => it === given.get(name)) ?? options[0];
  const whole = name => (/^\d{1,16}$/.test(given.get(name)) ? Number(given.get(name)) : null);
  const by = among("by", ["sender", "feed", "all"]);
  return {
    period: among("period", Object.keys(PERIODS)),
    by,
    only: by === "all" ? null : given.get("only"),  // A sender or a feed.
    before: whole("before"),  // The page of transfers.
    transfer: whole("transfer"),  // Null follows the newest.
    prefix: given.get("prefix"),
    after: given.get("after"),  // The page of arrays.
    array: given.get("array"),  // Null follows the transfer.
    variable: whole("variable") ?? 0,
  };
}

/** Null takes a choice back. */
export function choose(changes) {
  const given = fragment();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) given.delete(name);
    else given.set(name, value);
  }
  history.pushState(null, "", `#${given}`);  // Setting an empty `location.hash` would scroll.
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export const chooseTransfer = transfer => choose({ transfer, array: null, variable: null });
export const chooseOnly = only => choose({ only, before: null, transfer: null });
