// Uses the console in headless Chromium. host/tests/e2e/server/console.rs runs the jobs that it looks at.
// With SCREENSHOTS set to a folder, it leaves a picture of each step there, at each width.
// With UNBUILT set, the page gets the console's files from the checkout, so that an edit needs no build.

import assert from "node:assert/strict";
import { browser, faults, page, replies, scene } from "./browser.js";
import { demo } from "./demo.js";
import { tour } from "./tour.js";
import { truth } from "./truth.js";
import { work } from "./work.js";

const WINDOWS = { phone: { width: 390, height: 844 }, desktop: { width: 1280, height: 800 } };

/** Runs in the page. */
function findMisfits() {
  const all = (/** @type {string} */ selector) => [...document.querySelectorAll(selector)];
  const ownText = (/** @type {Element} */ element) =>
    [...element.childNodes].flatMap((node) => node.nodeValue ?? []).join("");
  const isTooWide = (/** @type {Element} */ element) => element.scrollWidth > element.clientWidth + 1;
  const isBroken = (/** @type {Element} */ element) =>
    new Set([...element.getClientRects()].map(({ y }) => y)).size > 1;
  const misfits = {
    "wider than its place": all("html, .scroll, .card, .box, .notice, dialog").filter(isTooWide),
    "broken in the middle": all("time").filter(isBroken),
    "raw backticks": all(".notice, .cause, .hint, dialog p").filter((element) => ownText(element).includes("`")),
    "text became markup": all("main img"),
  };
  return Object.entries(misfits).flatMap(([fault, found]) =>
    found.map((element) => `${fault}: ${element.outerHTML.slice(0, 200)}`),
  );
}

const suite = scene("suite");
const steps = new Map(Object.entries({ demo, tour, truth, work })).get(suite);
assert.ok(steps, `there is no suite ${suite}`);
try {
  await page.setViewportSize(WINDOWS.desktop);
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
    for (const [kind, size] of Object.entries(WINDOWS)) {
      await page.setViewportSize(size);
      const fullPage = (await page.getByRole("dialog").count()) === 0;
      const folder = process.env.SCREENSHOTS;
      if (folder) await page.screenshot({ path: `${folder}/${suite}-${name}-${kind}.png`, fullPage });
      assert.deepEqual(await page.evaluate(findMisfits), [], kind);
    }
    assert.deepEqual(faults, []);
  }
} catch (error) {
  console.error(faults, (await page.locator("body").innerText()).slice(0, 4000));
  throw error;
} finally {
  replies.close();
  await browser.close();
}
