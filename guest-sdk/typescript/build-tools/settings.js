// The "mortise" member of the plugin's package.json.

import { existsSync, readFileSync } from "node:fs";

export function readSettings() {
  const { mortise = {} } = existsSync("package.json") ? JSON.parse(readFileSync("package.json", "utf8")) : {};
  const { engine, locales, ...others } = mortise ?? {};
  const [other] = Object.keys(others);
  if (other !== undefined) throw new Error(`package.json: "mortise" takes "engine" and "locales", not "${other}"`);
  if (![undefined, "quickjs", "starlingmonkey"].includes(engine)) {
    throw new Error(`package.json: "mortise.engine" is "quickjs" or "starlingmonkey", not ${JSON.stringify(engine)}`);
  }
  if (locales !== undefined && !(Array.isArray(locales) && locales.every((each) => typeof each === "string"))) {
    throw new Error(`package.json: "mortise.locales" is a list such as ["de-DE", "fr"]`);
  }
  return { engine, locales };
}
