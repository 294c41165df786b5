// A call's writes, timers, rows and metrics, collected as the text that `packed-text` returns.

import { applyText } from "mortise:plugin/effects@1.1.0";

const MAX_PENDING_CHARS = 64 * 1024;

// eslint-disable-next-line no-control-regex -- these two delimit the text
const DELIMITER = /[\x1e\x1f]/;

let pending = "";

/** Outside a packed call nobody collects effects, so each is applied at once. */
let limit = 0;

export function startCollecting(): void {
  limit = MAX_PENDING_CHARS;
}

export function stopCollecting(): string {
  const effects = pending;
  pending = "";
  limit = 0;
  return effects;
}

/** Takes an effect's number and arguments, each ended by U+001F. */
export function addEffect(effect: string): void {
  pending += effect;
  if (pending.length > limit) applyEffects();
}

/** Must precede every import that reads what an effect changes, or whose order among effects matters. */
export function applyEffects(): void {
  if (pending === "") return;
  const effects = pending;
  pending = "";
  applyText(effects);
}

/** Whether an effect can carry this argument. It can carry any JSON, which escapes all that it cannot. */
export function fitsEffect(text: unknown): boolean {
  return typeof text === "string" && !DELIMITER.test(text) && text.isWellFormed();
}
