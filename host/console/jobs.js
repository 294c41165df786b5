// Every job that the token may see.

import { listJobs } from "./api.js";
import { address, badge, code, empty, hint, html, table } from "./dom.js";
import { bytes, count, delay, totalLag } from "./format.js";
import { live } from "./live.js";

const HEADINGS = ["Job", "Phase", "Version", "#Records in", "#Lag", "#Delay", "#State", "#Dead letters"];

export function jobs() {
  return live(async () => {
    const rows = (await listJobs()).map(({ name, tenant, status }) => [
      html("div", {}, html("a", { href: address({ job: name }) }, name), tenant !== null && hint(tenant)),
      html("div", {}, badge(status.phase), status.cause !== null && hint(status.cause)),
      code(status.version),
      count(status.records_in),
      count(totalLag(status)),
      delay(status.time.watermark),
      bytes(status.state_bytes),
      count(status.dead_lettered),
    ]);
    const none = empty("No jobs yet. Start one with ", code("mortise deploy JOB"), ".");
    return [html("div", { class: "card" }, table(HEADINGS, rows, none))];
  });
}
