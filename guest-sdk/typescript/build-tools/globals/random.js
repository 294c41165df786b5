// `Math.random` and `crypto` for QuickJS. They keep no state, which the snapshot would give to every instance.

import { getRandomBytes, getRandomU64 } from "wasi:random/random@0.2.0";

const MAX_RANDOM_BYTES = 65536;

Math.random = () => Number(getRandomU64() >> 11n) / 2 ** 53;

function getRandomValues(array) {
  if (!ArrayBuffer.isView(array) || !/Int|Uint/.test(array[Symbol.toStringTag])) {
    throw new DOMException("getRandomValues takes an array of integers", "TypeMismatchError");
  }
  if (array.byteLength > MAX_RANDOM_BYTES) {
    throw new DOMException(`getRandomValues fills at most ${MAX_RANDOM_BYTES} bytes`, "QuotaExceededError");
  }
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(getRandomBytes(BigInt(array.byteLength)));
  return array;
}

function randomUUID() {
  const bytes = getRandomBytes(16n);
  // Version 4, variant 1.
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

globalThis.crypto = { getRandomValues, randomUUID };
