// Numbers and times as people read them.

/** @import { OfStage, Status } from "./types.js" */

export const NONE = "–";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** With every digit. @param {number | null} whole */
export const count = (whole) => (whole === null ? NONE : BigInt(String(whole)).toLocaleString("en"));

/** @param {number} amount */
export const rounded = (amount) => COMPACT.format(amount);

/** As the commands show it. @param {number} size */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  return `${(size / 1024 ** power).toFixed(power === 0 ? 0 : 2)}\u00a0${units[power] ?? ""}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [scale, unit] = seconds < 1e-3 ? [1e6, "µs"] : seconds < 1 ? [1e3, "ms"] : [1, "s"];
  return `${rounded(seconds * scale)}\u00a0${unit}`;
}

/** @param {string} text */
export const abridged = (text, max = 160) => (text.length > max ? `${text.slice(0, max)}…` : text);

/** @param {number} amount @param {string} noun */
export const counted = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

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

/** How far a watermark is behind the clock. @param {Status} status @param {number | null} watermark @param {number} now */
export function delay(status, watermark, now) {
  if (status.ignores_event_time || watermark === null || Number.isNaN(new Date(watermark).getTime())) return NONE;
  const seconds = (now - watermark) / 1000;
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

/** @param {Status["time"]["inputs"]} inputs */
export function totalLag(inputs) {
  const lags = inputs.flatMap((input) => input.partitions.flatMap((partition) => partition.lag ?? []));
  return lags.length === 0 ? null : lags.reduce((sum, lag) => sum + lag);
}

/** A stage with no plugin has no version. @param {string} version */
export const named = (version) => (version === "" ? "the version with no plugin" : `version ${version}`);
