// The default engine. It is small and quick to call, but has few globals beyond the language's own.

import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { TOOLS } from "./bundle.js";
import { mendComparisons } from "./mend-comparisons.js";

/** The snapshot would give every instance the same random numbers, so they come from the host. */
const WORLD = `
world quickjs-plugin {
    include packed-text-plugin;
    import wasi:random/random@0.2.0;
}

package wasi:random@0.2.0 {
    interface random {
        get-random-bytes: func(len: u64) -> list<u8>;
        get-random-u64: func() -> u64;
    }
}
`;

const ALWAYS = ["basics", "console", "random", "text"];
const WHEN_NAMED = { URL: "url", URLSearchParams: "url", structuredClone: "structured-clone" };

const globalModule = (name) => join(TOOLS, "globals", `${name}.js`);

export const traits = { runsPromises: false };

export const bundleOptions = {};

export const epilogue = `import { openConsole } from ${JSON.stringify(globalModule("console"))}; openConsole();`;

export function globalModules({ names }) {
  const named = Object.keys(WHEN_NAMED).filter((name) => names.has(name));
  return [...ALWAYS, ...named.map((name) => WHEN_NAMED[name])].map(globalModule);
}

export const adapt = mendComparisons;

export async function componentize(bundlePath, contract) {
  const engine = await import("componentize-qjs");
  writeFileSync("world.wit", contract + WORLD);
  const { component } = await engine
    .componentize({
      witPath: resolve("world.wit"),
      world: "quickjs-plugin",
      jsSource: readFileSync(bundlePath, "utf8"),
      jsPath: bundlePath,
      sync: true,
    })
    .catch((error) => {
      throw new Error(error.message.replace(/^.*JavaScript module evaluation: /, ""), { cause: error });
    });
  return component;
}
