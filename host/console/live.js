// Parts of the page that keep themselves up to date.

/** @import { Child } from "./dom.js" */
import { Refusal } from "./api.js";
import { empty, failure, html } from "./dom.js";

const REFRESH_MS = 2000;

/** Changes only what differs, so that focus, selection and scrolling stay. @param {Node} shown @param {Node} wanted */
export function patch(shown, wanted) {
  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const surplus of before.slice(after.length)) surplus.remove();
  for (const [index, next] of after.entries()) {
    const old = before[index];
    if (!old) shown.appendChild(next);
    else if (!old.cloneNode().isEqualNode(next.cloneNode())) old.replaceWith(next);
    else {
      if (old instanceof HTMLElement && next instanceof HTMLElement) old.onclick = next.onclick;
      patch(old, next);
    }
  }
}

/**
 * Draws again and again, until it leaves the page. After an error the last drawing stays, dimmed.
 * @param {() => Promise<Child[]>} draw
 */
export function live(draw) {
  const [problem, content] = [html("div"), html("div", { class: "stack" }, empty("Loading…"))];
  const region = html("div", { class: "live" }, problem, content);
  let hasDrawn = false;
  async function refresh() {
    try {
      patch(content, html("div", {}, ...(await draw())));
      problem.replaceChildren();
      hasDrawn = true;
    } catch (error) {
      if (error instanceof Refusal && error.status === 401)
        region.dispatchEvent(new Event("revoked", { bubbles: true }));
      if (!hasDrawn) content.replaceChildren();
      patch(problem, html("div", {}, failure(error)));
    }
  }
  async function follow() {
    do {
      if (!hasDrawn || !document.hidden) await refresh();
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    } while (region.isConnected);
  }
  void follow();
  return region;
}
