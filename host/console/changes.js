// Offering a change, showing its plan, and telling how it went.

/** @import { Child } from "./dom.js" */
/** @import { Findings, Status } from "./types.js" */
import { Refusal } from "./api.js";
import { button, code, confirmed, failure, html, notice, prose, table } from "./dom.js";
import { refresh } from "./live.js";
import { mayChange } from "./session.js";

/**
 * @typedef {{ text: string, whileRunning?: string }} Outcome it is withdrawn when the job leaves that version
 * @typedef {{ title: string, consequences: Child[], run: () => Promise<Outcome> }} Proposal
 */

/** Stays in view, and outlasts a move to another page. */
export const outcome = html("div", { class: "outcome" });
/** @type {{ job: string, version: string, since: number } | null} */
let claim = null;
/** @type {Set<string>} */
const awaited = new Set();

/** @param {HTMLElement | null} message */
export function tell(message) {
  claim = null;
  const dismiss = button("Dismiss", () => {
    tell(null);
  });
  outcome.replaceChildren(...(message ? [message, dismiss] : []));
}

/** Withdraws an outcome that is no longer true. @param {string} job @param {Status} status @param {number} askedAt */
export function reviewOutcome(job, status, askedAt) {
  if (claim?.job === job && askedAt > claim.since && !status.version.includes(claim.version)) tell(null);
}

/** @param {string} job @param {string} verb @param {() => Promise<Outcome>} run */
async function carryOut(job, verb, run) {
  tell(notice("info", `${verb}: waiting for ${job} to commit. During an outage, that lasts until it ends.`));
  try {
    const { text, whileRunning } = await run();
    tell(notice("info", ...prose(text)));
    if (whileRunning) claim = { job, version: whileRunning, since: performance.now() };
  } catch (error) {
    const unknown = `${verb}: the answer was lost, so it may have happened. Look at ${job} before you try again.`;
    tell(error instanceof Refusal && error.status !== 500 ? failure(error) : notice("warn", unknown));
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
