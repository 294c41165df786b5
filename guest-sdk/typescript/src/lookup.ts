// Dimension data that the host fetched ahead of the call.

import { lookup } from "mortise:plugin/context@1.1.0";

import { JSON_CODEC } from "./codec.js";

/** The fetch failed, and the job's policy is to carry on. */
export class LookupFailedError extends Error {
  override name = "LookupFailedError";
}

/** One of the job's lookups. */
export class Lookup<T> {
  constructor(private readonly handle: number) {}

  /** What was found for this call's record, if anything. May throw {@link LookupFailedError}. */
  get(): T | undefined {
    let found;
    try {
      found = lookup(this.handle);
    } catch (failure) {
      throw new LookupFailedError((failure as { payload: string }).payload);
    }
    return found ? (JSON_CODEC.decode(found) as T) : undefined;
  }
}
