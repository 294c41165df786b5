// A line chart of a job's samples.

/** @import { Sample } from "./types.js" */
import { card, empty, html, svg } from "./dom.js";
import { NONE, bytes, timeOfDay } from "./format.js";

/** @typedef {{ label: string, read: (sample: Sample) => number | null }} Line */

const [WIDTH, HEIGHT] = [360, 132];
const PLOT = { left: 74, right: WIDTH - 2, top: 8, bottom: HEIGHT - 22 };

/** The least round number that is not below the value. @param {number} value */
function ceiling(value) {
  const power = value > 0 ? 10 ** Math.floor(Math.log10(value)) : 1;
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @param {string} title @param {Sample[]} samples @param {Line[]} lines @param {(value: number) => string} show */
export function chart(title, samples, lines, show) {
  const [first, last] = [samples.at(0), samples.at(-1)];
  if (!first || !last || first.at >= last.at) return card(title, empty("The first samples take 15 seconds."));
  const values = lines.flatMap(({ read }) => samples.map((sample) => read(sample) ?? 0));
  const [highest, lowest] = [Math.max(...values), Math.min(...values)];
  // Sizes are round in their own units.
  const unit = show === bytes ? 1024 ** Math.floor(Math.log2(Math.max(highest, 1)) / 10) : 1;
  const [most, least] = [unit * ceiling(highest / unit), lowest < 0 ? -ceiling(-lowest) : 0];
  const x = (/** @type {number} */ at) =>
    PLOT.left + ((at - first.at) / (last.at - first.at)) * (PLOT.right - PLOT.left);
  const y = (/** @type {number} */ value) =>
    PLOT.bottom - ((value - least) / (most - least)) * (PLOT.bottom - PLOT.top);

  const axes = [least, (least + most) / 2, most].flatMap((value) => [
    svg("line", { x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
    svg("text", { x: PLOT.left - 7, y: y(value) + 4, "text-anchor": "end" }, show(value)),
  ]);
  axes.push(
    svg("text", { x: PLOT.left, y: HEIGHT - 4 }, timeOfDay(first.at)),
    svg("text", { x: PLOT.right, y: HEIGHT - 4, "text-anchor": "end" }, timeOfDay(last.at)),
  );
  const curves = lines.map(({ read }, index) => {
    const points = samples.flatMap((sample) => {
      const value = read(sample);
      return value === null ? [] : [x(sample.at), y(value)];
    });
    // The first point twice, so that a lone one shows as a dot.
    return svg("polyline", { points: [...points.slice(0, 2), ...points].join(" "), "data-line": index });
  });
  const legend = lines.map(({ label, read }, index) => {
    const value = read(last);
    return html("span", { "data-line": index }, html("strong", {}, value === null ? NONE : show(value)), ` ${label}`);
  });
  const picture = { viewBox: [0, 0, WIDTH, HEIGHT].join(" "), role: "img", "aria-label": `${title} over time` };
  return card(title, html("p", { class: "legend" }, ...legend), svg("svg", picture, ...axes, ...curves));
}
