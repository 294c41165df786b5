// A job's savepoints, and taking one.

import { ask, send } from "./api.js";
import { offer, sentence } from "./changes.js";
import { actions, code, empty, html, moment, table } from "./dom.js";
import { bytes } from "./format.js";
import { live } from "./live.js";

/** @param {string} job */
export function savepoints(job) {
  const take = () => ({
    title: "Take a savepoint?",
    consequences: [sentence("The job's whole state is saved while it runs. Past the job's limit, the oldest goes.")],
    async run() {
      return { text: `Saved the state as \`${(await send(job, "POST savepoints", {}, {})).name}\`.` };
    },
  });
  return live(async () => {
    const rows = (await ask(job, "savepoints"))
      .toReversed()
      .map((one) => [moment(one.taken_at), one.reason, bytes(one.bytes), code(one.location)]);
    const list = table(["Taken (UTC)", "Reason", "#Size", "Location"], rows, empty("The job has no savepoint."));
    return [html("div", { class: "card" }, list, actions(offer(job, "Take a savepoint", take, "primary")))];
  });
}
