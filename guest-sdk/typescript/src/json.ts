// JSON that keeps every digit of an integer. Each direction has a quick path for common data, and an exact one.

/** Access to a number's source text, which the engines have and TypeScript's library does not yet. */
const exactJson = JSON as unknown as {
  parse(text: string, revive: (key: string, value: unknown, at: { source?: string }) => unknown): unknown;
  rawJSON(text: string): unknown;
};

const INTEGER = /^-?\d+$/;
/** Anything deeper, which may be a cycle, takes the exact path. */
const MAX_QUICK_DEPTH = 32;
const MAX_CACHED_NAMES = 1024;
const MAX_CACHED_NAME_CHARS = 64;

const { parse } = JSON;
const stringify = JSON.stringify as (value: unknown, replace?: typeof keepExact) => string | undefined;
const { getPrototypeOf, keys, values } = Object;
const { isArray } = Array;
const OBJECT = Object.prototype;
const BIGINT = BigInt.prototype as { toJSON?: unknown };

/** Like `JSON.parse`, but an integer that a `number` would round becomes a `bigint`. */
export function parseJson(text: string): unknown {
  const value: unknown = parse(text);
  if (isExact(typeof value === "object" && value !== null ? value : [value], 0)) return value;
  return exactJson.parse(text, (_key, each, { source = "" }) =>
    typeof each === "number" && !Number.isSafeInteger(each) && INTEGER.test(source) ? BigInt(source) : each,
  );
}

/** Walking the result takes a fraction of the time that a pattern takes to search the text for long numbers. */
function isExact(parent: object, depth: number): boolean {
  const members: unknown[] = isArray(parent) ? parent : values(parent);
  for (let index = members.length; index-- > 0;) {
    const member = members[index];
    switch (typeof member) {
      case "string":
        break;
      case "number":
        if (member > 9007199254740991 || member < -9007199254740991) return false;
        break;
      case "object":
        if (member !== null && (depth === MAX_QUICK_DEPTH || !isExact(member, depth + 1))) return false;
    }
  }
  return true;
}

/** Like `JSON.stringify`, but writes a `bigint` as a number with all its digits. */
export function stringifyJson(value: unknown): string {
  const text = stringifyPlain(value, 0) ?? stringify(value, keepExact);
  if (text === undefined) throw new TypeError(`${typeof value} cannot be written as JSON`);
  // `JSON.rawJSON` can bring in a lone surrogate, which QuickJS cannot pass to the host.
  return text.toWellFormed();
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

/** Gives up on all but primitives, arrays and object literals. Spares the engine a callback for each member. */
function stringifyPlain(value: unknown, depth: number): string | undefined {
  switch (typeof value) {
    case "object":
      break;
    case "string":
      return stringify(value);
    case "bigint":
      return BIGINT.toJSON === undefined ? `${value}` : undefined;
    case "number":
      return value - value === 0 ? `${value}` : undefined;
    case "boolean":
      return `${value}`;
    default:
      return undefined;
  }
  if (value === null) return "null";
  if (depth === MAX_QUICK_DEPTH || (value as { toJSON?: unknown }).toJSON !== undefined) return undefined;

  let text = "";
  if (isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const item = stringifyPlain(value[index], depth + 1);
      if (item === undefined) return undefined;
      text = index === 0 ? item : `${text},${item}`;
    }
    return `[${text}]`;
  }
  if (getPrototypeOf(value) !== OBJECT) return undefined;
  const names = keys(value);
  for (let index = 0; index < names.length; index++) {
    const name = names[index] as string;
    const member = (value as Record<string, unknown>)[name];
    if (member === undefined) continue;
    const item = stringifyPlain(member, depth + 1);
    if (item === undefined) return undefined;
    const label = labels[name] ?? labelOf(name);
    text = text === "" ? label + item : `${text},${label}${item}`;
  }
  return `{${text}}`;
}

/** From a member's name to its `"name":`. */
const labels = Object.create(null) as Record<string, string | undefined>;
let labelCount = 0;

function labelOf(name: string): string {
  const label = `${JSON.stringify(name)}:`;
  if (labelCount < MAX_CACHED_NAMES && name.length <= MAX_CACHED_NAME_CHARS) {
    labels[name] = label;
    labelCount++;
  }
  return label;
}
