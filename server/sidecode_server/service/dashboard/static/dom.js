// Building the page. A string always becomes a text node, never markup.

export const html = (tag, ...rest) => build(document.createElement(tag), ...rest);
export const svg = (tag, ...rest) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

function build(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

const nodes = children => [children].flat(Infinity).filter(Boolean);

/** Isolated, so that a name written right to left cannot reorder the text around it. */
export const named = name => html("bdi", {}, name);
export const listed = names => names.map((name, at) => [at && ", ", named(name)]);
export const note = (...children) => html("p", { class: "note" }, children);
export const nothing = (...children) => html("p", { class: "nothing" }, children);

const LEAST_WIDTH = 200;  // A hidden panel has none.
const drawn = new Map();

/** Fills a panel with `view(data, width)`, unless it shows just that already. */
export function draw(id, view, data) {
  const panel = document.getElementById(id);
  const width = Math.max(panel.clientWidth, LEAST_WIDTH);
  const signature = JSON.stringify([data, width]);
  if (drawn.get(id) === signature) return;

  const focused = panel.contains(document.activeElement) && document.activeElement.dataset.key;
  const scrolled = panel.querySelector(".scroll")?.scrollLeft;
  panel.replaceChildren(...nodes(data && view(data, width)));
  drawn.set(id, signature);
  if (scrolled) panel.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (focused) {  // If its control has gone, the keyboard at least stays in the panel.
    const controls = [...panel.querySelectorAll("[data-key]:enabled")];
    const same = controls.find(it => it.dataset.key === focused);
    (same ?? controls[0])?.focus({ preventScroll: true });
  }
}

/** `key` finds it again after its panel is redrawn. */
export function button(key, label, click, attributes = {}) {
  return html("button", { "data-key": key, click, ...attributes }, label);
}

/** Columns map a heading to the function that gives a row's cell. The first `texts` are words. */
export function table(rows, texts, columns) {
  const row = (tag, cells) =>
    html("tr", {}, cells.map((cell, at) => html(tag, at < texts ? { class: "text" } : {}, cell)));
  const body = rows.map(it => row("td", Object.values(columns).map(cell => cell(it))));
  return html("div", { class: "scroll" },
    html("table", {}, html("thead", {}, row("th", Object.keys(columns))), html("tbody", {}, body)));
}
