// What a job and its plugin have logged lately.

/** @import { LogLine } from "./types.js" */
import { ask } from "./api.js";
import { badge, code, hint, html, keyLink, moment, prose } from "./dom.js";
import { feed } from "./feed.js";

/** @param {string} job */
export function logs(job) {
  /** @type {Record<string, string>} */
  let cursor = { limit: "300" };
  async function more() {
    const { lines, next } = await ask(job, "logs", cursor);
    cursor = { from: String(next), limit: "65535" };
    return lines;
  }
  return feed(more, (line) => describe(job, line), "Nothing has been logged.");
}

/** @param {string} job @param {LogLine} line */
function describe(job, { at, level, version, key, message, node }) {
  const origin = (version === null ? " host" : ` plugin ${version}`) + (node ? ` on ${node}` : "");
  return [
    hint(moment(at), " ", badge(level), origin, key !== null && ", key ", key !== null && keyLink(job, key)),
    // A plugin's line is the user's own text, so its backticks stay.
    html("p", { class: "message" }, ...(version === null ? prose(message) : [code(message)])),
  ];
}
