// Neither engine has `Intl`. This installs FormatJS's, and picks the locales to bundle with it.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";

import { TOOLS } from "./bundle.js";

const PINS = join(TOOLS, "intl");
/** In the order in which they need each other. The last three have data for each locale. */
const POLYFILLS = ["getcanonicallocales", "locale", "pluralrules", "numberformat", "datetimeformat"];

/**
 * The modules to import, in order, and the usual calendar of each locale in them.
 * `guessed` may hold strings that are no locales; `listed` may not.
 */
export function chooseIntl(guessed, listed) {
  const installed = install();
  const file = (polyfill, path) => join(installed, "node_modules/@formatjs", `intl-${polyfill}`, path);
  const dataFile = (polyfill, locale) =>
    fallbacksOf(locale)
      .map((tag) => file(polyfill, `locale-data/${tag}.js`))
      .find(existsSync);

  const unknown = listed.find((locale) => !dataFile("datetimeformat", locale));
  if (unknown !== undefined) throw new Error(`package.json: "mortise.locales" has the unknown locale "${unknown}"`);
  // The first is the default.
  const locales = ["en-US", ...listed, ...guessed].filter((locale) => dataFile("datetimeformat", locale));
  const modules = [
    join(TOOLS, "globals/intl-namespace.js"),
    ...POLYFILLS.map((polyfill) => file(polyfill, "polyfill-force.js")),
    ...POLYFILLS.slice(2).flatMap((polyfill) => locales.flatMap((locale) => dataFile(polyfill, locale) ?? [])),
    file("datetimeformat", "add-all-tz.js"),
    join(TOOLS, "globals/intl.js"),
  ];
  // FormatJS takes every locale for Gregorian, but th-TH, for one, counts other years.
  const calendarOf = (locale) => new Intl.DateTimeFormat(locale.split("-u-")[0]).resolvedOptions().calendar;
  return { modules, calendars: Object.fromEntries(locales.map((locale) => [locale, calendarOf(locale)])) };
}

/** The names under which a locale's data may be filed, from the most exact. */
function fallbacksOf(tag) {
  try {
    const { language, script, region } = new Intl.Locale(tag).maximize();
    const { baseName } = new Intl.Locale(tag);
    const usualScript = new Intl.Locale(language).maximize().script;
    const inScript = [`${language}-${script}-${region}`, `${language}-${script}`];
    return [baseName, ...(script === usualScript ? [`${language}-${region}`, language] : inScript)];
  } catch {
    return [];
  }
}

/** Builds may run at once, so the folder gets its name only when it is complete. */
function install() {
  const pins = createHash("sha256").update(readFileSync(join(PINS, "package-lock.json")));
  const folder = join(PINS, `installed-${pins.digest("hex").slice(0, 12)}`);
  if (existsSync(folder)) return folder;

  process.stderr.write(`Installing FormatJS into ${folder}\n`);
  const scratch = mkdtempSync(`${folder}.`);
  try {
    for (const name of ["package.json", "package-lock.json"]) copyFileSync(join(PINS, name), join(scratch, name));
    execFileSync("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], { cwd: scratch });
    renameSync(scratch, folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return folder;
}
