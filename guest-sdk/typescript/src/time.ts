// Times and durations. Both are whole milliseconds, and bigint so that all 64 bits survive.

import type { TimeDomain } from "mortise:plugin/types@1.1.0";

/** A whole number. JSON gives a `number` when that is exact, and a `bigint` otherwise. */
export type Integer = number | bigint;

/** What a timer or a time-to-live follows: the watermark, or the host's wall clock. */
export type Clock = "event" | "processing";

/** The watermark before any record. */
export const MIN_TIME = -(2n ** 63n);

/** The watermark once every input has ended. */
export const MAX_TIME = 2n ** 63n - 1n;

const UNIT_MILLIS: Record<string, bigint> = { ms: 1n, s: 1000n, m: 60_000n, h: 3_600_000n, d: 86_400_000n };
const DURATION = /^\s*(-?\d+)(?:\.(\d+))? *(ms|s|m|h|d)\s*$/;

/** The milliseconds in a duration as job files write it, such as `"30m"`. */
export function duration(text: string): bigint {
  const [, whole = "", fraction = "", unit = ""] = DURATION.exec(text) ?? [];
  const unitMillis = UNIT_MILLIS[unit];
  if (unitMillis === undefined) {
    throw new RangeError(`"${text}" is not a duration: give a number and a unit, as in "30m"`);
  }
  return (BigInt(whole + fraction) * unitMillis) / 10n ** BigInt(fraction.length);
}

const DOMAINS = new Map<Clock, TimeDomain>([
  ["event", "event-time"],
  ["processing", "processing-time"],
]);

export function toDomain(clock: Clock = "event"): TimeDomain {
  const domain = DOMAINS.get(clock);
  if (domain === undefined) throw new RangeError(`a clock is "event" or "processing", not "${clock}"`);
  return domain;
}

/** A clock as effects write it. */
export function toDomainNumber(clock: Clock | undefined): string {
  return clock === undefined || toDomain(clock) === "event-time" ? "0" : "1";
}

/** Saturates, where the bindings would wrap around. */
export function toTimestamp(at: Integer): bigint {
  if (typeof at === "bigint") return at > MAX_TIME ? MAX_TIME : at < MIN_TIME ? MIN_TIME : at;
  // Not compared with a bigint, which QuickJS gets wrong when both are negative.
  return at >= 2 ** 63 ? MAX_TIME : at < -(2 ** 63) ? MIN_TIME : BigInt(at);
}

/** StarlingMonkey's bindings hand over a signed 64-bit number as if it were unsigned. */
export function fromTimestamp(at: bigint): bigint {
  return at > MAX_TIME ? BigInt.asIntN(64, at) : at;
}
