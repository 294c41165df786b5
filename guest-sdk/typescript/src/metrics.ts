// The plugin's own metrics. A value counts once its call is committed.

import { addEffect } from "./effects.js";

/** A sum over all keys. */
export class Counter {
  constructor(private readonly handle: number) {}

  add(amount: number | bigint = 1): void {
    if (amount < 0) throw new RangeError(`a counter cannot go down, but was given ${String(amount)}`);
    observe(this.handle, amount);
  }
}

/** The value that was set last, under whichever key. */
export class Gauge {
  constructor(private readonly handle: number) {}

  set(value: number | bigint): void {
    observe(this.handle, value);
  }
}

/** How many values were at or below each of its bounds. */
export class Histogram {
  constructor(private readonly handle: number) {}

  observe(value: number | bigint): void {
    observe(this.handle, value);
  }
}

function observe(handle: number, value: number | bigint): void {
  addEffect(`7\x1f${handle}\x1f${toFinite(value)}\x1f`);
}

/** Throws where the host would trap without a line number, or the bindings would take `null` for 0. */
export function toFinite(value: number | bigint): number {
  const number = typeof value === "bigint" ? Number(value) : value;
  if (!Number.isFinite(number)) throw new RangeError(`a metric takes finite numbers, not ${String(value)}`);
  return number;
}
