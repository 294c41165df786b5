// Where results go.

import * as host from "mortise:plugin/output@1.1.0";

import { JSON_CODEC, toBytes, toHostString } from "./codec.js";
import { addEffect, applyEffects } from "./effects.js";
import { stringifyJson } from "./json.js";

type Data = string | Uint8Array;

export interface EmitOptions {
  /** Defaults to the current key. */
  key?: Data;
  /** A list of pairs can repeat a name. */
  headers?: Record<string, Data | undefined> | [string, Data | undefined][];
}

/** `main`, `late` or a side output. */
export class Output {
  constructor(private readonly handle: number) {}

  /** Emits a value as JSON, or a `Uint8Array` as it is. */
  emit(value: unknown, options?: EmitOptions): void {
    if (options !== undefined) {
      this.send(value instanceof Uint8Array ? value : JSON_CODEC.encode(value), options);
    } else if (value instanceof Uint8Array) {
      applyEffects();
      host.emit(this.handle, value);
    } else {
      addEffect(`6\x1f${this.handle}\x1f${stringifyJson(value)}\x1f`);
    }
  }

  /** Emits a row with no value, which deletes its key from a compacted topic. */
  tombstone(options: EmitOptions = {}): void {
    this.send(undefined, options);
  }

  /** Emits the record being processed, unchanged. */
  forward(): void {
    applyEffects();
    host.forward(this.handle);
  }

  private send(value: Uint8Array | undefined, { key, headers = [] }: EmitOptions): void {
    const pairs = Array.isArray(headers) ? headers : Object.entries(headers);
    applyEffects();
    host.emitMessage(
      this.handle,
      optionalBytes(key),
      value,
      pairs.map(([name, data]) => [toHostString(name), optionalBytes(data)]),
    );
  }
}

function optionalBytes(data: Data | undefined): Uint8Array | undefined {
  return data === undefined ? undefined : toBytes(data);
}
