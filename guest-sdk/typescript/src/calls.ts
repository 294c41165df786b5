// What a plugin's handlers are handed. None of it may be kept beyond the call.

import * as context from "mortise:plugin/context@1.1.0";
import * as element from "mortise:plugin/element@1.1.0";
import * as join from "mortise:plugin/join@1.1.0";
import * as output from "mortise:plugin/output@1.1.0";
import * as timers from "mortise:plugin/timers@1.1.0";

import { JSON_CODEC, TEXT, toBytes, toHostString } from "./codec.js";
import { addEffect, applyEffects, fitsEffect } from "./effects.js";
import { parseJson } from "./json.js";
import { fields } from "./request.js";
import { type Clock, fromTimestamp, type Integer, toDomain, toDomainNumber, toTimestamp } from "./time.js";

/** One input's record. `T` is your word for the shape of its JSON: nothing checks it. */
export class Row<T = unknown> {
  // Declared only, since the engine would otherwise define each field in a call of its own.
  /** The input's name in the job file. */
  declare readonly input: string;
  /** Its event time, in epoch milliseconds. */
  declare readonly timestamp: bigint;
  declare private content: string | Uint8Array | undefined;
  declare private parsed: unknown;

  constructor(input: string, timestamp: bigint, content: string | Uint8Array | undefined) {
    this.input = input;
    this.timestamp = timestamp;
    this.content = content;
    this.parsed = undefined;
  }

  /** Its bytes. A tombstone or a deleted row has none. */
  get raw(): Uint8Array | undefined {
    if (typeof this.content === "string") this.content = toBytes(this.content);
    return this.content;
  }

  /** Its JSON, parsed on first use; `null` for a tombstone or a deleted row. */
  get value(): T {
    const { content } = this;
    if (content === undefined) return null as T;
    return (this.parsed ??= parseJson(typeof content === "string" ? content : TEXT.decode(content))) as T;
  }
}

/** The build puts this in place of `x.raw` where that is only compared with `undefined`, to spare the encoding. */
export function mortiseRawOrText(holder: { raw: unknown }): unknown {
  return holder instanceof Row ? holder["content"] : holder.raw;
}

/**
 * What a change did to its row. A `"snapshot"` row was read from the table, and not from its log. An `upsert` input
 * reports its inserts as updates. A row that moves to another key is a delete under the old key, and an update
 * under the new one.
 */
export type Operation = "insert" | "update" | "delete" | "snapshot";

/** The record that `processElement` is handling. */
export class InputRecord<T = unknown> extends Row<T> {
  get headers(): [string, Uint8Array | undefined][] {
    return element.headers().map(([name, value]) => [name, value ?? undefined]);
  }

  /** Its Kafka key, which need not be the current key. */
  get messageKey(): Uint8Array | undefined {
    return element.messageKey() ?? undefined;
  }

  get partition(): number {
    return element.partition();
  }

  /** Its offset in the partition, or its line in a file. */
  get offset(): bigint {
    return element.offset();
  }

  /** The row that it updates or deletes, if its change stream says. */
  get before(): T | undefined {
    const row = element.before();
    return row ? (JSON_CODEC.decode(row) as T) : undefined;
  }

  /** What it did to its row, if its input is a change stream. */
  get operation(): Operation | undefined {
    return fields?.[5] === "0" ? undefined : (element.changeOperation() ?? undefined);
  }

  /** Which row of its table it is, written like a key, if its input has an `id`. A delete has it too. */
  get rowId(): Uint8Array | undefined {
    return element.rowId() ?? undefined;
  }
}

/** The timer that `onTimer` is handling. */
export interface Timer {
  readonly timestamp: bigint;
  readonly clock: Clock;
  readonly name: string | undefined;
}

/** A join's match. */
export class Match {
  constructor(
    private readonly inputs: readonly string[],
    /** One per input, in the job's order. The missing side of an outer row is `undefined`. */
    readonly rows: readonly (Row | undefined)[],
  ) {}

  /** The row of the input with this name. */
  row<T = unknown>(input: string): Row<T> | undefined {
    const index = this.inputs.indexOf(input);
    if (index < 0) throw new RangeError(`the job has no input "${input}", only ${this.inputs.join(", ")}`);
    return this.rows[index] as Row<T> | undefined;
  }

  /** In a window join, the start (inclusive) and the end (exclusive). */
  get window(): { start: bigint; end: bigint } | undefined {
    if (fields) {
      return fields[3] === "0" ? undefined : { start: BigInt(fields[4] as string), end: BigInt(fields[5] as string) };
    }
    const bounds = join.windowBounds();
    return bounds ? { start: fromTimestamp(bounds[0]), end: fromTimestamp(bounds[1]) } : undefined;
  }

  /** Whether a record within the allowed lateness made this match after its window fired. */
  get isCorrection(): boolean {
    return join.isCorrection();
  }

  /** In a `latest` join, a number that rises with every change under the current key. */
  get version(): bigint | undefined {
    return join.rowVersion() ?? undefined;
  }
}

export interface TimerOptions {
  /** Defaults to `"event"`. */
  clock?: Clock;
  name?: string;
}

/** The current key, both clocks, and the key's timers. */
export class Context {
  get key(): string {
    return fields ? (fields[2] as string) : TEXT.decode(context.key());
  }

  get keyBytes(): Uint8Array {
    return context.key();
  }

  /** A record at or below this time is late. */
  get watermark(): bigint {
    return fields ? BigInt(fields[1] as string) : fromTimestamp(context.watermark());
  }

  get processingTime(): bigint {
    return fromTimestamp(context.processingTime());
  }

  /** Sets a timer. A key has one per name, which this moves, and one unnamed per time. */
  setTimer(at: Integer, options?: TimerOptions): void {
    const name = options?.name;
    const clock = options?.clock;
    if (name === undefined) {
      addEffect(`2\x1f${toDomainNumber(clock)}\x1f${toTimestamp(at)}\x1f`);
    } else if (fitsEffect(name)) {
      addEffect(`4\x1f${name}\x1f${toDomainNumber(clock)}\x1f${toTimestamp(at)}\x1f`);
    } else {
      applyEffects();
      timers.setNamed(toHostString(name), toDomain(clock), toTimestamp(at));
    }
  }

  /** Cancels the unnamed timer at this time, or the timer of this name, if it is set. */
  cancelTimer(which: Integer | string, options?: Pick<TimerOptions, "clock">): void {
    if (typeof which !== "string") {
      addEffect(`3\x1f${toDomainNumber(options?.clock)}\x1f${toTimestamp(which)}\x1f`);
    } else if (fitsEffect(which)) {
      addEffect(`5\x1f${which}\x1f`);
    } else {
      applyEffects();
      timers.cancelNamed(toHostString(which));
    }
  }

  /** Sets the event time, which a later stage sees, of the rows that this call emits next. Not for `merge`. */
  setRowTime(at: Integer): void {
    applyEffects();
    output.setRowTime(toTimestamp(at));
  }
}
