// How a job is doing: its counts, its last hour, its stages, its time and its busiest keys.

/** @import { Sample, Status } from "./types.js" */
import { ask } from "./api.js";
import { chart } from "./chart.js";
import { badge, card, code, empty, hint, html, keyLink, notice, table } from "./dom.js";
import { NONE, bytes, count, delay, rounded, time } from "./format.js";
import { live } from "./live.js";

/** @param {string} job */
export function overview(job) {
  return live(async () => {
    const [{ status }, samples] = await Promise.all([ask("GET", job, ""), ask("GET", job, "timeline")]);
    const split = html("div", { class: "split" }, watermarks(status), hotKeys(job, status));
    return [counts(status), charts(samples), stageTable(status), split];
  });
}

/** @param {Status} status */
function counts(status) {
  const figures = Object.entries({
    "Records in": status.records_in,
    "Rows out": status.rows_out,
    Late: status.late,
    "Dead letters": status.dead_lettered,
    Keys: status.keys,
    Timers: status.timers,
  });
  const tiles = figures.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, count(value))));
  return html("dl", { class: "card counts" }, ...tiles);
}

/** @param {Sample[]} samples */
function charts(samples) {
  return html(
    "div",
    { class: "charts" },
    chart(
      "Throughput",
      samples,
      [
        { label: "records in/s", read: (sample) => sample.records_in_per_second },
        { label: "rows out/s", read: (sample) => sample.rows_out_per_second },
      ],
      rounded,
    ),
    chart("Lag", samples, [{ label: "unread", read: (sample) => sample.lag }], rounded),
    chart("State", samples, [{ label: "stored", read: (sample) => sample.state_bytes }], bytes),
  );
}

/** @param {Status} status */
function stageTable({ stages = [] }) {
  const rows = stages.map((stage) => [
    html(
      "span",
      {},
      `${stage.name} `,
      stage.holds_time && badge("holds time back", "holding"),
      " ",
      stage.bottleneck && badge("bottleneck", "warn"),
    ),
    code(stage.version || NONE),
    html("time", {}, time(stage.watermark)),
    ...[stage.calls, stage.keys, stage.timers].map(count),
    bytes(stage.state_bytes),
  ]);
  const headings = ["Stage", "Version", "Watermark (UTC)", "#Calls", "#Keys", "#Timers", "#State"];
  return rows.length > 0 && card("Stages", table(headings, rows));
}

/** @param {Status} status */
function watermarks({ time: { watermark, held_because, inputs } }) {
  const rows = inputs.flatMap(({ name, partitions }) =>
    partitions.map((partition) => [
      name,
      String(partition.number),
      html("span", {}, `${partition.activity} `, partition.holds_watermark && badge("holds time back", "holding")),
      html("time", {}, time(partition.watermark)),
      delay(partition.watermark),
      count(partition.lag),
    ]),
  );
  const isHeld = inputs.some(({ partitions }) => partitions.some((partition) => partition.holds_watermark));
  const reason = held_because ?? (isHeld && "The marked partition has the lowest watermark, and is being read.");
  const headings = ["Input", "#Partition", "Activity", "Watermark (UTC)", "#Delay", "#Lag"];
  return card(
    "Event time",
    hint(watermark === null ? "The job has no watermark yet." : `The job's watermark is ${time(watermark)}.`),
    reason && notice("info", ...reason.split("`").map((part, index) => (index % 2 ? code(part) : part))),
    table(headings, rows, empty("No partition is being read.")),
  );
}

/** @param {string} job @param {Status} status */
function hotKeys(job, status) {
  const max = status.hot_keys[0]?.share ?? 1;
  const rows = status.hot_keys.map(({ key, share }) => [
    keyLink(job, key),
    html("span", {}, `${(share * 100).toFixed(1)}% `, html("meter", { value: share, max, "aria-hidden": "true" })),
  ]);
  return card("Hot keys", table(["Key", "#Share of records"], rows, empty("No key stands out among recent records.")));
}
