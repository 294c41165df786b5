// How values become the bytes that the host stores and sends.

import { parseJson, stringifyJson } from "./json.js";

/** Turns a stored value into bytes, and back. */
export interface Codec<T> {
  encode(value: T): Uint8Array;
  decode(bytes: Uint8Array): T;
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Refuses other types, which the bindings would turn into garbage. */
export function toBytes(value: string | Uint8Array): Uint8Array {
  if (typeof value === "string") return encoder.encode(value);
  if (value instanceof Uint8Array) return value;
  throw new TypeError(`expected a string or a Uint8Array, not ${typeof value}`);
}

/** QuickJS's bindings trap on a lone surrogate, and on any other type. */
export function toHostString(text: string): string {
  if (typeof text !== "string") throw new TypeError(`expected a string, not ${typeof text}`);
  return text.toWellFormed();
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
  encode(given) {
    // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-conversion -- JavaScript may pass a number
    const value = BigInt(given);
    if (value < -SIGN_BIT || value >= SIGN_BIT) throw new RangeError(`${String(value)} needs more than 64 bits`);
    const bytes = new Uint8Array(8);
    new DataView(bytes.buffer).setBigUint64(0, value + SIGN_BIT);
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
