// The shape of a plugin.

import type { Context, InputRecord, Match, Timer } from "./calls.js";
import type { Setup } from "./setup.js";

/**
 * A rule, a join's merge, or both. Give the handlers that you need; none may be `async`.
 *
 * Each call is a transaction: if it throws, its state, timers and outputs are dropped. Variables are
 * scratch, shared by all keys and lost at any time, so keep in them only what opening sets.
 */
export interface Handlers {
  /** Handles one record. */
  processElement?(record: InputRecord, context: Context): void;
  /** Handles a timer that has come due. */
  onTimer?(timer: Timer, context: Context): void;
  /** Emits one row to accept a join's match, or none to reject it. No state or timers. */
  merge?(match: Match, context: Context): void;
  /** Converts the current key's state and timers from version `stored`. Cannot emit. */
  migrate?(stored: number, context: Context): void;
  /** Brings the current key up to date on `mortise revisit`. May do what `onTimer` may. */
  revisit?(context: Context): void;
}

export interface Plugin {
  readonly open: (setup: Setup) => Handlers;
}

/** `open` reads the configuration, and declares state and outputs. Throw to refuse the job. */
export function definePlugin(open: (setup: Setup) => Handlers): Plugin {
  return { open };
}
