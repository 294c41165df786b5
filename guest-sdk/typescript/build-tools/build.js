// Bundles a plugin with its packages and the SDK, and makes a component of it.
// `mortise build` runs it in the plugin's folder: node build.js ENTRY SDK WIT OUT

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import process from "node:process";

import { bundle, BUNDLE_NAME } from "./bundle.js";
import { chooseIntl } from "./intl.js";
import { findNeeds } from "./needs.js";
import * as quickjs from "./quickjs.js";
import { readSettings } from "./settings.js";
import { spareRawBytes } from "./spare-raw-bytes.js";
import * as starlingmonkey from "./starlingmonkey.js";

const [entry, sdk, wit, out] = process.argv.slice(2).map((path) => resolve(path));

function say(message) {
  process.stderr.write(`${message}\n`);
}

function chooseEngine(settings, { beyondQuickJs }) {
  if (settings.engine !== undefined) return { quickjs, starlingmonkey }[settings.engine];
  if (beyondQuickJs === undefined) return quickjs;
  say(
    `note: building with StarlingMonkey, which is slower than QuickJS, because ${beyondQuickJs}. ` +
      `If that code never runs, put "mortise": { "engine": "quickjs" } in package.json.`,
  );
  return starlingmonkey;
}

async function main() {
  const settings = readSettings();
  const needs = await findNeeds({ entry, sdk, out });
  for (const warning of needs.warnings) say(`warning: ${warning}`);
  const engine = chooseEngine(settings, needs);

  const intl = needs.intl || settings.locales ? chooseIntl(needs.locales, settings.locales ?? []) : undefined;
  const globals = [...engine.globalModules(needs), ...(intl?.modules ?? [])];
  const contents = `
    ${globals.map((path) => `import ${JSON.stringify(path)};`).join("\n")}
    import plugin from ${JSON.stringify(entry)};
    import { componentExports } from "./exports.ts";
    export { mortiseRawOrText } from "./calls.ts";
    export const { lifecycle, processor, merger, migrator, revisitor, packedText } =
      componentExports(plugin, ${JSON.stringify(engine.traits)});
    ${engine.epilogue}`;
  const { code, places, sdkLines, filesRead } = await bundle(
    { contents, sdk, out },
    {
      ...engine.bundleOptions,
      define: { mortiseCalendars: JSON.stringify(intl?.calendars ?? {}) },
    },
  );

  mkdirSync(out, { recursive: true });
  const bundlePath = join(out, BUNDLE_NAME);
  // The version is named after this file, so it must tell the engines apart.
  const source = `${engine.adapt(spareRawBytes(code), sdkLines)}
const mortiseSourceLines = ${JSON.stringify(places)};
// ${engine === quickjs ? "QuickJS" : "StarlingMonkey"}
`;
  writeFileSync(bundlePath, source);
  // The engine sees the current folder while it starts. It needs only the bundle.
  process.chdir(out);
  try {
    writeFileSync(
      "component.wasm",
      await engine.componentize(bundlePath, readFileSync(join(wit, "plugin.wit"), "utf8")),
    );
  } catch (error) {
    // The module's top level runs now, so this may be the plugin's own exception.
    const locate = (place, line) => places[line] ?? place;
    throw new Error(error.message.replaceAll(/[\w./-]*mortise-bundle\.js:(\d+)(:\d+)?/g, locate), { cause: error });
  }
  writeFileSync("files-read.json", JSON.stringify(filesRead));
}

await main().catch((error) => {
  // esbuild has printed its own errors.
  if (!error.errors) say(error.message);
  process.exit(1);
});
