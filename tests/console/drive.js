// Uses the console in headless Chromium. host/tests/e2e/server/monitoring.rs runs the jobs that it looks at.
// With SCREENSHOTS set to a folder, it leaves a picture of each step there.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

/** @type {unknown} */
const scene = JSON.parse(process.env.SCENE ?? "");
const { url, job, stagedJob, markup, token, readOnlyToken, newcomerToken } =
  /** @type {Record<"url" | "job" | "stagedJob" | "markup" | "token" | "readOnlyToken" | "newcomerToken", string>} */ (
    scene
  );
const PAST_A_DOUBLE = "9007199254740993";

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--no-proxy-server"] });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(90_000);

/** @type {string[]} */
const faults = [];
page.on("request", (request) => {
  if (new URL(request.url()).origin !== url || request.url().includes(token)) faults.push(`asked for ${request.url()}`);
});
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(`a script showed ${dialog.message()}`));
page.on("console", (line) => {
  // Breaches of the content security policy are logged here, as are the refusals that the test asks for.
  if (line.type() === "error" && !line.text().startsWith("Failed to load resource")) faults.push(line.text());
});

/** @param {string} name */
const section = (name) => page.getByRole("region", { name, exact: true });

/** Waits for a row that has all of these texts. @param {string[]} texts */
const row = (...texts) =>
  texts
    .reduce((rows, hasText) => rows.filter({ hasText }), page.getByRole("row"))
    .first()
    .waitFor();

/** @param {string | RegExp} text */
const sees = (text) => page.getByText(text).first().waitFor();

/** @param {string} name */
const follow = (name) => page.getByRole("link", { name, exact: true }).first().press("Enter");

/** @param {string} secret */
async function signIn(secret) {
  await page.getByLabel("Token").fill(secret);
  await page.keyboard.press("Enter");
}

/** @param {string} secret */
async function switchTo(secret) {
  await page.getByRole("button", { name: "Sign out" }).press("Enter");
  await signIn(secret);
}

/** @param {string} name */
async function confirm(name) {
  await page.getByRole("main").getByRole("button", { name }).press("Enter");
  await page.getByRole("dialog").getByRole("button", { name }).press("Enter");
}

/** @type {Record<string, () => Promise<void>>} */
const steps = {
  async "wrong-token"() {
    await page.goto(url);
    await signIn("wrong");
    await sees("unknown or revoked");
  },
  async "no-jobs"() {
    await signIn(newcomerToken);
    await sees("No jobs yet");
  },
  async jobs() {
    await switchTo(readOnlyToken);
    await row(job, "running");
  },
  async overview() {
    await follow(job);
    await row("holds time back", "2023-11-14 22:13:");
    const holders = page.getByRole("row").filter({ hasText: "holds time back" });
    assert.deepEqual(await holders.locator("td:nth-child(2)").allTextContents(), ["1"]);
    await section("Event time").getByRole("status").getByText("partition 1").waitFor();
    for (const name of ["Throughput", "Lag", "State"]) await section(name).getByRole("img").waitFor();
    assert.equal(await page.locator("dd").first().textContent(), "6");
    assert.equal(await section("Stages").count(), 0);
  },
  async "hot-key"() {
    await follow(markup);
    await section("State")
      .getByRole("row", { name: /^count – 2 / })
      .waitFor();
    await row("t0", "event-time", PAST_A_DOUBLE);
    assert.equal(await page.getByLabel("Key", { exact: true }).inputValue(), markup);
  },
  async "unknown-key"() {
    await page.getByLabel("Key", { exact: true }).fill("nobody");
    await page.keyboard.press("Enter");
    await sees("has no state and no timers");
  },
  async "dead-letters"() {
    await follow("Dead letters");
    const record = (await page.locator("pre").textContent()) ?? "";
    assert.ok(record.includes(markup) && record.includes("18446744073709551615"), record);
  },
  async logs() {
    await follow("Logs");
    await row(markup, "line 0");
    await row("sent to dead-letter", markup);
  },
  async shadow() {
    await follow("Versions");
    await row("changed", markup, '"tag":"old"', `"tag":${PAST_A_DOUBLE}`);
    assert.equal(await page.getByRole("navigation", { name: "Stage" }).count(), 0);
    await confirm("Promote");
    await sees("this token is read-only");
  },
  async promote() {
    await switchTo(token);
    await confirm("Promote");
    await sees("Promoted version");
    await sees("No shadow");
    await row(`{"tag":${PAST_A_DOUBLE}}`);
  },
  async "roll-back"() {
    await page.getByRole("button", { name: "Roll back" }).press("Enter");
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await confirm("Roll back");
    await sees("Rolled back to version");
    await section("History")
      .getByRole("row", { name: /^3 .* live .*"old"/ })
      .waitFor();
  },
  async stages() {
    await follow("All jobs");
    await follow(stagedJob);
    await section("Stages")
      .getByRole("row", { name: /^first holds time back/ })
      .waitFor();
    await section("Stages")
      .getByRole("row", { name: /^second/ })
      .waitFor();
    await section("Stages").getByText("bottleneck").first().waitFor();
  },
  async "stage-keys"() {
    await follow(markup);
    await section("State").getByText("count").waitFor();
    await follow("second");
    await sees("has no state and no timers in stage second");
    await page.getByLabel("Key", { exact: true }).fill("one");
    await page.keyboard.press("Enter");
    await section("State").getByText("count").waitFor();
  },
  async "stage-dead-letters"() {
    await follow("Dead letters");
    await sees('stage "first"');
    await follow("second");
    await sees("No dead letters in stage second");
    await follow("All stages");
    await sees('stage "first"');
  },
  async "stage-discard"() {
    await follow("Versions");
    await row('{"tag":"one"}');
    await confirm("Discard");
    await sees("Discarded version");
  },
  async "stage-shadow"() {
    await follow("second");
    await row("changed", '"tag":"two"', '"tag":2');
    await follow("one");
    await section("State").getByText("count").waitFor();
    await page.goBack();
  },
  async "stage-promote-and-roll-back"() {
    await confirm("Promote");
    await row('{"tag":2}');
    await confirm("Roll back");
    await section("History")
      .getByRole("row", { name: /^3 .* live .*"two"/ })
      .waitFor();
  },
  async outage() {
    await page.context().setOffline(true);
    await sees("does not answer");
    await page.context().setOffline(false);
    await page.getByRole("alert").first().waitFor({ state: "detached" });
  },
  async "unknown-job"() {
    await page.goto(`${url}/#job=gone`);
    await sees('there is no job "gone"');
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
    assert.equal(await page.locator("main img").count(), 0, "text became markup");
    assert.deepEqual(faults, []);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  }
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
