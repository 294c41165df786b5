// What a plugin learns and declares when it opens.

import * as metrics from "mortise:plugin/metrics@1.1.0";
import * as host from "mortise:plugin/setup@1.1.0";

import { type Codec, JSON_CODEC, KEY_CODECS, type MapKeys, toHostString } from "./codec.js";
import { Lookup } from "./lookup.js";
import { Counter, Gauge, Histogram, toFinite } from "./metrics.js";
import { Output } from "./output.js";
import { AggregatingState, ListState, MapState, type ReducingState, ValueState } from "./state.js";
import { type Clock, duration, type Integer, toDomain, toTimestamp } from "./time.js";

export interface StateOptions<T> {
  /** Defaults to compact JSON. */
  codec?: Codec<T>;
  /** Makes a value, or each entry of a list or map, expire this many milliseconds after its last write. */
  ttl?: Integer;
  /** Defaults to `"event"`. */
  ttlClock?: Clock;
}

/** Valid only while the plugin opens. Names are 1 to 64 ASCII letters, digits, `-` or `_`. */
export class Setup {
  /** The job's `join.kind`, if it is a join. */
  readonly joinKind: string | undefined = host.joinKind() ?? undefined;

  constructor(
    /** The job's `[plugin.config]` table. */
    readonly config: Readonly<Record<string, unknown>>,
    /** The inputs' names, in the job's order. */
    readonly inputs: readonly string[],
  ) {}

  /** The milliseconds in a required option of `config`, such as `timeout = "30m"`. */
  duration(option: string): bigint {
    const text = this.config[option];
    if (typeof text !== "string") {
      throw new TypeError(`set \`${option}\` to a duration such as "30m" under [plugin.config] in the job file`);
    }
    return duration(text);
  }

  output(name = "main"): Output {
    return new Output(host.declareOutput(toHostString(name)));
  }

  /** The job's lookup of this name. Throws if it has none. */
  lookup<T = unknown>(name: string): Lookup<T> {
    const handle = host.findLookup(toHostString(name)) ?? undefined;
    if (handle === undefined) throw new RangeError(`the job file declares no lookup named "${name}"`);
    return new Lookup(handle);
  }

  valueState<T = unknown>(name: string, options: StateOptions<T> = {}): ValueState<T> {
    return new ValueState(
      expiring(host.declareValue(toHostString(name)), options),
      codecOf(options),
      options.ttl !== undefined,
    );
  }

  listState<T = unknown>(name: string, options: StateOptions<T> = {}): ListState<T> {
    return new ListState(expiring(host.declareMap(toHostString(name)), options), codecOf(options));
  }

  /** A `"bigint"` key is signed and 64 bits wide. */
  mapState<Kind extends keyof MapKeys, T = unknown>(
    name: string,
    key: Kind,
    options: StateOptions<T> = {},
  ): MapState<MapKeys[Kind], T> {
    if (!Object.hasOwn(KEY_CODECS, key)) throw new TypeError(`a map's keys are "string", "bigint" or "bytes"`);
    return new MapState(expiring(host.declareMap(toHostString(name)), options), KEY_CODECS[key], codecOf(options));
  }

  reducingState<T>(name: string, reduce: (before: T, value: T) => T, options: StateOptions<T> = {}): ReducingState<T> {
    const fold = (before: T | undefined, value: T): T => (before === undefined ? value : reduce(before, value));
    return new AggregatingState(
      expiring(host.declareValue(toHostString(name)), options),
      codecOf(options),
      options.ttl !== undefined,
      fold,
    );
  }

  aggregatingState<T, Accumulator>(
    name: string,
    initial: () => Accumulator,
    add: (before: Accumulator, value: T) => Accumulator,
    options: StateOptions<Accumulator> = {},
  ): AggregatingState<T, Accumulator> {
    const fold = (before = initial(), value: T): Accumulator => add(before, value);
    return new AggregatingState(
      expiring(host.declareValue(toHostString(name)), options),
      codecOf(options),
      options.ttl !== undefined,
      fold,
    );
  }

  counter(name: string): Counter {
    return new Counter(metrics.declareCounter(toHostString(name)));
  }

  gauge(name: string): Gauge {
    return new Gauge(metrics.declareGauge(toHostString(name)));
  }

  /** `bounds` are 1 to 32 rising numbers. */
  histogram(name: string, bounds: readonly (number | bigint)[]): Histogram {
    return new Histogram(metrics.declareHistogram(toHostString(name), new Float64Array(bounds.map(toFinite))));
  }

  /** The version of the state that this plugin writes, and the oldest that it can migrate. */
  stateVersion(current: number, { oldest = 1 } = {}): void {
    host.declareStateVersion(current, oldest);
  }
}

function codecOf<T>(options: StateOptions<T>): Codec<T> {
  return options.codec ?? (JSON_CODEC as Codec<T>);
}

function expiring<T>(handle: number, { ttl, ttlClock }: StateOptions<T>): number {
  if (ttl !== undefined) {
    if (ttl < 0) throw new RangeError(`a time-to-live cannot be negative, but is ${String(ttl)} ms`);
    host.declareTtl(handle, toDomain(ttlClock), toTimestamp(ttl));
  }
  return handle;
}
