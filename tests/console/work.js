// The daily work: changing a job, saving it, following it, and looking after tenants.

import assert from "node:assert/strict";
import {
  confirm,
  elsewhere,
  follow,
  page,
  press,
  produce,
  row,
  scene,
  section,
  sees,
  signIn,
  switchTo,
  visit,
} from "./browser.js";

const job = () => scene("job");

/** @param {string} config */
async function planFor(config) {
  await page.getByLabel("Config, as JSON").fill(config);
  await press("Show the plan");
}

/** @type {Record<string, () => Promise<void>>} */
export const work = {
  async "bad-config"() {
    await visit({ job: job(), view: "change" });
    await signIn(scene("token"));
    await planFor('{"tag":');
    await sees("the config must be a JSON object");
  },
  async plan() {
    await planFor('{"tag": 9007199254740993}');
    await row("tag", '"old"', "9007199254740993");
    await row("spare", "not set");
  },
  async shadow() {
    await confirm("Shadow");
    await sees("as a shadow.");
    await produce(job(), { key: "a", ts: 1 });
    await row("changed", '"tag":9007199254740993');
  },
  async "stale-draft"() {
    await follow("Change");
    await planFor('{"tag": "mine"}');
    await row("tag", '"mine"');
    await elsewhere("POST", `${job()}/deploy`, { set: { tag: "theirs" } });
    await confirm("Deploy");
    await sees("so nothing was changed");
  },
  async upload() {
    await press("Start from the running version");
    await page.locator("textarea", { hasText: "theirs" }).waitFor();
    await page.getByLabel("Component").setInputFiles(scene("component"));
    await press("Show the plan");
    await sees("The config stays as it is");
    await confirm("Deploy");
    await sees(`Deployed version ${scene("digest")}`);
    await row(scene("digest"), "on probation");
  },
  async rows() {
    await follow("Rows");
    await sees('"tag":"old"');
    await produce(job(), { key: "b", ts: 2 });
    await sees('"tag":"theirs"');
    assert.equal(await page.getByRole("listitem").count(), 2);
  },
  async trace() {
    await visit({ job: job(), view: "keys", key: "a" });
    await follow("Trace its calls");
    await sees("Tracing.");
    await produce(job(), { key: "b", ts: 3 }, { key: "a", ts: 4 });
    await page.getByRole("listitem").getByText("write count 2").waitFor();
    assert.equal(await page.getByRole("listitem").count(), 1);
  },
  async savepoint() {
    await follow("Savepoints");
    await confirm("Take a savepoint");
    await row("manual", "KiB");
  },
  async revisit() {
    await visit({ job: scene("measuringJob"), view: "versions" });
    await confirm("Revisit");
    await section("History")
      .getByRole("row", { name: /^3 .*revisit of all keys/ })
      .waitFor();
    await section("Revisit").getByText("has finished, after 1 key").waitFor();
  },
  async "rule-metrics"() {
    await follow("Overview");
    await section("Metric total").getByText("and 11 in all").waitFor();
    await section("Metric sizes").getByRole("img").waitFor();
    await section("Timings")
      .getByRole("row", { name: /^Input to commit [\d.]+\s(ms|s) / })
      .waitFor();
  },
  async tenants() {
    assert.equal(await page.getByRole("link", { name: "Audit log" }).count(), 0);
    await follow("Tenants");
    await sees("2 of 20");
    await sees("of 10.00 GiB");
  },
  async audit() {
    await switchTo(scene("adminToken"));
    await follow("Audit log");
    await row("/deploy", "refused (409)");
    await row("/savepoints", "done");
  },
};
