// Offering a change, showing its plan, and telling how it went.

/** @import { Child } from "./dom.js" */
/** @import { Findings, Status } from "./types.js" */
import { Refusal } from "./api.js";
import { button, code, confirmed, failure, html, notice, prose, table } from "./dom.js";
import { refresh } from "./live.js";
import { mayChange } from "./session.js";

/**
 * @typedef {(status: Status) => boolean} Condition
 * @typedef {{ text: string, holds?: Condition, next?: string }} Outcome `next` is the address that shows its result
 * @typedef {{ title: string, consequences: Child[], run: () => Promise<Outcome> }} Proposal
 */

/** How the last change went. One whose fate is open outlasts a move to another page. */
export const outcome = html("div", { class: "outcome" });
/** @type {{ job: string, holds: Condition, since: number } | null} */
let claim = null;
/** @type {string | null} */
let toldOn = null;
/** @type {Set<string>} */
const awaited = new Set();

/** @param {HTMLElement | null} message @param {string | null} page the address with which it goes, if any */
export function tell(message, page = location.hash) {
  [claim, toldOn] = [null, page];
  const dismiss = button("Dismiss", () => {
    tell(null);
  });
  outcome.replaceChildren(...(message ? [message, dismiss] : []));
}

addEventListener("hashchange", () => {
  if (toldOn !== null && toldOn !== location.hash) tell(null);
});

/** Withdraws an outcome that is no longer true. @param {string} job @param {Status} status @param {number} askedAt */
export function reviewOutcome(job, status, askedAt) {
  if (claim?.job === job && askedAt > claim.since && !claim.holds(status)) tell(null);
}

/** @param {string} version */
export const runs = (version) => (/** @type {Status} */ status) => status.version.includes(version);

/** @param {string} job @param {string} verb @param {() => Promise<Outcome>} run */
async function carryOut(job, verb, run) {
  const page = location.hash;
  tell(notice("info", `${verb}: waiting for ${job} to commit. During an outage, that lasts until it ends.`), null);
  // The answer may come when the page shows another job.
  const origin = () => location.hash !== page && html("strong", {}, ` (${job})`);
  try {
    const { text, holds, next } = await run();
    const message = notice("info", ...prose(text), origin());
    if (next && location.hash === page) location.hash = next;
    tell(message);
    if (holds) claim = { job, holds, since: performance.now() };
  } catch (error) {
    const unknown = `${verb}: the answer was lost, so it may have happened. Look at ${job} before you try again.`;
    const isRefused = error instanceof Refusal && error.status !== 500;
    if (isRefused) tell(notice("error", ...prose(error.message), origin()));
    else tell(notice("warn", unknown), null);
  }
}

/**
 * A button that asks first, or nothing for a token that may not change. What was on the page at the click is what
 * the proposal must name as expected.
 * @param {string} job @param {string} verb @param {() => Proposal | Promise<Proposal>} propose
 */
export function offer(job, verb, propose, kind = "") {
  const id = `${job} ${verb}`;
  async function act() {
    if (awaited.has(id)) return;
    awaited.add(id);
    try {
      const { title, consequences, run } = await propose();
      if (await confirmed(title, consequences, verb)) await carryOut(job, verb, run);
    } catch (error) {
      tell(failure(error));
    }
    awaited.delete(id);
    refresh();
  }
  return mayChange() && button(verb, act, kind);
}

/** @param {string} text */
export const sentence = (text) => html("p", {}, ...prose(text));

/** What a deploy would do. @param {Findings} findings @returns {Child[]} */
export function plan({ warnings, config_changes = [], shape }) {
  const value = (/** @type {string | null} */ text) => (text === null ? "not set" : code(text));
  const rows = config_changes.map((change) => [change.name, value(change.old), value(change.new)]);
  const parts = Object.entries({
    Changes: shape?.changes ?? [],
    Kept: shape?.kept ?? [],
    "Starts empty": shape?.starts_empty ?? [],
    "Cannot be recovered": shape?.not_recovered ?? [],
  });
  const list = (/** @type {string[]} */ items) =>
    html("ul", {}, ...items.map((item) => html("li", {}, ...prose(item))));
  return [
    ...warnings.map((warning) => notice("warn", ...prose(warning))),
    table(["Config", "Now", "Then"], rows, sentence("The config stays as it is.")),
    ...parts.map(([title, items]) => items.length > 0 && html("div", {}, html("strong", {}, title), list(items))),
  ];
}
