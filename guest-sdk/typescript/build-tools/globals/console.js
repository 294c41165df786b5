// `console` for QuickJS, which writes to the plugin's log.

import { log } from "mortise:plugin/logging@1.1.0";

const MAX_DEPTH = 6;

let isOpen = false;

/** The top level runs during the build, where there is no log to write to. */
export function openConsole() {
  isOpen = true;
}

function show(value, parents) {
  if (typeof value === "string") return parents.length === 0 ? value : JSON.stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[Function ${value.name}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  if (value instanceof Error || value instanceof RegExp) return String(value);
  if (parents.includes(value)) return "[Circular]";
  if (parents.length === MAX_DEPTH) return "...";

  const inner = (member) => show(member, [...parents, value]);
  const list = (members, each = inner) => Array.from(members, (member) => each(member)).join(", ");
  if (Array.isArray(value)) return `[${list(value)}]`;
  if (ArrayBuffer.isView(value)) return `${value[Symbol.toStringTag]} [${list(value)}]`;
  if (value instanceof Set) return `Set(${value.size}) { ${list(value)} }`;
  if (value instanceof Map) return `Map(${value.size}) { ${list(value, (pair) => pair.map(inner).join(" => "))} }`;
  const members = list(Object.entries(value), ([name, member]) => `${name}: ${inner(member)}`);
  return members === "" ? "{}" : `{ ${members} }`;
}

function writer(level) {
  return (...values) => {
    if (isOpen)
      log(
        level,
        values
          .map((value) => show(value, []))
          .join(" ")
          .toWellFormed(),
      );
  };
}

const [info, warn] = [writer("info"), writer("warn")];
const counts = new Map();
const starts = new Map();

function timeLog(label = "default", ...values) {
  if (starts.has(label)) info(`${label}: ${(performance.now() - starts.get(label)).toFixed(3)} ms`, ...values);
  else warn(`no timer is named ${label}`);
}

// The levels are those of StarlingMonkey's standard output and standard error.
globalThis.console = {
  log: info,
  info,
  dir: info,
  dirxml: info,
  table: info,
  group: info,
  groupCollapsed: info,
  debug: warn,
  trace: warn,
  warn,
  error: warn,
  // A log has no screen to clear, and no indentation.
  clear() {},
  groupEnd() {},
  assert(holds, ...values) {
    if (!holds) warn("Assertion failed:", ...values);
  },
  count(label = "default") {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    info(`${label}: ${counts.get(label)}`);
  },
  countReset(label = "default") {
    counts.delete(label);
  },
  time(label = "default") {
    starts.set(label, performance.now());
  },
  timeLog,
  timeEnd(label = "default") {
    timeLog(label);
    starts.delete(label);
  },
};
