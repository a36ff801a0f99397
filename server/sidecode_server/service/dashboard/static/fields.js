// Fields as pictures, with the first row at the top. Gaps are left clear.

import { extent, shareOf } from "./chart.js";
import { html } from "./dom.js";
import * as format from "./format.js";

const RISING = [[30, 22, 84], [52, 94, 160], [32, 150, 150], [120, 200, 100], [250, 232, 80]];
const SIGNED = [[33, 90, 170], [140, 185, 222], [245, 245, 243], [240, 160, 125], [175, 30, 45]];
const MOST_ASPECT = 3;

export function fields(layers, aspect) {
  const limited = Math.min(Math.max(aspect, 1 / MOST_ASPECT), MOST_ASPECT);
  return html("div", { class: "fields" }, layers.map(layer => figure(layer, limited)));
}

function figure({ caption, values, isSigned }, aspect) {
  const ends = extent(values.flat());
  const reach = Math.max(...ends.map(Math.abs));
  const [low, high] = isSigned ? [-reach, reach] : ends;
  const colours = isSigned ? SIGNED : RISING;
  const shares = values.map(row => row.map(it => (it === null ? null : shareOf(it, low, high))));
  const field = picture(shares, colours);
  field.style.aspectRatio = aspect;
  const scale = picture([Array.from({ length: 65 }, (_, at) => at / 64)], colours);
  const [start, end] = [low, high].map(it => html("span", {}, format.bound(it, high - low)));
  return html("figure", {},
    html("figcaption", {}, caption),
    field,
    html("div", { class: "scale note" }, start, scale, end));
}

function picture(shares, colours) {
  const image = new ImageData(shares[0].length, shares.length);
  shares.flat().forEach((share, at) => {
    if (share !== null) image.data.set([...blend(colours, share), 255], 4 * at);
  });
  const canvas = html("canvas", { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function blend(colours, share) {
  const place = share * (colours.length - 1);
  const at = Math.min(Math.floor(place), colours.length - 2);
  return colours[at].map((it, channel) => it + (place - at) * (colours[at + 1][channel] - it));
}
