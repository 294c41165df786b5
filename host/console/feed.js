// A list that grows at the top, and stands still for as long as someone reads in it.

/** @import { Child } from "./dom.js" */
import { button, empty, hint, html } from "./dom.js";
import { count } from "./format.js";
import { live, refresh } from "./live.js";

const MAX_ENTRIES = 300;

/** @param {Element | null} list */
function isBeingRead(list) {
  if (!list) return false;
  const selection = getSelection();
  const isSelected = selection !== null && !selection.isCollapsed && selection.containsNode(list, true);
  return isSelected || list.contains(document.activeElement) || list.getBoundingClientRect().top < 0;
}

/**
 * @template Entry
 * @param {() => Promise<Entry[]>} more gives the entries since it was last called, oldest first
 * @param {(entry: Entry) => Child[]} describe @param {string} otherwise shown while there is none
 */
export function feed(more, describe, otherwise) {
  /** @type {[number, Entry][]} */
  let latest = [];
  let [shown, total, isHeld] = [latest, 0, false];
  const toggle = () => {
    isHeld = !isHeld;
    refresh();
  };
  /** @type {Element} */
  const region = live(async () => {
    const numbered = (await more()).map((entry) => /** @type {[number, Entry]} */ ([++total, entry]));
    latest = [...numbered.toReversed(), ...latest].slice(0, MAX_ENTRIES);
    if (!isHeld && !isBeingRead(region.querySelector("ol"))) shown = latest;
    const waiting = total - (shown[0]?.[0] ?? 0);
    const state = waiting > 0 ? `${count(waiting)} newer wait.` : `Newest first, up to ${count(MAX_ENTRIES)}.`;
    const bar = html("div", { class: "bar" }, hint(state), button(isHeld ? "Follow" : "Hold", toggle, "", "hold"));
    const items = shown.map(([number, entry]) => html("li", { "data-key": number }, ...describe(entry)));
    return [html("div", { class: "card" }, bar, items.length > 0 ? html("ol", {}, ...items) : empty(otherwise))];
  });
  return region;
}
