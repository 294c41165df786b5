// Each page of a job with one stage and of a job with two, and text that must stay text.

import assert from "node:assert/strict";
import { confirm, figure, follow, page, press, row, scene, section, sees, signIn, switchTo, visit } from "./browser.js";

const PAST_A_DOUBLE = "9007199254740993";

/** @param {string} name */
const box = (name) => section("Graph").getByRole("group", { name, exact: true });

/** @type {Record<string, () => Promise<void>>} */
export const tour = {
  async "wrong-token"() {
    await visit({});
    await signIn("wrong");
    await sees("unknown or revoked");
  },
  async "no-jobs"() {
    await signIn(scene("newcomerToken"));
    await sees("No jobs yet");
  },
  async jobs() {
    await switchTo(scene("readOnlyToken"));
    await row(scene("job"), "running");
  },
  async overview() {
    await follow(scene("job"));
    await row("holds time back", "2023-11-14 22:13:");
    const holders = page.getByRole("row").filter({ hasText: "holds time back" });
    assert.deepEqual(await holders.locator("td:nth-child(2)").allTextContents(), ["1"]);
    await section("Event time").getByRole("status").getByText("partition 1").waitFor();
    for (const name of ["Throughput", "Lag", "State"]) await section(name).getByRole("img").waitFor();
    await figure("Records in", "6");
    await box("stage").getByText("2 keys").waitFor();
  },
  async "hot-key"() {
    await follow(scene("markup"));
    await section("State")
      .getByRole("row", { name: /^count – 2 / })
      .waitFor();
    await row("t0", "event-time", PAST_A_DOUBLE);
    assert.equal(await page.getByLabel("Key", { exact: true }).inputValue(), scene("markup"));
  },
  async "unknown-key"() {
    await page.getByLabel("Key", { exact: true }).fill("nobody");
    await page.keyboard.press("Enter");
    await sees("nobody has no state and no timers");
  },
  async "dead-letters"() {
    await follow("Dead letters");
    await sees("Dead letter 1");
    const record = (await page.locator("pre").textContent()) ?? "";
    assert.ok(record.includes(scene("markup")) && record.includes("18446744073709551615"), record);
  },
  async logs() {
    await follow("Logs");
    const lines = page.getByRole("listitem").filter({ hasText: scene("markup") });
    for (const hasText of ["line 0", "sent to dead-letter"]) await lines.filter({ hasText }).first().waitFor();
  },
  async shadow() {
    await follow("Versions");
    await row("changed", scene("markup"), '"tag":"old"', `"tag":${PAST_A_DOUBLE}`);
    assert.equal(await page.getByRole("navigation", { name: "Stage" }).count(), 0);
  },
  async "read-only"() {
    await sees(/Signed in as eye of acme-\d+ read-only/);
    const shown = {
      Overview: "Event time",
      "Dead letters": "Dead letter 1",
      Savepoints: "no savepoint",
      Versions: "History",
    };
    for (const [tab, text] of Object.entries(shown)) {
      await follow(tab);
      await sees(text);
      assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"], tab);
      assert.equal(
        await page
          .getByRole("checkbox")
          .or(page.getByRole("link", { name: "Change" }))
          .count(),
        0,
      );
    }
  },
  async promote() {
    await switchTo(scene("token"));
    await confirm("Promote");
    await sees("Promoted version");
    await sees("No shadow");
    await row(`{"tag":${PAST_A_DOUBLE}}`);
  },
  async "roll-back"() {
    await press("Roll back");
    await page.getByRole("dialog").waitFor();
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await confirm("Roll back");
    await sees("Rolled back to version");
    await section("History")
      .getByRole("row", { name: /^3 .* live .*"old"/ })
      .waitFor();
  },
  async stages() {
    await follow("Jobs");
    await follow(scene("stagedJob"));
    await box("stage first").getByText("holds time back").waitFor();
    await box("stage second").getByText("calls/s").waitFor();
    await section("Graph").getByText("bottleneck").waitFor();
    const links = await section("Graph")
      .getByRole("group")
      .evaluateAll((boxes) => boxes.map((one) => [one.dataset.from, one.dataset.id].join(" > ")));
    assert.deepEqual(links, [
      " > input in",
      "input in > stage first",
      "stage first > stage second",
      "stage second > output main",
    ]);
    assert.equal(await section("Graph").locator("path").count(), 3);
  },
  async "stage-keys"() {
    await follow(scene("markup"));
    await section("State in stage first").getByText("count").waitFor();
    await follow("second");
    await sees("has no state and no timers in stage second");
    await page.getByLabel("Key", { exact: true }).fill("one");
    await page.keyboard.press("Enter");
    await section("State in stage second").getByText("count").waitFor();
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
    await section("State in stage second").getByText("count").waitFor();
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
    await visit({ job: "gone", view: "keys", key: "a" });
    await sees('there is no job "gone"');
    assert.equal(await page.getByText("has no state").count(), 0);
  },
};
