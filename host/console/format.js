// Numbers and times as people read them.

/** @import { OfStage, Status } from "./types.js" */

export const NONE = "–";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** With every digit. @param {number | null} whole */
export const count = (whole) => (whole === null ? NONE : BigInt(String(whole)).toLocaleString("en"));

/** @param {number} amount */
export const rounded = (amount) => COMPACT.format(amount);

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), units.length - 1);
  return `${String(Number((size / 1000 ** power).toPrecision(3)))} ${units[power] ?? ""}`;
}

/** In UTC, or as the bare number if it is no date. @param {number | null} at */
export function time(at) {
  if (at === null) return NONE;
  if (String(at) === "9223372036854775807") return "the end of time";
  if (String(at) === "-9223372036854775808") return "the start of time";
  const date = new Date(at);
  return Number.isNaN(date.getTime()) ? String(at) : date.toISOString().replace("T", "\u00a0").replace("Z", "");
}

/** @param {number} at */
export const timeOfDay = (at) => new Date(at).toISOString().slice(11, 19);

/** How far a watermark is behind this computer's clock. @param {number | null} watermark */
export function delay(watermark) {
  if (watermark === null || Number.isNaN(new Date(watermark).getTime())) return NONE;
  const seconds = (Date.now() - watermark) / 1000;
  /** @type {[string, number][]} */
  const units = [
    ["d", 86_400],
    ["h", 3600],
    ["min", 60],
  ];
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= 2 * length) ?? ["s", 1];
  return `${count(Math.round(seconds / length))} ${unit}`;
}

/** @param {unknown} value */
export const json = (value) => JSON.stringify(value);

/** Ends a sentence about one stage of several. @param {OfStage} of */
export const inStage = ({ stage }) => (stage ? ` in stage ${stage}` : "");

/** @param {Status} status */
export function totalLag(status) {
  const lags = status.time.inputs.flatMap((input) => input.partitions.flatMap((partition) => partition.lag ?? []));
  return lags.length === 0 ? null : lags.reduce((sum, lag) => sum + lag);
}
