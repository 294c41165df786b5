// One key's committed state and timers, and the calls that are made for it.

/** @import { Child } from "./dom.js" */
/** @import { KeyState, OfStage, TraceEntry, TraceStep } from "./types.js" */
import { ask, ifMissing } from "./api.js";
import { address, badge, card, code, empty, hint, html, moment, notice, prose, question, table } from "./dom.js";
import { feed } from "./feed.js";
import { NONE, abridged, inStage, json } from "./format.js";
import { live } from "./live.js";
import { choices, chooseStage } from "./stages.js";

const MAX_ENTRIES = "200";

/** @param {string} job @param {URLSearchParams} place */
export function keys(job, place) {
  const key = place.get("key");
  const form = question("Key", { value: key ?? "" }, "Look up", (key) => {
    location.hash = address({ job, view: "keys", key, stage: place.get("stage") });
  });
  const help = hint("The key field's text, or for several fields a JSON array such as ", code('["eu","42"]'), ".");
  return html(
    "div",
    { class: "stack" },
    html("div", { class: "card" }, form, help),
    key !== null && place.has("trace") && trace(job, key, place),
    key !== null && lookUp(job, key, place),
  );
}

/** The stage that the address names, or else each. @param {string} job @param {URLSearchParams} place */
async function stagesOf(job, place) {
  const { status } = await ask(job, "");
  const chosen = chooseStage(status, place);
  const all = choices(status).map(({ name }) => /** @type {OfStage} */ ({ stage: name }));
  return chosen.stage || all.length === 0 ? [chosen] : all;
}

/** @param {string} job @param {string} key @param {URLSearchParams} place */
function lookUp(job, key, place) {
  return live(async () => {
    /** @type {Child[]} */
    const parts = [];
    for (const of of await stagesOf(job, place)) {
      const state = await ask(job, "state/key", { key, limit: MAX_ENTRIES, ...of }).catch(ifMissing);
      const traced = html("a", { href: address({ job, view: "keys", key, trace: "on", ...of }) }, "Trace its calls");
      const subject = ["The key ", code(abridged(key)), state ? "" : " has no state and no timers", `${inStage(of)}. `];
      parts.push(html("p", {}, ...subject, !place.has("trace") && traced), ...(state ? describe(state, of) : []));
    }
    return parts;
  });
}

/** @param {KeyState} state @param {OfStage} of */
function describe({ values, maps, timers, held, truncated }, of) {
  const stored = [
    ...Object.entries(values).map(([name, one]) => [name, NONE, code(json(one.value)), moment(one.expires ?? null)]),
    ...Object.entries(maps).flatMap(([name, entries]) =>
      entries.map((one) => [name, code(json(one.key)), code(json(one.value)), moment(one.expires ?? null)]),
    ),
  ];
  const due = timers.map(({ name, domain, at }) => [name ?? NONE, domain, moment(at)]);
  const waiting = held.map(({ at, value }) => [moment(at), code(json(value))]);
  const more = `Up to ${MAX_ENTRIES} of each kind are shown, and the key has more. \`mortise state --limit\` shows them.`;
  return [
    truncated && notice("info", ...prose(more)),
    card(
      `State${inStage(of)}`,
      table(["Name", "Entry", "Value", "Expires (UTC)"], stored, empty("Nothing is stored.")),
    ),
    card(`Timers${inStage(of)}`, table(["Name", "Clock", "Due (UTC)"], due, empty("No timer is set."))),
    held.length > 0 &&
      card(`Records that wait for the watermark${inStage(of)}`, table(["Timestamp (UTC)", "Record"], waiting)),
  ];
}

/** @param {TraceStep} step */
const describeStep = ({ action, target, at, value }) =>
  html("p", {}, badge(action), ` ${target} `, at !== null && moment(at), " ", value !== null && code(value));

/** @param {TraceEntry} call */
const describeCall = ({ now, watermark, cause, steps, truncated, failure }) => [
  hint(moment(now), " UTC, with the watermark at ", moment(watermark)),
  ...[cause, ...steps].map(describeStep),
  truncated && hint("It did more than is listed."),
  failure !== null && html("p", { class: "cause" }, ...prose(`It failed, and was undone: ${failure}`)),
];

/** @param {string} job @param {string} key @param {URLSearchParams} place */
function trace(job, key, place) {
  let cursor = {};
  async function more() {
    const [of] = await stagesOf(job, place);
    const { calls, next } = await ask(job, "trace", { key, ...of, ...cursor });
    cursor = { from: String(next) };
    return calls;
  }
  return feed(more, describeCall, "Tracing. Each call for the key appears here from now on.");
}
