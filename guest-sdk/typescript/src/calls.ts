// What a plugin's handlers are handed. None of it may be kept beyond the call.

import * as context from "mortise:plugin/context@1.1.0";
import * as element from "mortise:plugin/element@1.1.0";
import * as join from "mortise:plugin/join@1.1.0";
import * as output from "mortise:plugin/output@1.1.0";
import * as timers from "mortise:plugin/timers@1.1.0";

import { JSON_CODEC, TEXT } from "./codec.js";
import { type Clock, fromTimestamp, type Integer, toDomain, toTimestamp } from "./time.js";

/** One input's record. `T` is your word for the shape of its JSON: nothing checks it. */
export class Row<T = unknown> {
  private parsed: unknown;

  constructor(
    /** The input's name in the job file. */
    readonly input: string,
    /** Its event time, in epoch milliseconds. */
    readonly timestamp: bigint,
    /** Its bytes. A tombstone or a deleted row has none. */
    readonly raw: Uint8Array | undefined,
  ) {}

  /** Its JSON, parsed on first use; `null` for a tombstone or a deleted row. */
  get value(): T {
    this.parsed ??= this.raw === undefined ? null : JSON_CODEC.decode(this.raw);
    return this.parsed as T;
  }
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
    return element.headers();
  }

  /** Its Kafka key, which need not be the current key. */
  get messageKey(): Uint8Array | undefined {
    return element.messageKey();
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
    return row === undefined ? undefined : (JSON_CODEC.decode(row) as T);
  }

  /** What it did to its row, if its input is a change stream. */
  get operation(): Operation | undefined {
    return element.changeOperation();
  }

  /** Which row of its table it is, written like a key, if its input has an `id`. A delete has it too. */
  get rowId(): Uint8Array | undefined {
    return element.rowId();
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
    const bounds = join.windowBounds();
    return bounds && { start: fromTimestamp(bounds[0]), end: fromTimestamp(bounds[1]) };
  }

  /** Whether a record within the allowed lateness made this match after its window fired. */
  get isCorrection(): boolean {
    return join.isCorrection();
  }

  /** In a `latest` join, a number that rises with every change under the current key. */
  get version(): bigint | undefined {
    return join.rowVersion();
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
    return TEXT.decode(context.key());
  }

  get keyBytes(): Uint8Array {
    return context.key();
  }

  /** A record at or below this time is late. */
  get watermark(): bigint {
    return fromTimestamp(context.watermark());
  }

  get processingTime(): bigint {
    return fromTimestamp(context.processingTime());
  }

  /** Sets a timer. A key has one per name, which this moves, and one unnamed per time. */
  setTimer(at: Integer, { clock, name }: TimerOptions = {}): void {
    if (name === undefined) timers.setAt(toDomain(clock), toTimestamp(at));
    else timers.setNamed(name, toDomain(clock), toTimestamp(at));
  }

  /** Cancels the unnamed timer at this time, or the timer of this name, if it is set. */
  cancelTimer(which: Integer | string, { clock }: Pick<TimerOptions, "clock"> = {}): void {
    if (typeof which === "string") timers.cancelNamed(which);
    else timers.cancelAt(toDomain(clock), toTimestamp(which));
  }

  /** Sets the event time, which a later stage sees, of the rows that this call emits next. Not for `merge`. */
  setRowTime(at: Integer): void {
    output.setRowTime(toTimestamp(at));
  }
}
