// One key's committed state and timers.

/** @import { KeyState } from "./types.js" */
import { ask, ifMissing } from "./api.js";
import { address, card, code, empty, hint, html, notice, question, table } from "./dom.js";
import { NONE, inStage, json, time } from "./format.js";
import { live } from "./live.js";
import { chosenStage } from "./stages.js";

const MOST_ENTRIES = "200";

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
    key !== null && lookUp(job, key, place),
  );
}

/** @param {string} job @param {string} key @param {URLSearchParams} place */
function lookUp(job, key, place) {
  return live(async () => {
    const of = await chosenStage(job, place);
    const state = await ask("GET", job, "state/key", { key, limit: MOST_ENTRIES, ...of }).catch(ifMissing);
    return state ? describe(state) : [empty("The key ", code(key), ` has no state and no timers${inStage(of)}.`)];
  });
}

/** @param {KeyState} state */
function describe({ values, maps, timers, held, truncated }) {
  const stored = [
    ...Object.entries(values).map(([name, one]) => [name, NONE, code(json(one.value)), time(one.expires ?? null)]),
    ...Object.entries(maps).flatMap(([name, entries]) =>
      entries.map((one) => [name, code(json(one.key)), code(json(one.value)), time(one.expires ?? null)]),
    ),
  ];
  const due = timers.map(({ name, domain, at }) => [name ?? NONE, domain, time(at)]);
  const waiting = held.map(({ at, value }) => [time(at), code(json(value))]);
  return [
    card("State", table(["Name", "Entry", "Value", "Expires (UTC)"], stored, empty("Nothing is stored."))),
    card("Timers", table(["Name", "Clock", "Due (UTC)"], due, empty("No timer is set."))),
    held.length > 0 && card("Records that wait for the watermark", table(["Timestamp (UTC)", "Record"], waiting)),
    truncated && notice("info", "The key has more entries. See them with ", code("mortise state"), "."),
  ];
}
