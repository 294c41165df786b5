// The current key's state. What is read is a copy: after changing it, write it back.

import * as host from "mortise:plugin/state@1.1.0";

import { type Codec, JSON_CODEC, TEXT, toBytes } from "./codec.js";
import { addEffect, applyEffects, fitsEffect } from "./effects.js";
import { parseJson, stringifyJson } from "./json.js";
import { ABSENT, knownValue, noteValue } from "./request.js";

// A loop that stops at its first entry should not pay for many.
const FIRST_PAGE_ENTRIES = 8;
const MAX_PAGE_ENTRIES = 512;

/** The keys with `start` <= key < `stop`. A missing bound is open. */
export interface Range<K> {
  start?: K;
  stop?: K;
  reverse?: boolean;
}

class State<T> {
  constructor(
    protected readonly handle: number,
    protected readonly codec: Codec<T>,
  ) {}

  /** Removes everything that this state holds for the current key. */
  clear(): void {
    addEffect(`1\x1f${this.handle}\x1f`);
    noteValue(this.handle, ABSENT);
  }
}

class Readable<T> extends State<T> {
  constructor(
    handle: number,
    codec: Codec<T>,
    private readonly expires: boolean,
  ) {
    super(handle, codec);
  }

  get(): T | undefined {
    const text = knownValue(this.handle);
    if (text === ABSENT) return undefined;
    if (text !== null) return this.codec === JSON_CODEC ? (parseJson(text) as T) : this.codec.decode(toBytes(text));
    applyEffects();
    const bytes = host.get(this.handle);
    return bytes ? this.codec.decode(bytes) : undefined;
  }

  protected put(value: T): T {
    if (this.codec === JSON_CODEC) {
      const text = stringifyJson(value);
      addEffect(`0\x1f${this.handle}\x1f${text}\x1f`);
      // A value can expire as it is written, which the host decides.
      noteValue(this.handle, this.expires ? null : text);
    } else {
      const bytes = this.codec.encode(value);
      applyEffects();
      host.put(this.handle, bytes);
      noteValue(this.handle, null);
    }
    return value;
  }
}

/** One value per key. */
export class ValueState<T> extends Readable<T> {
  set(value: T): void {
    this.put(value);
  }
}

/** One accumulator per key, into which values of another type are folded. */
export class AggregatingState<T, Accumulator> extends Readable<Accumulator> {
  constructor(
    handle: number,
    codec: Codec<Accumulator>,
    expires: boolean,
    private readonly fold: (before: Accumulator | undefined, value: T) => Accumulator,
  ) {
    super(handle, codec, expires);
  }

  /** Folds a value in, and returns the result. */
  add(value: T): Accumulator {
    return this.put(this.fold(this.get(), value));
  }
}

/** One value per key, into which others of its type are folded. */
export type ReducingState<T> = AggregatingState<T, T>;

class Collection<T> extends State<T> {
  isEmpty(): boolean {
    applyEffects();
    return host.mapScan(this.handle, undefined, undefined, false, 1).entries.length === 0;
  }

  protected *scan(reverse: boolean, lower?: Uint8Array, upper?: Uint8Array): Generator<[Uint8Array, Uint8Array]> {
    for (let limit = FIRST_PAGE_ENTRIES; ; limit = Math.min(limit * 4, MAX_PAGE_ENTRIES)) {
      applyEffects();
      const { entries, more } = host.mapScan(this.handle, lower, upper, reverse, limit);
      const last = entries.at(-1)?.[0].slice();
      yield* entries;
      if (!more || last === undefined) return;
      if (reverse) upper = last;
      else lower = Uint8Array.from([...last, 0]);
    }
  }
}

/** A list per key. Adding to it costs the same however long it is. */
export class ListState<T> extends Collection<T> implements Iterable<T> {
  push(value: T): void {
    if (this.codec === JSON_CODEC) {
      addEffect(`10\x1f${this.handle}\x1f${stringifyJson(value)}\x1f`);
    } else {
      const bytes = this.codec.encode(value);
      applyEffects();
      host.mapAppend(this.handle, bytes);
    }
  }

  *values({ reverse = false } = {}): Generator<T> {
    for (const [, bytes] of this.scan(reverse)) yield this.codec.decode(bytes);
  }

  [Symbol.iterator](): Generator<T> {
    return this.values();
  }
}

/** A map per key, in the order of its keys. */
export class MapState<K, T> extends Collection<T> implements Iterable<[K, T]> {
  constructor(
    handle: number,
    private readonly keyCodec: Codec<K>,
    codec: Codec<T>,
  ) {
    super(handle, codec);
  }

  get(key: K): T | undefined {
    const bytes = this.read(key);
    return bytes ? this.codec.decode(bytes) : undefined;
  }

  has(key: K): boolean {
    return Boolean(this.read(key));
  }

  set(key: K, value: T): void {
    if (this.codec === JSON_CODEC && this.isText(key)) {
      addEffect(`8\x1f${this.handle}\x1f${key}\x1f${stringifyJson(value)}\x1f`);
    } else {
      const keyBytes = this.keyCodec.encode(key);
      const bytes = this.codec.encode(value);
      applyEffects();
      host.mapPut(this.handle, keyBytes, bytes);
    }
  }

  delete(key: K): void {
    if (this.isText(key)) {
      addEffect(`9\x1f${this.handle}\x1f${key}\x1f`);
    } else {
      applyEffects();
      host.mapRemove(this.handle, this.keyCodec.encode(key));
    }
  }

  /** Reads entries as the loop needs them. The loop may delete them. */
  *entries({ start, stop, reverse = false }: Range<K> = {}): Generator<[K, T]> {
    const [lower, upper] = [start, stop].map((key) => (key === undefined ? undefined : this.keyCodec.encode(key)));
    for (const [key, bytes] of this.scan(reverse, lower, upper)) {
      yield [this.keyCodec.decode(key), this.codec.decode(bytes)];
    }
  }

  [Symbol.iterator](): Generator<[K, T]> {
    return this.entries();
  }

  private read(key: K): Uint8Array | null | undefined {
    applyEffects();
    return host.mapGet(this.handle, this.keyCodec.encode(key));
  }

  private isText(key: K): key is K & string {
    return this.keyCodec === (TEXT as Codec<unknown>) && fitsEffect(key);
  }
}
