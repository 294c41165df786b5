// A job's inputs, stages and outputs as a picture. The browser lays the boxes out, and the arrows follow them.

/** @import { Child } from "./dom.js" */
/** @import { Output, Sample, Stage, Status } from "./types.js" */
import { address, badge, card, figures, html, moment, svg } from "./dom.js";
import { NONE, bytes, count, counted, rounded, totalLag } from "./format.js";

/** @typedef {{ id: string, from: string[], layer: number, title: Child[], facts: Record<string, Child> }} Box */

/** A job with no stages is drawn as one. @param {Status} status @returns {Stage[]} */
function stagesOf({ stages, time, keys, state_bytes }) {
  const inputs = time.inputs.map(({ name }) => name);
  const marks = { behind: false, holds_time: false, bottleneck: false };
  const whole = { name: "", version: "", inputs, upstream: [], watermark: time.watermark, keys, state_bytes, ...marks };
  return stages ?? [whole];
}

/** @param {Status} status @param {Stage} stage @param {Sample | undefined} sample */
function stageContent(status, stage, sample) {
  const rate = sample?.calls_per_second[stage.name];
  const unread = totalLag(status.time.inputs.filter(({ name }) => stage.inputs.includes(name)));
  const isHolding = stage.holds_time && !status.ignores_event_time && (stage.behind || !!status.time.held_because);
  const queue = stage.behind ? "has a backlog" : "none";
  return {
    title: [
      stage.name || "rule",
      stage.bottleneck && badge("bottleneck", "warn"),
      isHolding && badge("holds time back", "holding"),
    ],
    facts: {
      Rate: rate === undefined ? NONE : `${rounded(rate)} calls/s`,
      Lag: stage.inputs.length > 0 ? count(unread) : queue,
      State: `${counted(stage.keys, "key")}, ${bytes(stage.state_bytes)}`,
      Watermark: moment(stage.watermark),
    },
  };
}

/** @param {string} job @param {Status} status @param {Output[]} outputs @param {Sample | undefined} sample */
function boxesOf(job, status, outputs, sample) {
  /** @type {Box[]} */
  const boxes = [];
  const layerOf = (/** @type {string} */ id) => boxes.find((box) => box.id === id)?.layer ?? 0;
  const stages = stagesOf(status);
  for (const stage of stages) {
    const directed = stages.flatMap(({ name, directs }) => (stage.upstream.includes(name) && directs) || []);
    const inputs = stage.directs ?? stage.inputs.filter((name) => !directed.includes(name));
    const from = [...inputs.map((name) => `input ${name}`), ...stage.upstream.map((name) => `stage ${name}`)];
    const layer = 1 + Math.max(0, ...from.map(layerOf));
    boxes.push({ id: `stage ${stage.name}`, from, layer, ...stageContent(status, stage, sample) });
  }
  for (const input of status.time.inputs) {
    const id = `input ${input.name}`;
    const readers = boxes.filter(({ from }) => from.includes(id)).map(({ layer }) => layer);
    const facts = { Partitions: count(input.partitions.length), Lag: count(totalLag([input])) };
    boxes.push({ id, from: [], layer: readers.length > 0 ? Math.min(...readers) - 1 : 0, title: [input.name], facts });
  }
  for (const { name, stage } of outputs.filter(({ name }) => !/(^|\.)(late|dead-letter)$/.test(name))) {
    // A keyed output is written by a stage of its own, named after it.
    const owner = stage ?? stages.find((own) => !own.name.includes("."))?.name ?? "";
    const keyed = stages.find((own) => own.name === `${owner}.${name.split(".").at(-1) ?? ""}.key`);
    const writer = `stage ${keyed?.name ?? owner}`;
    const title = [html("a", { href: address({ job, view: "rows", output: name }) }, name)];
    const facts = { Rows: count(status.rows_by_output[name] ?? 0) };
    boxes.push({ id: `output ${name}`, from: [writer], layer: layerOf(writer) + 1, title, facts });
  }
  return boxes;
}

/** @param {string} job @param {Status} status @param {Output[]} outputs @param {Sample | undefined} sample */
export function graph(job, status, outputs, sample) {
  const boxes = boxesOf(job, status, outputs, sample);
  const draw = (/** @type {Box} */ { id, from, title, facts }) => {
    const marks = { role: "group", "aria-label": id.trim(), "data-id": id, "data-from": from.join("\n") };
    return html("div", { class: `box ${id.split(" ")[0] ?? ""}`, ...marks }, html("h3", {}, ...title), figures(facts));
  };
  const layers = Array.from({ length: 1 + Math.max(...boxes.map(({ layer }) => layer)) }, (_, at) =>
    html("div", { class: "layer" }, ...boxes.filter(({ layer }) => layer === at).map(draw)),
  );
  const arrows = svg("svg", { "data-drawn-later": "", "aria-hidden": "true" });
  return card("Graph", html("div", { class: layers.length > 5 ? "graph long" : "graph" }, arrows, ...layers));
}

/** Joins the boxes where they have come to lie. @param {Element} region */
export function drawArrows(region) {
  const canvas = region.querySelector(".graph > svg");
  if (!canvas?.parentElement) return;
  const isDownward = getComputedStyle(canvas.parentElement).flexDirection === "column";
  const origin = canvas.getBoundingClientRect();
  /** A point on the side that faces along the flow (1) or against it (0). @param {Element} box @param {number} side */
  function port(box, side) {
    const { left, top, width, height } = box.getBoundingClientRect();
    const [x, y] = [left - origin.left, top - origin.top];
    return isDownward
      ? { along: y + side * height, across: x + width / 2 }
      : { along: x + side * width, across: y + height / 2 };
  }
  const point = (/** @type {number} */ along, /** @type {number} */ across) =>
    (isDownward ? [across, along] : [along, across]).join(" ");
  const boxes = new Map([...region.querySelectorAll(".box")].map((box) => [box.getAttribute("data-id"), box]));
  const paths = [...boxes.values()].flatMap((box) =>
    (box.getAttribute("data-from") ?? "").split("\n").flatMap((id) => {
      const source = boxes.get(id);
      if (!source) return [];
      const [start, { along, across }] = [port(source, 1), port(box, 0)];
      const middle = (start.along + along) / 2;
      const curve = `M ${point(start.along, start.across)} C ${point(middle, start.across)} ${point(middle, across)} ${point(along - 6, across)}`;
      const head = `M ${point(along - 6, across - 4)} L ${point(along, across)} L ${point(along - 6, across + 4)} Z`;
      return [svg("path", { d: `${curve} ${head}` })];
    }),
  );
  canvas.replaceChildren(...paths);
}
