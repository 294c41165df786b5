// Every job that the token may see.

import { askServer } from "./api.js";
import { address, badge, code, empty, hint, html, moment, prose, table } from "./dom.js";
import { NONE, bytes, count, delay, totalLag } from "./format.js";
import { live } from "./live.js";
import { now } from "./session.js";

const HEADINGS = ["Job", "Phase", "Version", "#Records in", "#Lag", "#Delay", "#State", "#Dead letters"];

export function jobs() {
  return live(async () => {
    const rows = (await askServer("jobs")).map(({ name, tenant, status }) => [
      html(
        "div",
        { class: "wide" },
        html("a", { href: address({ job: name }) }, name),
        tenant !== null && hint(tenant),
      ),
      html(
        "div",
        { class: status.cause === null ? "" : "wide" },
        badge(status.phase),
        status.automatic_rollbacks !== undefined && badge("rolled back", "warn"),
        status.cause !== null && hint(...prose(status.cause)),
      ),
      code(status.version || NONE),
      html("div", {}, count(status.records_in), hint("since ", moment(status.counting_since))),
      count(totalLag(status.time.inputs)),
      delay(status, status.time.watermark, now()),
      bytes(status.state_bytes),
      count(status.dead_letters_waiting),
    ]);
    const none = empty("No jobs yet. Start one with ", code("mortise deploy JOB"), ".");
    return [html("div", { class: "card" }, table(HEADINGS, rows, none))];
  });
}
