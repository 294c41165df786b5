// What the page says stays true while other users, the job and the network do things.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import {
  agree,
  confirm,
  cue,
  elsewhere,
  figure,
  follow,
  page,
  press,
  produce,
  row,
  scene,
  section,
  sees,
  signIn,
  visit,
} from "./browser.js";

const job = () => scene("job");

/** @param {object} set */
const shadow = (set) => elsewhere("PUT", `${job()}/shadow`, { set });

/** @param {string} answer to the start of a shadow */
const awaitShadow = (answer) => row("shadow", /"version":"([^"]+)"/.exec(answer)?.[1] ?? answer);

/** @param {number} count */
async function assertDeployments(count) {
  assert.equal((await elsewhere("GET", `${job()}/history`)).split('"digest"').length - 1, count);
}

async function dismiss() {
  await page.locator(".outcome").getByRole("button", { name: "Dismiss" }).press("Enter");
}

/** @param {string} verb */
async function refusesAfterAnotherShadow(verb) {
  await awaitShadow(await shadow({ tag: `${verb} A` }));
  await press(verb);
  await page.getByRole("dialog").waitFor();
  await shadow({ tag: `${verb} B` });
  await agree(verb);
  await sees("the shadow is now another");
  assert.match(await elsewhere("GET", `${job()}/shadow`), new RegExp(`${verb} B`));
  await assertDeployments(1);
}

/** @type {Record<string, () => Promise<void>>} */
export const truth = {
  async "long-name"() {
    await visit({});
    await signIn(scene("token"));
    await row(job(), "running");
    assert.equal(job().length, 120);
  },
  async "dead-letters"() {
    await visit({ job: job(), view: "dead-letters" });
    await sees("The latest 4, of which 2 can be retried");
    const binary = page.getByRole("region").filter({ hasText: "29.30 KiB of binary data" });
    await binary.getByText("cannot be retried").waitFor();
    await binary.getByText("write it to its input again").waitFor();
    assert.ok(((await binary.boundingBox())?.height ?? Infinity) < 300);
  },
  async "retry-and-discard"() {
    await section("Dead letter 3").getByRole("checkbox").check();
    await confirm("Retry");
    await section("Dead letter 5").getByText("can be retried").waitFor();
    assert.equal(await section("Dead letter 3").count(), 0);
    await section("Dead letter 1").getByRole("checkbox").check();
    await confirm("Discard");
    await sees("Discarded 1.");
    await sees("The latest 3, of which 2 can be retried");
  },
  async "stale-promotion"() {
    await follow("Versions");
    await refusesAfterAnotherShadow("Promote");
  },
  async "stale-discard"() {
    await dismiss();
    await refusesAfterAnotherShadow("Discard");
  },
  async "probation-undoes-a-promotion"() {
    await elsewhere("POST", `${job()}/deploy`, { set: { tag: "second" } });
    await awaitShadow(await shadow({ do: "error" }));
    await confirm("Promote");
    await sees("Promoted version");
    await row("on probation", '"error"');
    await press("Roll back");
    await page.getByRole("dialog").waitFor();
    await produce(job(), { key: "a", ts: 9 });
    await sees(/the job rolled back from .* because it failed on key "a"/);
    await page.getByText("Promoted version").waitFor({ state: "detached" });
    await agree("Roll back");
    await sees("so nothing was changed");
    await assertDeployments(4);
  },
  async "lost-answer"() {
    await page.route("**/pause?", async (route) => {
      await route.fetch();
      await route.abort();
    });
    await confirm("Pause");
    await sees("it may have happened");
    await sees("paused by request");
  },
  async "lag-while-paused"() {
    await dismiss();
    await produce(job(), ...Array.from({ length: 147 }, () => ({ key: "b", ts: 10 })));
    await follow("Overview");
    await section("Event time").getByRole("cell", { name: "147", exact: true }).waitFor();
    await confirm("Resume");
    await figure("Rows out", "149");
    await sees("Resumed the job");
    await elsewhere("POST", `${job()}/pause`);
    await page.getByText("Resumed the job").waitFor({ state: "detached" });
    await elsewhere("POST", `${job()}/resume`);
  },
  async "long-key"() {
    await follow("Logs");
    await page.getByRole("link", { name: /^long-k+…$/ }).press("Enter");
    await section("State").getByText("count").waitFor();
    assert.equal((await page.getByLabel("Key", { exact: true }).inputValue()).length, 1005);
  },
  async "reading-logs"() {
    await follow("Logs");
    await page.getByText("line 0", { exact: true }).selectText();
    await produce(job(), { key: "c", ts: 11, do: "flood-log", count: 60 });
    await sees(/\d+ newer wait/);
    assert.equal(await page.evaluate(() => getSelection()?.toString()), "line 0");
    await page.evaluate(() => getSelection()?.removeAllRanges());
    const line = page.getByText("line 30", { exact: true });
    await line.scrollIntoViewIfNeeded();
    const before = await line.boundingBox();
    await produce(job(), { key: "c", ts: 11, do: "flood-log", count: 5 });
    await sees(/\d+ newer wait/);
    assert.deepEqual(await line.boundingBox(), before);
  },
  async focus() {
    await follow("Versions");
    await awaitShadow(await shadow({ tag: "third" }));
    await page.getByRole("button", { name: "Promote" }).focus();
    await produce(job(), { key: "d", ts: 12 });
    await row("changed", '"tag":"second"', '"tag":"third"');
    assert.equal(await page.evaluate(() => document.activeElement?.textContent), "Promote");
  },
  async "timer-behind-held-records"() {
    await visit({ job: scene("holdingJob"), view: "keys", key: "busy" });
    await section("Timers").getByText("t0").waitFor();
    await sees("the key has more");
  },
  async "migration-warning"() {
    await visit({ job: scene("migratingJob"), view: "versions" });
    await press("Promote");
    await page.getByRole("dialog").getByText("automatic rollback will be unsafe").waitFor();
    await row("timeout", '"30m"', '"5m"');
  },
  async "roll-back-with-state"() {
    await agree("Promote");
    await row("on probation");
    assert.equal(await page.getByRole("button", { name: "Roll back", exact: true }).count(), 0);
    await confirm("Roll back with state");
    await sees("and its state.");
  },
  async "hung-server"() {
    await dismiss();
    await visit({ job: job() });
    await figure("Dead letters", "3");
    await cue({ server: "freeze" });
    // Other requests wait for 30 seconds.
    await page.getByText("What you see is from").waitFor({ timeout: 25_000 });
  },
  async "quick-restart"() {
    await cue({ server: "thaw" });
    await page.getByText("What you see is from").waitFor({ state: "detached" });
    // No request fails, as if the restart had fallen between two of them.
    const restart = new EventEmitter();
    const restarted = once(restart, "done");
    await page.route("**/api/**", (route) => restarted.then(() => route.continue()));
    restart.emit("done", await cue({ server: "restart" }));
    await sees("The server was restarted at");
    await figure("Records in", "0");
    await figure("Dead letters", "3");
    await sees("Counted since");
  },
};
