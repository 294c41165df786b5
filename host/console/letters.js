// The latest dead letters.

/** @import { DeadLetter } from "./types.js" */
import { ask } from "./api.js";
import { card, code, empty, hint, html, keyLink } from "./dom.js";
import { json, time } from "./format.js";
import { live } from "./live.js";

const MOST_LETTERS = "50";

/** @param {string} job */
export function letters(job) {
  return live(async () => {
    const found = await ask("GET", job, "dead-letters", { limit: MOST_LETTERS });
    if (found.length === 0) return [empty("No dead letters. Records that cannot be read or that fail appear here.")];
    const help = hint(`Newest first, up to ${MOST_LETTERS}. Retry them with `, code("mortise dead-letters"), ".");
    return [help, ...found.map((letter) => describe(job, letter))];
  });
}

/** @param {string} job @param {DeadLetter} letter */
function describe(job, { number, failed_at, version, row: { cause, key, original, ...details } }) {
  const place = Object.entries(details).map(([name, value]) => `${name} ${json(value)}`);
  return card(
    `Dead letter ${String(number)}`,
    hint([`${time(failed_at)} UTC`, `version ${version}`, ...place].join(" · ")),
    html("p", { class: "cause" }, cause),
    key !== undefined && html("p", {}, "Key ", keyLink(job, key)),
    original !== undefined && html("pre", {}, original),
  );
}
