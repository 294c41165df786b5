// The engine for a plugin that needs more of the web platform than QuickJS is given.

import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { runInNewContext } from "node:vm";

import rewritePattern from "regexpu-core";

export const traits = { runsPromises: true };

/** Makes `new RegExp("...")` of every Unicode literal, where `adapt` finds it. */
export const bundleOptions = { supported: { "regexp-sticky-and-unicode-flags": false } };

export const epilogue = "";

export function globalModules() {
  return [];
}

/** The engine has no Unicode tables, so a class such as `\p{Lu}` is spelled out as ranges. */
export function adapt(code) {
  const calls = /new RegExp\(("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'), "(\w*u\w*)"\)/g;
  return code.replaceAll(calls, (call, literal, flags) => {
    if (!/\\p\{/i.test(literal)) return call;
    const pattern = rewritePattern(runInNewContext(literal), flags, { unicodePropertyEscapes: "transform" });
    return `new RegExp(${JSON.stringify(pattern)}, "${flags}")`;
  });
}

/** The generated one first measures a string in a loop, which costs more than all the rest of a call. */
const ENCODE_STRING = `function _utf8AllocateAndEncode(text, realloc, memory) {
  if (typeof text !== "string") throw new TypeError("expected a string, not " + typeof text);
  if (text === "") return { ptr: 1, len: 0 };
  const bytes = TEXT_ENCODER_UTF8.encode(text);
  const len = bytes.length;
  const ptr = realloc(0, 0, 1, len);
  new Uint8Array(memory.buffer, ptr, len).set(bytes);
  return { ptr, len };
}`;

function mend(bindings) {
  return (
    bindings
      // The engine traps on a negative argument, such as a timer before 1970, but takes the same bits unsigned.
      .replace("BigInt.asIntN(64,", "BigInt.asUintN(64,")
      .replace(/^function _utf8AllocateAndEncode\([^]*?^}/m, ENCODE_STRING)
  );
}

export async function componentize(bundlePath, contract) {
  const engine = await import("@bytecodealliance/componentize-js");
  const { splicer } =
    await import("./node_modules/@bytecodealliance/componentize-js/lib/spidermonkey-embedding-splicer.js");
  const { spliceBindings } = splicer;
  splicer.spliceBindings = (...given) => {
    const spliced = spliceBindings(...given);
    return { ...spliced, jsBindings: mend(spliced.jsBindings) };
  };

  // Given a path, the engine would keep the project's folder in the component.
  const { component } = await engine.componentize(readFileSync(bundlePath, "utf8"), {
    sourceName: basename(bundlePath),
    witWorld: contract,
    worldName: "packed-text-plugin",
    disableFeatures: ["http", "fetch-event"],
  });
  return component;
}
