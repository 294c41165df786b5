// The browser, and what the steps do with it.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

/** @type {unknown} */
const given = JSON.parse(process.env.SCENE ?? "");
/** What the end-to-end test has set up. @param {string} name */
export function scene(name) {
  const value = /** @type {Record<string, string>} */ (given)[name];
  assert.ok(value, `the scene has no ${name}`);
  return value;
}

export const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--no-proxy-server"] });
export const page = await browser.newPage();
page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 90_000));

if (process.env.UNBUILT) {
  await page.route("**/console/*", (route) =>
    route.fulfill({ path: import.meta.dirname + new URL(route.request().url()).pathname }),
  );
}

/** @type {string[]} */
export const faults = [];
page.on("request", (request) => {
  const isForeign = new URL(request.url()).origin !== scene("url");
  if (isForeign || request.url().includes(scene("token"))) faults.push(`asked for ${request.url()}`);
});
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(`a script showed ${dialog.message()}`));
page.on("console", (line) => {
  // Breaches of the content security policy are logged here, as are the refusals that the test asks for.
  if (line.type() === "error" && !line.text().startsWith("Failed to load resource")) faults.push(line.text());
});

/** @param {string} name */
export const section = (name) => page.getByRole("region", { name, exact: true });

/** Waits for a row that has all of these texts. @param {string[]} texts */
export const row = (...texts) =>
  texts
    .reduce((rows, hasText) => rows.filter({ hasText }), page.getByRole("row"))
    .first()
    .waitFor();

/** @param {string | RegExp} text */
export const sees = (text) => page.getByText(text).first().waitFor();

/** @param {string} name */
export const follow = (name) => page.getByRole("link", { name, exact: true }).first().press("Enter");

/** @param {string} secret */
export async function signIn(secret) {
  await page.getByLabel("Token").fill(secret);
  await page.keyboard.press("Enter");
}

/** @param {string} secret */
export async function switchTo(secret) {
  await page.getByRole("button", { name: "Sign out" }).press("Enter");
  await signIn(secret);
}

/** @param {string} name */
export const press = (name) => page.getByRole("main").getByRole("button", { name, exact: true }).press("Enter");

/** @param {string} name */
export const agree = (name) => page.getByRole("dialog").getByRole("button", { name, exact: true }).press("Enter");

/** @param {string} name */
export async function confirm(name) {
  await press(name);
  await agree(name);
}

/** @param {Record<string, string>} place */
export const visit = (place) => page.goto(`${scene("url")}/#${String(new URLSearchParams(place))}`);

/** The figure with this name. @param {string} name @param {string} value */
export const figure = (name, value) =>
  page.locator(".counts dl > div", { hasText: new RegExp(`^${name}${value}$`) }).waitFor();

/** What another user does meanwhile. @param {string} method @param {string} path @param {object} [body] */
export async function elsewhere(method, path, body) {
  const headers = { authorization: `Bearer ${scene("token")}`, "content-type": "application/json" };
  const init = { method, headers, body: body ? JSON.stringify(body) : null };
  const response = await fetch(`${scene("url")}/api/v1/jobs/${path}`, init);
  const text = await response.text();
  assert.ok(response.ok, text);
  return text;
}

export const replies = createInterface({ input: process.stdin });

/** Has the end-to-end test do something, and waits until it has. @param {object} order */
export function cue(order) {
  console.log(`cue ${JSON.stringify(order)}`);
  return new Promise((resolve) => replies.once("line", resolve));
}

/** @param {string} job @param {object[]} records */
export const produce = (job, ...records) => cue({ topic: `${job}.in`, records });
