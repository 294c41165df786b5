// The page's building blocks. A string always becomes a text node, never markup.

/** @import { OfStage } from "./types.js" */
import { abridged, time } from "./format.js";

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} text */
export const code = (text) => html("code", {}, text);

/** In UTC, and on one line. @param {number | null} at */
export const moment = (at) => html("time", {}, time(at));

/** A message of the host's, whose backticks mark code and whose dates must not break. @param {string} text */
export const prose = (text) =>
  text.split(/(`[^`\n]+`|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,3})?Z?)/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith("`") ? code(part.slice(1, -1)) : html("time", {}, part);
  });

/** @param {Child[]} children */
export const hint = (...children) => html("p", { class: "hint" }, ...children);

/** @param {Child[]} children */
export const empty = (...children) => html("p", { class: "empty" }, ...children);

/** @param {string} text */
export const badge = (text, tone = text) => html("span", { class: "badge", "data-tone": tone }, text);

/** @param {"info" | "warn" | "error"} tone @param {Child[]} children */
export const notice = (tone, ...children) =>
  html("p", { class: "notice", "data-tone": tone, role: tone === "error" ? "alert" : "status" }, ...children);

/** @param {unknown} error */
export const failure = (error) => notice("error", ...prose(error instanceof Error ? error.message : String(error)));

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) =>
  html("section", { class: "card", "aria-label": title }, html("h2", {}, title), ...children);

/** @param {string} label @param {() => unknown} act */
export function button(label, act, kind = "", key = label) {
  return Object.assign(html("button", { type: "button", class: kind, "data-key": key }, label), { onclick: act });
}

/** A row of buttons, unless none is offered. @param {Child[]} buttons */
export const actions = (...buttons) => buttons.some(Boolean) && html("div", { class: "actions" }, ...buttons);

/** @param {Record<string, Child>} named */
export function figures(named, kind = "") {
  const tiles = Object.entries(named).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value)),
  );
  return html("dl", { class: kind }, ...tiles);
}

/** @param {Partial<Record<"job" | "view" | "key" | "stage" | "output" | "trace", string | null | undefined>>} place */
export function address(place) {
  const given = Object.entries(place).flatMap(([name, value]) => (typeof value === "string" ? [[name, value]] : []));
  return `#${String(new URLSearchParams(given))}`;
}

/** @param {string} job @param {string} key @param {OfStage} of */
export const keyLink = (job, key, of = {}) =>
  html("a", { href: address({ job, view: "keys", key, ...of }) }, code(abridged(key) || '""'));

/**
 * A heading that starts with `#` is that of a column of numbers. In a narrow window each cell shows its heading.
 * @param {string[]} headings @param {Child[][]} rows @param {Child} otherwise shown if there is no row
 */
export function table(headings, rows, otherwise = null) {
  if (rows.length === 0) return otherwise;
  const style = (/** @type {number} */ column) => ({ class: headings[column]?.startsWith("#") ? "number" : "" });
  const head = headings.map((text, column) => html("th", { scope: "col", ...style(column) }, text.replace(/^#/, "")));
  const body = rows.map((row) => {
    const cells = row.map((cell, at) => html("td", { ...style(at), "data-label": head[at]?.textContent ?? "" }, cell));
    // A row keeps its nodes when others come before it.
    return html("tr", { "data-key": cells[0]?.querySelector("a")?.hash ?? cells[0]?.textContent ?? "" }, ...cells);
  });
  const grid = html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...body));
  return html("div", { class: "scroll" }, grid);
}

/**
 * A form of one field.
 * @param {string} label @param {Attributes} attributes @param {string} verb @param {(value: string) => unknown} submit
 */
export function question(label, attributes, verb, submit) {
  const input = html("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  const form = html("form", {}, html("label", {}, label, input), html("button", { class: "primary" }, verb));
  form.onsubmit = (event) => {
    event.preventDefault();
    submit(input.value);
  };
  return form;
}

/** @param {string} title @param {Child[]} consequences @param {string} verb @returns {Promise<boolean>} */
export function confirmed(title, consequences, verb) {
  const choices = [
    html("button", { autofocus: "" }, "Cancel"),
    html("button", { class: "primary", value: "yes" }, verb),
  ];
  const form = html("form", { method: "dialog", class: "actions" }, ...choices);
  const dialog = html(
    "dialog",
    { "aria-label": title },
    html("h2", {}, title),
    html("div", { class: "stack" }, ...consequences),
    form,
  );
  document.body.append(dialog);
  dialog.showModal();
  dialog.scrollTop = 0;
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
