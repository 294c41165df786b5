// How values become the bytes that the host stores and sends.

/** Turns a stored value into bytes, and back. */
export interface Codec<T> {
  encode(value: T): Uint8Array;
  decode(bytes: Uint8Array): T;
}

/** Access to a number's source text, which the engine has and TypeScript's library does not yet. */
const exactJson = JSON as unknown as {
  parse(text: string, revive: (key: string, value: unknown, at: { source?: string }) => unknown): unknown;
  rawJSON(text: string): unknown;
};

/** Every integer of up to 15 digits is exact as a `number`. */
const LONG_DIGITS = /\d{16}/;
const INTEGER = /^-?\d+$/;

/** Like `JSON.parse`, but an integer that a `number` would round becomes a `bigint`. */
export function parseJson(text: string): unknown {
  if (!LONG_DIGITS.test(text)) return JSON.parse(text);
  return exactJson.parse(text, (_key, value, { source = "" }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && INTEGER.test(source) ? BigInt(source) : value,
  );
}

function keepExact(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return exactJson.rawJSON(value.toString());
  // `JSON.stringify` would write these as `{}` and `null`, and lose the data silently.
  if (value instanceof Map || value instanceof Set) {
    throw new TypeError("a Map or Set cannot be written as JSON: turn it into an object or an array");
  }
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`${String(value)} cannot be written as JSON`);
  }
  return value;
}

/** Like `JSON.stringify`, but writes a `bigint` as a number with all its digits. */
export function stringifyJson(value: unknown): string {
  const text = JSON.stringify(value, keepExact) as string | undefined;
  if (text === undefined) throw new TypeError(`${typeof value} cannot be written as JSON`);
  return text;
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Refuses other types, which the bindings would turn into garbage. */
export function toBytes(value: string | Uint8Array): Uint8Array {
  if (typeof value === "string") return encoder.encode(value);
  if (value instanceof Uint8Array) return value;
  throw new TypeError(`expected a string or a Uint8Array, not ${typeof value}`);
}

export const TEXT: Codec<string> = { encode: toBytes, decode: (bytes) => decoder.decode(bytes) };

/** Bytes as they are. */
export const BYTES: Codec<Uint8Array> = { encode: toBytes, decode: (bytes) => bytes };

export const JSON_CODEC: Codec<unknown> = {
  encode: (value) => encoder.encode(stringifyJson(value)),
  decode: (bytes) => parseJson(decoder.decode(bytes)),
};

const SIGN_BIT = 2n ** 63n;

/** Signed and 64 bits wide, offset so that byte order is numeric order. */
const INTEGER_KEY: Codec<bigint> = {
  encode(value) {
    if (value < -SIGN_BIT || value >= SIGN_BIT) throw new RangeError(`${String(value)} needs more than 64 bits`);
    const bytes = new Uint8Array(8);
    // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-conversion -- JavaScript may pass a number
    new DataView(bytes.buffer).setBigUint64(0, BigInt(value) + SIGN_BIT);
    return bytes;
  },
  decode: (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length).getBigUint64(0) - SIGN_BIT,
};

/** The kinds of key that a map can have. */
export interface MapKeys {
  string: string;
  bigint: bigint;
  bytes: Uint8Array;
}

export const KEY_CODECS: { [Kind in keyof MapKeys]: Codec<MapKeys[Kind]> } = {
  string: TEXT,
  bigint: INTEGER_KEY,
  bytes: BYTES,
};
