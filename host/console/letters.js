// The dead letters that a job keeps, and retrying or discarding them.

/** @import { DeadLetter, OfStage } from "./types.js" */
import { ask, send } from "./api.js";
import { offer, sentence } from "./changes.js";
import { actions, badge, button, empty, hint, html, keyLink, moment, notice, prose } from "./dom.js";
import { abridged, bytes, count, counted, inStage, json } from "./format.js";
import { live, refresh } from "./live.js";
import { mayChange } from "./session.js";
import { chooseStage } from "./stages.js";

const PAGE = 50;

/** @param {string} job @param {URLSearchParams} place */
export function letters(job, place) {
  /** @type {Set<number>} */
  const chosen = new Set();
  /** @type {DeadLetter[]} */
  let found = [];
  let [limit, foundFor] = [PAGE, ""];
  const showMore = () => {
    limit += 4 * PAGE;
    refresh();
  };
  return live(async () => {
    const { status } = await ask(job, "");
    const of = chooseStage(status, place);
    // Letters are large, so they are fetched only when they may have changed.
    const state = json([
      status.dead_letters_waiting,
      status.dead_lettered,
      status.counting_since,
      status.version,
      limit,
    ]);
    if (state !== foundFor) found = await ask(job, "dead-letters", { limit: String(limit), ...of });
    foundFor = state;
    if (found.length === 0) return [empty(`No dead letters${inStage(of)}. Records that fail appear here.`)];
    const retriable = found.filter((letter) => letter.retriable).length;
    const total = status.dead_letters_waiting === null ? "" : ` The job keeps ${count(status.dead_letters_waiting)}.`;
    const summary = hint(`The latest ${count(found.length)}, of which ${count(retriable)} can be retried.${total}`);
    return [
      html("div", { class: "bar" }, summary, choices(job, of, found, chosen)),
      ...found.map((letter) => describe(job, letter, chosen)),
      found.length === limit && actions(button("Show more", showMore)),
    ];
  });
}

/** @param {string} job @param {OfStage} of @param {DeadLetter[]} found @param {Set<number>} chosen */
function choices(job, of, found, chosen) {
  function ticked() {
    const own = found.filter(({ number }) => chosen.has(number));
    if (own.length === 0) throw new Error("tick the letters that you mean first");
    return own;
  }
  /** @param {DeadLetter[] | null} own all that the job keeps, if null */
  function retry(own) {
    const numbers = own?.filter((letter) => letter.retriable).map(({ number }) => number) ?? null;
    if (numbers?.length === 0) throw new Error("none of these can be retried; each says what to do instead");
    return {
      title: `Retry ${numbers ? counted(numbers.length, "dead letter") : "every dead letter"}${inStage(of)}?`,
      consequences: [
        sentence("They reach the running rule out of order, after later records of their keys."),
        own?.length !== numbers?.length && sentence("Those that cannot be retried stay."),
      ],
      async run() {
        const { retried, not_retriable } = await send(job, "POST dead-letters/retry", of, { numbers });
        const left = not_retriable > 0 ? ` ${count(not_retriable)} cannot be retried, and stay.` : "";
        return { text: `Retried ${count(retried)}. Any that failed again are new dead letters.${left}` };
      },
    };
  }
  function discard() {
    const numbers = ticked().map(({ number }) => number);
    return {
      title: `Discard ${counted(numbers.length, "dead letter")}?`,
      consequences: [sentence("They can then no longer be retried. Their rows in the `dead-letter` output stay.")],
      async run() {
        return {
          text: `Discarded ${count((await send(job, "POST dead-letters/discard", of, { numbers })).discarded)}.`,
        };
      },
    };
  }
  const tickAll = () => {
    for (const box of document.querySelectorAll("input")) if (!box.checked) box.click();
  };
  const canRetry = found.some((letter) => letter.retriable);
  return actions(
    mayChange() && button("Tick all", tickAll),
    offer(job, "Discard", discard),
    canRetry && offer(job, "Retry", () => retry(ticked())),
    canRetry && offer(job, "Retry all", () => retry(null)),
  );
}

/** A long or binary record starts folded. @param {string} label @param {string} text */
function record(label, text, isOpen = text.length < 400) {
  return html("details", isOpen ? { open: "" } : {}, html("summary", {}, label), html("pre", { tabindex: 0 }, text));
}

/** @param {string} job @param {DeadLetter} letter @param {Set<number>} chosen */
function describe(job, { number, failed_at, version, retriable, advice, row }, chosen) {
  const { cause, key, original, original_base64: binary, match, truncated, ...details } = row;
  const place = Object.entries(details).map(([name, value]) => ` · ${name} ${abridged(json(value))}`);
  // An implied stage's name starts with that of the stage which it serves.
  const stage = details.stage?.split(".")[0];
  const [title, part] = [`Dead letter ${String(number)}`, truncated ? "The start of the record" : "The record"];
  const box = html("input", { type: "checkbox", ...(chosen.has(number) ? { checked: "" } : {}) });
  box.onchange = () => (box.checked ? chosen.add(number) : chosen.delete(number));
  const heading = html("label", { class: "inline" }, mayChange() && box, html("h2", {}, title));
  return html(
    "section",
    { class: "card", "aria-label": title },
    html("div", { class: "title" }, heading, retriable ? badge("can be retried", "live") : badge("cannot be retried")),
    html("p", { class: "cause" }, ...prose(cause)),
    advice !== null && notice("info", ...prose(`${advice}. Then discard the letter.`)),
    hint(moment(failed_at), " UTC", version !== "" && ` · version ${version}`, ...place),
    key !== undefined && html("p", {}, "Key ", keyLink(job, key, stage ? { stage } : {})),
    original !== undefined && record(part, original),
    binary !== undefined && record(`${part}: ${bytes(atob(binary).length)} of binary data, in Base64`, binary, false),
    match !== undefined && record("The match", json(match)),
  );
}
