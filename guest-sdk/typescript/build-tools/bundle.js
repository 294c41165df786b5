// Makes one module of many, and remembers where its lines came from.

import { SourceMap } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

export const TOOLS = dirname(fileURLToPath(import.meta.url));

/** The SDK looks for this name in stack traces. */
export const BUNDLE_NAME = "mortise-bundle.js";

/** `contents` is the main module, whose relative imports are the SDK's. `options` are esbuild's. */
export async function bundle({ contents, sdk, out }, options) {
  const { outputFiles, metafile } = await build({
    stdin: { contents, resolveDir: join(sdk, "src"), sourcefile: "main.js" },
    alias: { "mortise-sdk": join(sdk, "src/index.ts") },
    external: ["mortise:plugin/*", "wasi:*"],
    bundle: true,
    format: "esm",
    // Picks the builds of packages that do without Node's own modules.
    platform: "browser",
    target: "es2023",
    outfile: join(out, BUNDLE_NAME),
    sourcemap: "external",
    sourcesContent: false,
    metafile: true,
    write: false,
    logLevel: "warning",
    ...options,
  });
  const [code, sourceMap] = [".js", ".map"].map((end) => outputFiles.find(({ path }) => path.endsWith(end)).text);
  const filesRead = Object.keys(metafile.inputs).filter((file) => !resolve(file).startsWith(TOOLS));
  // esbuild names each module by its path, which for the tools' own depends on the machine.
  const portable = code.replaceAll(`${relative(".", TOOLS)}/`, "mortise-tools/");
  return { code: portable, ...sourceLines(code, sourceMap, sdk, out), filesRead };
}

/** The lines of the bundle that are the SDK's, and for those of the plugin and its packages, their `file:line`. */
function sourceLines(code, sourceMap, sdk, out) {
  const map = new SourceMap(JSON.parse(sourceMap));
  const places = {};
  const sdkLines = new Set();
  code.split("\n").forEach((text, line) => {
    const found = map.findEntry(line, text.length);
    if (found.generatedLine !== line || found.originalSource === undefined) return;
    const file = resolve(out, decodeURIComponent(found.originalSource));
    if (file.startsWith(sdk)) sdkLines.add(line + 1);
    else if (!file.startsWith(TOOLS)) places[line + 1] = `${relative(".", file)}:${found.originalLine + 1}`;
  });
  return { places, sdkLines };
}
