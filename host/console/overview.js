// How a job is doing: its counts, its graph, its last hour, its time and its busiest keys.

/** @import { Histogram, Sample, Status } from "./types.js" */
import { Refusal, ask } from "./api.js";
import { chart } from "./chart.js";
import {
  address,
  badge,
  card,
  code,
  empty,
  figures,
  hint,
  html,
  keyLink,
  moment,
  notice,
  prose,
  table,
} from "./dom.js";
import { NONE, bytes, count, delay, duration, inStage, rounded } from "./format.js";
import { drawArrows, graph } from "./graph.js";
import { live } from "./live.js";
import { now } from "./session.js";
import { revisitProgress } from "./versions.js";

const MAX_SAMPLES = 720;

/** A job that could not start lists no outputs, and its heading says why. @param {unknown} error */
function noOutputs(error) {
  if (error instanceof Refusal) return [];
  throw error;
}

/** @param {string} job */
export function overview(job) {
  /** @type {Sample[]} */
  let samples = [];
  const region = live(async () => {
    const [{ status }, outputs, latest] = await Promise.all([
      ask(job, ""),
      ask(job, "outputs").catch(noOutputs),
      ask(job, "timeline", { after: String(samples.at(-1)?.at ?? 0) }),
    ]);
    samples = [...samples, ...latest].filter(({ at }) => at >= (status.counting_since ?? 0)).slice(-MAX_SAMPLES);
    const revisits = revisitProgress(status);
    return [
      counts(job, status),
      graph(job, status, outputs, samples.at(-1)),
      revisits.length > 0 && card("Revisit", ...revisits),
      html("div", { class: "charts" }, ...charts(samples), ...ruleCharts(status, samples)),
      html(
        "div",
        { class: "split" },
        watermarks(status),
        html("div", { class: "stack" }, timings(status), hotKeys(job, status)),
      ),
      nodes(status),
    ];
  }, drawArrows);
  new ResizeObserver(() => {
    drawArrows(region);
  }).observe(region);
  return region;
}

/** @param {string} job @param {Status} status */
function counts(job, status) {
  const counted = {
    "Records in": count(status.records_in),
    "Rows out": count(status.rows_out),
    Late: count(status.late),
    Failed: count(status.dead_lettered),
  };
  const held = {
    Keys: count(status.keys),
    Timers: count(status.timers),
    "Dead letters": html("a", { href: address({ job, view: "dead-letters" }) }, count(status.dead_letters_waiting)),
  };
  return html(
    "div",
    { class: "counts" },
    html("div", { class: "card" }, figures(counted), hint("Counted since ", moment(status.counting_since), " UTC")),
    html("div", { class: "card" }, figures(held), hint("Held now")),
  );
}

/** @param {Sample[]} samples */
function charts(samples) {
  return [
    chart(
      "Throughput",
      samples,
      [
        { label: "in/s", read: (sample) => sample.records_in_per_second },
        { label: "out/s", read: (sample) => sample.rows_out_per_second },
        { label: "failed/s", read: (sample) => sample.dead_letters_per_second },
      ],
      rounded,
    ),
    chart("Lag", samples, [{ label: "unread", read: (sample) => sample.lag }], rounded),
    chart("State", samples, [{ label: "stored", read: (sample) => sample.state_bytes }], bytes),
  ];
}

/** @param {Status} status @param {Sample[]} samples */
function ruleCharts({ rule_metrics = [] }, samples) {
  return rule_metrics.map(({ stage, name, kind, value, count: observed }) => {
    const label = {
      counter: `a second, and ${rounded(value)} in all`,
      gauge: "at present",
      histogram: `on average, and ${rounded(value / observed)} over all`,
    }[kind];
    const read = (/** @type {Sample} */ sample) => sample.rule_metrics[`${stage}/${name}`] ?? null;
    return chart(`Metric ${name}${inStage({ stage })}`, samples, [{ label, read }], rounded);
  });
}

/** @param {Histogram} histogram */
function meanAndTail({ counts, seconds }) {
  const total = counts.reduce((sum, one) => sum + one, 0);
  if (total === 0) return [NONE, NONE];
  let below = 0;
  const bucket = counts.findIndex((one) => (below += one) >= 0.99 * total);
  const bound = ([1, 2.5, 5][bucket % 3] ?? 1) * 10 ** (Math.floor(bucket / 3) - 6);
  return [duration(seconds / total), bucket === counts.length - 1 ? "over 100 s" : duration(bound)];
}

/** @param {Status} status */
function timings(status) {
  const spans = {
    Call: status.call_times,
    Commit: status.commit_times,
    "Input to commit": status.input_to_commit_times,
  };
  const rows = Object.entries(spans).map(([name, histogram]) => [name, ...meanAndTail(histogram)]);
  return card("Timings", table(["Span", "#Mean", "#99% within"], rows));
}

/** @param {Status} status */
function watermarks(status) {
  const { watermark, held_because, inputs } = status.time;
  const rows = inputs.flatMap(({ name, partitions }) =>
    partitions.map((partition) => [
      partition.topic ? `${name}: ${partition.topic}` : name,
      String(partition.number),
      html("span", {}, `${partition.activity} `, partition.holds_watermark && badge("holds time back", "holding")),
      moment(partition.watermark),
      delay(status, partition.watermark, now()),
      count(partition.lag),
    ]),
  );
  const headings = ["Input", "#Partition", "Activity", "Watermark (UTC)", "#Delay", "#Lag"];
  return card(
    "Event time",
    watermark === null
      ? hint("The job has no watermark yet.")
      : hint("The job's watermark is ", moment(watermark), "."),
    status.ignores_event_time && hint("Nothing in this job waits for it."),
    held_because !== null && notice("info", ...prose(held_because)),
    table(headings, rows, empty("No partition is being read.")),
  );
}

/** @param {Status} status */
function nodes({ nodes = [] }) {
  const rows = nodes.map((node) => [
    node.name,
    html("div", {}, badge(node.phase), node.cause !== null && hint(...prose(node.cause))),
    code(node.version || NONE),
    ...[node.shards.length, node.restoring.length, node.standby?.length ?? 0, node.partitions].map(count),
  ]);
  const headings = ["Node", "Phase", "Version", "#Shards", "#Restoring", "#Standby", "#Partitions"];
  return rows.length > 0 && card("Nodes", table(headings, rows));
}

/** @param {string} job @param {Status} status */
function hotKeys(job, status) {
  const max = status.hot_keys[0]?.share ?? 1;
  const rows = status.hot_keys.map(({ key, share }) => [
    keyLink(job, key),
    html("span", {}, `${(share * 100).toFixed(1)}% `, html("meter", { value: share, max, "aria-hidden": "true" })),
  ]);
  return card("Hot keys", table(["Key", "#Share"], rows, empty("No key stands out among recent records.")));
}
