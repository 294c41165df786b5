// What a job and its plugin have logged lately.

import { ask } from "./api.js";
import { badge, code, empty, hint, html, keyLink, table } from "./dom.js";
import { time } from "./format.js";
import { live } from "./live.js";

const MOST_LINES = "300";

/** @param {string} job */
export function logs(job) {
  return live(async () => {
    const { lines } = await ask("GET", job, "logs", { limit: MOST_LINES });
    const rows = lines
      .toReversed()
      .map(({ at, level, version, key, message }) => [
        html("time", {}, time(at)),
        badge(level),
        code(version ?? "host"),
        key !== null && keyLink(job, key),
        code(message),
      ]);
    const list = table(["Time (UTC)", "Level", "From", "Key", "Message"], rows, empty("Nothing has been logged."));
    return [hint(`Newest first, up to ${MOST_LINES} lines.`), html("div", { class: "card" }, list)];
  });
}
