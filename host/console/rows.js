// An output's committed rows, as they come.

import { ask } from "./api.js";
import { address, code, hint, html } from "./dom.js";
import { feed } from "./feed.js";
import { abridged, json } from "./format.js";
import { live } from "./live.js";

const [FIRST_PAGE, PAGE] = [20, 200];
const MAX_ROW_LENGTH = 4000;
const GAP = Symbol("rows may be left out");

/** @param {string} job @param {URLSearchParams} place */
export function rows(job, place) {
  const output = place.get("output") ?? "main";
  const outputs = live(async () => {
    const links = (await ask(job, "outputs")).map(({ name }) =>
      html("a", { href: address({ job, view: "rows", output: name }), "aria-current": String(name === output) }, name),
    );
    return [html("nav", { "aria-label": "Output" }, html("strong", {}, "Output"), ...links)];
  });
  /** @type {string | null} */
  let from = null;
  async function more() {
    /** @type {Record<string, string>} */
    const cursor = from === null ? { limit: String(FIRST_PAGE) } : { from, limit: String(PAGE) };
    const page = await ask(job, "rows", { output, ...cursor });
    // An output that is faster than the page would leave it ever further behind, so it goes on from the end.
    const isBehind = page.rows.length >= PAGE;
    from = isBehind ? null : page.next;
    return isBehind ? [...page.rows, GAP] : page.rows;
  }
  const describe = (/** @type {unknown} */ row) => [
    row === GAP
      ? hint("Rows came too fast, so some may be left out or shown twice here.")
      : code(abridged(json(row), MAX_ROW_LENGTH)),
  ];
  return html("div", {}, outputs, feed(more, describe, "No row has been committed to this output."));
}
