// The latest dead letters.

/** @import { DeadLetter } from "./types.js" */
import { ask } from "./api.js";
import { card, code, empty, hint, html, keyLink } from "./dom.js";
import { inStage, json, time } from "./format.js";
import { live } from "./live.js";
import { chosenStage } from "./stages.js";

const MOST_LETTERS = "50";

/** @param {string} job @param {URLSearchParams} place */
export function letters(job, place) {
  return live(async () => {
    const of = await chosenStage(job, place);
    const found = await ask("GET", job, "dead-letters", { limit: MOST_LETTERS, ...of });
    const none = empty(`No dead letters${inStage(of)}. Records that cannot be read or that fail appear here.`);
    if (found.length === 0) return [none];
    const help = hint(`Newest first, up to ${MOST_LETTERS}. Retry them with `, code("mortise dead-letters"), ".");
    return [help, ...found.map((letter) => describe(job, letter))];
  });
}

/** @param {string} job @param {DeadLetter} letter */
function describe(job, { number, failed_at, version, row: { cause, key, original, ...details } }) {
  const place = Object.entries(details).map(([name, value]) => `${name} ${json(value)}`);
  // An implied stage's name starts with that of the stage which it serves.
  const stage = details.stage?.split(".")[0];
  return card(
    `Dead letter ${String(number)}`,
    hint([`${time(failed_at)} UTC`, `version ${version}`, ...place].join(" · ")),
    html("p", { class: "cause" }, cause),
    key !== undefined && html("p", {}, "Key ", keyLink(job, key, stage ? { stage } : {})),
    original !== undefined && html("pre", {}, original),
  );
}
