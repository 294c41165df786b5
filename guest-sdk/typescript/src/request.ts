// What the host passed with the packed call in progress. Anything else is asked of an import.

/** A field that holds no string. */
export const ABSENT = "\x1e";

/** The request's fields, or none outside a packed call. */
export let fields: readonly string[] | undefined;

/** By handle, each value's text as this call sees it: `ABSENT` if it has none, `null` if only the host knows. */
let values: (string | null | undefined)[] = [];

/** What holds for a handle that is not in `values`. */
let unlisted: string | null = null;

/** `stateAt` is the index of the count of values, if this kind of request has one. */
export function beginRequest(given: readonly string[], stateAt?: number): void {
  fields = given;
  if (stateAt === undefined) return;
  const count = +(given[stateAt] as string);
  if (count >= 0) unlisted = ABSENT;
  for (let at = stateAt + 1, end = at + 2 * count; at < end; at += 2) values[+(given[at] as string)] = given[at + 1];
}

export function endRequest(): void {
  fields = undefined;
  values = [];
  unlisted = null;
}

export function knownValue(handle: number): string | null {
  const text = values[handle];
  return text === undefined ? unlisted : text;
}

/** Lets a call read its own writes. */
export function noteValue(handle: number, text: string | null): void {
  if (fields !== undefined) values[handle] = text;
}
