// Reading the server: everything that the page shows, for the operator's choices.

import { PERIODS } from "./state.js";

export const PAGE_ROWS = 10;
export const MOST_MARKS = 500;
const MOST_SIDES = 4;
const PATIENCE_MS = 10_000;

/** An answer other than success. Any other fault of `fetch` means that there was none. */
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

async function request(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== null));
  const response = await fetch(`${path}?${given}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));  // A proxy answers in HTML.
  throw new Refusal(response.status, detail ?? `status ${response.status}`);
}

const get = async (path, query) => (await request(path, query)).json();

/** A thing that has gone, or cannot be shown, spoils only its own panel. */
function explained(fault) {
  if ([404, 422, 500].includes(fault.status)) return { problem: fault.message };
  throw fault;
}

export const logOut = () => fetch("/login", { method: "DELETE" });

export async function readOverview({ period, by, only, before, prefix, after }) {
  const response = await request("/dashboard/caller");
  // The server's clock, since the browser's may differ. The header drops the second's fraction.
  const now = Date.parse(response.headers.get("Date")) / 1000 + 1;
  const since = now - PERIODS[period];
  const filter = { since, [by === "feed" ? "name" : "sender"]: only };
  const [caller, stats, series, recent, older, arrays] = await Promise.all([
    response.json(),
    get("/v1/stats"),
    get("/v1/series", { by, member: only, since }),
    get("/v1/transfers", { ...filter, limit: MOST_MARKS }),
    before && get("/v1/transfers", { ...filter, before, limit: PAGE_ROWS + 1 }),
    get("/v1/arrays", { prefix, after, limit: PAGE_ROWS + 1 }),
  ]);
  const transfers = older || recent.slice(0, PAGE_ROWS + 1);
  return { now, stats, caller, series, recent, transfers, arrays };
}

export function readTransfer(number) {
  const path = `/v1/transfers/${number}`;
  return Promise.all([get(path), get(`${path}/rounds`)])
    .then(([record, rounds]) => ({ record, rounds }))
    .catch(explained);
}

let lastPreview = {};

/** An array beside the side data of its latest transfer. It is read again only if it changed. */
export async function readPreview(name, variable) {
  const path = `/v1/arrays/${encodeURIComponent(name)}`;
  try {
    const [entry, [record]] = await Promise.all([
      get(`${path}/entry`),
      get("/v1/transfers", { name, limit: 1 }),
    ]);
    const key = JSON.stringify([entry, variable]);
    if (lastPreview.key === key) return lastPreview;

    const used = record?.version === entry.version ? record.sides : [];
    const query = { variable, size: entry.variables[variable]?.shape.length > 1 ? 128 : 256 };
    const readSide = async side => ({
      name: side,
      ...(await get("/dashboard/side", { name, side, appended: record.appended, ...query })
        .catch(explained)),
    });
    const [own, ...sides] = await Promise.all([
      get(`${path}/preview`, query),
      ...used.slice(0, MOST_SIDES).map(readSide),
    ]);
    const unshown = used.slice(MOST_SIDES);
    return (lastPreview = { key, entry, variable, own: { name, ...own }, sides, unshown });
  } catch (fault) {
    return explained(fault);
  }
}
