// Finds what a plugin and its packages use beyond the language itself.

import { parse } from "acorn";
import { fullAncestor } from "acorn-walk";

import { bundle } from "./bundle.js";

/** StarlingMonkey's globals that QuickJS lacks, and that nothing in globals/ supplies. */
const WEB_GLOBALS = `
  AbortController AbortSignal Blob ByteLengthQueuingStrategy CompressionStream CountQueuingStrategy Crypto CryptoKey
  CustomEvent DecompressionStream Event EventTarget File FormData Headers MultipartFormData Performance
  ReadableByteStreamController ReadableStream ReadableStreamBYOBReader ReadableStreamBYOBRequest
  ReadableStreamDefaultController ReadableStreamDefaultReader Request Response SubtleCrypto TransformStream
  WorkerLocation WritableStream addEventListener clearInterval clearTimeout dispatchEvent location
  removeEventListener setInterval setTimeout`
  .trim()
  .split(/\s+/);

/** esbuild knows the scopes, so it marks the names that really are globals. */
const MARK = "mortiseGlobal_";
const MARKED = Object.fromEntries(
  WEB_GLOBALS.flatMap((name) => ["", "globalThis.", "self."].map((owner) => [owner + name, MARK + name])),
);

const TO_LOCALE_STRING = /^toLocale(Date|Time)?String$/;
const INTL_SERVICE = /^(DateTimeFormat|NumberFormat|PluralRules|Locale|getCanonicalLocales)$/;
const IGNORES_LOCALE = /^(localeCompare|toLocaleLowerCase|toLocaleUpperCase)$/;
const LANGUAGE_AND_REGION = /^[a-z]{2,3}(-[A-Z][a-z]{3})?-[A-Z]{2}(-u-.*)?$/;
const TAKES_LOCALE = /^(setLocale|locale)$/;

/**
 * - `beyondQuickJs`: why the plugin needs StarlingMonkey, if it does.
 * - `names`: every name that its code mentions.
 * - `intl`, `locales`: whether it formats by locale, and the strings in its own files that may name one.
 */
export async function findNeeds({ entry, sdk, out }) {
  const contents = `export { default } from ${JSON.stringify(entry)};`;
  const { code, places } = await bundle({ contents, sdk, out }, { define: MARKED, logLevel: "error" });
  const needs = { beyondQuickJs: undefined, names: new Set(), intl: false, locales: new Set(), warnings: [] };
  const webUses = [];
  const tested = new Set();

  fullAncestor(parse(code, { ecmaVersion: "latest", sourceType: "module", locations: true }), (node, _, path) => {
    const place = places[node.loc.start.line];
    if (place === undefined) return;
    const isOwn = !place.includes("node_modules");
    const parent = path.at(-2);
    const name = nameOf(node);

    if (name !== undefined) {
      needs.names.add(name);
      needs.intl ||= TO_LOCALE_STRING.test(name) || (isOwn && name === "Intl") || isIntlService(node);
      if (name.startsWith(MARK)) webUses.push({ name: name.slice(MARK.length), place, isOwn });
      if (name.startsWith(MARK) && parent.operator === "typeof") tested.add(name.slice(MARK.length));
    }
    if (node.type === "NewExpression" && nameOf(node.callee) === "TextDecoder" && !isUtf8(node.arguments[0])) {
      needs.beyondQuickJs ??= `${place} may decode another encoding than UTF-8`;
    }
    if (!isOwn) return;
    if (name === "subtle" && nameOf(node.object) === "crypto") needs.beyondQuickJs ??= `${place} uses crypto.subtle`;
    if (defersWork(node, path)) needs.beyondQuickJs ??= `${place} waits for a promise`;
    if (node.type === "Literal" && name !== undefined && mayBeLocale(node, path)) needs.locales.add(name);
    if (node.type === "MemberExpression" && IGNORES_LOCALE.test(name)) {
      needs.warnings.push(`${place}: ${name} knows no locale here, and goes by Unicode code points alone`);
    }
  });

  // A package that first tests for a global can do without it.
  const use = webUses.find(({ name, isOwn }) => isOwn || !tested.has(name));
  if (use) needs.beyondQuickJs ??= `${use.place} uses ${use.name}`;
  return needs;
}

/** A variable's name, a member's, or a string. */
function nameOf(node) {
  if (node?.type === "Identifier") return node.name;
  if (node?.type === "Literal" && typeof node.value === "string") return node.value;
  return node?.type === "MemberExpression" && !node.computed ? node.property.name : undefined;
}

function isIntlService(node) {
  return nameOf(node.object) === "Intl" && INTL_SERVICE.test(nameOf(node));
}

function isUtf8(label) {
  return label === undefined || label.operator === "void" || /^utf-?8$/i.test(label.value);
}

/** Once a plugin is built, QuickJS never runs what waits for a promise. */
function defersWork(node, path) {
  if (node.type === "CallExpression") {
    return /^(then|queueMicrotask)$/.test(nameOf(node.callee));
  }
  return (node.type === "AwaitExpression" || node.await === true) && path.some(({ type }) => type.includes("Function"));
}

/** A bare language such as "de" looks like any short word, so it counts only where a locale belongs. */
function mayBeLocale(literal, path) {
  if (LANGUAGE_AND_REGION.test(literal.value)) return true;
  const [holder, given] = path.at(-2).type === "ArrayExpression" ? [path.at(-3), path.at(-2)] : [path.at(-2), literal];
  if (holder.type === "Property") return TAKES_LOCALE.test(nameOf(holder.key));
  if (holder.arguments?.[0] !== given) return false;
  return [TO_LOCALE_STRING, INTL_SERVICE, TAKES_LOCALE].some((pattern) => pattern.test(nameOf(holder.callee)));
}
