// The engine for a plugin that needs more of the web platform than QuickJS is given.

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

export async function componentize(bundlePath, contract) {
  const engine = await import("@bytecodealliance/componentize-js");
  const { splicer } = await import("./node_modules/@bytecodealliance/componentize-js/lib/spidermonkey-embedding-splicer.js");
  // The engine traps on a negative argument, such as a timer before 1970, but takes the same bits unsigned.
  const { spliceBindings } = splicer;
  splicer.spliceBindings = (...given) => {
    const spliced = spliceBindings(...given);
    return { ...spliced, jsBindings: spliced.jsBindings.replace("BigInt.asIntN(64,", "BigInt.asUintN(64,") };
  };

  const { component } = await engine.componentize({
    sourcePath: bundlePath,
    witWorld: contract,
    worldName: "packed-text-plugin",
    disableFeatures: ["http", "fetch-event"],
  });
  return component;
}
