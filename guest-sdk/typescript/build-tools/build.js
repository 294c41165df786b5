// Bundles a plugin with its packages and the SDK, and makes a component of it.
// `mortise build` runs it in the plugin's folder: node build.js ENTRY SDK WIT OUT

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { join, relative, resolve } from "node:path";
import process from "node:process";
import { runInNewContext } from "node:vm";

import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";
import rewritePattern from "regexpu-core";

import { splicer } from "./node_modules/@bytecodealliance/componentize-js/lib/spidermonkey-embedding-splicer.js";

const [entry, sdk, wit, out] = process.argv.slice(2).map((path) => resolve(path));
// The SDK looks for this name in stack traces.
const bundlePath = join(out, "mortise-bundle.js");

// The engine traps on a negative argument, such as a timer before 1970, but takes the same bits unsigned.
// https://github.com/bytecodealliance/ComponentizeJS/issues/343
const { spliceBindings } = splicer;
splicer.spliceBindings = (...given) => {
  const spliced = spliceBindings(...given);
  return { ...spliced, jsBindings: spliced.jsBindings.replace("BigInt.asIntN(64,", "BigInt.asUintN(64,") };
};

function bundle() {
  const contents = `
    import plugin from ${JSON.stringify(entry)};
    import { componentExports } from "./exports.ts";
    export const { lifecycle, processor, merger, migrator, revisitor } = componentExports(plugin);`;
  return build({
    stdin: { contents, resolveDir: join(sdk, "src"), sourcefile: "main.js" },
    alias: { "mortise-sdk": join(sdk, "src/index.ts") },
    external: ["mortise:plugin/*"],
    bundle: true,
    format: "esm",
    // Picks the builds of packages that do without Node's own modules.
    platform: "browser",
    target: "es2023",
    // Makes `new RegExp("...")` of every Unicode literal, where `expandProperties` finds it.
    supported: { "regexp-sticky-and-unicode-flags": false },
    outfile: bundlePath,
    sourcemap: "external",
    metafile: true,
    write: false,
    logLevel: "warning",
  });
}

/** The engine has no Unicode tables, so a class such as `\p{Lu}` is spelled out as ranges. */
function expandProperties(code) {
  const calls = /new RegExp\(("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'), "(\w*u\w*)"\)/g;
  return code.replaceAll(calls, (call, literal, flags) => {
    if (!/\\p\{/i.test(literal)) return call;
    const pattern = rewritePattern(runInNewContext(literal), flags, { unicodePropertyEscapes: "transform" });
    return `new RegExp(${JSON.stringify(pattern)}, "${flags}")`;
  });
}

/** For each line of the bundle that is not the SDK's, the `file:line` that it came from. */
function sourceLines(code, sourceMap) {
  const map = new SourceMap(JSON.parse(sourceMap));
  const places = {};
  code.split("\n").forEach((text, line) => {
    const found = map.findEntry(line, text.length);
    if (found.generatedLine !== line) return;
    const file = resolve(out, decodeURIComponent(found.originalSource));
    if (!file.startsWith(sdk)) places[line + 1] = `${relative(".", file)}:${found.originalLine + 1}`;
  });
  return places;
}

// esbuild has printed its own errors.
const { outputFiles, metafile } = await bundle().catch((error) =>
  error.errors ? process.exit(1) : Promise.reject(error),
);
const [code, sourceMap] = [".js", ".map"].map((end) => outputFiles.find(({ path }) => path.endsWith(end)).text);
const places = sourceLines(code, sourceMap);
mkdirSync(out, { recursive: true });
writeFileSync(bundlePath, `${expandProperties(code)}\nconst mortiseSourceLines = ${JSON.stringify(places)};\n`);

try {
  // The engine sees the current folder while it starts. It needs only the bundle.
  process.chdir(out);
  const { component } = await componentize({
    sourcePath: bundlePath,
    witWorld: readFileSync(join(wit, "plugin.wit"), "utf8"),
    worldName: "full-plugin",
    disableFeatures: ["http", "fetch-event"],
  });
  writeFileSync("component.wasm", component);
  writeFileSync("files-read.json", JSON.stringify(Object.keys(metafile.inputs)));
} catch (error) {
  // The module's top level runs now, so this may be the plugin's own exception.
  const locate = (place, line) => places[line] ?? place;
  process.stderr.write(`${error.message.replaceAll(/[\w./-]*mortise-bundle\.js:(\d+)(:\d+)?/g, locate)}\n`);
  process.exit(1);
}
