// Parts of the page that keep themselves up to date.

/** @import { Child } from "./dom.js" */
import { Refusal, Silence } from "./api.js";
import { empty, failure, html } from "./dom.js";

const REFRESH_MS = 2000;

/** Which node of the next drawing stands for this one. @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const label = node.getAttribute("data-key") ?? node.getAttribute("aria-label") ?? node.getAttribute("href");
  return `${node.nodeName} ${label ?? node.getAttribute("class") ?? ""}`;
}

/** @param {Node} old @param {Node} next */
function update(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  // Whether a record is unfolded is the reader's choice.
  for (const name of old.getAttributeNames())
    if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes)
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old instanceof HTMLElement && next instanceof HTMLElement) old.onclick = next.onclick;
  if (!old.hasAttribute("data-drawn-later")) patch(old, next);
}

/** Changes only what differs, so that focus, selection and scrolling stay. @param {Node} shown @param {Node} wanted */
export function patch(shown, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const old of shown.childNodes) {
    const namesakes = unused.get(identity(old)) ?? [];
    namesakes.push(old);
    unused.set(identity(old), namesakes);
  }
  const nodes = [...wanted.childNodes].map((next) => {
    const old = unused.get(identity(next))?.shift();
    if (old) update(old, next);
    return old ?? next;
  });
  for (const surplus of [...unused.values()].flat()) surplus.remove();
  let place = shown.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else shown.insertBefore(node, place);
  }
}

/** Has every part draw itself now. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {unknown} error */
export function reportRevoked(error) {
  if (error instanceof Refusal && error.status === 401) dispatchEvent(new Event("revoked"));
}

/** Takes a step again and again, until the region leaves the page. @param {Node} region @param {() => Promise<void>} step */
export function repeat(region, step) {
  void (async () => {
    let isFirst = true;
    do {
      const round = new AbortController();
      const due = new Promise((resolve) => {
        addEventListener("refresh", resolve, { signal: round.signal });
        document.addEventListener("visibilitychange", resolve, { signal: round.signal });
      });
      if (isFirst || !document.hidden) await step();
      isFirst = false;
      await Promise.race([due, new Promise((resolve) => setTimeout(resolve, REFRESH_MS))]);
      round.abort();
    } while (region.isConnected);
  })();
}

/**
 * Draws again and again. After an error the last drawing stays, dimmed.
 * @param {() => Promise<Child[]>} draw @param {(region: Element) => void} [onDrawn]
 */
export function live(draw, onDrawn) {
  const [problem, content] = [html("div"), html("div", { class: "stack" }, empty("Loading…"))];
  const region = html("div", { class: "live" }, problem, content);
  let hasDrawn = false;
  repeat(region, async () => {
    try {
      patch(content, html("div", {}, ...(await draw())));
      problem.replaceChildren();
      region.removeAttribute("data-stale");
      hasDrawn = true;
      onDrawn?.(region);
    } catch (error) {
      if (region.isConnected) reportRevoked(error);
      if (!hasDrawn) content.replaceChildren();
      region.setAttribute("data-stale", "");
      // The page says once that the server is silent, and not in each of its parts.
      const isTold = error instanceof Silence && document.querySelector("[data-silent]") !== null;
      patch(problem, html("div", {}, !isTold && failure(error)));
    }
  });
  return region;
}
